"""The whole `ebm-tomo learn` command beside the paper's recipe in Keras, on the same shots.

python benchmarks/paper_recipe.py [SHOTS] [--keras-python PYTHON]

SHOTS holds tetrahedral shots of a chain; left out, the 50-qubit thermal chain is simulated.
The baseline needs the `benchmark` extra, or another interpreter that has TensorFlow. It is timed
on two spins in CPU seconds, without its start-up, and scaled to all spins on all cores.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import ebm_tasks as et
from ebm_tasks.tasks import usable_cores

COMMAND = Path(sys.executable).with_name("ebm-tomo")
THERMAL_CHAIN = {"kind": "tim", "lattice": "chain:50", "J": -1.0, "g": 1.0, "beta": 1.0}
LEAST_RATIO, MOST_BYTES = 10, 1.5e9


def keras_seconds(python: str, path: Path, n_sites: int, epochs: int) -> float:
    """The mean CPU time of a spin."""
    script, spins = Path(__file__).with_name("keras_baseline.py"), (n_sites // 4, n_sites // 2)
    done = subprocess.run(
        [python, script, path, *map(str, (epochs, *spins))], capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stderr}\nThe baseline failed. It needs: pip install '.[benchmark]'")
    fits = list(map(json.loads, done.stdout.splitlines()))
    for fit in fits:
        print("Keras, spin {spin}: {cpu_seconds:.1f} CPU s, {epochs} epochs".format(**fit), end="")
        print(f", loss {fit['loss']:.4f}", flush=True)
    return float(np.mean([fit["cpu_seconds"] for fit in fits]))


def peak_bytes(process: psutil.Process) -> int:
    """The kernel's high-water mark where there is one, which no polling can miss."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])
    return int(process.memory_info().rss)


def learn(path: Path, run: Path, settings: list[str]) -> tuple[float, dict[int, int]]:
    """The command's wall time, and the peak memory of each of its processes."""
    arguments = ["learn", path, "--povm", "tetrahedral", "--lattice", "chain", "--out", run]
    arguments += [f"--set={setting}" for setting in settings]
    peaks: dict[int, int] = {}
    started = time.perf_counter()
    command = psutil.Popen([COMMAND, *arguments], stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.Error):
            for process in (command, *command.children(recursive=True)):
                peaks[process.pid] = max(peaks.get(process.pid, 0), peak_bytes(process))
            command.wait(0.25)
    if command.returncode:
        sys.exit(f"{COMMAND} failed with status {command.returncode}.")
    return time.perf_counter() - started, peaks


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("shots", nargs="?")
    parser.add_argument("--keras-python", default=sys.executable)
    parser.add_argument("--epochs", type=int, default=500, help="of the baseline")
    parser.add_argument("--set", action="append", default=[], help="passed on to ebm-tomo learn")
    options = parser.parse_args()
    if options.shots:
        shots = et.read_shots(options.shots, povm="tetrahedral", lattice="chain")
    else:
        shots = et.simulate(THERMAL_CHAIN)
    print(f"{shots}, {usable_cores()} cores", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        labels, run = Path(scratch, "labels.npy"), Path(scratch, "run")
        np.save(labels, shots.outcomes)
        a_spin = keras_seconds(options.keras_python, labels, shots.n_sites, options.epochs)
        # A small fit leaves the compiled kernels in their cache.
        small = et.Shots(shots.outcomes[:1000, :10], shots.povm, "chain")
        et.learn(small, epochs=1, sampling={"chains": 1, "sweeps": 8}).expect("Z0 Z1 Z2")
        ours, peaks = learn(Path(options.shots or labels), run, options.set)
        stages = json.loads((run / "summary.json").read_text())["seconds"]
    baseline = a_spin * shots.n_sites / usable_cores()
    print(f"Keras, training alone, all spins on all cores: {baseline:.0f} s")
    print(f"ebm-tomo learn, from start to report: {ours:.1f} s; its stages: {stages}")
    print(f"Ratio: {baseline / ours:.1f} (the aim is at least {LEAST_RATIO})")
    sizes = ", ".join(f"{peak / 1e6:.0f}" for peak in sorted(peaks.values(), reverse=True))
    print(f"Peak MB of each process: {sizes} (the aim is under {MOST_BYTES / 1e6:.0f})")


if __name__ == "__main__":
    main()
