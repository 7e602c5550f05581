"""Which column of a table, if any, holds counts."""

import re
from collections.abc import Sequence

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import joined, number_in

COUNT_NAME = re.compile(
    r"counts?|freq\w*|weights?|prob\w*|multiplicity|hits|(n|num|no)?[\W_]*(occurrences|shots)"
)
Columns = dict[int, list[str]]
"""The first cells of each column that is still in question."""


def stated_column(counts: str, names: Sequence[str], candidates: Sequence[int]) -> int | None:
    """The column that ``--counts`` names."""
    word = counts.strip().lower()
    if word in ("first", "last"):
        return candidates[0 if word == "first" else -1]
    if word in names:
        return names.index(word)
    if word.isdecimal() and 1 <= int(word) <= len(names):
        return int(word) - 1
    if word in ("no", "none"):
        return None
    raise InputError(
        f"it has no column {counts!r}. --counts takes a column's name, its number from 1 to "
        f"{len(names)}, first, last or no."
    )


def evident_column(columns: Columns, bases: Columns, n_outcomes: int) -> int | None:
    """The first or last column, if it can only be counts: no outcomes, beside distinct rows."""
    ends = (min(columns), max(columns)) if len(columns) > 1 else ()
    found = [end for end in ends if _may_count(end, columns, bases, n_outcomes)]
    if len(found) > 1:  # One of them may be bit strings, none of which begins with a zero.
        found = [end for end in found if set("".join(columns[end])) - set("01")] or found
    if not found:
        return None
    values = np.array([number_in(cell) or 0 for cell in columns[found[0]]])
    ascending = len(values) >= 8 and (np.diff(values) >= 0).all() and values.max() > 1
    if len(found) > 1 or ascending or len(set(values)) == len(values) >= 100:
        raise _in_doubt(found[-1])
    return found[0]


def _in_doubt(column: int) -> InputError:
    return InputError(
        f"column {column + 1} may be counts or an index. Name the counts, as in "
        f"--counts {column + 1}, or remove the column."
    )


def _may_count(end: int, columns: Columns, bases: Columns, n_outcomes: int) -> bool:
    cells, others = columns[end], [cells for column, cells in columns.items() if column != end]
    values = np.array([number_in(cell) for cell in cells], float)
    rows = list(zip(*others, *bases.values(), strict=True))
    if any(re.match(r"0[\dxb]", cell) for cell in cells):
        return False
    beside_strings = len(others) == 1 and any(re.fullmatch(r"\w{2,}", joined(c)) for c in others[0])
    if len(set(rows)) < len(rows):
        if beside_strings and set("".join(cells)) - set("01") and re.match("[01]+$", others[0][0]):
            raise _in_doubt(end)
        return False
    if beside_strings:
        return bool(np.mean(values >= 0) > 0.5)
    seen = [number_in(cell) or 0 for cell in set().union(*others)]
    strangers = (values >= 2) & ~np.isin(values, seen)
    mostly_once = np.mean(values == 1) >= 0.5 and (values >= 1).all() and strangers.sum() >= 3
    return bool((values > n_outcomes).any() and (strangers.mean() >= 0.5 or mostly_once))


def refuse_hidden_counts(codes: np.ndarray) -> None:
    """On many sites nearly every shot occurs once, so counts look like outcomes."""
    suspects = np.flatnonzero(((codes == 1).mean(axis=0) > 0.75) & (codes.min(axis=0) == 1))
    if len(codes) < 20 or suspects.tolist() not in ([0], [codes.shape[1] - 1]):
        return
    if len({row.tobytes() for row in np.delete(codes, suspects, axis=1)}) == len(codes):
        end = "last" if suspects[0] else "first"
        raise InputError(
            f"no row occurs twice and the {end} column is nearly always 1, so it may hold counts. "
            f"Give --counts {end} if it does, and --counts no if it is a site."
        )
