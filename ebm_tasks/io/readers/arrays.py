"""One array of outcomes or of bases, read in blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import histograms
from ebm_tasks.io.readers.cells import (
    LARGEST_CODE,
    LOST,
    MAX_COUNT,
    OUTCOMES,
    Alphabet,
    bad_cell,
    count_of,
    joined,
    string_length,
)
from ebm_tasks.io.readers.containers import Stored
from ebm_tasks.io.readers.source import Block, Hints, Source
from ebm_tasks.shots import check_size

_HEAD_ROWS = 300


def is_text(array: Stored) -> bool:
    return array.dtype.kind in "SUOT"


def _texts(values: np.ndarray) -> list[str]:
    cells = values.ravel().tolist()
    return [
        cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in cells
    ]


def whole_numbers(array: Stored, name: str, n_rows: int) -> np.ndarray:
    if array.shape != (n_rows,):
        raise InputError(f"{name!r} has the shape {array.shape}, not an entry for {n_rows:,} rows.")
    return _counted(array.whole(), f"{name!r}, element", 0)


def _counted(values: np.ndarray, title: str, start: int) -> np.ndarray:
    suspects = np.arange(len(values))
    if values.dtype.kind in "iuf":
        suspects = np.flatnonzero(
            ~((values >= 0) & (values < MAX_COUNT) & (values == values.round()))
        )
    for row in suspects:
        try:
            count_of(_texts(values[row : row + 1])[0])
        except ValueError as reason:
            raise bad_cell(f"{title} {start + row}", reason) from None
    return values.astype(np.int64)


def read(array: Stored, name: str, hints: Hints, counts: Stored | None = None) -> Source:
    """`counts` is an array beside this one, with an entry a row."""
    shape = array.shape or (1,)
    if hints.of_bases and shape == (hints.n_sites,) and _one_row(array):
        whole = array.whole()[None]
        return read(Stored(whole.shape, whole.dtype, lambda _: iter([whole])), name, hints)
    if len(shape) == 3 and shape[1:] == hints.grid and shape[1] > 1:
        return _pictures(array, name, hints, counts)
    if array.dtype.kind not in "biufSUOT" or not 1 <= len(shape) <= 3 or not math.prod(shape):
        raise InputError(f"expected outcomes as shots x sites, not {array.dtype} of shape {shape}.")
    if len(shape) == 1 and not is_text(array):
        raise InputError(
            f"expected outcomes as shots x sites, not the shape {shape}. Unpack integers into bits."
        )
    check_size(math.prod(shape[:-1]), shape[-1])
    table = _Table(array, name, shape)
    notes = [f"the array {name!r}" if name else "an array"]
    if len(shape) == 1:
        table.length, table.padded = string_length(_texts(_head(array)), hints.n_sites)
    elif len(shape) == 2 and not counts:
        table.count_column = None if hints.of_bases else _count_column(array, hints)
        if table.count_column is None:
            table.transposed = hints.is_transposed(*shape)
        else:
            notes.append(f"counts in column {table.count_column + 1}")
    if not table.n_sites:
        raise InputError("none of its columns holds outcomes.")
    if counts:
        table.counts = whole_numbers(counts, "counts", table.n_rows)
        notes.append("counts beside it")
    source = Source(
        table.blocks(hints.alphabet),
        table.n_sites,
        table.place,
        notes,
        forms={"strings" if table.length else "columns"},
        has_bit_strings=bool(table.length),
        transposed=table.transposed,
    )
    if len(shape) == 3:
        source.has_three_axes = True
        source.sets = np.repeat(np.arange(shape[0], dtype=np.int32), shape[1])
    return source


@dataclass
class _Table:
    """An array as rows of sites. It is (string), (row, site), (site, row) or (set, row, site)."""

    array: Stored
    name: str
    shape: tuple[int, ...]
    length: int = 0
    """Of its strings; 0 if a cell is a site."""
    padded: bool = False
    transposed: bool = False
    count_column: int | None = None
    counts: np.ndarray | None = None

    @property
    def n_sites(self) -> int:
        width = self.length or self.shape[0 if self.transposed else -1]
        return width if self.count_column is None else width - 1

    @property
    def n_rows(self) -> int:
        return self.shape[0] if self.length else math.prod(self.shape) // self.n_sites

    def place(self, row: int, site: int) -> str:
        if self.count_column is not None and site >= self.count_column:
            site += 1
        if self.length:
            index = [row]
        elif len(self.shape) == 3:
            index = [*divmod(row, self.shape[1]), site]
        else:
            index = [site, row] if self.transposed else [row, site]
        return f"{self.name!r}, element {index}" if self.name else f"element {index}"

    def blocks(self, alphabet: Alphabet) -> Iterator[Block]:
        start = 0
        width = 1 if self.length else self.shape[-1]
        for slab in self.array.slabs(1 if self.transposed else 0):
            slab = slab.T if self.transposed else slab.reshape(-1, width)
            counts = None if self.counts is None else self.counts[start : start + len(slab)]
            if (column := self.count_column) is not None:
                counts = _counted(slab[:, column], f"column {column + 1}, row", start)
                slab = np.delete(slab, column, axis=1)
            try:
                yield _codes(slab, alphabet, self.length, self.padded), counts
            except _BadCell as bad:
                index, reason = bad.args
                row, site = divmod(index, slab.shape[1])
                raise bad_cell(self.place(start + row, site), reason) from None
            start += len(slab)


def _head(array: Stored) -> np.ndarray:
    return next(array.slabs(0))[:_HEAD_ROWS]


def _pictures(array: Stored, name: str, hints: Hints, counts: Stored | None) -> Source:
    """(shot, row, column), with each shot laid out like its grid."""
    shape = (array.shape[0], math.prod(hints.grid))
    flat = Stored(shape, array.dtype, lambda _: (s.reshape(len(s), -1) for s in array.slabs(0)))
    source = read(flat, name, replace(hints, transposed=False), counts)
    source.notes.append("each shot a grid, read row by row")
    return source


def _one_row(array: Stored) -> bool:
    return not is_text(array) or all(len(joined(cell)) == 1 for cell in _texts(array.whole()))


def _count_column(array: Stored, hints: Hints) -> int | None:
    width = array.shape[1]
    if hints.counts is not None:
        return histograms.stated_column(hints.counts, [""] * width, range(width))
    if hints.transposed or width > array.shape[0] or hints.n_sites == width:
        return None
    head = _head(array)
    columns = {column: _texts(head[:, column]) for column in range(width)}
    return histograms.evident_column(columns, {}, hints.n_outcomes)


class _BadCell(Exception):
    """Its index in the flattened slab, and the reason."""


def _codes(slab: np.ndarray, alphabet: Alphabet, length: int, padded: bool) -> np.ndarray:
    if alphabet is OUTCOMES and slab.dtype.kind in "biuf":
        lost = np.isnan(slab) if slab.dtype.kind == "f" else None
        known = slab if lost is None else np.where(lost, 0, slab)
        if known.min() >= -LARGEST_CODE and known.max() <= LARGEST_CODE:
            codes = known.astype(np.int8)
            if lost is None or (codes == known).all():
                return codes if lost is None else np.where(lost, np.int8(LOST), codes)
    import pandas as pd

    flat = slab.ravel()
    native = flat.astype(flat.dtype.newbyteorder("=")) if flat.dtype.kind in "iuf" else flat
    which, cells = pd.factorize(native, use_na_sentinel=False)
    table = bytearray()
    for index, cell in enumerate(_texts(np.asarray(cells))):
        try:
            table.extend(
                alphabet.string(cell, length, padded) if length else [alphabet.code(cell) % 256]
            )
        except ValueError as reason:
            raise _BadCell(int(np.argmax(which == index)), reason) from None
    return np.frombuffer(table, np.int8).reshape(len(cells), -1)[which].reshape(len(slab), -1)
