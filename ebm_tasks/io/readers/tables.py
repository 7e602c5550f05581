"""Text tables with one row a shot, streamed into a byte a cell."""

import csv
from array import array
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import Cells, bad_cell, bare, code_of
from ebm_tasks.io.readers.layout import Layout, split
from ebm_tasks.shots import MAX_CELLS, check_size

_HEAD_LINES = 300
_HEAD_CHARACTERS = 2**24


class _Bytes(dict[str, int]):
    """Each spelling of a cell is parsed once."""

    def __missing__(self, cell: str) -> int:
        self[cell] = code_of(cell) % 256
        return self[cell]


def read_cells(path: Path, n_outcomes: int) -> Cells:
    # Outcomes are ASCII, so a title in another encoding does no harm.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            head = _head(file)
            layout = Layout.of(head, n_outcomes)
            shots = head[layout.first_line :]
            rows = path.stat().st_size * len(shots) // sum(map(len, shots))
            if rows * len(layout.sites) > 1.5 * MAX_CELLS:
                check_size(rows, len(layout.sites))
            return _read_body(chain(shots, file), layout)
        except csv.Error as error:
            raise InputError(f"its quoted cells cannot be read: {error}.") from error


def _head(file: IO[str]) -> list[str]:
    lines, size = [], 0
    for line in islice(iter(lambda: file.readline(_HEAD_CHARACTERS), ""), _HEAD_LINES):
        if "\0" in line:
            raise InputError("it is not UTF-8 text. Save it as CSV (UTF-8), .npy or .npz.")
        if len(line) == _HEAD_CHARACTERS:
            raise InputError(f"a line is over {_HEAD_CHARACTERS:,} characters. Write a row a shot.")
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARACTERS:
            break
    return lines


def _read_body(lines: "chain[str]", layout: Layout) -> Cells:
    codes, line_numbers, byte_of = bytearray(), array("I"), _Bytes().__getitem__
    sites, separator, width = layout.sites, layout.separator, layout.width
    every_column, most_rows = sites == list(range(width)), MAX_CELLS // len(sites)
    shortest = max(sites) + 1
    for number, line in enumerate(lines, layout.first_line + 1):
        if not (cells := split(line, separator)):
            continue
        try:
            if not shortest <= len(cells) <= width:
                raise ValueError
            codes += bytes(map(byte_of, cells if every_column else map(cells.__getitem__, sites)))
        except ValueError:
            _explain(cells, number, layout)
            continue
        line_numbers.append(number)
        if len(line_numbers) > most_rows:
            check_size(len(line_numbers), len(sites))

    def place(row: int, site: int) -> str:
        return f"line {line_numbers[row]}, column {sites[site] + 1}"

    table = np.frombuffer(codes, np.int8).reshape(-1, len(sites))
    return Cells(table, place, layout.notes, layout.names_sites)


def _explain(cells: list[str], number: int, layout: Layout) -> None:
    """Raise why a row is no shot, unless it is empty or repeats the header of joined files."""
    names = [bare(cell).lower() for cell in cells]
    if not any(names) or names == layout.header:
        return
    for column in sorted(layout.sites):
        try:
            code_of(cells[column] if column < len(cells) else "")
        except ValueError as reason:
            raise bad_cell(f"line {number}, column {column + 1}", reason) from None
    raise InputError(f"line {number} has {len(cells)} cells, and the others {layout.width}.")
