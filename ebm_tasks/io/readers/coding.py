"""Which outcome each of a file's codes stands for."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ebm_tasks import paging
from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import FOLDED, LOST, TOKENS, bad_cell, bare
from ebm_tasks.io.readers.gathering import Gathered
from ebm_tasks.povm import POVM

_TOKEN_OF = {code: token for token, code in TOKENS.items()}


def decode(table: Gathered, povm: POVM, labels: Sequence[str], drop_lost: bool) -> list[str]:
    """Turn the codes into outcomes, in place. Returns the coding in words."""
    counts = _tally(table.codes)
    n_lost = counts.pop(LOST, 0)
    if n_lost and not drop_lost:
        reason = "has no value. --drop-lost leaves out the shots in which a site was lost."
        raise bad_cell(table.place(*_first(table.codes, {LOST})), reason)
    if not counts:
        raise InputError("it holds no complete shot.")
    has_settings = table.folded or table.unitaries is not None
    if has_settings and not povm.is_pauli:
        only_z = table.folded and all(FOLDED.get(code, (0,))[0] == 0 for code in counts)
        if not (only_z and povm.name == "computational"):
            raise InputError("shots in several bases, or after unitaries, need --povm pauli.")
    values = Counter[int]()
    for code, count in counts.items():
        values[_value(code)] += count
    measured = POVM.named("computational") if has_settings else povm
    n_cells = table.n_shots * table.n_sites
    of_values, words = _meaning(dict(sorted(values.items())), measured, labels, n_cells)
    meaning = {
        code: 2 * FOLDED.get(code, (0,))[0] + of_values[_value(code)]
        for code in counts
        if _value(code) in of_values and (code in FOLDED) == table.folded
    }
    if strays := counts.keys() - meaning.keys():
        raise _stray(table, strays, of_values, "bits" if has_settings else f"{povm.name} outcomes")
    notes = [words]
    if drop_lost:
        n_dropped = _drop_lost(table) if n_lost else 0
        notes.append(f"{n_dropped:,} shots with a lost site dropped")
    if any(code != outcome for code, outcome in meaning.items()):
        _translate(table.codes, meaning)
    return notes


def _drop_lost(table: Gathered) -> int:
    """Returns the number of shots that were dropped."""
    n_shots = table.n_shots
    is_whole = [(table.codes[rows] != LOST).all(axis=1) for rows in paging.blocks(table.codes)]
    table.keep(np.concatenate(is_whole))
    return n_shots - table.n_shots


def _translate(codes: np.ndarray, meaning: dict[int, int]) -> None:
    outcomes = bytearray(256)
    for code, outcome in meaning.items():
        outcomes[code % 256] = outcome
    for rows in paging.blocks(codes):
        block = codes[rows].reshape(-1)
        block[:] = np.frombuffer(block.tobytes().translate(outcomes), np.int8)


def _value(code: int) -> int:
    """What the file wrote, without the basis that may be folded into it."""
    return FOLDED[code][1] if code in FOLDED else code


def _tally(codes: np.ndarray) -> dict[int, int]:
    """Counted two bytes at a time, which takes half as long."""
    flat = codes.reshape(-1).view(np.uint8)
    even = flat[: len(flat) // 2 * 2].view(np.uint16)
    pairs = np.zeros((256, 256), int)
    for rows in paging.blocks(even):
        pairs += np.bincount(even[rows], minlength=2**16).reshape(256, 256)
    tally = pairs.sum(axis=0) + pairs.sum(axis=1) + np.bincount(flat[2 * len(even) :], None, 256)
    return {code: int(tally[code]) for code in range(-128, 128) if tally[code]}


def _meaning(
    counts: dict[int, int], povm: POVM, labels: Sequence[str], n_cells: int
) -> tuple[dict[int, int], str]:
    if 2 * sum(counts.get(code, 0) for code in _TOKEN_OF) > sum(counts.values()):
        return _tokens(povm), "outcomes by name"
    if labels:
        meaning = _named(counts, povm, labels)
        return meaning, ", ".join(f"{code} is {povm.labels[i]}" for code, i in meaning.items())
    meaning = _plain(counts, povm, n_cells)
    first = next(iter(meaning))
    return meaning, "spins, +1 as outcome 0" if -1 in meaning else f"outcomes counted from {first}"


def _outcomes_by_label(povm: POVM) -> dict[str, int]:
    known = {label: index for index, label in enumerate(povm.labels)}
    return known | {"Z+": 0, "Z-": 1, "+": 0, "-": 1} if povm.name == "computational" else known


def _tokens(povm: POVM) -> dict[int, int]:
    known = _outcomes_by_label(povm)
    if "Z+" not in known:
        raise InputError(f"outcomes such as Z+ need --povm pauli, not the {povm.name} POVM.")
    return {code: known[token] for token, code in TOKENS.items() if token in known}


def _fitting(counts: dict[int, int], n_outcomes: int) -> list[Sequence[int]]:
    """The usual sets of codes that cover the most cells."""
    usual: list[Sequence[int]] = [range(n_outcomes), range(1, n_outcomes + 1)]
    if n_outcomes == 2:
        usual.append((1, -1))
    covered = [sum(counts.get(code, 0) for code in codes) for codes in usual]
    best = [codes for codes, cells in zip(usual, covered, strict=True) if cells == max(covered)]
    return best if max(covered) == sum(counts.values()) else best[:1]


def _plain(counts: dict[int, int], povm: POVM, n_cells: int) -> dict[int, int]:
    two_valued = any(counts.keys() <= pair for pair in ({0, 1}, {1, -1}, {1, 2}))
    if len(povm) > 2 and povm.name != "custom" and two_valued and (n_cells >= 100 or povm.is_pauli):
        raise InputError(
            f"it holds only {_listed(counts)}, which the {povm.name} POVM does not give. Shots in "
            "the Z basis need --povm computational; in several bases, --povm pauli and --bases."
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


def _first(codes: np.ndarray, sought: set[int]) -> tuple[int, int]:
    found = ((rows, np.argwhere(np.isin(codes[rows], [*sought]))) for rows in paging.blocks(codes))
    rows, cells = next((rows, cells) for rows, cells in found if len(cells))
    return rows.start + int(cells[0, 0]), int(cells[0, 1])


def _stray(table: Gathered, strays: set[int], meaning: dict[int, int], kind: str) -> InputError:
    row, site = _first(table.codes, strays)
    value = _value(int(table.codes[row, site]))
    reason = f"holds {_listed([value])}, but the {kind} here are {_listed(sorted(meaning))}."
    wrong = np.isin(table.codes[row : row + 10_000], [*strays])
    if table.folded and value in _TOKEN_OF:
        reason = f"holds {_TOKEN_OF[value]}, which names its basis itself. Give no other bases."
    elif wrong[:, site].sum() == wrong.sum() > 1 and table.n_sites > 1:
        reason += " If this column holds counts, name it with --counts; if an index, remove it."
    return bad_cell(table.place(row, site), reason)


def _listed(codes: Sequence[int] | dict[int, int], separator: str = ", ") -> str:
    return separator.join(str(_TOKEN_OF.get(code, code)) for code in codes)
