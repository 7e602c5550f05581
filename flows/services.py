"""Starting and stopping the server and the cluster that a command needs."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ebm_tasks.errors import StoreError
from flows.clusters.spec import BatchSpec, ClusterSpec, LocalSpec
from flows.processes import Keeper
from flows.servers import history
from flows.servers.private import Server, configured_server, private_server
from flows.watching import Say

if TYPE_CHECKING:
    from flows.clusters.base import Cluster

LOGS = "logs"
DRIVER_LOG = "driver.log"
_NOISY = (
    "distributed",
    "prefect",
    "prefect._internal",
    "tornado",
    "asyncio",
    "py.warnings",
    "flows",
)


@dataclass(frozen=True)
class Services:
    server: Server
    cluster: "Cluster"
    keeper: Keeper
    logs: Path
    say: Say


@contextmanager
def services(out: Path, where: ClusterSpec, widest: int, say: Say) -> Iterator[Services]:
    """Set both going without waiting for either, so that all processes import side by side."""
    logs = out / LOGS
    with ExitStack() as stack:
        stack.enter_context(interruptible())
        try:
            logs.mkdir(exist_ok=True)
            keeper = stack.enter_context(Keeper())
            server = configured_server() or stack.enter_context(
                private_server(keeper, logs / "server.log", ("save", history.new_file(out)))
            )
            import distributed  # noqa: F401  It sets up a log handler, which the next line moves.

            stack.enter_context(logging_to(logs / DRIVER_LOG))
            cluster = stack.enter_context(_cluster(where, keeper, logs, widest, say))
        except OSError as error:
            raise StoreError(f"Cannot start in {out}: {error}.") from error
        yield Services(server, cluster, keeper, logs, say)


def _cluster(
    where: ClusterSpec, keeper: Keeper, logs: Path, widest: int, say: Say
) -> AbstractContextManager["Cluster"]:
    if isinstance(where, LocalSpec):
        from flows.clusters.local import local_cluster

        return local_cluster(where, keeper, logs, widest)
    if isinstance(where, BatchSpec):
        from flows.clusters.batch import batch_cluster

        return batch_cluster(where, keeper, logs, say)
    from flows.clusters.running import running_cluster

    return running_cluster(where, logs.parent, say)


@contextmanager
def interruptible() -> Iterator[None]:
    """Wind up on `scancel`, a walltime or a closed terminal just as on Ctrl-C."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):
                if signal.getsignal(number) == signal.SIG_DFL:  # Not under nohup, for one.
                    signal.signal(number, signal.default_int_handler)
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextmanager
def logging_to(file: Path) -> Iterator[None]:
    """Keep the messages of Dask and Prefect off the terminal."""
    handler = _ForgivingHandler(file, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    before = [(log, log.handlers, log.propagate) for log in map(logging.getLogger, _NOISY)]
    for log, _, _ in before:
        log.handlers, log.propagate = [handler], False
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        for log, handlers, propagate in before:
            log.handlers, log.propagate = handlers, propagate
        with suppress(OSError):
            handler.close()


class _ForgivingHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk the task that cannot write says so, once."""
