"""A stored array's way into memory: a few shards at a time, or as a file that workers share."""

import uuid
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks.errors import StoreError

MAPPED_FROM_BYTES = 2**24
_BYTES_AT_A_TIME = 2**23


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).data)


def slabs(stored: Any) -> Iterator[slice]:
    """Whole shards. Given all at once, Zarr holds a second copy of the array."""
    rows = stored.chunks[0]
    rows *= max(1, _BYTES_AT_A_TIME * stored.shape[0] // (max(stored.nbytes, 1) * rows))
    return (slice(start, start + rows) for start in range(0, stored.shape[0], rows))


def unpacked(stored: Any, path: Path, expected: int, scratch: Path | None) -> np.ndarray:
    """Many shots are unpacked once into `scratch`, if given, and mapped from there.

    All the workers of a node then share one copy, which the system can page out.
    """
    if scratch and stored.metadata.dimension_names[0] == "shot":
        file = scratch / f".{path.name}-{expected}.draft"
        if stored.nbytes >= MAPPED_FROM_BYTES and _filled(file, stored, path, expected):
            return np.asarray(np.memmap(file, stored.dtype, "c", shape=stored.shape))
    array = np.empty(stored.shape, stored.dtype)
    for rows in slabs(stored):
        array[rows] = _rows(stored, rows, path)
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
