"""The commands that use a learned model, in this process."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ebm_tasks.errors import InputError, TomographyError
from ebm_tasks.report import words
from flows.cli import display, options

if TYPE_CHECKING:
    from ebm_tasks.sweeps import SweepFolder

Row = dict[str, Any]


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
    from ebm_tasks.sweeps import SweepFolder

    asked = _asked(observables or [], fidelity or [], purity or [])
    if not asked:
        raise InputError(f'Say what to estimate, as in: ebm-tomo estimate {folder} "Z0 Z1"')
    if SweepFolder.is_at(folder):
        sweep = SweepFolder.open(folder)
        names = list(sweep.plan.points[0].parameters)
        rows, faults = _answers_at_each_point(sweep, asked)
    else:
        names, rows, faults = [], _answers(folder, asked), []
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


def _asked(observables: list[str], fidelities: list[str], purities: list[str]) -> list[str]:
    """Everything as the names of observables."""
    asked = [*observables, *(f"fidelity {target}" for target in fidelities)]
    for listed in purities:
        sites = " ".join(listed.replace(",", " ").split())
        asked += [f"purity {sites}", f"renyi2 {sites}"]
    if unknown := [word for word in asked if word.startswith("--")]:
        raise typer.BadParameter(f"No such option: {unknown[0]}")
    if purities and any(word.strip(", ").isdecimal() for word in asked):
        raise InputError("Give a purity's sites without spaces, as in --purity 0,1.")
    return asked


def _answers(run: Path, asked: list[str]) -> list[Row]:
    from ebm_tasks import load

    model = load(run)
    return [model.row(observable) for observable in asked]


def _answers_at_each_point(sweep: "SweepFolder", asked: list[str]) -> tuple[list[Row], list[str]]:
    """The rows of the points that answer, and why each of the others does not."""
    from ebm_tasks.sweeps import results

    rows, faults = [], []
    for point in results.in_order(sweep.plan.points):
        try:
            if (status := sweep.status(point)) != "completed":
                raise InputError(f"its status is {status}.")
            rows += [point.parameters | row for row in _answers(sweep.run(point).path, asked)]
        except TomographyError as error:
            faults.append(f"{point.name}: {error}")
    if not rows:
        raise InputError(f"No point gives an answer. At {faults[0]}")
    return rows, faults
