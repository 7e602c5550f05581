"""The command line with default settings, on tetrahedral shots of a thermal chain. Each time is
that of a whole command, with its start-up; the stages of `learn` are its tasks' CPU seconds.
"""

import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from timing.clocks import EBM_TOMO, Table, command, tasks_of
from timing.recipe import keras_seconds, warm_up

SIZES = [(5, 10**k) for k in (3, 5, 7)] + [(50, 10**k) for k in range(3, 8)]
SIZES += [(200, 10**k) for k in (3, 5)]
STAGES = {
    "Fits": ("shuffle", "shared fit", "fit spin", "judge", "choose model", "collect model"),
    "Refits": ("refit",),
    "Chains": ("chain", "collect draws"),
    "All pairs": ("find symmetries", "estimate observables"),
    "Report": ("write report",),
}


def learning(out: Path, *words: object) -> dict[str, Any]:
    cost, tasks = command(*EBM_TOMO, "learn", *words, "--out", out), tasks_of(out)
    return {
        "`learn`, wall s": cost.wall,
        "CPU s": cost.cpu,
        **{
            stage: sum(seconds for name, _, seconds in tasks if name.startswith(names))
            for stage, names in STAGES.items()
        },
        "MB in all": cost.together,
        "Largest process": cost.largest,
    }


def rows(scratch: Path, options: Namespace) -> Table:
    warm_up()
    for index, arguments in enumerate(options.learn or ()):
        yield {"Arguments": arguments} | learning(scratch / str(index), *shlex.split(arguments))
    for n_sites, n_shots in options.sizes or (() if options.learn else SIZES):
        out = scratch / f"{n_sites}-{n_shots}"
        shots, draws = (out.with_suffix(f".{name}.npy") for name in ("shots", "draws"))
        settings = f"--set=state.lattice=chain:{n_sites}", f"--set=measure.shots={n_shots}"
        simulating = command(*EBM_TOMO, "simulate", "quick", *settings, "--out", shots)
        row = {"Qubits": n_sites, "Shots": n_shots} | learning(out, shots, "--povm=tetrahedral")
        yield row | {
            "Keras's CPU s": keras_seconds(scratch, options, n_sites, n_shots),
            "`simulate`, CPU s": simulating.cpu,
            "`sample`, CPU s": command(*EBM_TOMO, "sample", out, "--out", draws).cpu,
            "`estimate`, CPU s": command(*EBM_TOMO, "estimate", out, "Z0 Z1", "X1 X2 X3").cpu,
        }
