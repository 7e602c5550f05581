"""A file's bytes, whether or not it is compressed."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ebm_tasks.errors import InputError

_COMPRESSED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_DAMAGE = (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, gzip.BadGzipFile)


@dataclass(frozen=True)
class File:
    path: Path
    member: str | None = None
    """Of a zip archive."""

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        try:
            if self.member is None:
                with self._opener(self.path, "rb") as stream:
                    yield stream
            else:
                with zipfile.ZipFile(self.path) as archive:
                    if archive.getinfo(self.member).flag_bits & 1:
                        raise InputError("the archive has a password. Unpack it first.")
                    with archive.open(self.member) as stream:
                        yield stream
        except (*_DAMAGE, NotImplementedError) as error:
            raise InputError(f"the file is damaged or cut short ({error}).") from error

    @property
    def _opener(self) -> Callable[..., Any]:
        if self.path.exists() and not self.path.is_file():
            raise InputError("it is not a regular file.")
        with self.path.open("rb") as file:
            start = file.read(8)
        return next((v for k, v in _COMPRESSED.items() if start.startswith(k)), open)

    @property
    def is_plain(self) -> bool:
        return self.member is None and self._opener is open

    def start(self) -> bytes:
        with self.opened() as stream:
            return stream.read(1024)

    def least_size(self) -> int:
        """In bytes. Of the compressed forms, only zip tells the size of its content."""
        if self.member is None:
            return self.path.stat().st_size
        with zipfile.ZipFile(self.path) as archive:
            return archive.getinfo(self.member).file_size

    def members(self) -> list[str]:
        """The files of a zip archive, without the hidden ones that macOS adds."""
        with self.opened() as stream:
            names = zipfile.ZipFile(stream).namelist()
        return [name for name in names if not name.endswith("/") and Path(name).name[0] != "."]


@contextmanager
def blamed(path: Path | str) -> Iterator[None]:
    """Name the file in whatever goes wrong with it."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def blamed_if_alone(paths: list[Path]) -> AbstractContextManager[None]:
    """Of several files, a message names the one at fault itself, if there is one."""
    return blamed(paths[0]) if len(paths) == 1 else nullcontext()
