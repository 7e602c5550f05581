"""The inner loop over a table's text. It knows only spellings that `tables` has taught it."""

import numpy as np
from numba import njit

ASIDE, COUNT, OUTCOME, BASIS = range(4)
_BITS = 16
_BASE, _MIX = 1_000_003, 0x9E3779B97F4A7C15
_NEWLINE, _SPACE, _TAB, _QUOTE, _HASH = b'\n \t"#'
_OPENS = np.isin(np.arange(256), list(b"%`/"))
"""A line that begins so may be a comment."""


class Spellings:
    """What each cell's bytes stand for, by their 64-bit hash, which begins with the cell's role."""

    def __init__(self) -> None:
        self.room = 2**_BITS // 2
        self.keys = np.zeros(2**_BITS + self.room, np.uint64)
        self.values = np.zeros(len(self.keys), np.int64)

    def learn(self, role: int, cell: bytes, value: int) -> None:
        key = role
        for byte in cell:
            key = (key * _BASE + byte) % 2**64
        slot = (key * _MIX % 2**64) >> (64 - _BITS)
        while self.keys[slot] not in (0, key):
            slot += 1
        if self.room and not self.keys[slot]:
            self.keys[slot], self.values[slot] = key, value
            self.room -= 1


@njit(cache=True, nogil=True)
def scan(
    text: np.ndarray,
    at: int,
    row: int,
    separator: int,
    plan: np.ndarray,
    keys: np.ndarray,
    known: np.ndarray,
    characters: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
) -> tuple[int, int]:
    """Fill rows from `text[at:]`, which ends in a newline, up to the first line that is unusual.

    `plan[column]` is a role, a place in the row and a string's length; `characters[role]` gives
    the codes in strings. Returns where that line starts, and the next row.
    """
    one, spaced = np.uint64(1), separator == _SPACE
    other = _TAB if spaced else separator
    while at < len(text) and row < len(codes):
        i, out = np.uint64(at), codes[row]
        for column in range(len(plan)):
            role, place, length = plan[column, 0], np.uint64(plan[column, 1]), plan[column, 2]
            while spaced and (text[i] == _SPACE or text[i] == _TAB):
                i += one
            start, key = i, np.uint64(role)
            while text[i] != separator and text[i] != other and text[i] != _NEWLINE:
                key = key * np.uint64(_BASE) + np.uint64(text[i])
                i += one
            if length:
                sound = _string(text[start:i], characters[role], out[place:][:length])
            elif role != ASIDE:
                slot = key * np.uint64(_MIX) >> np.uint64(64 - _BITS)
                while keys[slot] != key and keys[slot]:
                    slot += one
                sound = keys[slot] == key and key != 0
                if role == COUNT:
                    counts[row] = known[slot]
                else:
                    out[place] = known[slot]
            else:
                sound = _is_plain(text[start:i]) and not (column == 0 and _OPENS[text[start]])
            if not sound or (text[i] == _NEWLINE and column + 1 < len(plan)):
                return at, row
            i += np.uint64(text[i] != _NEWLINE)
        while text[i] == _SPACE or text[i] == other:
            i += one
        if text[i] != _NEWLINE:
            return at, row
        at, row = int(np.int64(i)) + 1, row + 1
    return at, row


@njit(inline="always")
def _string(cell: np.ndarray, characters: np.ndarray, out: np.ndarray) -> bool:
    filled = 0
    for byte in cell:
        if byte != _SPACE and byte != _QUOTE:
            if filled == len(out) or characters[byte] >= 128:
                return False
            out[filled] = characters[byte]
            filled += 1
    return filled == len(out)


@njit(inline="always")
def _is_plain(cell: np.ndarray) -> bool:
    """Whether a cell that is left out begins no comment and hides no separator in quotes."""
    quotes = 0
    for byte in cell:
        if byte == _HASH:
            return False
        quotes += byte == _QUOTE
    return quotes % 2 == 0
