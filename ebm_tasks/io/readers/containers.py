"""The arrays in NumPy, HDF5 and Zarr files. Shapes are known first, and no pickle is loaded."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.source import row_blocks
from ebm_tasks.io.readers.streams import File

MAX_WHOLE_BYTES = 2**31
"""Of an array that cannot be read in blocks."""


@dataclass(frozen=True)
class Stored:
    """An array that is still on disk."""

    shape: tuple[int, ...]
    dtype: np.dtype
    slabs: Callable[[int], Iterator[np.ndarray]]
    """Its pieces along an axis."""

    def whole(self, most_bytes: int = MAX_WHOLE_BYTES) -> np.ndarray:
        _check_bytes(self.shape, self.dtype, most_bytes)
        return np.concatenate(list(self.slabs(0))).reshape(self.shape)


def contents(file: File) -> dict[str, Stored]:
    """The file's arrays by name, if it is a file of arrays. A lone array has the empty name."""
    if file.path.is_dir():
        return _zarr(file.path)
    start = file.start()
    if start.startswith(b"\x93NUMPY"):
        return {"": _npy(file)}
    if start.startswith(b"PK") and file.member is None:
        members = [name for name in file.members() if name.endswith(".npy")]
        return {name.removesuffix(".npy"): _npy(File(file.path, name)) for name in members}
    return _hdf5(file) if start.startswith(b"\x89HDF") else {}


def _check_bytes(shape: tuple[int, ...], dtype: np.dtype, most: int) -> None:
    if not 0 < math.prod(shape) * dtype.itemsize <= most:
        raise InputError(
            f"an array of shape {shape} is empty, or past the limit of {most:,} bytes."
        )


def _keys(shape: tuple[int, ...], axis: int) -> Iterator[tuple[slice, ...]]:
    if not shape:
        return iter([()])
    pieces = row_blocks(shape[axis], math.prod(shape) // max(shape[axis], 1))
    return ((*[slice(None)] * axis, piece) for piece in pieces)


@contextmanager
def _sound() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        raise InputError(f"the file is damaged or cut short ({error}).") from error


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)


def _npy(file: File) -> Stored:
    with file.opened() as stream, _sound():
        shape, fortran, dtype = _header(stream)

    def slabs(axis: int) -> Iterator[np.ndarray]:
        if dtype.hasobject:
            raise InputError(
                "the array holds pickled Python objects, which are never loaded. "
                "Save it as plain numbers, with array.astype(int), or counts with json.dump."
            )
        with file.opened() as stream, _sound():
            _header(stream)

            def following(shape: tuple[int, ...]) -> np.ndarray:
                count = math.prod(shape)
                flat = np.frombuffer(stream.read(count * dtype.itemsize), dtype, count)
                return flat.reshape(shape, order="F" if fortran else "C")

            if len(shape) < 2 or axis == (len(shape) - 1 if fortran else 0):
                for key in _keys(shape, axis):
                    yield np.atleast_1d(following(np.broadcast_to(0, shape)[key].shape))
            elif file.is_plain:  # Mapped anew for each slab, so that none stays in memory.
                for key in _keys(shape, axis):
                    yield np.array(np.load(file.path, mmap_mode="r")[key])
            else:
                _check_bytes(shape, dtype, MAX_WHOLE_BYTES)
                yield from map(following(shape).__getitem__, _keys(shape, axis))

    return Stored(shape, dtype, slabs)


def _sliced(array: Any, axis: int) -> Iterator[np.ndarray]:
    with _sound():
        for key in _keys(array.shape, axis):
            yield np.atleast_1d(array[key])


def _hdf5(file: File) -> dict[str, Stored]:
    import h5py

    def slabs(name: str, axis: int) -> Iterator[np.ndarray]:
        with file.opened() as stream, h5py.File(stream) as opened:
            yield from _sliced(opened[name], axis)

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[name] = Stored(item.shape, item.dtype, partial(slabs, name))

    found: dict[str, Stored] = {}
    with file.opened() as stream, _sound(), h5py.File(stream) as opened:
        opened.visititems(note)
    if not found:
        raise InputError("this HDF5 file holds no array.")
    return found


def _zarr(path: Path) -> dict[str, Stored]:
    import zarr

    if not any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray")):
        raise InputError("it is a folder, and not a Zarr store or a run.")
    with _sound():
        root = zarr.open(path, mode="r")
        members = root.members(max_depth=None) if isinstance(root, zarr.Group) else [("", root)]
    arrays = {name: item for name, item in members if isinstance(item, zarr.Array)}
    if not arrays:
        raise InputError("this Zarr store holds no array.")
    return {name: Stored(a.shape, a.dtype, partial(_sliced, a)) for name, a in arrays.items()}
