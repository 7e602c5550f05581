"""One job's workers: ``python -m flows.clusters.worker TICKET --cpus N --gpus M``.

This process imports everything once and forks the workers, so that many start as fast as one and
a worker that dies is replaced in an instant.
"""

import argparse
import asyncio
import importlib
import json
import logging
import multiprocessing
import os
import subprocess
import sys
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from flows.processes import quick_imports

_ONE_THREAD = dict.fromkeys(
    [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "BLOSC")], "1"
)
_NEEDED_BY_STEPS = (
    "zarr",
    "ebm_tasks.pipeline",
    "ebm_tasks.energies.bloch",
    "ebm_tasks.report.run_page",
    "arviz_stats.base",
)
"""Steps import late. Here it is done once for all workers, while the server starts."""
_CANNOT_START = 3
_CONNECT_SECONDS = 60


def visible_gpus(wanted: int) -> list[str]:
    """One value of CUDA_VISIBLE_DEVICES for each GPU worker."""
    if not wanted:
        return []
    # In a child, because a process that has touched CUDA cannot fork.
    count = [sys.executable, "-P", "-c", "import torch; print(torch.cuda.device_count())"]
    found = int(subprocess.run(count, stdout=subprocess.PIPE, check=True).stdout)
    if found < wanted:
        sys.exit(f"gpu.workers asks for {wanted} GPU(s), and torch finds {found} on this machine.")
    granted = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (granted.split(",") if granted else [str(index) for index in range(found)])[:wanted]


async def _work(ticket: dict[str, Any], name: str, gpu: str | None) -> None:
    from distributed import Security, Worker
    from distributed.comm import get_address_host_port
    from distributed.utils import get_ip

    worker = Worker(
        ticket["scheduler"],
        # The address from which the scheduler is reached. Given none, Dask listens on all.
        host=get_ip(*get_address_host_port(ticket["scheduler"])),
        name=name,
        nthreads=1,
        resources={"CPU" if gpu is None else "GPU": 1},
        security=Security(require_encryption=True, **ticket["tls"]),
        protocol="tls",
        dashboard=False,
        dashboard_address="127.0.0.1:0",
        local_directory=ticket["scratch"],
        memory_limit=0,  # Dask holds no data here, so pausing a worker would free nothing.
        death_timeout=_CONNECT_SECONDS,
    )
    await worker
    worker.http_server.stop()  # It has no authentication, and no setting turns it off.
    await worker.finished()


def _worker_process(ticket: dict[str, Any], name: str, gpu: str | None) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu or ""
    try:
        asyncio.new_event_loop().run_until_complete(_work(ticket, name, gpu))
    except Exception as error:
        scheduler = ticket["scheduler"]
        print(f"Cannot join the scheduler at {scheduler}; check `interface`: {error}", flush=True)
        os._exit(_CANNOT_START)
    os._exit(0)  # Without waiting for a task that nobody wants any more.


def _supervise(ticket: dict[str, Any], gpus: dict[str, str | None], lifeline: list[int]) -> int:
    workers: dict[Any, BaseProcess] = {}

    def start(name: str) -> None:
        fork = multiprocessing.get_context("fork")
        process = fork.Process(target=_worker_process, args=(ticket, name, gpus[name]), name=name)
        process.start()
        workers[process.sentinel] = process

    try:
        for name in gpus:
            start(name)
        while (ended := wait([*lifeline, *workers])[0]) in workers:
            process = workers.pop(ended)
            process.join()
            if process.exitcode in (0, _CANNOT_START):
                return process.exitcode
            print(f"Worker {process.name} died with status {process.exitcode}.", flush=True)
            start(process.name)
        return 0
    finally:
        for process in workers.values():
            process.kill()
            process.join()


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("ticket", type=Path, help="how to reach the scheduler")
    parser.add_argument("--name", default="local")
    parser.add_argument("--cpus", type=int, default=0)
    parser.add_argument("--gpus", type=int, default=0)
    parser.add_argument("--until-input-ends", action="store_true")
    options, _ = parser.parse_known_args()  # dask-jobqueue adds those of Dask's own command.
    os.environ |= _ONE_THREAD
    gpus = [*[None] * options.cpus, *visible_gpus(options.gpus)]

    with quick_imports():
        import dask

        from flows import work
        from flows.clusters.scheduler import DASK_SETTINGS

        for module in _NEEDED_BY_STEPS:
            importlib.import_module(module)
        work.prepare()
    dask.config.set(DASK_SETTINGS)
    # Prefect's coloured handler would take as long as the rest of its engine.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", force=True)
    logging.getLogger("distributed").setLevel(logging.WARNING)
    lifeline = [sys.stdin.fileno()] if options.until_input_ends else []
    while lifeline and not options.ticket.exists():  # Local workers start before their scheduler.
        if wait(lifeline, timeout=0.02):
            return
    ticket = json.loads(options.ticket.read_text())
    names = {f"{options.name}/{index}": gpu for index, gpu in enumerate(gpus)}
    os._exit(_supervise(ticket, names, lifeline))


if __name__ == "__main__":
    main()
