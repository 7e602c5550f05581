"""A private server's runs, saved beside their results and read back by `ebm-tomo ui`.

A history file is a plain SQLite copy of the tables that hold runs. It is replaced whole, never
changed, so it is safe on a network file system.
"""

import logging
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

FOLDER = "history"
_TABLES = (
    *("flow", "flow_run", "flow_run_state", "task_run", "task_run_state"),
    *("log", "artifact", "artifact_collection"),
)
_SILENCE_SECONDS = 120
"""A live command touches its file every few seconds. One silent for this long has died."""
_log = logging.getLogger(__name__)


def new_file(out: Path) -> Path:
    """Each command has a file of its own, so that a dying one cannot overwrite its successor's."""
    return out / FOLDER / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}.prefect"


def files_under(folder: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(folder):
        children[:] = [c for c in children if not c.startswith(".") and not c.endswith(".zarr")]
        if Path(parent).name == FOLDER:
            yield from (Path(parent, name) for name in names if name.endswith(".prefect"))


class Saver:
    def __init__(self, database: Path, file: Path) -> None:
        self._database, self._file = database, file
        self._live, self._copy = _connect(database), database.with_name("copy")
        self._saved_version, self._next_save = None, 0.0

    def update(self) -> None:
        started = time.monotonic()
        [version] = self._live.execute("PRAGMA data_version").fetchone()
        if version != self._saved_version and started >= self._next_save:
            self._save(final=False)
            self._saved_version = version
            # However long the history grows, saving it takes 2% of the time at most.
            self._next_save = started + 50 * (time.monotonic() - started)
        elif self._file.exists():
            self._file.touch()

    def close(self) -> None:
        self._save(final=True)

    def _save(self, final: bool) -> None:
        draft = self._file.with_suffix(".draft")
        try:
            self._copy.unlink(missing_ok=True)
            with closing(_connect(self._copy)) as copy:
                copy.execute("PRAGMA synchronous = OFF")
                copy.execute("ATTACH ? AS live", [str(self._database)])
                copy.execute("BEGIN")
                for table in _TABLES:
                    copy.execute(f"CREATE TABLE {table} AS SELECT * FROM live.{table}")
                if final:
                    _crash_unfinished(copy, "main")
                copy.execute("COMMIT")
            self._file.parent.mkdir(exist_ok=True)
            shutil.copyfile(self._copy, draft)
            draft.replace(self._file)
        except (OSError, sqlite3.Error) as error:
            draft.unlink(missing_ok=True)
            _log.warning("Cannot save %s: %s", self._file, error)


class Collector:
    """Keeps a server's database up to date with every history file under a folder."""

    def __init__(self, database: Path, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._taken: dict[Path, tuple[int, float, bool]] = {}

    def update(self) -> None:
        for file in files_under(self._folder):
            try:
                status = file.stat()
                dead = time.time() - status.st_mtime > _SILENCE_SECONDS
                if self._taken.get(file) != (stamp := (status.st_ino, status.st_mtime, dead)):
                    self._take(file, dead)
                    self._taken[file] = stamp
            except (OSError, sqlite3.Error) as error:
                _log.warning("Cannot read %s: %s", file, error)

    def close(self) -> None:
        pass

    def _take(self, file: Path, dead: bool) -> None:
        with closing(_connect(self._database)) as db:
            db.execute("ATTACH ? AS saved", [f"{file.resolve().as_uri()}?immutable=1"])
            db.execute("BEGIN IMMEDIATE")
            for table in _TABLES:
                # Another release of Prefect may have saved other columns.
                shared = _columns(db, "main", table) & _columns(db, "saved", table)
                names = ", ".join(f'"{name}"' for name in shared)
                clash = "IGNORE" if table == "flow" else "REPLACE"
                db.execute(
                    f"INSERT OR {clash} INTO {table} ({names}) SELECT {names} FROM saved.{table}"
                )
            # Each server gave the same flow an id of its own.
            db.execute(
                "UPDATE flow_run SET flow_id = (SELECT ours.id FROM main.flow ours JOIN saved.flow "
                "theirs USING (name) WHERE theirs.id = flow_id) "
                "WHERE flow_id IN (SELECT id FROM saved.flow)"
            )
            if dead:
                _crash_unfinished(db, "saved")
            db.execute("COMMIT")


def _crash_unfinished(db: sqlite3.Connection, source: str) -> None:
    """Nothing is left that could finish the runs of `source`, so stop showing them as running."""
    for table in ("flow_run", "task_run"):
        unfinished = (
            f"FROM {source}.{table} WHERE state_type IN ('PENDING', 'RUNNING', 'CANCELLING')"
        )
        db.execute(
            f"UPDATE main.{table}_state SET type = 'CRASHED', name = 'Crashed', "
            f"message = 'The command was killed.' WHERE id IN (SELECT state_id {unfinished})"
        )
        db.execute(
            f"UPDATE main.{table} SET state_type = 'CRASHED', state_name = 'Crashed', "
            f"end_time = updated WHERE id IN (SELECT id {unfinished})"
        )


def _connect(database: Path) -> sqlite3.Connection:
    return sqlite3.connect(database.as_uri(), uri=True, isolation_level=None, timeout=30)


def _columns(db: sqlite3.Connection, schema: str, table: str) -> set[str]:
    return {row[1] for row in db.execute(f"PRAGMA {schema}.table_info({table})")}
