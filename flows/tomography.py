"""The flow of one run: shots, a task a spin, a task a chain, estimates, report."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import prefect

from ebm_tasks import pipeline
from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.tasks import Runner, Stage, Task, Workspace
from flows import artifacts, session
from flows.dispatch import Wave
from flows.watching import Watch, ignore


@prefect.flow(name="tomography", persist_result=False)
def tomography(
    out: Path, spec: dict[str, Any], until: pipeline.Goal = "report", rank: int | None = None
) -> None:
    """Finish the run in `out`. `rank` is its place in the queue if it is a point of a sweep."""
    shared, folder = session.current(), RunFolder(out)
    with shared.running():
        watch = artifacts.with_progress(shared.watch) if rank is None else ignore
        stages = pipeline.stages(folder.spec, folder.shape, until)
        pipeline.complete(folder, on_cluster(folder, stages, watch, rank or 0), until)
        if until == "report":
            artifacts.publish_table(out / "observables.csv", rows=200 if rank is None else 30)
            if rank is None:  # A sweep has plots of its own.
                artifacts.publish_plots(out / "report.html")


def run(
    folder: RunFolder,
    until: pipeline.Goal = "report",
    name: str | None = None,
    rank: int | None = None,
) -> None:
    spec = folder.spec.model_dump(mode="json", exclude_none=True)
    with prefect.tags(spec["model"]["family"], spec.get("state", {}).get("kind", "data")):
        flow = named(tomography, name or folder.path.name)
        session.current().call(flow, folder.path, spec, until, rank)


def named(flow: prefect.Flow[..., Any], name: str) -> prefect.Flow[..., Any]:
    # As a string, the name would be taken for a template.
    return flow.with_options(flow_run_name=lambda: name[:200])


def on_cluster(folder: Workspace, stages: Sequence[Stage], watch: Watch, rank: int) -> Runner:
    """A runner that makes each task a Prefect task on a Dask worker."""
    totals = {stage.name: sum(map(len, stage.waves)) for stage in stages}
    left = Counter({s.name: sum(map(len, pipeline.unfinished(folder, s))) for s in stages})
    dispatcher, run_id = session.current().dispatcher, session.flow_run_id()

    def run_wave(workspace: Workspace, stage: str, tasks: Sequence[Task]) -> None:
        def advance(count: int) -> None:
            left[stage] -= count
            watch(stage, totals[stage] - left[stage], totals[stage])

        advance(0)
        # A narrow wave leaves workers idle, so it goes ahead of the wide waves of other runs.
        priority = 1 if len(tasks) <= 2 else -rank
        dispatcher.run(Wave(workspace, tasks, run_id, [stage], priority, advance))

    return run_wave
