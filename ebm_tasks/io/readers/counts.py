"""JSON: counts, alone or by setting, in whatever lists and records they were saved."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import Alphabet, bad_cell, count_of, joined, string_length
from ebm_tasks.io.readers.source import Hints, Source, fold
from ebm_tasks.io.readers.streams import File

MAX_BYTES = 2**28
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


class _Object(list[tuple[str, Any]]):
    """As pairs, since a dictionary would drop the counts of a key that occurs twice."""


@dataclass(frozen=True)
class _Within:
    """What the records around a value say about it."""

    trail: str = ""
    setting: Row | None = None
    count: Any = None
    n_sites: int | None = None

    def at(self, key: object, **changes: Any) -> "_Within":
        return replace(self, trail=f"{self.trail}[{json.dumps(key)}]", **changes)


@dataclass
class _Set:
    """Rows that were saved together, and so share their setting."""

    within: _Within
    rows: list[Row]
    counts: list[Any] | None = None
    keys: list[Any] = field(default_factory=list)

    def place(self, row: int) -> str:
        return "entry " + (self.within.at(self.keys[row]) if self.keys else self.within).trail


def is_json(file: File, start: bytes) -> bool:
    name = (file.member or file.path.name).lower()
    opening = rb'(\xef\xbb\xbf)?\s*(\{|\[\s*["{]|\[\s*\[\s*[^\s,\]]+\s*[,\]])'
    return bool(re.match(opening, start) or re.search(r"\.jsonl?(\.\w+)?$", name))


def read(file: File, hints: Hints) -> Source:
    sets = [found for found in _sets(_load(file), _Within(), hints) if found.rows]
    if not sets:
        raise InputError("it holds no counts.")
    settings = [found.within.setting for found in sets]
    if any(settings) and not all(settings):
        raise InputError(f"{sets[settings.index(None)].place(0)} has no setting, as others do.")
    rows = [row for found in sets for row in found.rows]
    stated = len(joined(settings[0])) if isinstance(settings[0], str) else len(settings[0] or ())
    stated = stated or sets[0].within.n_sites or hints.n_sites or 0
    strings = [row for row in rows[:: len(rows) // 5000 + 1] if isinstance(row, str)]
    n_sites, padded = string_length(strings, stated or None) if strings else (len(rows[0]), False)
    which = np.repeat(np.arange(len(sets)), [len(found.rows) for found in sets])

    def place(row: int, site: int) -> str:
        return sets[which[row]].place(row - int(np.searchsorted(which, which[row])))

    codes, counts = bytearray(), []
    try:
        for found in sets:
            for row, count in zip(found.rows, found.counts or ["1"] * len(found.rows), strict=True):
                codes += _codes(row, hints.alphabet, n_sites, padded)
                counts.append(count if type(count) is int and 0 <= count < 2**40 else _count(count))
    except ValueError as reason:
        raise bad_cell(place(len(counts), 0), reason) from None
    table = np.frombuffer(codes, np.int8).reshape(-1, n_sites)
    if settings[0]:
        fold(table, np.array([_bases(found, hints, n_sites) for found in sets])[which])
    counted = any(found.counts for found in sets)
    note = "JSON counts" if counted else "JSON shots"
    note += " by setting" if settings[0] else f" in {len(sets):,} sets" * (len(sets) > 1)
    forms = {"strings" if isinstance(row, str) else "columns" for row in rows + settings if row}
    notes = [note, *["leading zeros restored"] * padded]
    blocks = iter([(table, np.array(counts) if counted else None)])
    return Source(
        blocks,
        n_sites,
        place,
        notes,
        forms,
        bool(strings),
        folded=bool(settings[0]),
        sets=which if all(found.keys for found in sets) else None,
    )


def _load(file: File) -> Any:
    """One document, or a list of them if there is one a line."""
    with file.opened() as stream:
        if file.least_size() > MAX_BYTES or len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"it is past the limit of {MAX_BYTES // 2**20} MiB of JSON.")
    decoder, documents, at = json.JSONDecoder(object_pairs_hook=_Object), [], 0
    try:
        text = content.decode(json.detect_encoding(content), "replace")
        while following := re.compile(r"\S").search(text, at):
            document, at = decoder.raw_decode(text, following.start())
            documents.append(document)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}, column {error.colno} is not JSON: {error.msg.lower()}. Save "
            "counts with json.dump."
        ) from None
    except (RecursionError, ValueError):
        raise InputError("it is nested too deeply, or holds too long a number.") from None
    return documents[0] if len(documents) == 1 else documents


def _is_row(value: Any) -> bool:
    cells = type(value) is list and not any(isinstance(cell, list) for cell in value)
    return isinstance(value, str) or (cells and not any(map(_is_string, value)))


def _is_string(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) > 1 and bool(re.fullmatch(r"\w+|\?+", joined(cell)))


def _sets(value: Any, within: _Within, hints: Hints) -> Iterator[_Set]:
    if isinstance(value, _Object):
        yield from _object(value, within, hints)
    elif _is_row(value) and value:
        yield _Set(within, [value], None if within.count is None else [within.count])
    elif not isinstance(value, list):
        raise InputError(f"entry {within.trail} holds {value!r}, which is not counts or shots.")
    elif all(type(x) is list and [type(y) for y in x] == [str, int] for x in value):
        yield from _object(_Object(map(tuple, value)), within, hints)
    elif all(map(_is_row, value)) and not isinstance(within.count, list):
        yield _Set(within, value, keys=list(range(len(value))))
    else:
        for index, item in enumerate(value):
            count = within.count[index] if isinstance(within.count, list) else None
            yield from _sets(item, within.at(index, count=count), hints)


def _object(pairs: _Object, within: _Within, hints: Hints) -> Iterator[_Set]:
    if any(_BITS.fullmatch(joined(k)) and not isinstance(v, list) for k, v in pairs):
        keys = [key for key, _ in pairs]
        yield _Set(within, list(keys), [count for _, count in pairs], keys)
    elif any(_LETTERS.fullmatch(joined(k)) and isinstance(v, list) for k, v in pairs):
        for key, value in pairs:
            if isinstance(value, list) and not _ASIDE.fullmatch(key.lower()):
                yield from _sets(value, within.at(key, setting=key), hints)
    elif pairs:
        yield from _record(pairs, within, hints)


def _record(pairs: _Object, within: _Within, hints: Hints) -> Iterator[_Set]:
    """Find the field with the outcomes, and hand it what the others say."""
    held = {k: v for k, v in pairs if isinstance(v, list) and not _ASIDE.fullmatch(k.lower())}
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
    key, changes = str(chosen[0]), dict[str, Any]()
    fields = [(k.lower(), v) for k, v in pairs if k != key]
    for name, value in list(fields):
        fields += value if _ASIDE.fullmatch(name) and isinstance(value, _Object) else []
    for name, value in fields:
        labelled = (
            _LABEL.fullmatch(name) and _LETTERS.fullmatch(str(value)) and hints.n_outcomes > 2
        )
        if _SETTING.fullmatch(name) and _is_row(value):
            changes["setting"] = value
        elif _SETTING.fullmatch(name) and isinstance(value, list):
            raise InputError(f"its {name} stand apart from its {key}. Give them with --bases.")
        elif labelled:
            changes.setdefault("setting", value)
        elif _SIZE.fullmatch(name) and type(value) is int:
            changes.setdefault("n_sites", value)
        elif _COUNT.fullmatch(name) and (_is_row(held[key]) or isinstance(value, list)):
            changes.setdefault("count", value)
    if isinstance(count := changes.get("count"), list) and len(count) != len(held[key]):
        raise InputError(f"it has {len(held[key]):,} {key} and {len(count):,} counts.")
    yield from _sets(held[key], within.at(key, **changes), hints)


def _count(value: Any) -> int:
    return count_of(f"{value:g}" if isinstance(value, float) and value % 1 else str(value))


def _codes(row: Row, alphabet: Alphabet, n_sites: int, padded: bool) -> bytes:
    if isinstance(row, str):
        return alphabet.string(row, n_sites, padded)
    if len(row) != n_sites:
        raise ValueError(f"has {len(row)} sites in place of {n_sites}.")
    return bytes(alphabet.code(str(cell)) % 256 for cell in row)


def _bases(found: _Set, hints: Hints, n_sites: int) -> np.ndarray:
    try:
        return np.frombuffer(_codes(found.within.setting or "", hints.bases, n_sites, False), "i1")
    except ValueError as reason:
        raise bad_cell(f"the setting of entry {found.within.trail}", reason) from None
