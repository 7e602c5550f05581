"""What every format is read into: a byte a cell, before the cells are given their meaning."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ebm_tasks.errors import InputError

LARGEST_CODE = 99
TOKENS = {
    token: LARGEST_CODE + 1 + i for i, token in enumerate(["Z+", "Z-", "X+", "X-", "Y+", "Y-"])
}
"""Cells that name their Pauli outcome are kept above every number."""
HISTOGRAMS = "Histograms are not read: repeat each row as often as it was counted."

_WORDS = TOKENS | {token[::-1]: code for token, code in TOKENS.items()} | {"FALSE": 0, "TRUE": 1}


@dataclass
class Cells:
    codes: np.ndarray
    """(row, column), int8."""
    place: Callable[[int, int], str]
    """Where the user finds a cell, such as ``line 7, column 3``."""
    notes: list[str] = field(default_factory=list)
    """How the file was read."""
    named_sites: bool = False
    """Whether a header says that each column is a site."""
    groups: np.ndarray | None = None


def bare(cell: str) -> str:
    return cell.strip().strip("\ufeff\"',;[]() ").replace("\N{MINUS SIGN}", "-")


def number_in(cell: str) -> float | None:
    """The cell's number, or its token's code; None for any other text."""
    text = bare(cell).upper()
    try:
        return float(_WORDS.get(text, text.replace(",", ".")))
    except ValueError:
        return None


def code_of(cell: str) -> int:
    """Raises ValueError with the reason why the cell is no outcome."""
    text, number = bare(cell), number_in(cell)
    if text.upper() in _WORDS:
        return _WORDS[text.upper()]
    if not text or (number is not None and np.isnan(number)):
        raise ValueError("has no value. Remove the shots in which a site was lost.")
    if re.fullmatch(r"0\d+|[01]{3,}|0[xXbB]\w+", text):
        raise ValueError(
            f"holds {text[:40]!r}, which looks like a bit string. Bit strings are not read, since "
            "they do not say at which end site 0 stands: write one column a site."
        )
    if re.fullmatch("[XYZxyz]+", text):
        raise ValueError(
            f"holds the basis {text[:40]!r}. Write each basis with its outcome, as in X+ or Z-."
        )
    if number is None or not number.is_integer():
        raise ValueError(f"holds {text[:40]!r}, which is not an outcome.")
    if abs(number) > LARGEST_CODE:
        raise ValueError(f"holds {text[:40]}, which is not an outcome. Is it a count? {HISTOGRAMS}")
    return int(number)


def bad_cell(place: str, reason: object) -> InputError:
    return InputError(f"{place} {reason}")
