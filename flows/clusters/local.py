"""Workers on this machine."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ebm_tasks.errors import TomographyError
from ebm_tasks.tasks import usable_cores
from flows.clusters.base import TICKET, Cluster, pool_resources
from flows.clusters.spec import LocalSpec
from flows.processes import Keeper, last_words, python, stop


@dataclass
class LocalCluster(Cluster):
    workers: subprocess.Popen[bytes]
    log: Path

    def tend(self, demand: Mapping[str, int]) -> None:
        if self.workers.poll() is not None:
            raise TomographyError(f"The workers have stopped: {last_words(self.log)}")


def capacity(spec: LocalSpec, widest: int) -> dict[str, int]:
    """`widest` is the most tasks that can ever run side by side."""
    gpus = spec.gpu.workers
    cpus = spec.cpu.workers if spec.cpu else min(max(usable_cores() - gpus, 0), widest)
    return {"cpu": cpus, "gpu": gpus}


@contextmanager
def local_cluster(spec: LocalSpec, keeper: Keeper, logs: Path, widest: int) -> Iterator[Cluster]:
    pools, private, log = capacity(spec, widest), keeper.private_folder(), logs / "workers.log"
    sizes = ("--cpus", pools["cpu"], "--gpus", pools["gpu"])
    command = python("flows.clusters.worker", private / TICKET, *sizes, "--until-input-ends")
    with ExitStack() as stack:
        # Their imports take the longest, so they are set going before Dask is imported here.
        workers = keeper.spawn(command, log)
        try:
            from flows.clusters.scheduler import scheduler

            client = stack.enter_context(scheduler(private, "127.0.0.1"))
            yield LocalCluster(client, pools, pool_resources(pools), workers, log)
        finally:
            stop(workers)
