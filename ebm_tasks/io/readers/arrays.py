"""One array of outcomes or of bases, read in blocks."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import histograms
from ebm_tasks.io.readers.cells import (
    LARGEST_CODE,
    LOST,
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
        suspects = np.flatnonzero(~((values >= 0) & (values < 2**40) & (values == values.round())))
    for row in suspects:
        try:
            count_of(_texts(values[row : row + 1])[0])
        except ValueError as reason:
            raise bad_cell(f"{title} {start + row}", reason) from None
    return values.astype(np.int64)


def read(array: Stored, name: str, hints: Hints, counts: Stored | None = None) -> Source:
    notes, shape = [f"the array {name!r}" if name else "an array"], array.shape or (1,)
    if hints.of_bases and len(shape) == 1 and shape[0] == hints.n_sites and _one_row(array):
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
    head = next(array.slabs(0))[:300] if len(shape) == 1 or shape[0] > shape[-1] else None
    length, padded, column, flipped = 0, False, None, False
    if len(shape) == 1 and head is not None:
        length, padded = string_length(_texts(head), hints.n_sites)
    elif len(shape) == 2:
        column = None if counts or hints.of_bases else _count_column(array, hints)
        flipped = column is None and not counts and hints.is_transposed(*shape)
    n_sites = length or shape[0 if flipped else -1] - (column is not None)
    n_rows = shape[0] if length else math.prod(shape) // n_sites
    weights = whole_numbers(counts, "counts", n_rows) if counts else None
    notes += ["counts beside it"] if counts else []
    notes += [] if column is None else [f"counts in column {column + 1}"]

    def place(row: int, site: int) -> str:
        site += column is not None and site >= column
        index: tuple[int, ...] = (row,) if length else (site, row) if flipped else (row, site)
        index = (*divmod(row, shape[1]), site) if len(shape) == 3 else index
        return f"{name!r}, " * bool(name) + f"element {list(index)}"

    def blocks() -> Iterator[Block]:
        start = 0
        for slab in array.slabs(int(flipped)):
            slab = slab.T if flipped else slab.reshape(-1, 1 if length else shape[-1])
            tally = None if weights is None else weights[start : start + len(slab)]
            if column is not None:
                tally = _counted(slab[:, column], f"column {column + 1}, row", start)
                slab = np.delete(slab, column, axis=1)
            try:
                yield _codes(slab, hints.alphabet, length, padded), tally
            except _BadCell as bad:
                row, site = divmod(bad.args[0], slab.shape[1])
                raise bad_cell(place(start + row, site), bad.args[1]) from None
            start += len(slab)

    source = Source(blocks(), n_sites, place, notes, {"strings" if length else "columns"})
    sets = np.repeat(np.arange(shape[0], dtype=np.int32), shape[1]) if len(shape) == 3 else None
    source.has_three_axes = len(shape) == 3
    return replace(source, has_bit_strings=bool(length), transposed=flipped, sets=sets)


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
    head = next(array.slabs(0))[:300]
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
