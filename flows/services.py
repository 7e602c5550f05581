"""Starting and stopping the server and the cluster that a command needs."""

import signal
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ebm_tasks.errors import StoreError
from flows.clusters.base import Cluster
from flows.clusters.local import local_cluster
from flows.clusters.spec import BatchSpec, ClusterSpec, LocalSpec
from flows.logs import LOGS, logging_to
from flows.processes import Keeper, quick_imports
from flows.servers import history
from flows.servers.private import Server, configured_server, private_server
from flows.watching import Say


@dataclass(frozen=True)
class Services:
    server: Server
    cluster: Cluster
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
            stack.enter_context(logging_to(logs))
            keeper = stack.enter_context(Keeper())
            server = configured_server() or stack.enter_context(
                private_server(keeper, ("save", history.new_file(out)), logs / "server.log")
            )
            with quick_imports():
                cluster = stack.enter_context(_cluster(where, keeper, logs, widest, say))
        except OSError as error:
            raise StoreError(f"Cannot start in {out}: {error}.") from error
        yield Services(server, cluster, keeper, logs, say)


def _cluster(
    where: ClusterSpec, keeper: Keeper, logs: Path, widest: int, say: Say
) -> AbstractContextManager[Cluster]:
    if isinstance(where, LocalSpec):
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
