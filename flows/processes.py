"""Child processes and secrets that never outlast their command."""

import gc
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from ebm_tasks.errors import StoreError


def python(module: str, *arguments: object, executable: str = sys.executable) -> list[str]:
    # -P keeps a `flows` package in the user's working folder from standing in for this one.
    return [executable, "-P", "-m", module, *map(str, arguments)]


@contextmanager
def quick_imports() -> Iterator[None]:
    """Large imports make no garbage, but set off many searches for it, then and at exit."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class Keeper:
    """The driver's end of `flows.keeper`."""

    def __enter__(self) -> Self:
        reading, self._pipe = os.pipe()
        self._process = subprocess.Popen(
            python("flows.keeper"),
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(reading)
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._pipe)
        self._process.wait()

    def at_end(self, chore: str, command: Sequence[str] | None) -> None:
        """Have `command` run when this process ends, however it does. None withdraws the chore."""
        os.write(self._pipe, f"{json.dumps({chore: command})}\n".encode())

    def private_folder(self, parent: Path | None = None) -> Path:
        """A folder that only this user can enter, by default on the local disk."""
        path = tempfile.mkdtemp(prefix=".ebm-tomo-", dir=parent)
        self.at_end(path, ["rm", "-rf", path])
        return Path(path)

    def spawn(
        self,
        command: Sequence[str],
        log: Path,
        environment: Mapping[str, str] | None = None,
        descriptors: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        """Start a child that must exit when its standard input ends, as it does when we die."""
        with log.open("ab") as output:
            return subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                # Holding the keeper's pipe makes the chores wait until the child has gone too.
                pass_fds=(self._pipe, *descriptors),
                # Ctrl-C is for the driver, which still needs its children in order to wind up.
                start_new_session=True,
            )


def stop(child: subprocess.Popen[bytes], patience: float = 60) -> None:
    assert child.stdin
    child.stdin.close()
    with suppress(subprocess.TimeoutExpired):
        child.wait(patience)
    child.kill()
    child.wait()


def write_secret(path: Path, text: str) -> Path:
    try:
        path.touch(mode=0o600)
        path.write_text(text)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def last_words(log: Path) -> str:
    """The end of a child's log, which is where its error is."""
    lines = log.read_text(errors="replace").strip().splitlines() if log.exists() else []
    return f"{lines[-1].rstrip('.')} (see {log})." if lines else f"it wrote nothing to {log}."
