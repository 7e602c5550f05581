"""The words in which the pipeline hands its work to whatever runs it."""

import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from ebm_tasks.record import Record
from ebm_tasks.specs import LearnSpec


class Workspace(Protocol):
    """Where tasks find their inputs and leave their results: a run folder, or memory."""

    @property
    def spec(self) -> LearnSpec: ...

    def has(self, name: str) -> bool: ...

    def read(self, name: str) -> Record: ...

    def write(self, name: str, record: Record) -> None:
        """All or nothing: `has` never sees a part of a record."""

    def discard(self, prefix: str) -> None: ...


@dataclass(frozen=True)
class Task:
    """One idempotent unit of work. It holds no data, so it is cheap to send to a worker."""

    name: str
    """For people, such as ``fit spin 17``."""
    output: str
    step: Callable[..., Record | None]
    """Takes the workspace and `arguments`. Returns the record, unless it writes `output` itself."""
    arguments: tuple[Any, ...] = ()
    accelerated: bool = False
    """Whether the step takes a torch `device`, and so can use a GPU."""
    batch_name: str = ""
    """Such as ``fit spins``, if the step takes several numbers at once, as a GPU should."""
    needs: tuple[str, ...] = ()
    """The outputs of earlier tasks in its own wave that it must wait for."""

    def run(self, workspace: Workspace, device: str = "cpu") -> None:
        if workspace.has(self.output):
            return
        options = {"device": device} if self.accelerated else {}
        if record := self.step(workspace, *self.arguments, **options):
            workspace.write(self.output, record)


def in_batches(tasks: Sequence[Task], size: int = 16) -> list[tuple[Task, int]]:
    """A wave as a GPU takes it: each task with the number of `tasks` that it stands for."""
    batched = [task for task in tasks if task.batch_name]
    if len(batched) < 2:
        return [(task, 1) for task in tasks]
    batches = [(task, 1) for task in tasks if not task.batch_name]
    for _, group in groupby(batched, lambda task: task.arguments[0] // size):
        members = list(group)
        last, numbers = members[-1], tuple(task.arguments[0] for task in members)
        name = f"{last.batch_name} {numbers[0]}-{numbers[-1]}"
        batches.append((replace(last, name=name, arguments=numbers), len(members)))
    return batches


@dataclass(frozen=True)
class Stage:
    """Waves of tasks. Those of a wave run side by side; the very last one gives the result."""

    name: str
    waves: Sequence[Sequence[Task]]

    @property
    def result(self) -> str:
        return self.waves[-1][-1].output


Runner = Callable[[Workspace, str, Sequence[Task]], None]
"""Runs one wave of the named stage to its end, heeding `needs`, and raises if a task failed."""


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use, which a batch system or a container may restrict."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for files in _quota_files(cgroups):
        with suppress(OSError, ValueError):  # No such file, or "max".
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


def _quota_files(cgroups: Path) -> Iterator[list[Path]]:
    """Where both versions of cgroups keep a CPU quota. That of any enclosing group binds too."""
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for name in (group, *group.parents):
            yield [cgroups / name / "cpu.max"]
            yield [cgroups / "cpu" / name / f"cpu.cfs_{part}_us" for part in ("quota", "period")]


def in_threads(device: str = "cpu") -> Runner:
    """A runner for this process alone. The compiled kernels release the interpreter's lock."""

    def run_wave(workspace: Workspace, _stage: str, tasks: Sequence[Task]) -> None:
        pool = ThreadPoolExecutor(usable_cores() if device == "cpu" else 1)
        futures: dict[str, Future[None]] = {}

        def run(task: Task, needed: list[Future[None]]) -> None:
            for future in needed:
                future.result()
            task.run(workspace, device)

        # One BLAS thread a task, as on a worker: the last bits depend on the thread count.
        with single_threaded_blas():
            try:
                started = []
                for task in tasks:
                    needed = [futures[name] for name in task.needs if name in futures]
                    started.append(pool.submit(run, task, needed))
                    futures[task.output] = started[-1]
                for future in started:
                    future.result()
            finally:
                pool.shutdown(cancel_futures=True)

    return run_wave


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    # The limit reaches only loaded libraries, and compiled kernels call SciPy's BLAS.
    import scipy.linalg.cython_blas  # noqa: F401

    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):  # It would start a team of its own in each thread.
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        with threadpool_limits(1):
            yield
