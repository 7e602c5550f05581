"""The inner loop over a table's text. It knows only spellings that `tables` has taught it."""

import numpy as np
from numba import njit

ASIDE, COUNT, OUTCOME, BASIS = range(4)
_BITS = 16
_BASE, _MIX = 1_000_003, 0x9E3779B97F4A7C15
_NEWLINE, _SPACE, _TAB, _QUOTE, _ZERO = b'\n \t"0'
_UNSAFE = np.isin(np.arange(256), list(b'#%`"/'))
"""What may begin a comment or hide a separator."""


class Spellings:
    """The code of each cell's bytes, by their 64-bit hash, which begins with the cell's role."""

    def __init__(self) -> None:
        self.keys, self.codes = np.zeros(2**_BITS, np.uint64), np.zeros(2**_BITS, np.uint8)

    def learn(self, role: int, cell: bytes, code: int) -> None:
        key = role
        for byte in cell:
            key = (key * _BASE + byte) % 2**64
        slot = key * _MIX % 2**64 >> 64 - _BITS
        self.keys[slot], self.codes[slot] = key, code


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
            elif role >= OUTCOME:
                slot = key * np.uint64(_MIX) >> np.uint64(64 - _BITS)
                out[place], sound = known[slot], keys[slot] == key
            elif role == COUNT:
                counts[row] = _count(text[start:i])
                sound = counts[row] >= 0
            else:
                sound = True
                for byte in text[start:i]:
                    sound &= not _UNSAFE[byte]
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
def _count(cell: np.ndarray) -> int:
    count = 0
    for byte in cell:
        if not _ZERO <= byte <= _ZERO + 9:
            return -1
        count = 10 * count + byte - _ZERO
    return count if 0 < len(cell) < 12 else -1
