"""`ebm-tomo ui`: a private server that shows the saved histories under a folder."""

import getpass
import socket
import threading
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from ebm_tasks.errors import InputError
from flows.processes import Keeper
from flows.servers import history
from flows.servers.private import Server, configured_server, private_server
from flows.services import interruptible
from flows.watching import Say

_USUAL_PORT = 4200


def show(folder: Path | None, port: int | None, say: Say) -> None:
    """Runs until Ctrl-C, unless a lasting server has the runs and its address is all it takes."""
    root = (folder or Path.cwd()).resolve()
    if not root.is_dir():
        raise InputError(f"{folder} is not a folder.")
    lasting = configured_server()
    if lasting and not (folder and any(history.files_under(root))):
        return _direct(lasting, say)
    with (
        suppress(KeyboardInterrupt),
        interruptible(),
        Keeper() as keeper,
        private_server(keeper, ("show", root), port=port or _free_port()) as ours,
    ):
        ours.wait_until_ready()
        say(f"Showing the runs under {root}, and new ones as they start. Ctrl-C stops.")
        _direct(ours, say)
        say(f"The password is in {ours.password_file}")
        threading.Event().wait()


def _direct(server: Server, say: Say) -> None:
    url = urlsplit(server.address)
    say(f"Prefect UI: {server.address}")
    if url.port:
        login = f"{getpass.getuser()}@{socket.gethostname()}"
        say(f"From another machine: ssh -N -L {url.port}:{url.hostname}:{url.port} {login}")


def _free_port() -> int:
    try:
        with socket.create_server(("127.0.0.1", _USUAL_PORT)):
            return _USUAL_PORT
    except OSError:
        return 0
