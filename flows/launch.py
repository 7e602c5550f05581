"""What the command line calls.

Prefect takes seconds to import, so it is imported only once the server and the workers, which
are other processes, have been told to start.
"""

from pathlib import Path
from typing import TYPE_CHECKING

from ebm_tasks import pipeline, steps
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.workspaces import RunFolder
from flows.clusters.spec import read_cluster
from flows.processes import quick_imports
from flows.services import services
from flows.watching import Say, Watch, ignore

if TYPE_CHECKING:
    from ebm_tasks.sweeps import Plan

_WIDE = 64
"""Workers that one point of a sweep is taken to be able to use."""


def run(
    inputs: Inputs,
    out: Path,
    cluster: str | None = None,
    watch: Watch = ignore,
    until: pipeline.Goal = "report",
    say: Say = ignore,
) -> RunFolder:
    """Do what is missing of one run. `cluster` is a cluster file or a scheduler's address."""
    where = read_cluster(cluster)
    with pipeline.opened(out, inputs) as folder:
        stages = pipeline.stages(folder.spec, inputs.shape, until)
        if waves := pipeline.remaining(folder, stages):
            if inputs.shots:  # Or this process would hold a copy of its own to the end.
                inputs.shots.outcomes = folder.mapped(steps.SHOTS)["outcomes"]
            with services(folder.path, where, max(map(len, waves)), say) as started:
                with quick_imports():
                    from flows import session, tomography

                with session.opened(started, watch):
                    tomography.run(folder, until)
    return folder


def sweep(
    plan: "Plan", out: Path, cluster: str | None = None, watch: Watch = ignore, say: Say = ignore
) -> dict[str, str]:
    """Do what is missing of a sweep. Returns the message of each failed point, by its name."""
    from ebm_tasks.sweeps import SweepFolder, write_results

    where = read_cluster(cluster)
    with SweepFolder.claim(out, plan) as folder:
        if pending := folder.pending():
            with services(folder.path, where, _WIDE * len(pending), say) as started:
                with quick_imports():
                    from flows import session, sweeping

                with session.opened(started, watch):
                    sweeping.run(folder)
        else:
            write_results(folder)
        return folder.failures()


def dry_run(work: "Inputs | Plan", out: Path, cluster: str | None = None) -> str:
    """The tasks, the job scripts and the disk that a run or sweep needs. Writes nothing."""
    from flows import preview

    return preview.describe(work, out, read_cluster(cluster))


def ui(folder: Path | None = None, port: int | None = None, say: Say = print) -> None:
    """Show the past and live runs in and under `folder` (default: here) until Ctrl-C."""
    from flows.servers import viewer

    viewer.show(folder, port, say)
