"""Five qubits with default settings, each in a new process. A first run compiles its kernels."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from timing.clocks import EBM_TOMO, Table, command, thermal_chain

SCRIPT = "import ebm_tasks as et; et.learn(et.simulate({}, shots={})).expect('Z0 Z1')"


def rows(scratch: Path, options: Namespace) -> Table:
    for n_sites, n_shots in options.sizes or ((5, 10_000),):
        settings = f"state.lattice=chain:{n_sites}", f"measure.shots={n_shots}"
        flow = [*EBM_TOMO, "run", "quick", *(f"--set={setting}" for setting in settings), "--out"]
        script = [sys.executable, "-c", SCRIPT.format(thermal_chain(n_sites), n_shots)]
        for name, words in ("Python", script), ("As a flow", flow):
            folder = scratch / f"{name}-{n_sites}-{n_shots}"
            environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "compiled")}
            first, later = (command(*words, folder / run, environment=environment) for run in "ab")
            yield {
                "": name,
                "Qubits": n_sites,
                "Shots": n_shots,
                "Wall s": later.wall,
                "CPU s": later.cpu,
                "First run, wall s": first.wall,
            }
