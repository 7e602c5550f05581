"""What orchestration costs. Run each part on an otherwise idle machine.

python benchmarks/sweep.py grid    a 5 x 5 sweep at 50 qubits, on one worker and on two
python benchmarks/sweep.py many    the driver's memory over 400 tiny runs
python benchmarks/sweep.py tasks   the CPU time that one task costs each process
"""

import argparse
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

REDUCED = ["measure.shots=5000", "model.epochs=12", "sampling.sweeps=32"]
TINY = ["state.lattice=chain:2", "measure.povm=computational", "measure.shots=200", "track=Z0"]
TINY += ["model.width=8", "model.epochs=1", "model.refine=false"]
TINY += ["sampling.chains=2", "sampling.walkers=64", "sampling.sweeps=8"]


def sweep_command(preset: str, settings: list[str], over: list[str], out: Path) -> list[str]:
    options = [*(f"--set={line}" for line in settings), *(f"--over={line}" for line in over)]
    return [sys.executable, "-m", "flows.cli", "sweep", preset, *options, f"--out={out}"]


def task_times(out: Path) -> tuple[int, float, float]:
    """The number of tasks, and the wall time and the CPU time inside them."""
    [history] = (out / "history").iterdir()
    with closing(sqlite3.connect(history)) as database:
        logs = " ".join(message for (message,) in database.execute("SELECT message FROM log"))
        [(days,)] = database.execute(
            "SELECT sum(julianday(end_time) - julianday(start_time)) FROM task_run "
            "WHERE task_key LIKE 'step%'"
        )
    seconds = re.findall(r"([\d.]+) CPU seconds", logs)
    return len(seconds), 86_400 * days, sum(map(float, seconds))


def grid(scratch: Path, options: argparse.Namespace) -> None:
    over = ["state.g=0.5,0.75,1,1.5,2", "state.beta=0.25,0.5,0.75,1,1.5"]
    settings = [] if options.full else REDUCED
    walls = {}
    for workers in (2, 1):
        out, cluster = scratch / str(workers), scratch / "cluster.toml"
        cluster.write_text(f"cpu.workers = {workers}")
        command = [*sweep_command("tim-thermal-50", settings, over, out), f"--cluster={cluster}"]
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        walls[workers] = wall = time.perf_counter() - started
        count, busy, computed = task_times(out)
        print(
            f"{workers} worker(s): {wall:.0f} s, {count} tasks, inside a task for "
            f"{busy / workers / wall:.1%} of the wall time, on the CPU for "
            f"{computed / workers / wall:.1%}"
        )
    print(f"Two workers are {walls[1] / walls[2]:.2f} times as fast as one.")


def many(scratch: Path, _options: argparse.Namespace) -> None:
    over = ["state.g=0.1:2:0.1", "state.beta=0.1:2:0.1"]
    started = time.perf_counter()
    driver = psutil.Popen(sweep_command("quick", TINY, over, scratch), stdout=subprocess.PIPE)
    for line in driver.stdout:
        if line.startswith(b"points"):
            megabytes = driver.memory_info().rss / 1e6
            seconds = time.perf_counter() - started
            print(f"{line.decode().strip()}: {seconds:.0f} s, the driver holds {megabytes:.0f} MB")
    count, *_ = task_times(scratch) if driver.wait() == 0 else sys.exit("The sweep failed.")
    print(f"{count} tasks in {time.perf_counter() - started:.0f} s")


def tasks(scratch: Path, _: argparse.Namespace, count: int = 3000) -> None:
    import flows  # noqa: F401  It turns telemetry off, so it comes before Prefect.

    # isort: split
    import prefect

    from ebm_tasks.io.workspaces import RunFolder
    from ebm_tasks.tasks import Stage, Task
    from flows import session, tomography
    from flows.clusters.spec import LocalSpec
    from flows.services import LOGS, services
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
            print(f"{role}: {1000 * (seconds - before[role]) / count:.1f} ms a task")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (grid, many, tasks)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--full", action="store_true", help="the grid with the preset's own sizes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](Path(folder), arguments)
