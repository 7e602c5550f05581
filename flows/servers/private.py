"""The Prefect server that a command starts for itself."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ebm_tasks.errors import TomographyError
from flows.processes import Keeper, python, stop, write_secret

_RESTARTS = 3


@dataclass(frozen=True)
class Server:
    api_url: str
    home: Path | None = None
    """Holds the database and the password of a private server."""

    @property
    def address(self) -> str:
        return self.api_url.removesuffix("/api")

    @property
    def password_file(self) -> Path:
        assert self.home
        return self.home / "password"


def configured_server() -> Server | None:
    url = os.environ.get("PREFECT_API_URL")
    return Server(url.rstrip("/")) if url else None


@contextmanager
def private_server(
    keeper: Keeper, log: Path | None, job: Sequence[object], port: int = 0
) -> Iterator[Server]:
    """Start `flows.servers.process` on loopback, and start it again if it dies.

    This returns at once: the socket is open, so requests wait in it until the server is ready.
    """
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise TomographyError(f"Cannot listen on port {port}: {error.strerror}.") from error
    # SQLite's write-ahead log needs a local disk, which the run's folder may not be on.
    home = keeper.private_folder()
    server = Server(f"http://127.0.0.1:{listener.getsockname()[1]}/api", home)
    write_secret(server.password_file, f"ebm:{secrets.token_urlsafe(24)}")
    command = python("flows.servers.process", listener.fileno(), home, *job)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    launch = (command, log or home / "server.log", environment, [listener.fileno()])
    child, stopping, lock = keeper.spawn(*launch), False, threading.Lock()

    def revive() -> None:
        nonlocal child
        with listener:
            for _ in range(_RESTARTS):
                child.wait()
                with lock:
                    if stopping:
                        return
                    stop(child)
                    child = keeper.spawn(*launch)

    threading.Thread(target=revive, daemon=True).start()
    try:
        yield server
    finally:
        with lock:
            stopping = True
        stop(child)
