"""Finds the counts or shots in a JSON document, with what the records around them say."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import joined
from ebm_tasks.io.readers.source import Hints

_OUTCOMES = re.compile(
    r"counts?|histograms?|memory|shots|samples?|outcomes?|bits|bit_?strings?|state|measurements?"
    r"|data|results?|records|experiments|circuits|settings|bases|recipes"
)
_SETTING = re.compile(r"(meas\w*_)?(bas[ie]s|settings?|recipes?)|paulis?")
_LABEL = re.compile(r"name|label")
_COUNT = re.compile(r"counts?|n|shots|freq\w*|(num_)?occurrences|prob\w*|weight")
_SIZE = re.compile(r"memory_slots|(n|num)_?(cl)?bits|(n|num)_?(qubits|sites)")
_ASIDE = re.compile(r"meta\w*|header|info|notes?|comments?")
_BITS, _LETTERS = re.compile(r"[\d?]+|0X[\dA-F]+|0B[01]+"), re.compile(r"[XYZI]+")

Row = str | list[Any]
"""A string, or a cell a site."""


class Object(list[tuple[str, Any]]):
    """As pairs, since a dictionary would drop the counts of a key that occurs twice."""


@dataclass(frozen=True)
class Within:
    """What the records around a value say about it."""

    trail: str = ""
    setting: Row | None = None
    settings: list[Row] | None = None
    """One for each item of the list that follows."""
    count: Any = None
    n_sites: int | None = None

    def at(self, key: object, **changes: Any) -> "Within":
        return replace(self, trail=f"{self.trail}[{json.dumps(key)}]", **changes)


@dataclass
class RowSet:
    """Rows that were saved together, and so share their setting."""

    within: Within
    rows: list[Row]
    counts: list[Any] | None = None
    keys: list[Any] = field(default_factory=list)

    def place(self, row: int) -> str:
        return "entry " + (self.within.at(self.keys[row]) if self.keys else self.within).trail


def _is_row(value: Any) -> bool:
    if type(value) is not list:
        return isinstance(value, str)
    kinds = set(map(type, value))
    return not kinds & {list, Object} and not (str in kinds and any(map(_is_string, value)))


def _is_pair(item: Any) -> bool:
    return type(item) is list and list(map(type, item)) == [str, int]


def _is_string(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) > 1 and bool(re.fullmatch(r"\w+|\?+", joined(cell)))


def sets_in(value: Any, within: Within, hints: Hints) -> Iterator[RowSet]:
    if isinstance(value, Object):
        yield from _object(value, within, hints)
    elif _is_row(value) and value:
        yield RowSet(within, [value], None if within.count is None else [within.count])
    elif not isinstance(value, list):
        raise InputError(f"entry {within.trail} holds {value!r}, which is not counts or shots.")
    elif not within.settings and all(map(_is_pair, value)):
        yield from _object(Object(map(tuple, value)), within, hints)
    elif all(map(_is_row, value)) and not (within.settings or isinstance(within.count, list)):
        yield RowSet(within, value, keys=list(range(len(value))))
    else:
        for index, item in enumerate(value):
            count = within.count[index] if isinstance(within.count, list) else None
            setting = within.settings[index] if within.settings else within.setting
            inner = within.at(index, count=count, setting=setting, settings=None)
            yield from sets_in(item, inner, hints)


def _object(pairs: Object, within: Within, hints: Hints) -> Iterator[RowSet]:
    if any(_BITS.fullmatch(joined(k)) and not isinstance(v, list) for k, v in pairs):
        keys = [key for key, _ in pairs]
        yield RowSet(within, list(keys), [count for _, count in pairs], keys)
    elif any(_LETTERS.fullmatch(joined(k)) and isinstance(v, list) for k, v in pairs):
        for key, value in pairs:
            if isinstance(value, list) and not _ASIDE.fullmatch(key.lower()):
                yield from sets_in(value, within.at(key, setting=key), hints)
    elif pairs:
        yield from _record(pairs, within, hints)


def _record(pairs: Object, within: Within, hints: Hints) -> Iterator[RowSet]:
    """Find the field with the outcomes, and hand it what the others say."""
    held: dict[str, Any] = {
        k: v for k, v in pairs if isinstance(v, list) and not _ASIDE.fullmatch(k.lower())
    }
    held |= {k: v for k, v in pairs if isinstance(v, str) and _BITS.fullmatch(joined(v))}
    named = [key for key in held if _OUTCOMES.fullmatch(key.lower())]
    named = [key for key in named if not _SETTING.fullmatch(key.lower())] or named
    if len(named) == 2 and {"counts", "memory"} == set(named):
        named = ["counts"]  # Qiskit saves the same shots in both forms.
    elif len(named) == 2:
        named = [k for k in named if not (_COUNT.fullmatch(k) and _is_row(held[k]))] or named
    chosen = [hints.array] if hints.array in held else named or list(held)
    if len(chosen) != 1:
        raise InputError(
            f"entry {within.trail or 'at the top'} has the keys "
            f"{', '.join(key[:30] for key, _ in pairs[:8])}. Name that of the counts by --array."
        )
    key = str(chosen[0])
    yield from sets_in(held[key], within.at(key, **_context(pairs, key, held[key], hints)), hints)


def _context(pairs: Object, key: str, outcomes: Any, hints: Hints) -> dict[str, Any]:
    """The fields of `Within` that a record states beside its `outcomes`, which are at `key`."""
    changes: dict[str, Any] = {}
    fields = [(k.lower(), v) for k, v in pairs if k != key]
    for name, value in list(fields):
        if _ASIDE.fullmatch(name) and isinstance(value, Object):
            fields += value
    for name, value in fields:
        labelled = (
            _LABEL.fullmatch(name) and _LETTERS.fullmatch(str(value)) and hints.n_outcomes > 2
        )
        if _SETTING.fullmatch(name) and _is_row(value):
            changes["setting"] = value
        elif _SETTING.fullmatch(name) and isinstance(value, list):
            lists = type(value) is type(outcomes) is list and not _is_row(outcomes)
            if not (lists and len(value) == len(outcomes) and all(map(_is_row, value))):
                raise InputError(f"its {name} are not a list with a row for each of its {key}.")
            changes["settings"] = value
        elif labelled:
            changes.setdefault("setting", value)
        elif _SIZE.fullmatch(name) and type(value) is int:
            changes.setdefault("n_sites", value)
        elif _COUNT.fullmatch(name) and (_is_row(outcomes) or isinstance(value, list)):
            changes.setdefault("count", value)
    if isinstance(count := changes.get("count"), list) and len(count) != len(outcomes):
        raise InputError(f"it has {len(outcomes):,} {key} and {len(count):,} counts.")
    return changes
