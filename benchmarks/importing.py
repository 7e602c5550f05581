"""Time and peak memory of importing a large file, from its path to a run's shots.zarr.

python benchmarks/importing.py --shots 1000000 10000000 --forms npy csv
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BLOCK = 100_000
FORMS = {
    "npy": {"povm": "tetrahedral"},
    "csv": {"povm": "tetrahedral"},
    "spins": {"povm": "computational"},
    "tokens": {"povm": "pauli"},
    "repeated": {"povm": "pauli"},
    "strings": {"povm": "pauli", "bit_order": "right"},
}
CELLS = {
    "csv": ["0,", "1,", "2,", "3,"],
    "spins": ["1 ", "-1 "],
    "tokens": ["Z+,", "Z-,", "X+,", "X-,", "Y+,", "Y-,"],
    "repeated": ["Z 1 ", "Z -1 ", "X 1 ", "X -1 ", "Y 1 ", "Y -1 "],
    "strings": ["0", "1"],
    "bases": ["X", "Y", "Z"],
}


def write(path: Path, form: str, n_shots: int, n_sites: int) -> None:
    rng, cells = np.random.default_rng(list(form.encode())), CELLS.get(form, range(4))
    with path.open("wb") as file:
        if form == "npy":
            header = {"descr": "|u1", "fortran_order": False, "shape": (n_shots, n_sites)}
            np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, n_shots, BLOCK):
            block = rng.integers(
                len(cells), size=(min(BLOCK, n_shots - start), n_sites), dtype="u1"
            )
            if form == "repeated":  # 100 shots a setting
                block = block[::100].repeat(100, axis=0)[: len(block)] // 2 * 2 + block % 2
            if form != "npy":
                block = np.array(cells, "S")[block].view(np.uint8)
                block = np.column_stack([block, np.full(len(block), ord("\n"), np.uint8)])
            file.write(block.tobytes() if form == "npy" else block.tobytes().replace(b"\0", b""))


def measure(data: dict[str, str], out: str) -> None:
    """In a process of its own, so that its peak memory is this import's."""
    from ebm_tasks import pipeline
    from ebm_tasks.inputs import Inputs
    from ebm_tasks.specs import RunSpec, validate

    start = time.process_time()
    inputs = Inputs.read(validate(RunSpec, {"data": data}))
    read = time.process_time()
    with pipeline.opened(out, inputs):
        stored = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"read {read - start:5.1f} s, store {stored - read:4.1f} s of CPU, peak {peak:4.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--sites", type=int, default=60)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(json.loads(options.measure[0]), options.measure[1])
    for form in options.forms:
        for n_shots in options.shots:
            with tempfile.TemporaryDirectory() as folder:
                write(path := Path(folder, "shots"), form, n_shots, options.sites)
                data = FORMS[form] | {"path": str(path)}
                if form == "strings":
                    write(bases := Path(folder, "bases"), "bases", n_shots, options.sites)
                    data["bases"] = str(bases)
                size = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
                print(f"{form:8}{n_shots:11,} shots, {size:5.0f} MB: ", end="", flush=True)
                command = [__file__, "--measure", json.dumps(data), f"{folder}/run"]
                subprocess.run([sys.executable, *command], check=True)


if __name__ == "__main__":
    main()
