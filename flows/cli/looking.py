"""The commands that show what there is. Only ``ui`` needs Prefect."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from flows import presets as preset_files
from flows.cli import display, options

if TYPE_CHECKING:
    from ebm_tasks.io.workspaces import RunFolder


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
            for stage, done, total in _stages(sweep.run(point)):
                if done < total:
                    display.say(f"{point.name} has come to {stage}: {done} of {total} tasks")
                    break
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
