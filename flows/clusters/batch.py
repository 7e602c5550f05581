"""Workers in the jobs of a batch system.

dask-jobqueue writes and submits the jobs. Its own clusters have a single pool, and never notice a
job that dies before its workers join, so the jobs are counted and replaced here.
"""

import math
import re
import socket
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from dask_jobqueue.core import Job
from distributed import Client, Scheduler
from distributed.utils import get_ip_interface

from ebm_tasks.errors import TomographyError
from flows.clusters import jobs
from flows.clusters.base import Cluster, pool_resources
from flows.clusters.scheduler import scheduler
from flows.clusters.spec import BatchSpec
from flows.processes import Keeper, last_words
from flows.watching import Say

_STRIKES = 3
_GRACE_SECONDS = 5
"""A job without workers gets this long to fork new ones."""
_HOPELESS = re.compile(r"Partition(Time|Node)Limit|BadConstraints|Invalid|PerJob")
"""Reasons for which Slurm keeps a job waiting for ever."""


@dataclass
class _Held:
    pool: str
    name: str
    job: Job
    useful_at: float = field(default_factory=time.monotonic)
    seen_at: float | None = None
    """When it last had a worker."""
    left_queue: bool = False


def capacity(spec: BatchSpec) -> dict[str, int]:
    return {"gpu": 0} | {name: pool.jobs * pool.workers for name, pool in jobs.pools(spec).items()}


class BatchCluster(Cluster):
    def __init__(
        self, client: Client, spec: BatchSpec, keeper: Keeper, private: Path, logs: Path, say: Say
    ) -> None:
        super().__init__(client, capacity(spec), pool_resources(capacity(spec)))
        self._spec, self._keeper, self._say = spec, keeper, say
        self._private, self._logs = private, logs
        self._held: list[_Held] = []
        self._strikes: Counter[str] = Counter()
        self._proven: set[str] = set()
        self._served_at = dict.fromkeys(jobs.pools(spec), time.monotonic())
        self._next_look, self._told = 0.0, ""

    def tend(self, demand: Mapping[str, int]) -> None:
        now, loads = time.monotonic(), self.client.run_on_scheduler(_loads)
        self._look_at_queue(now)
        for held in list(self._held):
            if held.name in loads:
                held.seen_at = self._served_at[held.pool] = now
                self._proven.add(held.pool)
                self._strikes[held.pool] = 0
            elif self._has_ended(held, now):
                self._release(held)
                self._judge(held)
        for name in jobs.pools(self._spec):
            self._scale(name, demand.get(name, 0), loads, now)

    def close(self) -> None:
        for held in list(self._held):
            self._release(held)

    def _scale(self, name: str, tasks: int, loads: Mapping[str, int], now: float) -> None:
        pool = jobs.pools(self._spec)[name]
        wanted = min(pool.jobs, math.ceil(tasks / pool.workers))
        ours = [held for held in self._held if held.pool == name]
        # Running jobs first: they are the ones worth keeping.
        for place, held in enumerate(sorted(ours, key=lambda held: held.seen_at is None)):
            if place < wanted or loads.get(held.name):
                held.useful_at = now
            elif now - held.useful_at > self._spec.idle_seconds:
                self._release(held)
        # A few at a time, so that Ctrl-C is not kept waiting.
        for _ in range(min(wanted - len(ours), 8)):
            self._submit(name)
        if not tasks:
            self._served_at[name] = now
        elif now - self._served_at[name] > 60 * self._spec.wait_minutes:
            raise TomographyError(
                f"No job of {jobs.describe(self._spec, name)} has started within "
                f"wait_minutes = {self._spec.wait_minutes:g}."
            )

    def _submit(self, pool: str) -> None:
        name = f"{pool}-{uuid.uuid4().hex[:6]}"
        job = jobs.make_job(self._spec, pool, name, self._private, self._logs)
        jobs.submit(self._spec, pool, job)
        self._keeper.at_end(name, jobs.cancel_command(job))
        self._held.append(_Held(pool, name, job))

    def _release(self, held: _Held) -> None:
        jobs.cancel(held.job)
        self._keeper.at_end(held.name, None)
        self._held.remove(held)

    def _has_ended(self, held: _Held, now: float) -> bool:
        silent = held.seen_at is not None and now - held.seen_at > _GRACE_SECONDS
        return silent or held.left_queue or self._exit_status(held) is not None

    def _exit_status(self, held: _Held) -> int | None:
        file = jobs.exit_file(self._private, held.name)
        return int(text) if file.exists() and (text := file.read_text()) else None

    def _judge(self, held: _Held) -> None:
        """Jobs are cancelled and nodes break, but if no job ever works the request is wrong."""
        if held.seen_at is not None:
            return
        self._strikes[held.pool] += 1
        failed_by_itself = 0 < (self._exit_status(held) or 0) < 128
        if self._strikes[held.pool] >= _STRIKES + len(self._held) or (
            failed_by_itself and held.pool not in self._proven
        ):
            log = jobs.log_file(self._logs, held.name)
            unseen = f"it could not write {log}. Do the compute nodes see that folder?"
            raise TomographyError(
                f"Job {held.job.job_id} of [{held.pool}] ended before its workers joined: "
                + (last_words(log) if log.exists() else unseen)
            )

    def _look_at_queue(self, now: float) -> None:
        waiting = {held.job.job_id: held for held in self._held if held.seen_at is None}
        if self._spec.kind != "slurm" or not waiting or now < self._next_look:
            return
        # Slurm's controller serves a whole cluster: ask less often the longer the wait.
        waited = now - min(self._served_at.values())
        self._next_look = now + min(2 + waited / 10, 60)
        if (reasons := jobs.slurm_queue(waiting)) is None:
            return
        for job_id, held in waiting.items():
            held.left_queue, reason = job_id not in reasons, reasons.get(job_id, "None")
            if _HOPELESS.search(reason):
                asked = jobs.describe(self._spec, held.pool)
                raise TomographyError(f"slurm will never start the jobs of {asked}: {reason}.")
            if now - self._served_at[held.pool] > 10 and reason not in ("None", self._told):
                self._told = reason
                self._say(f"Waiting for job {job_id} to start ({reason}).")


def _loads(dask_scheduler: Scheduler) -> Counter[str]:
    """The open tasks of each job that has workers."""
    loads: Counter[str] = Counter()
    for worker in dask_scheduler.workers.values():
        loads[str(worker.name).partition("/")[0]] += len(worker.processing)
    return loads


@contextmanager
def batch_cluster(spec: BatchSpec, keeper: Keeper, logs: Path, say: Say) -> Iterator[Cluster]:
    # Beside the results: a worker that has read its ticket has shown that it reaches the store.
    private = keeper.private_folder(logs.parent)
    for name in jobs.pools(spec):
        jobs.rehearse(spec, name, jobs.make_job(spec, name, name, private, logs))
    with scheduler(private, _own_address(spec.interface)) as client:
        cluster = BatchCluster(client, spec, keeper, private, logs, say)
        try:
            yield cluster
        finally:
            cluster.close()


def _own_address(interface: str | None) -> str:
    try:
        return (
            get_ip_interface(interface) if interface else socket.gethostbyname(socket.gethostname())
        )
    except (OSError, ValueError) as error:
        raise TomographyError(f"Set `interface` in the cluster file: {error}.") from error
