"""What Prefect and Dask cost: `tasks` that are empty, a 3 x 2 `grid` of small 50-qubit runs on one
worker and on two, and the command's memory over `many` tiny runs.
"""

import subprocess
import time
from argparse import Namespace
from pathlib import Path

import psutil

from timing.clocks import EBM_TOMO, Table, command, tasks_of

REDUCED = ["measure.shots=5000", "model.epochs=12", "sampling.sweeps=32"]
TINY = ["state.lattice=chain:2", "measure.povm=computational", "measure.shots=200", "track=Z0"]
TINY += ["model.width=8", "model.epochs=1", "model.refine=false"]
TINY += ["sampling.chains=2", "sampling.walkers=64", "sampling.sweeps=8"]


def sweep_command(preset: str, settings: list[str], over: list[str], out: Path) -> list[str]:
    options = [*(f"--set={line}" for line in settings), *(f"--over={line}" for line in over)]
    return [*EBM_TOMO, "sweep", preset, *options, f"--out={out}"]


def grid(scratch: Path) -> Table:
    over = ["state.g=0.5,1,2", "state.beta=0.5,1"]
    for workers in (1, 2):
        out, cluster = scratch / str(workers), scratch / "cluster.toml"
        cluster.write_text(f"cpu.workers = {workers}")
        cost = command(*sweep_command("tim-thermal-50", REDUCED, over, out), f"--cluster={cluster}")
        _, walls, seconds = zip(*tasks_of(out), strict=True)
        yield {
            "Workers": workers,
            "Tasks": len(walls),
            "Wall s": cost.wall,
            "Share inside a task": f"{sum(walls) / workers / cost.wall:.0%}",
            "Share as the tasks' CPU time": f"{sum(seconds) / workers / cost.wall:.0%}",
        }


def many(scratch: Path) -> Table:
    over = ["state.g=0.2:2:0.2", "state.beta=0.2:2:0.2"]
    driver = psutil.Popen(sweep_command("quick", TINY, over, scratch), stdout=subprocess.PIPE)
    for line in driver.stdout:
        if line.startswith(b"points"):
            yield {
                "After": line.decode().strip(),
                "The command's MB": driver.memory_info().rss / 1e6,
            }
    if driver.wait():
        raise SystemExit("The sweep failed.")


def tasks(scratch: Path, count: int = 3000) -> Table:
    import flows  # noqa: F401  It turns telemetry off, so it comes before Prefect.

    # isort: split
    import prefect

    from ebm_tasks.io.workspaces import RunFolder
    from ebm_tasks.tasks import Stage, Task
    from flows import session, tomography
    from flows.clusters.spec import LocalSpec
    from flows.logs import LOGS
    from flows.services import services
    from flows.watching import ignore

    def cpu_seconds() -> dict[str, float]:
        spent = {"driver and scheduler": time.process_time(), "server": 0.0, "workers": 0.0}
        for child in psutil.Process().children(recursive=True):
            role = "server" if "flows.servers.process" in child.cmdline() else "workers"
            spent[role] += sum(child.cpu_times()[:2])
        return spent

    @prefect.flow
    def empty_tasks(size: int) -> None:
        # Their output exists, so they pass through everything but the computing.
        wave = [Task(f"task {index}", LOGS, print) for index in range(size)]
        folder, stage = RunFolder(scratch), Stage("empty", [wave])
        with session.current().running():
            tomography.on_cluster(folder, [stage], ignore, 0)(folder, stage.name, wave)

    with services(scratch, LocalSpec(), 2, ignore) as started, session.opened(started, ignore) as s:
        s.call(empty_tasks, 10)
        before = cpu_seconds()
        s.call(empty_tasks, count)
        time.sleep(5)  # The server stores the last records.
        for role, seconds in cpu_seconds().items():
            yield {"Process": role, "CPU ms an empty task": 1e3 * (seconds - before[role]) / count}


def rows(scratch: Path, options: Namespace) -> Table:
    for table in (tasks, grid, many):
        if table.__name__ in (options.only or [table.__name__]):
            (folder := scratch / table.__name__).mkdir()
            yield from table(folder)
