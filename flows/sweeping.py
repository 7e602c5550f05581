"""The flow of a sweep: a subflow for each point, side by side on one cluster."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path

import prefect

from ebm_tasks import pipeline
from ebm_tasks.errors import TomographyError
from ebm_tasks.sweeps import Point, SweepFolder, write_results
from ebm_tasks.sweeps.folder import REPORT, TABLE
from flows import artifacts, session, tomography
from flows.watching import ignore

_MOST_AT_ONCE = 256
_TABLE_ROWS = 1000


class PointsFailed(TomographyError):
    """Ends the flow as Failed once all other points are done."""


@prefect.flow(name="sweep", persist_result=False)
def sweep(out: Path, over: dict[str, list[str]]) -> None:
    """Finish the sweep in `out`. `over` says in the UI what it covers."""
    shared, folder = session.current(), SweepFolder.open(out)

    def run_point(rank: int, point: Point) -> None:
        with folder.opened(point) as run:
            tomography.run(run, name=point.name, rank=rank)

    def prepare_state(rank: int, point: Point) -> None:
        with folder.opened(point) as run:
            stages = pipeline.simulation(run.spec)[:1]
            pipeline.execute(run, stages, tomography.on_cluster(run, stages, ignore, rank))

    with shared.running():
        watch, total = artifacts.with_progress(shared.watch), len(folder.plan.points)
        watch("points", total - len(folder.pending()), total)
        list(_side_by_side(folder, _one_for_each_shared_state(folder), prepare_state))
        pending = folder.pending()
        for done, _ in enumerate(_side_by_side(folder, pending, run_point), 1):
            watch("points", total - len(pending) + done, total)
        write_results(folder)
        artifacts.publish_table(out / TABLE, _TABLE_ROWS)
        artifacts.publish_plots(out / REPORT)
        if failed := folder.failures():
            raise PointsFailed(f"{len(failed)} of {total} points failed. {TABLE} says why.")


def run(folder: SweepFolder) -> None:
    points = folder.plan.points
    over = {
        key: list(dict.fromkeys(str(point.parameters[key]) for point in points))[:100]
        for key in points[0].parameters
    }
    with prefect.tags("sweep"), suppress(PointsFailed):
        session.current().call(tomography.named(sweep, folder.path.name), folder.path, over)


def _one_for_each_shared_state(folder: SweepFolder) -> list[Point]:
    """Their states are simulated first, so that the points that share them need not wait."""
    states = [(point, folder.plan.spec(point).state) for point in folder.pending()]
    uses = Counter(state for _, state in states)
    first: dict[str | None, Point] = {}
    for point, state in states:
        if state and uses[state] > 1:
            with _failing_alone(folder, point), folder.opened(point) as run:
                first.setdefault(folder.state_key(run), point)
    return list(first.values())


def _side_by_side(
    folder: SweepFolder, points: Sequence[Point], work: Callable[[int, Point], None]
) -> Iterator[None]:
    """Yields each time a point has ended."""
    shared = session.current()

    def guarded(rank: int, point: Point) -> None:
        with _failing_alone(folder, point):
            work(rank, point)

    # A point in one of its serial stages keeps only one worker busy.
    width = min(2 * sum(shared.services.cluster.capacity.values()), _MOST_AT_ONCE)
    with ThreadPoolExecutor(width) as threads:
        try:
            calls = (partial(guarded, rank, point) for rank, point in enumerate(points))
            futures = [threads.submit(copy_context().run, call) for call in calls]
            for future in as_completed(futures):
                yield future.result()
        except BaseException as error:
            shared.dispatcher.alarm = shared.dispatcher.alarm or error
            threads.shutdown(cancel_futures=True)
            raise


@contextmanager
def _failing_alone(folder: SweepFolder, point: Point) -> Iterator[None]:
    try:
        yield
    except TomographyError as error:
        if session.current().dispatcher.alarm:  # The cluster's fault, not the point's.
            raise
        folder.fail(point, str(error))
