"""Importing a large file on one core, from its path to a run's shots.zarr, beside NumPy
reading it into an array, with no checks and no store. Both include Python's start-up.
"""

import json
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np

from timing.clocks import Table, command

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
OURS = """
import json, sys
from ebm_tasks import inputs, pipeline, specs
spec = specs.validate(specs.RunSpec, {"data": json.loads(sys.argv[1])})
with pipeline.opened(sys.argv[2], inputs.Inputs.read(spec)):
    pass
"""
PEERS = {
    "npy": "import sys, numpy; numpy.load(sys.argv[1])",
    "csv": "import sys, numpy; numpy.loadtxt(sys.argv[1], 'u1', delimiter=',')",
}


def write(path: Path, form: str, n_shots: int, n_sites: int) -> None:
    rng = np.random.default_rng(list(form.encode()))
    n_kinds = 4 if form == "npy" else len(CELLS[form])
    with path.open("wb") as file:
        if form == "npy":
            header = {"descr": "|u1", "fortran_order": False, "shape": (n_shots, n_sites)}
            np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, n_shots, BLOCK):
            block = rng.integers(n_kinds, size=(min(BLOCK, n_shots - start), n_sites), dtype="u1")
            if form == "repeated":  # 100 shots a setting
                block = block[::100].repeat(100, axis=0)[: len(block)] // 2 * 2 + block % 2
            file.write(block.tobytes() if form == "npy" else as_text(block, form))


def as_text(block: np.ndarray, form: str) -> bytes:
    """Cells are padded with zero bytes to one width, which are then taken out."""
    characters = np.array(CELLS[form], "S")[block].view(np.uint8)
    if form == "csv":
        characters[:, -1] = 0  # no comma ends a line
    lines = np.column_stack([characters, np.full(len(block), ord("\n"), np.uint8)])
    return lines.tobytes().replace(b"\0", b"")


def rows(scratch: Path, options: Namespace) -> Table:
    for form in options.only or FORMS:
        for n_sites, n_shots in options.sizes or ((60, 10**6), (60, 10**7)):
            files = {"path": form, "bases": "bases"} if form == "strings" else {"path": form}
            for key, kind in files.items():
                write(scratch / key, kind, n_shots, n_sites)
            data = FORMS[form] | {key: str(scratch / key) for key in files}
            out = scratch / f"{form}-{n_sites}-{n_shots}"
            ours = command(sys.executable, "-c", OURS, json.dumps(data), out)
            peer = (
                command(sys.executable, "-c", PEERS[form], data["path"]) if form in PEERS else None
            )
            yield {
                "Form": form,
                "Qubits": n_sites,
                "Shots": n_shots,
                "File, MB": sum((scratch / key).stat().st_size for key in files) / 1e6,
                "CPU s": ours.cpu,
                "Peak MB": ours.largest or "",
                "Peer's CPU s": peer.cpu if peer else "",
            }
