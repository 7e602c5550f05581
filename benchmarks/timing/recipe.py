"""The paper's Appendix F in Keras beside the whole `ebm-tomo learn` command, and beside one small
fit, on 100,000 tetrahedral shots of 50 qubits. Keras trains two spins on one thread; its CPU time
is scaled to 50 spins, and divided by the cores to give a wall time. The error is the mean trace
distance to the exact two-site states.
"""

import json
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

import ebm_tasks as et
from ebm_tasks.estimators.metrics import paper_errors
from ebm_tasks.pauli import PairTable
from ebm_tasks.tasks import usable_cores
from timing.clocks import EBM_TOMO, Table, command, cpu, thermal_chain
from timing.simulation import TETRAHEDRAL, prepare

SITES, SHOTS, EPOCHS = 50, 100_000, 500
CHAINS = {"thermal": thermal_chain(SITES), "critical": {"lattice": f"chain:{SITES}", "J": 1.0}}
SINGLE_FIT = {"family": "bloch", "depth": 2, "width": 24, "epochs": 2, "refine": False}


def keras_seconds(scratch: Path, options: Namespace, n_sites: int, n_shots: int) -> float:
    """The recipe's CPU time, taken to grow in proportion to the spins and to the shots."""
    if options.keras_seconds is None:
        np.save(labels := scratch / "labels.npy", et.simulate(CHAINS["thermal"]).outcomes)
        script, spins = Path(__file__).with_name("keras_baseline.py"), (SITES // 4, SITES // 2)
        words = [options.keras_python, "-P", script, labels, *map(str, (EPOCHS, *spins))]
        done = subprocess.run(words, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{done.stderr}\nThe baseline failed. It needs: pip install '.[benchmark]'")
        fits = map(json.loads, done.stdout.splitlines())
        options.keras_seconds = float(np.mean([fit["cpu_seconds"] for fit in fits]))
    return options.keras_seconds * n_sites * n_shots / SHOTS


def warm_up() -> None:
    """Leave the default path's compiled code in its cache."""
    for state in (thermal_chain(30), {"lattice": "chain:6"}):
        et.learn(shots := et.simulate(state, shots=1000)).expect("Z0 Z1 Z2")
    et.learn(shots, **SINGLE_FIT).expect("Z0 Z1 Z2")


def rows(scratch: Path, options: Namespace) -> Table:
    keras, cores = keras_seconds(scratch, options, SITES, SHOTS), usable_cores()
    warm_up()

    def row(name: str, wall: object, seconds: float, ratio: float, error: object) -> dict:
        return {"": name, "Wall s": wall, "CPU s": seconds, "Ratio": ratio, "Error": error}

    yield row("Keras, training alone", keras / cores, keras, 1.0, "")
    for name in options.only or CHAINS:
        path, out = (options.data or scratch) / f"{name}.npz", scratch / name
        if not options.data:
            np.savez(path, shots=et.simulate(CHAINS[name]).outcomes)
        table = PairTable(SITES)
        exact = table.pick(prepare(TETRAHEDRAL, CHAINS[name]).pair_moments())
        cost = command(*EBM_TOMO, "learn", path, "--povm=tetrahedral", "--out", out)
        error = paper_errors(table, pd.read_csv(out / "observables.csv")["value"].values - exact)
        yield row(f"The command, {name}", cost.wall, cost.cpu, keras / cores / cost.wall, error[-1])
        shots = et.read_shots(path, "tetrahedral")
        seconds, model = cpu(lambda s=shots: et.learn(s, **SINGLE_FIT, sampling={"refit": False}))
        error = paper_errors(table, model.observables()["model"].values - exact)
        yield row(f"One fit, {name}", "", seconds, keras / seconds, error[-1])
