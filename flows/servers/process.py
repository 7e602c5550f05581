"""The private server's process: ``DESCRIPTOR HOME save FILE`` or ``DESCRIPTOR HOME show FOLDER``.

It serves Prefect on the socket that it inherits until its standard input ends. Meanwhile it saves
its history to FILE, or takes in the histories that it finds under FOLDER.
"""

import os
import select
import signal
import socket
import sys
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Any

from flows.processes import quick_imports
from flows.servers.history import Collector, Saver

_PERIOD_SECONDS = 3
_FLUSH_SECONDS = 0.05
"""How long task records wait to be stored, and so how long a command waits at its end."""
# Nothing is scheduled, paused or automated here, and these services cost time on every task.
_UNUSED_SERVICES = (
    "CANCELLATION_CLEANUP CLEANUP_RECONCILER EVENT_PERSISTER FOREMAN LATE_RUNS "
    "PAUSE_EXPIRATIONS REPOSSESSOR SCHEDULER TRIGGERS"
)


def _settings(home: Path, port: int) -> dict[str, str]:
    # Prefect would unpack its pages inside its installation, which may be read-only.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    pages = cache / "ebm-tomography" / f"prefect-ui-{version('prefect')}"
    server = {
        "API_AUTH_STRING": (home / "password").read_text(),
        "API_CORS_ALLOWED_ORIGINS": f"http://127.0.0.1:{port}",
        "DATABASE_MIGRATE_ON_START": "false",
        "REGISTER_BLOCKS_ON_START": "false",
        "MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
        "SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
        "UI_API_URL": "/api",
        "UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "UI_STATIC_DIRECTORY": str(pages),
    } | {f"SERVICES_{name}_ENABLED": "false" for name in _UNUSED_SERVICES.split()}
    return {f"PREFECT_SERVER_{key}": value for key, value in server.items()} | {
        "PREFECT_HOME": str(home)
    }


def _serve(listener: socket.socket, database: Path) -> threading.Thread:
    import sqlalchemy
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database.orm_models import Base
    from prefect.server.services import task_run_recorder as recorder
    from sqlalchemy.schema import CreateIndex, CreateTable

    # The database lasts for one command, so it need not be built up through every migration.
    with sqlalchemy.create_engine(f"sqlite:///{database}").begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        for table in Base.metadata.tables.values():
            connection.execute(CreateTable(table, if_not_exists=True))
            for index in table.indexes:
                connection.execute(CreateIndex(index, if_not_exists=True))
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", _queue_up, retval=True)
    # Prefect's own setting is cut to whole seconds, and at zero the server spins on a core.
    consumer: Any = recorder.consumer
    recorder.consumer = lambda **options: consumer(**options | {"flush_every": _FLUSH_SECONDS})
    server = uvicorn.Server(uvicorn.Config(create_app(), log_level="warning"))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    return thread


def _queue_up(_: object, __: object, sql: str, values: object, *___: object) -> tuple[str, object]:
    """A transaction that reads first cannot wait for another writer: it fails with a 503."""
    return "BEGIN IMMEDIATE" if sql == "BEGIN DEFERRED" else sql, values


def main(descriptor: str, folder: str, job: str, path: str) -> None:
    # A batch system signals all of a job's processes at once; the driver still has states to send.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    listener, home = socket.socket(fileno=int(descriptor)), Path(folder)
    os.chdir(home)  # Prefect would read settings from files in the working folder.
    os.environ |= _settings(home, listener.getsockname()[1])
    database = home / "prefect.db"
    with quick_imports():
        serving = _serve(listener, database)
    history = (Saver if job == "save" else Collector)(database, Path(path))
    while serving.is_alive():
        history.update()
        if select.select([sys.stdin], [], [], _PERIOD_SECONDS)[0]:
            history.close()
            break
    os._exit(0)  # The database is thrown away, so nothing is gained by an orderly shutdown.


if __name__ == "__main__":
    main(*sys.argv[1:])
