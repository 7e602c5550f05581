"""The words in which the pipeline hands its work to whatever runs it."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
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

    def run(self, workspace: Workspace, device: str = "cpu") -> None:
        if workspace.has(self.output):
            return
        options = {"device": device} if self.accelerated else {}
        if record := self.step(workspace, *self.arguments, **options):
            workspace.write(self.output, record)


@dataclass(frozen=True)
class Stage:
    """Waves of tasks. A wave's tasks run side by side; the last wave's one task gives the result."""

    name: str
    waves: Sequence[Sequence[Task]]

    @property
    def result(self) -> str:
        return self.waves[-1][-1].output


Runner = Callable[[Workspace, str, Sequence[Task]], None]
"""Runs one wave of the named stage to its end, and raises if any of its tasks failed."""


def usable_cores() -> int:
    """The cores that this process may run on, which a batch system may have restricted."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(device: str = "cpu") -> Runner:
    """A runner for this process alone. The compiled kernels release the interpreter's lock."""

    def run_wave(workspace: Workspace, _stage: str, tasks: Sequence[Task]) -> None:
        pool = ThreadPoolExecutor(usable_cores() if device == "cpu" else 1)
        # One BLAS thread a task, as on a worker: the last bits depend on the thread count.
        with single_threaded_blas():
            try:
                list(pool.map(lambda task: task.run(workspace, device), tasks))
            finally:
                pool.shutdown(cancel_futures=True)

    return run_wave


def single_threaded_blas() -> threadpool_limits:
    # The limit reaches only loaded libraries, and compiled kernels call SciPy's BLAS.
    import scipy.linalg.cython_blas  # noqa: F401

    return threadpool_limits(1)
