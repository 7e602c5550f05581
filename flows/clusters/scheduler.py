"""The scheduler of the clusters that a command starts itself."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from flows.clusters.base import TICKET
from flows.processes import write_secret

DASK_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.use-file-locking": False,
    # Or a short task might be handed to a worker that is still busy with a long one.
    "distributed.scheduler.worker-saturation": 1.0,
    "distributed.scheduler.work-stealing-interval": "100 ms",
    # A fit may hold the interpreter's lock for long; a dead worker is known by its connection.
    "distributed.scheduler.worker-ttl": "1 hour",
    # These sample the process many times a second, for a dashboard that is not served.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.interval": "10 s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1 s",
    "distributed.admin.tick.limit": "1 minute",
}


@contextmanager
def scheduler(private: Path, host: str) -> Iterator[Client]:
    """A scheduler in this process, under TLS. `private` gets the ticket that workers join with."""
    security = Security.temporary()
    options = {
        "host": host,
        "port": 0,
        "protocol": "tls",
        "security": security,
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
        "local_directory": str(private),
    }
    spec = {"cls": _SchedulerWithoutHttp, "options": options}
    with (
        dask.config.set(DASK_SETTINGS),
        SpecCluster(scheduler=spec, security=security, silence_logs=logging.NOTSET) as cluster,
        Client(cluster.scheduler_address, security=security, set_as_default=False) as client,
    ):
        # The certificate signs itself, so it is its own authority.
        cert = str(write_secret(private / "cert.pem", security.tls_worker_cert))
        key = str(write_secret(private / "key.pem", security.tls_worker_key))
        ticket = {
            "scheduler": cluster.scheduler_address,
            "tls": {"tls_ca_file": cert, "tls_worker_cert": cert, "tls_worker_key": key},
            "scratch": str(private),
        }
        write_secret(private / "draft", json.dumps(ticket)).rename(private / TICKET)
        yield client


class _SchedulerWithoutHttp(Scheduler):
    async def start_unsafe(self) -> "_SchedulerWithoutHttp":
        self.http_server.stop()  # It has no authentication, and no setting turns it off.
        return await super().start_unsafe()
