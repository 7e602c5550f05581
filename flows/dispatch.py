"""Running the pipeline's waves on Dask.

Prefect's own Dask runner sends the flow, its parameters and all settings with every task, and has
each worker call the API. A task here carries only its name, its function and a path.
"""

import queue
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from distributed import Future, KilledWorker

from ebm_tasks.errors import TomographyError
from ebm_tasks.tasks import Task, Workspace, in_batches
from flows import work
from flows.clusters.base import SCHEDULER_LOST, Cluster
from flows.records import Records

_ATTEMPTS = 3
"""Of a task whose workers keep dying. Within each, Dask itself tries four workers."""


@dataclass(frozen=True)
class Wave:
    folder: Workspace
    tasks: Sequence[Task]
    flow_run_id: uuid.UUID | None
    tags: Sequence[str]
    priority: int
    on_done: Callable[[int], None]
    """Takes the number of `tasks` that have just finished."""


@dataclass(eq=False)
class _Flight:
    task: Task
    pool: str
    size: int = 1
    attempts: int = 0
    run_id: uuid.UUID = field(default_factory=uuid.uuid4)


class Dispatcher:
    """Any number of threads may run waves at once."""

    def __init__(self, cluster: Cluster, records: Records) -> None:
        self._cluster, self._records = cluster, records
        self._demand: Counter[str] = Counter()
        self._lock, self._closing = threading.Lock(), threading.Event()
        self.alarm: BaseException | None = None
        """Once set, every wave stops and raises it."""
        cluster.client.subscribe_topic(work.TOPIC, lambda event: records.receive(*event[1]))
        self._tender = threading.Thread(target=self._tend, daemon=True)
        self._tender.start()

    def close(self) -> None:
        self._closing.set()
        self._tender.join()

    def run(self, wave: Wave) -> None:
        flying: dict[Future, _Flight] = {}
        landed: queue.SimpleQueue[Future] = queue.SimpleQueue()
        flights = self._flights(wave.tasks)
        waiting = flights.copy()

        def submit(flight: _Flight) -> None:
            future = self._submit(wave, flight)
            flying[future] = flight
            future.add_done_callback(landed.put)

        def submit_ready() -> None:
            missing = {flight.task.output for flight in flights}
            for flight in [f for f in waiting if missing.isdisjoint(f.task.needs)]:
                waiting.remove(flight)
                self._count([flight], +1)
                submit(flight)

        try:
            submit_ready()
            while flying:
                flight = flying.pop(future := self._next(landed))
                if self._finished(future, flight):
                    self._count([flight], -1)
                    flights.remove(flight)
                    wave.on_done(flight.size)
                    submit_ready()
                else:
                    submit(flight)
        finally:
            self._count([flight for flight in flights if flight not in waiting], -1)
            self._records.settle([f.run_id for f in flights], "Cancelled", "The run has stopped.")
            for future in flying:
                future.release()

    def _flights(self, tasks: Sequence[Task]) -> list[_Flight]:
        if self._cluster.capacity["gpu"] and all(task.accelerated for task in tasks):
            return [_Flight(task, "gpu", size) for task, size in in_batches(tasks)]
        return [_Flight(task, "cpu") for task in tasks]

    def _submit(self, wave: Wave, flight: _Flight) -> Future:
        self._check()
        flight.attempts, flight.run_id = flight.attempts + 1, uuid.uuid4()
        if wave.flow_run_id:
            self._records.expect(flight.run_id, wave.flow_run_id, [*wave.tags, flight.pool])
        return self._cluster.client.submit(
            work.perform,
            flight.run_id,
            flight.task,
            wave.folder,
            "cuda" if flight.pool == "gpu" else "cpu",
            # With one prefix for all, the scheduler holds tasks back until a worker is free.
            key=f"step-{flight.run_id.hex}",
            resources=self._cluster.resources[flight.pool] or None,
            priority=wave.priority,
        )

    def _next(self, landed: "queue.SimpleQueue[Future]") -> Future:
        while True:
            self._check()
            try:
                return landed.get(timeout=0.2)
            except queue.Empty:
                continue

    def _finished(self, future: Future, flight: _Flight) -> bool:
        """False if the task should be tried again."""
        # Asking for the result would fetch it from a worker that may have gone since.
        status = future.status
        error = future.exception() if status == "error" else None
        future.release()  # Or Dask would run the task again when its worker dies.
        self._records.settle([flight.run_id], "Crashed", "Its worker was lost.")
        name = flight.task.name
        if isinstance(error, KilledWorker):
            # Dask blames every task that was waiting on a dying worker, so this may be innocent.
            if flight.attempts < _ATTEMPTS:
                return False
            raise TomographyError(
                f"Workers keep dying during '{name}'. It may need more memory or a longer walltime."
            )
        if isinstance(error, TomographyError):
            raise error
        if error:
            raise TomographyError(f"'{name}' failed: {type(error).__name__}: {error}") from error
        if status == "cancelled":
            self.alarm = TomographyError(SCHEDULER_LOST)
            raise self.alarm
        return True

    def _count(self, flights: Sequence[_Flight], sign: int) -> None:
        with self._lock:
            for flight in flights:
                self._demand[flight.pool] += sign

    def _check(self) -> None:
        if self.alarm:
            raise self.alarm

    def _tend(self) -> None:
        try:
            while not self._closing.wait(0.5):
                with self._lock:
                    demand = self._demand.copy()
                self._cluster.tend(demand)
        except Exception as error:
            self.alarm = error
