"""NumPy files. Their headers are read first, so that no size is a surprise and no pickle loads."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

import numpy as np
from numpy.lib import format as npy

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import LARGEST_CODE, Cells, bad_cell, code_of
from ebm_tasks.shots import check_size

_BLOCK_BYTES = 2**22
OWN = {"effects", "labels", "povm", "groups"}
"""What ``sample`` and ``simulate`` save beside the shots."""
_USUAL_NAMES = ("shots", "outcomes", "samples")


@dataclass(frozen=True)
class Stored:
    """An array that is still on disk, in an .npy file or as the `member` of an .npz file."""

    path: Path
    member: str | None
    shape: tuple[int, ...]
    order: Literal["C", "F"]
    dtype: np.dtype

    def blocks(self) -> Iterator[np.ndarray]:
        _refuse_pickle(self.dtype)
        size, step = math.prod(self.shape), _BLOCK_BYTES // max(self.dtype.itemsize, 1) + 1
        with _opened(self.path, self.member) as stream:
            _header(stream)
            for start in range(0, size, step):
                count = min(step, size - start)
                yield np.frombuffer(stream.read(count * self.dtype.itemsize), self.dtype, count)

    def small(self, most_bytes: int = _BLOCK_BYTES) -> np.ndarray:
        """The whole of an array that should hold a few numbers, such as a POVM's effects."""
        if not 0 < math.prod(self.shape) * self.dtype.itemsize <= most_bytes:
            raise InputError(f"expected a few effects or labels, not the shape {self.shape}.")
        return np.concatenate(list(self.blocks())).reshape(self.shape, order=self.order)


def contents(path: Path) -> dict[str, Stored]:
    """The file's arrays by name; the one array of an .npy file has the empty name."""
    members: list[str | None] = [None]
    with _opened(path, None) as stream:
        if stream.read(2) == b"PK":
            members = [name for name in zipfile.ZipFile(stream).namelist() if name.endswith(".npy")]
    if not members:
        raise InputError("spreadsheets and zip archives are not read. Save the table as CSV.")
    found = {}
    for member in members:
        with _opened(path, member) as stream:
            shape, fortran, dtype = _header(stream)
        name = (member or "").removesuffix(".npy")
        found[name] = Stored(path, member, shape, "F" if fortran else "C", dtype)
    return found


def choose(arrays: dict[str, Stored], name: str | None) -> str:
    """Which array holds the shots."""
    listing = ", ".join(f"{key} {array.shape}" for key, array in arrays.items())
    if name is not None:
        if name not in arrays:
            raise InputError(f"it has no array named {name!r}, only {listing}.")
        return name
    if len(arrays) == 1:
        return next(iter(arrays))
    rest = {key: a for key, a in arrays.items() if key not in OWN or "povm" not in arrays}
    tables = [key for key, array in rest.items() if len(array.shape) == 2]
    tables = [key for key in tables if key.lower() in _USUAL_NAMES] or tables
    # Bases, counts or weights with an entry a shot would change what the shots mean.
    if (
        len(tables) == 1
        and sum(a.shape[:1] == rest[tables[0]].shape[:1] for a in rest.values()) < 2
    ):
        return tables[0]
    raise InputError(
        f"it holds the arrays {listing}. If one of them is the shots and needs none of the others, "
        "name it with --array. Separate bases, unitaries and counts are not read."
    )


def read_cells(array: Stored) -> Cells:
    _refuse_pickle(array.dtype)
    if len(array.shape) != 2 or array.dtype.kind not in "biufSU":
        raise InputError(
            f"expected outcomes as shots x sites, not {array.dtype} of shape {array.shape}. "
            "Bit strings, packed integers and shots grouped by setting are not read."
        )
    check_size(*array.shape)
    codes, start = np.empty(math.prod(array.shape), np.int8), 0
    for block in array.blocks():
        try:
            codes[start : start + len(block)] = _codes(block)
        except ValueError:
            for index, cell in enumerate(block, start):
                try:
                    code_of(cell.decode(errors="replace") if block.dtype.kind == "S" else str(cell))
                except ValueError as reason:
                    row, column = np.unravel_index(index, array.shape, array.order)
                    raise bad_cell(_place(int(row), int(column)), reason) from None
            raise InputError("the array holds values that are not outcomes.") from None
        start += len(block)
    return Cells(codes.reshape(array.shape, order=array.order), _place)


def _codes(block: np.ndarray) -> np.ndarray:
    if block.dtype.kind in "biuf":
        in_range = block.min() >= -LARGEST_CODE and block.max() <= LARGEST_CODE
        if not in_range or (block.dtype.kind == "f" and (block != block.round()).any()):
            raise ValueError
        return block
    cells, which = np.unique(block.astype(str), return_inverse=True)
    return np.array([code_of(cell) for cell in cells.tolist()])[which]


def _refuse_pickle(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(
            "the array holds pickled Python objects, which are never loaded. "
            "Save it as plain numbers, with array.astype(int)."
        )


def _place(row: int, column: int) -> str:
    return f"element [{row}, {column}]"


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = npy.read_magic(stream) == (1, 0)
    return (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)


@contextmanager
def _opened(path: Path, member: str | None) -> Iterator[IO[bytes]]:
    try:
        if member is None:
            with path.open("rb") as stream:
                yield stream
        else:
            with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
                yield stream
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the file is damaged or cut short ({error}).") from error
