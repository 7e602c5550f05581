"""The Prefect server that a command starts for itself."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ebm_tasks.errors import TomographyError
from flows.processes import Keeper, last_words, python, stop, write_secret

_RESTARTS = 3
_START_SECONDS = 240


@dataclass(frozen=True)
class Server:
    api_url: str

    @property
    def address(self) -> str:
        return self.api_url.removesuffix("/api")


@dataclass(frozen=True)
class PrivateServer(Server):
    password_file: Path
    log: Path

    def wait_until_ready(self) -> None:
        import httpx

        try:
            # FastAPI sets routes up as it searches them, and this is the first.
            httpx.get(f"{self.api_url}/health", timeout=_START_SECONDS, trust_env=False)
        except httpx.HTTPError as error:
            cause = last_words(self.log)
            raise TomographyError(f"The Prefect server did not start: {cause}") from error


def configured_server() -> Server | None:
    url = os.environ.get("PREFECT_API_URL")
    return Server(url.rstrip("/")) if url else None


@contextmanager
def private_server(
    keeper: Keeper, job: Sequence[object], log: Path | None = None, port: int = 0
) -> Iterator[PrivateServer]:
    """Start `flows.servers.process` on loopback, and start it again if it dies.

    This returns at once: the socket is open, so requests wait in it until the server is ready.
    """
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise TomographyError(f"Cannot listen on port {port}: {error.strerror}.") from error
    # SQLite's write-ahead log needs a local disk, which the run's folder may not be on.
    home = keeper.private_folder()
    server = PrivateServer(
        f"http://127.0.0.1:{listener.getsockname()[1]}/api",
        write_secret(home / "password", f"ebm:{secrets.token_urlsafe(24)}"),
        log or home / "server.log",
    )
    command = python("flows.servers.process", listener.fileno(), home, *job)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    spawn = partial(keeper.spawn, command, server.log, environment, [listener.fileno()])
    child, stopping, lock = spawn(), False, threading.Lock()

    def revive() -> None:
        nonlocal child
        with listener:
            for _ in range(_RESTARTS):
                child.wait()
                with lock:
                    if stopping:
                        return
                    stop(child)
                    child = spawn()

    threading.Thread(target=revive, daemon=True).start()
    try:
        yield server
    finally:
        with lock:
            stopping = True
        stop(child)
