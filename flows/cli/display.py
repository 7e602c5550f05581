"""What the terminal shows. A user's text is never taken for markup."""

import json
import math
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn
from rich.table import Table

from ebm_tasks.report import words
from flows.watching import Watch

if TYPE_CHECKING:
    from ebm_tasks.io.workspaces import RunFolder
    from ebm_tasks.shots import Shots
    from ebm_tasks.sweeps import SweepFolder

console = Console(markup=False, highlight=False, emoji=False)
_MOST_ROWS = 50


def say(line: str, style: str | None = None) -> None:
    # Not wrapped, so that a path or a command can be copied.
    console.print(line, style=style, soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1) -> None:
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        grid.add_column(name, justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        grid.add_row(*row)
    # A log has no right margin.
    target = console if console.is_terminal else Console(width=999, markup=False, emoji=False)
    target.print(grid)


def as_json(rows: Iterable[Mapping[str, Any]]) -> None:
    def strict(value: Any) -> Any:
        if not isinstance(value, float) or math.isfinite(value):
            return value
        return None if math.isnan(value) else str(value)

    print(json.dumps([{key: strict(v) for key, v in row.items()} for row in rows], indent=2))


@contextmanager
def progress() -> Iterator[Watch]:
    """A bar a stage on a terminal; in a log, a line for each fifth of a stage."""
    columns = ("{task.description:<9}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bars = Progress(*columns, console=console, refresh_per_second=4)
    tasks: dict[str, TaskID] = {}
    fifths: dict[str, int] = {}

    def draw(name: str, done: int, total: int) -> None:
        if name not in tasks:
            tasks[name] = bars.add_task(name, total=total)
        bars.update(tasks[name], completed=done, total=total)

    def log(name: str, done: int, total: int) -> None:
        if (fifth := 5 * done // max(total, 1)) > fifths.get(name, 0):
            fifths[name] = fifth
            say(f"{name}: {done} of {total}")

    if not console.is_terminal:
        yield log
        return
    with bars:
        yield draw


def run_results(run: "RunFolder") -> None:
    from ebm_tasks.sweeps import results

    summary, folder = results.read_summary(run), run.path
    say(f"\n{words.headline(summary)}", "bold")
    table(words.COLUMNS, map(words.cells, results.highlights(run, summary).values()))
    if summary["check"]["passed"]:
        say("The model check passed.", "green")
    for warning in words.warnings(summary):
        say(warning, "yellow")
    seconds = ", ".join(f"{stage} {time:.1f}" for stage, time in summary["seconds"].items())
    if seconds:
        say(f"Seconds: {seconds}")
    say(f"Report: {short(folder / 'report.html')}")
    say(f"All one- and two-site observables: {short(folder / 'observables.csv')}")


def sweep_results(sweep: "SweepFolder") -> None:
    from ebm_tasks.sweeps import results

    rows = results.rows(sweep)
    tracked = [n for n in results.tracked(sweep) if any(row[n] is not None for row in rows)]
    names = list(sweep.plan.points[0].parameters)
    verdicts = {True: "passed", False: "failed", None: ""}
    lines = [
        [*(str(row[name]) for name in names), row["status"], verdicts[row["check_passed"]]]
        + [words.estimate(row[name], row[f"{name}_error"]) for name in tracked]
        for row in rows[:_MOST_ROWS]
    ]
    table([*names, "status", "check", *tracked], lines, len(names) + 2)
    statuses = [row["status"] for row in rows]
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses)))
    cut = f" The first {_MOST_ROWS} are shown." if len(rows) > _MOST_ROWS else ""
    say(f"Points: {counts}.{cut}")
    for name, message in list(sweep.failures().items())[:_MOST_ROWS]:
        say(f"{name} failed: {message}", "red")
    if (sweep.path / "sweep.csv").exists():
        say(f"Table: {short(sweep.path / 'sweep.csv')}")
        say(f"Report: {short(sweep.path / 'report.html')}")


def saved(shots: "Shots", path: Path) -> None:
    povm = shots.povm
    command = ["ebm-tomo", "learn", short(path)]
    command += ["--povm", short(path) if povm.name == "custom" else povm.name]
    if shots.lattice.kind != "edges":
        command += ["--lattice", str(shots.lattice)]
    if povm.name == "pauli" and path.suffix == ".npy":
        command += ["--labels", ",".join(povm.labels)]
    only_outcomes = path.suffix.lower() in (".csv", ".npy")
    if only_outcomes and shots.groups is not None:
        say("One walker's draws are correlated; only .npz and .zarr files record which they are.")
    if only_outcomes and povm.readout:
        say("These shots hold readout errors. Give --readout again, or write .npz or .zarr.")
    say(f"Wrote {shots.n_measured:,} shots of {shots.n_sites} sites. To learn from them:")
    say(f"  {shlex.join(command)}")


def short(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
