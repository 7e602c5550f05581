"""From the text of one cell to its code: a byte, which is given its meaning later."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from unicodedata import normalize

import numpy as np

from ebm_tasks.errors import InputError

MAX_COUNT = 2**40
LARGEST_CODE = 99
TOKENS = {
    token: LARGEST_CODE + 1 + i for i, token in enumerate(["Z+", "Z-", "X+", "X-", "Y+", "Y-"])
}
"""Cells that name their Pauli outcome are kept above every number."""
LOST = 106
NO_CODE = 128
"""For a character that stands for nothing."""
BITS = (-1, 0, 1, 2)
"""What a bit may be written as: a spin, or counted from 0 or from 1."""
BASES = "ZXY"
FOLDED = {
    108 + 4 * basis + i: (basis, bit) for basis in range(len(BASES)) for i, bit in enumerate(BITS)
}
"""A bit and its basis share a byte, while it is still open how the file writes bits."""

_WORDS = TOKENS | {token[::-1]: code for token, code in TOKENS.items()} | {"FALSE": 0, "TRUE": 1}
_MISSING = {"", "?", "NAN", "NA", "N/A", "#N/A", "<NA>", "NULL", "NONE"}
_MARKS = re.compile(r"""[\s_,:;|<>⟩'"()\[\]\ufeff]""")
_ROUNDED = re.compile(r"[\d.]+E\+?\d+")
_STRING = re.compile(r"[\d?]+|[XYZ?]+|0X[\dA-F]+|0B[01]+")


def bare(cell: str) -> str:
    text = normalize("NFKC", cell).strip()
    text = f"-{text[1:-1]}" if re.fullmatch(r"\(1[.,]?0*\)", text) else text  # as accountants do
    return text.strip("\ufeff\"',;:[]() ").replace("\N{MINUS SIGN}", "-")


def joined(cell: str) -> str:
    """A string of bits or of bases, without the marks around it and between its registers."""
    return _MARKS.sub("", normalize("NFKC", cell)).upper()


def number_in(cell: str) -> float | None:
    """The cell's number, or its token's code; None for any other text."""
    text = bare(cell).upper()
    try:
        return float(_WORDS.get(text, text.replace(",", ".")))
    except ValueError:
        return None


def is_data(cell: str) -> bool:
    return number_in(cell) is not None or bool(_STRING.fullmatch(joined(cell)))


def code_of(cell: str) -> int:
    """Raises ValueError with the reason why the cell is no outcome."""
    text, number = bare(cell), number_in(cell)
    if text.upper() in _MISSING:
        return LOST
    if text.upper() in _WORDS:
        return _WORDS[text.upper()]
    if number is None or not number.is_integer() or re.fullmatch(r"0\d+", text):
        raise ValueError(f"holds {text[:40]!r}, which is not an outcome.")
    if abs(number) > LARGEST_CODE:
        raise ValueError(
            f"holds {text[:40]}, which is not an outcome. If its column holds counts, name it "
            "with --counts."
        )
    return int(number)


def basis_of(cell: str, numbered: Sequence[str] = ()) -> int:
    """An index into `BASES`; `numbered` are the letters that 0, 1 and 2 stand for."""
    text, number = bare(cell).upper(), number_in(cell)
    if text in _MISSING:
        return LOST
    if number is not None and number.is_integer() and 0 <= number <= len(BASES):
        if number >= len(numbered):
            raise ValueError(
                f"holds the basis {text}. Bases are numbered in several ways: say what 0, 1 and 2 "
                "stand for, as in --labels X,Y,Z (PennyLane) or --labels Z,X,Y."
            )
        text = numbered[int(number)]
    if len(text) != 1 or text not in BASES:
        raise ValueError(f"holds {bare(cell)[:40]!r}, which is not one of the bases X, Y and Z.")
    return BASES.index(text)


def count_of(cell: str) -> int:
    text, number = bare(cell), number_in(cell)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise ValueError(f"holds the count {text}, which may be thousands or decimals.")
    if number is None or text.upper() in _WORDS or not 0 <= number < MAX_COUNT or number % 1:
        reason = f"holds {text[:40]!r}, which is not a count."
        if number is not None and number % 1 > 0:
            reason += " Error bars need whole numbers of shots, not probabilities."
        raise ValueError(reason)
    return int(number)


@dataclass(frozen=True)
class Alphabet:
    """What a cell may hold: outcomes, or bases."""

    code: Callable[[str], int]

    @classmethod
    def of_bases(cls, numbered: Sequence[str]) -> "Alphabet":
        return cls(partial(basis_of, numbered=numbered))

    @cached_property
    def characters(self) -> bytes:
        """The code of each character of a string, as a table for `bytes.translate`."""
        table = bytearray([NO_CODE] * 256)
        for character in "0123456789XYZxyz?":
            try:
                table[ord(character)] = self.code(character)
            except ValueError:
                continue
        return bytes(table)

    def string(self, cell: str, length: int, padded: bool = False) -> bytes:
        """A code a character. With `padded`, leading zeros may be missing."""
        text = joined(cell)
        if text in _MISSING:
            return bytes([LOST] * length)
        if text.startswith(("0X", "0B")) and _STRING.fullmatch(text):
            text, padded = f"{int(text, 0):b}", True
        if _ROUNDED.fullmatch(text):
            raise ValueError(f"holds {bare(cell)}: a spreadsheet has rounded this bit string.")
        codes = text.encode("ascii", "replace").translate(self.characters)
        if NO_CODE in codes:
            self.code(text[0] if text.isdecimal() else cell)  # It may have a better reason.
            raise ValueError(f"holds {bare(cell)[:70]!r}, which has a stray character.")
        if len(codes) > length or (len(codes) < length and not padded):
            raise ValueError(
                f"holds {bare(cell)[:70]!r}, of {len(codes)} sites in place of {length}."
            )
        return codes.rjust(length, b"\0")


OUTCOMES = Alphabet(code_of)


def string_length(cells: Sequence[str], n_sites: int | None) -> tuple[int, bool]:
    """The number of sites in strings like these, and whether they lack their leading zeros."""
    texts = [text for cell in cells if (text := joined(cell)) not in _MISSING] or [""]
    if rounded := next((text for text in texts if _ROUNDED.fullmatch(text)), None):
        raise InputError(f"a spreadsheet has rounded its bit strings, as in {rounded}.")
    lengths = np.bincount([len(text) for text in texts])
    usual, longest = int(lengths.argmax()), max(texts, key=len)
    numbers = longest.isdecimal() and not any(re.match(r"0\d", text) for text in texts)
    stripped = numbers and (lengths[usual] < len(texts) or usual < (n_sites or 0))
    if not stripped and not longest.startswith(("0X", "0B")):
        return usual, False
    if stripped and len(longest) > 18 and not any(text[15:].strip("0") for text in texts):
        raise InputError("a spreadsheet has kept only the first 15 digits of its bit strings.")
    if n_sites is None:
        size = len(longest) if stripped else max(map(_bit_length, texts))
        raise InputError(
            f"its bit strings, such as {min(texts, key=len)[:70]}, have lost their leading zeros. "
            f"Say how many sites there are, as in --lattice chain:{size} or complete:{size}."
        )
    return n_sites, True


def _bit_length(text: str) -> int:
    return int(text, 0).bit_length() if re.fullmatch(r"0X[\dA-F]+|0B[01]+", text) else 1


def bad_cell(place: str, reason: object) -> InputError:
    return InputError(f"{place} {reason}")
