"""Each family through Python, in CPU seconds: one fit with no refits, 100,000 draws, and the table
of all pairs with its chains. The shots are of a thermal chain: Z shots for `polynomial` and `ttn`,
and tetrahedral ones for the others. `peps` has Z shots of an Ising grid of about as many sites.
"""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import ebm_tasks as et
from timing.clocks import Table, cpu, thermal_chain
from timing.recipe import keras_seconds

FAMILIES = ("auto", "bloch", "neural", "mps", "symmetric", "polynomial", "ttn", "peps")
SIZES = (5, 10**3), (5, 10**7), (50, 10**3), (50, 10**5), (200, 10**4)
DRAWS = 100_000


def measured(family: str, n_sites: int, n_shots: int) -> et.Shots:
    state = thermal_chain(n_sites)
    if family == "peps":
        side = math.isqrt(n_sites)
        state = {"kind": "ising", "lattice": f"grid:{side}x{side}", "temperature": 3.0}
    povm = "computational" if family in ("polynomial", "ttn", "peps") else "tetrahedral"
    return et.simulate(state, povm, n_shots)


def timed(family: str, n_sites: int, n_shots: int) -> dict[str, Any]:
    simulating, shots = cpu(lambda: measured(family, n_sites, n_shots))
    fitting, model = cpu(lambda: et.learn(shots, family=family, sampling={"refit": False}))
    return {
        "Family": family,
        "Qubits": shots.n_sites,
        "Shots": n_shots,
        "Simulate": simulating,
        "Fit": fitting,
        "Sample": cpu(lambda: model.sample(DRAWS))[0],
        "Estimate": cpu(model.observables)[0],
    }


def rows(scratch: Path, options: Namespace) -> Table:
    for family in options.only or FAMILIES:
        timed(family, 25, 200)  # for its imports and its compiled code
        for size in options.sizes or SIZES:
            try:
                row = timed(family, *size)
            except et.InputError as refusal:
                print(f"{family} at {size}: {refusal}")
                continue
            keras = keras_seconds(scratch, options, row["Qubits"], row["Shots"])
            yield row | {"Keras's fit over ours": keras / row["Fit"]}
