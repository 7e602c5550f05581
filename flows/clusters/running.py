"""A Dask scheduler that is already running, with workers that are not ours to start or stop."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from distributed import Client, Security

from ebm_tasks.errors import TomographyError
from flows.clusters.base import SCHEDULER_LOST, Cluster
from flows.clusters.spec import RunningSpec
from flows.watching import Say

_CONNECT_SECONDS = 10


@dataclass
class RunningCluster(Cluster):
    spec: RunningSpec
    served_at: float = field(default_factory=time.monotonic)

    def tend(self, demand: Mapping[str, int]) -> None:
        now, present = time.monotonic(), _capacity(self.client)
        if (present["gpu"] or not demand.get("gpu")) and any(present.values()):
            self.served_at = now
        elif now - self.served_at > 60 * self.spec.wait_minutes:
            raise _no_workers(self.spec)


@contextmanager
def running_cluster(spec: RunningSpec, out: Path, say: Say) -> Iterator[Cluster]:
    if spec.address.startswith("tcp://"):
        say(f"{spec.address} has no TLS: whoever reaches it can run code as its owner.")
    with _connect(spec) as client:
        if not client.nthreads():
            say(f"Waiting for {spec.address} to get a worker.")
        try:
            client.wait_for_workers(1, timeout=60 * spec.wait_minutes)
        except TimeoutError:
            raise _no_workers(spec) from None
        _check_workers(client, out)
        yield RunningCluster(client, _capacity(client), {"cpu": {}, "gpu": {"GPU": 1}}, spec)


def _connect(spec: RunningSpec) -> Client:
    files = {
        "tls_ca_file": spec.tls_ca,
        "tls_client_cert": spec.tls_cert,
        "tls_client_key": spec.tls_key,
    }
    given = {key: file for key, file in files.items() if file}
    security = Security(require_encryption=spec.address.startswith("tls://"), **given)
    tls = security.get_tls_config_for_role("client")
    if security.require_encryption and not (tls["ca_file"] and tls["cert"]):
        raise TomographyError(
            f"{spec.address} needs TLS files. Put the address in a cluster file, "
            "with tls_ca, tls_cert and tls_key."
        )
    try:
        return Client(
            spec.address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except OSError as error:
        raise TomographyError(
            f"Cannot reach a Dask scheduler at {spec.address}: {error.__cause__ or error}. "
            "Check the address and the TLS files."
        ) from error


def _check_workers(client: Client, out: Path) -> None:
    def fault(folder: str, release: str) -> str | None:
        # Nested, so that it is sent as code and runs where the package is missing.
        import importlib.metadata
        import os

        try:
            importlib.import_module("flows.work")
            theirs = importlib.metadata.version("ebm-tomography")
        except ImportError as error:
            return f"cannot import ebm-tomography ({error})"
        if theirs != release:
            return f"has ebm-tomography {theirs}, and this command has {release}"
        return None if os.access(folder, os.W_OK) else f"cannot write to {folder}"

    for worker, found in client.run(fault, str(out), version("ebm-tomography")).items():
        if found:
            raise TomographyError(f"The Dask worker at {worker} {found}.")


def _capacity(client: Client) -> dict[str, int]:
    try:
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
    except (OSError, KeyError) as error:
        raise TomographyError(SCHEDULER_LOST) from error
    gpus = sum(int(worker["resources"].get("GPU", 0)) for worker in workers)
    return {"cpu": sum(worker["nthreads"] for worker in workers), "gpu": gpus}


def _no_workers(spec: RunningSpec) -> TomographyError:
    return TomographyError(
        f"{spec.address} has had no suitable worker for wait_minutes = {spec.wait_minutes:g}."
    )
