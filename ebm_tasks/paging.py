"""Large tables lie in files, and a pass over one keeps only its place in memory.

Such a table is an ordinary array that maps its file. Any code may read it, but what does not go
through `blocks` or `taken` should `release` it, or its pages stay until the system needs them.
"""

import math
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

MAPPED_FROM_BYTES = 2**24
BLOCK_CELLS = 2**18
_WINDOW_BYTES = 2**22


class _Pages(mmap.mmap):
    """Releasing a caller's own mapping could discard its changes, so ours are told apart."""

    descriptor: int


def mapped(
    descriptor: int, shape: tuple[int, ...], dtype: Any, access: int = mmap.ACCESS_WRITE
) -> np.ndarray:
    pages = _Pages(descriptor, math.prod(shape) * np.dtype(dtype).itemsize, access=access)
    pages.descriptor = os.dup(descriptor)
    weakref.finalize(pages, os.close, pages.descriptor)
    return np.ndarray(shape, dtype, pages)


def empty(shape: tuple[int, ...], dtype: Any = np.uint8) -> np.ndarray:
    """A large one lies in a temporary file without a name. With no room for that, memory serves."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) >= MAPPED_FROM_BYTES:
        with suppress(OSError), tempfile.TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, size)
            return mapped(file.fileno(), shape, dtype)
    return np.empty(shape, dtype)


def resized(table: np.ndarray, n_rows: int) -> np.ndarray:
    """An `empty` table with more or fewer rows. It takes the place of `table` and of its views."""
    shape = (n_rows, *table.shape[1:])
    size = math.prod(shape) * table.itemsize
    if pages := _pages_of(table):
        if n_rows <= len(table):
            return table[:n_rows]
        with suppress(OSError):
            os.posix_fallocate(pages.descriptor, 0, size)
            return mapped(pages.descriptor, shape, table.dtype)
    elif not table.nbytes < MAPPED_FROM_BYTES <= size:
        table.resize(shape, refcheck=False)
        return table
    larger = empty(shape, table.dtype)
    larger[: len(table)] = table
    return larger


def release(table: np.ndarray) -> None:
    if pages := _pages_of(table):
        pages.madvise(mmap.MADV_DONTNEED)


def _pages_of(table: Any) -> _Pages | None:
    while isinstance(table, np.ndarray):
        table = table.base
    return table if isinstance(table, _Pages) else None


def slices(n_rows: int, width: int, cells: int = 0) -> Iterator[slice]:
    """Of rows that stay in the cache, unless more `cells` are asked for."""
    step = max(1, (cells or BLOCK_CELLS) // max(width, 1))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def blocks(table: np.ndarray, width: int = 0) -> Iterator[slice]:
    """The `slices` of a pass over `table`, in which a row grows to `width` cells."""
    for rows in slices(len(table), width or math.prod(table.shape[1:])):
        yield rows
        if rows.stop == len(table) or _window(table, rows.stop) > _window(table, rows.start):
            release(table)


def contents(table: np.ndarray) -> Iterator[memoryview]:
    """Its bytes, for a checksum."""
    return (np.ascontiguousarray(table[rows]).data for rows in blocks(table))


def taken(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """``table[rows]``, for rows that may lie all over it."""
    if not _pages_of(table):
        return table[rows]
    result, order = np.empty((len(rows), *table.shape[1:]), table.dtype), rows.argsort()
    for part in np.split(order, 1 + np.flatnonzero(np.diff(_window(table, rows[order])))):
        result[part] = table[rows[part]]
        release(table)
    return result


def _window(table: np.ndarray, rows: Any) -> Any:
    return rows * table.strides[0] // _WINDOW_BYTES
