"""Text tables with one row a shot, streamed into a byte a cell."""

import csv
import io
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, islice
from typing import IO

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import scanner
from ebm_tasks.io.readers.cells import bad_cell, bare, count_of
from ebm_tasks.io.readers.columns import size
from ebm_tasks.io.readers.layout import Layout, split
from ebm_tasks.io.readers.source import Block, Hints, Source, fold
from ebm_tasks.io.readers.streams import File
from ebm_tasks.shots import MAX_CELLS, check_size

_HEAD_LINES = 300
_LONGEST_LINE = 2**24
_BLOCK_CHARACTERS = 2**22


def read(file: File, hints: Hints) -> Source:
    with _text(file) as text:
        head = _head(text)
        layout = Layout.of(head, hints)
    table, roles = _Table(layout, hints), layout.roles
    shots = head[layout.first_line :]
    likely_rows = file.least_size() * len(shots) // sum(map(len, shots))
    if likely_rows * table.n_sites > 1.5 * MAX_CELLS:
        check_size(likely_rows, table.n_sites)
    source = Source(
        table.blocks(file),
        table.n_sites,
        table.place,
        layout.notes,
        roles.forms,
        has_bit_strings=any(roles.outcomes.values()),
        folded=bool(roles.bases),
    )
    if roles.bases:
        source.notes.append("bases beside the outcomes")
    plain = roles.forms == {"columns"} and not roles.bases and roles.count is None
    if plain and hints.transposed is not False and (hints.transposed or len(shots) <= layout.width):
        codes = np.concatenate([block for block, _ in source.blocks])
        if hints.is_transposed(*codes.shape):
            return source.turned(codes)
        source.blocks = iter([(codes, None)])
    return source


@contextmanager
def _text(file: File) -> Iterator[IO[str]]:
    with file.opened() as stream:
        try:
            # Outcomes are ASCII, so a title in another encoding does no harm.
            yield io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")
        except csv.Error as error:
            raise InputError(f"its quoted cells cannot be read: {error}.") from error


def _line(text: IO[str]) -> str:
    if len(line := text.readline(_LONGEST_LINE)) == _LONGEST_LINE:
        raise InputError(f"a line is over {_LONGEST_LINE:,} characters. Write a row a shot.")
    return line


def _head(text: IO[str]) -> list[str]:
    lines, characters = [], 0
    for line in islice(iter(lambda: _line(text), ""), _HEAD_LINES):
        if "\0" in line:
            raise InputError("it is not UTF-8 text. Save it as CSV (UTF-8), .npy or .npz.")
        lines.append(line)
        characters += len(line)
        if characters > _LONGEST_LINE:
            break
    return lines


class _Table:
    """The scanner reads the usual lines. Any other is parsed here, which teaches it new cells."""

    def __init__(self, layout: Layout, hints: Hints) -> None:
        roles = layout.roles
        self.layout = layout
        self.n_sites = size(roles.outcomes)
        self.alphabets = {scanner.OUTCOME: hints.alphabet, scanner.BASIS: hints.bases}
        self.plan = np.zeros((layout.width, 3), np.int64)
        lengths = roles.outcomes | roles.bases
        places = accumulate((length or 1 for length in lengths.values()), initial=0)
        for (column, length), place in zip(lengths.items(), places, strict=False):
            role = scanner.BASIS if column in roles.bases else scanner.OUTCOME
            self.plan[column] = role, place, length
        if roles.count is not None:
            self.plan[roles.count, 0] = scanner.COUNT
        self.columns = [c for c, length in roles.outcomes.items() for _ in range(length or 1)]
        self.spellings = scanner.Spellings()
        self.parsed: dict[tuple[int, str], int] = {}
        self.rows_before_skips: list[int] = []

    def place(self, row: int, site: int) -> str:
        line = self.layout.first_line + 1 + row + bisect_right(self.rows_before_skips, row)
        return f"line {line}, column {self.columns[site] + 1}"

    def blocks(self, file: File) -> Iterator[Block]:
        with _text(file) as text:
            for _ in range(self.layout.first_line):
                text.readline()
            done, roles = 0, self.layout.roles
            while block := text.read(_BLOCK_CHARACTERS):
                block = (block + _line(text)).removesuffix("\n") + "\n"
                codes, counts = self._rows(block.encode(), done)
                done += len(codes)
                if roles.bases:
                    codes = fold(codes[:, : self.n_sites], codes[:, self.n_sites :])
                yield codes, None if roles.count is None else counts

    def _rows(self, block: bytes, done: int) -> tuple[np.ndarray, np.ndarray]:
        text = np.frombuffer(block, np.uint8)
        width = self.n_sites + size(self.layout.roles.bases)
        n_lines = np.count_nonzero(text == ord("\n"))
        codes, counts = np.empty((n_lines, width), np.uint8), np.empty(n_lines, np.int64)
        characters = np.zeros((scanner.BASIS + 1, 256), np.uint8)
        for role, alphabet in self.alphabets.items():
            characters[role] = list(alphabet.characters)
        known = self.plan, self.spellings.keys, self.spellings.values, characters
        separator = ord(self.layout.separator or " ")
        at = row = 0
        while True:
            at, row = scanner.scan(text, at, row, separator, *known, codes, counts)
            if at == len(block):
                return codes[:row].view(np.int8), counts[:row]
            end = block.index(b"\n", at)
            line = block[at:end].decode()
            at = end + 1
            number = self.layout.first_line + 1 + done + row + len(self.rows_before_skips)
            if self._parse(line, number, codes[row], counts[row:]):
                row += 1
            else:
                self.rows_before_skips.append(done + row)

    def _parse(self, line: str, number: int, codes: np.ndarray, count: np.ndarray) -> bool:
        """Whether the line is a shot: it may be empty, or repeat the header of joined files."""
        layout = self.layout
        cells = split(line, layout.separator)
        if not any(map(bare, cells)) or [bare(cell).lower() for cell in cells] == layout.header:
            return False
        written = line.split(layout.separator)
        needed = np.flatnonzero(self.plan[:, 0] != scanner.ASIDE)[-1] + 1
        with_empty = max(len(cells), len(written) if layout.separator else 0)
        if len(cells) > layout.width or with_empty < needed:
            raise InputError(f"line {number} has {len(cells)} cells in place of {layout.width}.")
        for column, (role, place, length) in enumerate(self.plan.tolist()):
            cell = cells[column] if column < len(cells) else ""
            try:
                if length:
                    string = self.alphabets[role].string(cell, length, layout.roles.padded)
                    codes[place : place + length] = np.frombuffer(string, np.uint8)
                elif role == scanner.COUNT:
                    count[0] = self._value(role, cell, written[column : column + 1])
                elif role != scanner.ASIDE:
                    codes[place] = self._value(role, cell, written[column : column + 1])
            except ValueError as reason:
                raise bad_cell(f"line {number}, column {column + 1}", reason) from None
        return True

    def _value(self, role: int, cell: str, written: list[str]) -> int:
        if (value := self.parsed.get((role, cell))) is None:
            is_count = role == scanner.COUNT
            value = count_of(cell) if is_count else self.alphabets[role].code(cell) % 256
            # Rows of empty cells are no shots, which only `_parse` can tell.
            if written in ([cell], [f'"{cell}"']) and bare(cell):
                self.spellings.learn(role, written[0].encode(), value)
            if self.spellings.room:
                self.parsed[role, cell] = value
        return value
