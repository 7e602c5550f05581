"""Which outcome each of a file's codes stands for."""

from collections.abc import Sequence

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import HISTOGRAMS, TOKENS, Cells, bad_cell, bare
from ebm_tasks.povm import POVM

_BLOCK = 2**20
_TOKEN_OF = {code: token for token, code in TOKENS.items()}


def decode(cells: Cells, povm: POVM, labels: Sequence[str] | None) -> tuple[np.ndarray, str]:
    """The outcomes, which take the place of the codes in memory, and the coding in words."""
    flat = cells.codes.ravel(order="K").view(np.uint8)
    blocks = [flat[start : start + _BLOCK] for start in range(0, len(flat), _BLOCK)]
    tally = sum(np.bincount(block, minlength=256) for block in blocks)
    counts = {code: int(n) for code in range(-128, 128) if (n := np.take(tally, code))}
    if 2 * sum(counts.get(code, 0) for code in _TOKEN_OF) > len(flat):
        meaning, words = _tokens(povm), "outcomes by name"
    else:
        meaning = _named(counts, povm, labels) if labels else _plain(counts, povm)
        words = ", ".join(f"{code} is {povm.labels[index]}" for code, index in meaning.items())
        if not labels:
            first = next(iter(meaning))
            words = "spins, +1 as outcome 0" if -1 in meaning else f"outcomes counted from {first}"
    if strays := counts.keys() - meaning.keys():
        raise _stray(cells, strays, meaning, povm)
    table = np.zeros(256, np.uint8)
    table[list(meaning)] = list(meaning.values())
    if any(code != outcome for code, outcome in meaning.items()):
        for block in blocks:
            block[:] = table[block]
    return cells.codes.view(np.uint8), words


def _outcomes_by_label(povm: POVM) -> dict[str, int]:
    known = {label: index for index, label in enumerate(povm.labels)}
    return known | {"Z+": 0, "Z-": 1} if povm.name == "computational" else known


def _tokens(povm: POVM) -> dict[int, int]:
    known = _outcomes_by_label(povm)
    if "Z+" not in known:
        raise InputError(f"outcomes such as Z+ need --povm pauli, not the {povm.name} POVM.")
    return {code: known[token] for token, code in TOKENS.items() if token in known}


def _fitting(counts: dict[int, int], n_outcomes: int) -> list[Sequence[int]]:
    """The usual sets of codes that cover the most cells."""
    usual: list[Sequence[int]] = [range(n_outcomes), range(1, n_outcomes + 1)]
    usual += [(1, -1)] if n_outcomes == 2 else []
    covered = [sum(counts.get(code, 0) for code in codes) for codes in usual]
    best = [codes for codes, cells in zip(usual, covered, strict=True) if cells == max(covered)]
    return best if max(covered) == sum(counts.values()) else best[:1]


def _plain(counts: dict[int, int], povm: POVM) -> dict[int, int]:
    two_valued = any(counts.keys() <= pair for pair in ({0, 1}, {1, -1}, {1, 2}))
    if len(povm) > 2 and povm.name != "custom" and two_valued and sum(counts.values()) >= 100:
        raise InputError(
            f"it holds only {_listed(counts)}, which the {povm.name} POVM does not give. Shots in "
            "the Z basis need --povm computational; in several bases, outcomes such as X+."
        )
    if povm.name == "pauli":
        raise InputError(
            "Pauli outcomes are numbered in several ways. Name the file's codes in ascending "
            "order, as in --labels Z+,Z-,X+,X-,Y+,Y- or --labels Z+,X+,Y+,Z-,X-,Y-."
        )
    fitting = _fitting(counts, len(povm))
    if len(fitting) > 1:
        as_typed, shifted = _listed(counts, ","), _listed([code - 1 for code in counts], ",")
        raise InputError(
            f"it holds only {_listed(counts)}, so its outcomes may count from 0 or from 1. Give "
            f"--labels {as_typed} if from 0, or --labels {shifted} if from 1"
            + (" or if these are spins." if len(povm) == 2 else ".")
        )
    return {code: outcome for outcome, code in enumerate(fitting[0])}


def _named(counts: dict[int, int], povm: POVM, labels: Sequence[str]) -> dict[int, int]:
    known = _outcomes_by_label(povm)
    names = [bare(label).upper() for label in labels]
    outcomes = [known.get(name, known.get(name[::-1], -1)) for name in names]
    if -1 in outcomes or len(set(outcomes)) < len(outcomes):
        raise InputError(
            f"--labels {','.join(labels)} must name outcomes of the {povm.name} POVM, each once: "
            f"{', '.join(povm.labels)}."
        )
    if len(counts) == len(outcomes):
        return dict(zip(counts, outcomes, strict=True))
    fitting = _fitting(counts, len(povm))
    if len(outcomes) < len(povm) or len(fitting) > 1:
        raise InputError(
            f"it holds the {len(counts)} codes {_listed(counts)}, and --labels names "
            f"{len(outcomes)}. Give one label for each code that occurs."
        )
    return dict(zip(sorted(fitting[0]), outcomes, strict=True))


def _stray(cells: Cells, strays: set[int], meaning: dict[int, int], povm: POVM) -> InputError:
    is_stray = np.zeros(256, bool)
    is_stray[list(strays)] = True
    wrong = is_stray[cells.codes.view(np.uint8)]
    row, column = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
    code = int(cells.codes[row, column])
    reason = (
        f"holds {_TOKEN_OF.get(code, code)}, but the outcomes of the {povm.name} POVM are "
        f"{_listed(sorted(meaning))} in this file."
    )
    if wrong[:, column].sum() == wrong.sum() > 1 and wrong.shape[1] > 1:
        reason += f" Is this column a count or an index? {HISTOGRAMS}"
    elif wrong.shape[1] == 1 and code in (10, 11):
        reason += " Bit strings are not read: write one column a site."
    return bad_cell(cells.place(row, column), reason)


def _listed(codes: Sequence[int] | dict[int, int], separator: str = ", ") -> str:
    return separator.join(str(_TOKEN_OF.get(code, code)) for code in codes)
