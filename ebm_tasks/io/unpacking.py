"""A stored array's way into memory, or into a file that stands in for it."""

import mmap
import uuid
import zlib
from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks import paging
from ebm_tasks.errors import StoreError

_BYTES_AT_A_TIME = 2**23


def checksum(array: np.ndarray) -> int:
    return reduce(lambda found, block: zlib.crc32(block, found), paging.contents(array), 0)


def slabs(stored: Any) -> Iterator[slice]:
    """Whole shards. Given all at once, Zarr holds a second copy of the array."""
    rows = stored.chunks[0]
    rows *= max(1, _BYTES_AT_A_TIME * stored.shape[0] // (max(stored.nbytes, 1) * rows))
    return (slice(start, start + rows) for start in range(0, stored.shape[0], rows))


def unpacked(stored: Any, path: Path, expected: int, scratch: Path | None) -> np.ndarray:
    """Many shots are mapped from a file. In `scratch`, all the workers share one."""
    is_of_shots = stored.metadata.dimension_names[0] == "shot"
    if scratch and is_of_shots:
        file = scratch / f".{path.name}-{expected}.draft"
        if stored.nbytes >= paging.MAPPED_FROM_BYTES and _filled(file, stored, path, expected):
            with file.open("rb") as opened:
                return paging.mapped(opened.fileno(), stored.shape, stored.dtype, mmap.ACCESS_COPY)
    array = (paging.empty if is_of_shots else np.empty)(stored.shape, stored.dtype)
    for rows in slabs(stored):
        array[rows] = _rows(stored, rows, path)
        paging.release(array)
    # Zarr fills a missing shard in silently, so only the whole array's checksum can tell.
    if checksum(array) != expected:
        raise StoreError(f"{path} is damaged: a shard is missing or was replaced.")
    return array


def _rows(stored: Any, rows: slice, path: Path) -> np.ndarray:
    try:
        return stored[rows]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise StoreError(f"{path} is damaged: a file in it cannot be read.") from error


def _filled(file: Path, stored: Any, path: Path, expected: int) -> bool:
    """Whether `file` now holds the array. Without room for it, memory serves as well."""
    draft, found = file.with_name(f".{uuid.uuid4().hex}.draft"), 0
    try:
        if not file.exists():
            with draft.open("wb") as out:
                out.writelines(_rows(stored, rows, path).tobytes() for rows in slabs(stored))
            draft.replace(file)
        with file.open("rb") as contents:
            for block in iter(partial(contents.read, 2**20), b""):
                found = zlib.crc32(block, found)
    except OSError:
        return False
    finally:
        draft.unlink(missing_ok=True)
    if found != expected:
        file.unlink(missing_ok=True)
    return found == expected
