"""The commands that use or show what has been computed. Only ``ui`` needs Prefect."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ebm_tasks.errors import InputError, TomographyError
from ebm_tasks.report import words
from flows import presets as preset_files
from flows.cli import display, options

if TYPE_CHECKING:
    from ebm_tasks.io.workspaces import RunFolder


def estimate(
    folder: options.Folder,
    observables: Annotated[
        list[str] | None, Argument(help='Such as "Z0 Z1", "0.5 X0 - Z0 Z1" or energy.')
    ] = None,
    fidelity: Annotated[
        list[str] | None, Option(metavar="ghz|STATE.npy", help="The fidelity with this state.")
    ] = None,
    purity: Annotated[
        list[str] | None,
        Option(metavar="SITES", help="The purity and Renyi-2 entropy of sites such as 0,1."),
    ] = None,
    json: options.Json = False,
) -> None:
    """Estimate any observables from a finished run, or at each point of a sweep."""
    from ebm_tasks import load
    from ebm_tasks.sweeps import SweepFolder, results

    asked = [*(observables or ()), *(f"fidelity {target}" for target in fidelity or ())]
    for sites in purity or ():
        asked += [
            f"{name} {' '.join(sites.replace(',', ' ').split())}" for name in ("purity", "renyi2")
        ]
    if unknown := [word for word in asked if word.startswith("--")]:
        raise typer.BadParameter(f"No such option: {unknown[0]}")
    if purity and any(word.strip(", ").isdecimal() for word in asked):
        raise InputError("Give a purity's sites without spaces, as in --purity 0,1.")
    if not asked:
        raise InputError(f'Say what to estimate, as in: ebm-tomo estimate {folder} "Z0 Z1"')

    def answers(path: Path) -> list[dict[str, Any]]:
        model = load(path)
        return [model.row(observable) for observable in asked]

    names, rows, faults = [], [], []
    if SweepFolder.is_at(folder):
        sweep = SweepFolder.open(folder)
        names = list(sweep.plan.points[0].parameters)
        for point in results.in_order(sweep.plan.points):
            try:
                if (status := sweep.status(point)) != "completed":
                    raise InputError(f"its status is {status}.")
                rows += [point.parameters | row for row in answers(sweep.run(point).path)]
            except TomographyError as error:
                faults.append(f"{point.name}: {error}")
        if not rows:
            raise InputError(f"No point gives an answer. At {faults[0]}")
    else:
        rows = answers(folder)
    if json:
        display.as_json(rows)
    else:
        lines = ([*(str(row[name]) for name in names), *words.cells(row)] for row in rows)
        display.table([*names, *words.COLUMNS], lines, len(names) + 1)
    for fault in faults:
        typer.echo(f"No answer at {fault}", err=True)
    raise typer.Exit(1 if faults else 0)


def sample(
    run: Annotated[Path, Argument(help="The folder of a finished run, or a saved model.")],
    shots: Annotated[int, Option("--shots", "-n", min=2, help="How many to draw.")] = 100_000,
    seed: Annotated[int, Option(min=0)] = 0,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help=".csv, .npy, .npz or .zarr; never an existing one."),
    ] = None,
) -> None:
    """Draw new shots from a learned model."""
    from ebm_tasks import load
    from ebm_tasks.io import exports

    model = load(run)
    names = (Path(f"samples-{number}.npz") for number in count(1))
    out = out or next(name for name in names if not name.exists())
    exports.check_target(out, model.povm, shots)
    exports.write_shots(out, drawn := model.sample(shots, seed=seed))
    display.saved(drawn, out)


def presets(
    name: Annotated[str | None, Argument(help="Print this one, to copy and change.")] = None,
) -> None:
    """List the ready-made specs."""
    if name is None:
        return display.table(["preset", "what it runs"], preset_files.descriptions().items(), 2)
    print(preset_files.find(name).read_text(encoding="utf-8"), end="")


def status(folder: options.Folder) -> None:
    """Show how far a run or a sweep has come. It needs no server, and disturbs no work."""
    from ebm_tasks import steps
    from ebm_tasks.io.workspaces import MANIFEST, RunFolder
    from ebm_tasks.sweeps import SweepFolder

    if SweepFolder.is_at(folder):
        sweep = SweepFolder.open(folder)
        display.sweep_results(sweep)
        begun = [point for point in sweep.pending() if sweep.run(point).has(MANIFEST)]
        for point in begun:
            for stage, done, total in [s for s in _stages(sweep.run(point)) if s[1] < s[2]][:1]:
                display.say(f"{point.name} has come to {stage}: {done} of {total} tasks")
        unfinished = bool(sweep.pending())
    elif (run := RunFolder.open(folder)).has(steps.SUMMARY):
        display.run_results(run)
        return display.say("Completed.")
    else:
        lines = ([stage, f"{done} of {total}"] for stage, done, total in _stages(run))
        display.table(["stage", "tasks done"], lines)
        unfinished = True
    if unfinished:
        display.say("Not finished. If its command has stopped, the same command resumes it.")


def _stages(run: "RunFolder") -> list[tuple[str, int, int]]:
    """Each stage, how many of its tasks are done, and how many it has."""
    from ebm_tasks import pipeline

    found = []
    for stage in pipeline.stages(run.spec, run.shape):
        total = sum(map(len, stage.waves))
        found.append((stage.name, total - sum(map(len, pipeline.unfinished(run, stage))), total))
    return found


def ui(
    folder: Annotated[
        Path | None, Argument(help="Show the runs in and under this folder. Left out: here.")
    ] = None,
    port: Annotated[int | None, Option(min=1, max=65535, help="Left out: a free one.")] = None,
) -> None:
    """Open past and live runs in the Prefect UI, until Ctrl-C."""
    from flows import launch

    launch.ui(folder, port, display.say)
