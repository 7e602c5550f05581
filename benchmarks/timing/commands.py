"""The command line with default settings, on tetrahedral shots of a thermal chain. Each time is
that of a whole command, with its start-up; the stages of `learn` are its tasks' CPU seconds.
"""

from argparse import Namespace
from pathlib import Path

from timing.clocks import EBM_TOMO, Rows, command, tasks_of
from timing.recipe import keras_seconds, warm_up

SIZES = [(5, 10**k) for k in (3, 5, 7)] + [(50, 10**k) for k in range(3, 8)]
SIZES += [(200, 10**k) for k in (3, 5)]
STAGES = {
    "Fits": ("shared fit", "fit spin", "choose model", "collect model"),
    "Refits": ("refit",),
    "Chains": ("chain", "collect draws"),
    "All pairs": ("find symmetries", "estimate observables"),
    "Report": ("write report",),
}


def rows(scratch: Path, options: Namespace) -> Rows:
    warm_up()
    for n_sites, n_shots in options.sizes or SIZES:
        out = scratch / f"{n_sites}-{n_shots}"
        shots, draws = (out.with_suffix(f".{name}.npy") for name in ("shots", "draws"))
        settings = f"--set=state.lattice=chain:{n_sites}", f"--set=measure.shots={n_shots}"
        simulating = command(*EBM_TOMO, "simulate", "quick", *settings, "--out", shots)
        learning = command(*EBM_TOMO, "learn", shots, "--povm=tetrahedral", "--out", out)
        tasks = tasks_of(out)
        yield {
            "Qubits": n_sites,
            "Shots": n_shots,
            "`simulate`, CPU s": simulating.cpu,
            "`learn`, wall s": learning.wall,
            "CPU s": learning.cpu,
            "Keras's over that": keras_seconds(scratch, options, n_sites, n_shots) / learning.cpu,
            **{
                stage: sum(seconds for name, _, seconds in tasks if name.startswith(names))
                for stage, names in STAGES.items()
            },
            "MB in all": learning.together,
            "Largest process": learning.largest,
            "`sample`, CPU s": command(*EBM_TOMO, "sample", out, "--out", draws).cpu,
            "`estimate`, CPU s": command(*EBM_TOMO, "estimate", out, "Z0 Z1", "X1 X2 X3").cpu,
        }
