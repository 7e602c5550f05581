"""Ways to time a call or a command, and to print the result."""

import platform
import re
import resource
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_info

from ebm_tasks.tasks import single_threaded_blas, usable_cores

Table = Iterator[dict[str, Any]]
EBM_TOMO = [sys.executable, "-m", "flows.cli"]


def thermal_chain(n_sites: int) -> dict[str, Any]:
    return {"kind": "tim", "lattice": f"chain:{n_sites}", "J": -1.0, "g": 1.0, "beta": 1.0}


def cpu(work: Callable[[], Any]) -> tuple[float, Any]:
    """The CPU seconds of one call, and its result."""
    with single_threaded_blas():
        started, result = time.process_time(), work()
        return time.process_time() - started, result


def least(work: Callable[[], object], tries: int = 5) -> float:
    """The CPU seconds of a call once it is warm: the best of several timings."""
    calls = max(1, int(0.1 / max(min(cpu(work)[0] for _ in range(2)), 1e-6)))

    def repeated() -> None:
        for _ in range(calls):
            work()

    return min(cpu(repeated)[0] for _ in range(tries)) / calls


@dataclass
class Cost:
    wall: float = 0.0
    cpu: float = 0.0
    """Of all its processes."""
    together: float = 0.0
    """The most MB that they held at once, a shared page counting once."""
    largest: float = 0.0
    """The most MB that one of them held, shared pages and all."""


def command(*words: object, environment: Mapping[str, str] | None = None) -> Cost:
    """Memory is looked at twice a second."""
    cost, ended = Cost(), threading.Event()

    def watch() -> None:
        while not ended.wait(0.5):
            with suppress(psutil.Error, ValueError):
                held = [p.memory_full_info() for p in psutil.Process().children(recursive=True)]
                cost.largest = max(cost.largest, max(each.rss for each in held) / 1e6)
                cost.together = max(cost.together, sum(each.pss for each in held) / 1e6)

    threading.Thread(target=watch, daemon=True).start()
    before, started = _cpu_of_children(), time.perf_counter()
    subprocess.run(list(map(str, words)), stdout=subprocess.DEVNULL, env=environment, check=True)
    cost.wall, cost.cpu = time.perf_counter() - started, _cpu_of_children() - before
    ended.set()
    return cost


def _cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def tasks_of(out: Path) -> list[tuple[str, float, float]]:
    """The name, the wall time and the CPU time of each task in a run's or a sweep's history."""
    [history] = (out / "history").iterdir()
    with closing(sqlite3.connect(history)) as database:
        found = database.execute(
            "SELECT task_run.name, 86400 * (julianday(end_time) - julianday(start_time)), message "
            "FROM task_run JOIN log ON task_run_id = task_run.id WHERE message LIKE '%CPU seconds'"
        )
        return [(name, wall, float(message.split()[-3])) for name, wall, message in found]


def machine() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    with single_threaded_blas():
        kernels = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    name = names[0] if names else platform.processor()
    return f"{usable_cores()} cores of {name}. OpenBLAS runs its {', '.join(kernels)} kernels."


def print_tables(rows: Iterable[Mapping[str, Any]]) -> None:
    """A new table begins wherever the columns change."""
    columns: list[str] = []
    for row in rows:
        if list(row) != columns:
            columns = list(row)
            print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        print(f"| {' | '.join(map(_cell, row.values()))} |", flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
