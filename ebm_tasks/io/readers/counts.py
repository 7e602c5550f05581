"""JSON: counts, alone or by setting, in whatever lists and records they were saved."""

import json
import re
from functools import cache
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import (
    MAX_COUNT,
    Alphabet,
    bad_cell,
    count_of,
    joined,
    string_length,
)
from ebm_tasks.io.readers.nesting import Object, Row, RowSet, Within, sets_in
from ebm_tasks.io.readers.source import Hints, Source, fold
from ebm_tasks.io.readers.streams import File

MAX_BYTES = 2**28
_SAMPLED_ROWS = 5000  # these show how all rows are written
_NUMBER = re.compile(r"0|[1-9][0-9]{0,77}")


def is_json(file: File, start: bytes) -> bool:
    name = (file.member or file.path.name).lower()
    opening = rb'(\xef\xbb\xbf)?\s*(\{|\[\s*["{]|\[\s*\[\s*[^\s,\]]+\s*[,\]])'
    return bool(re.match(opening, start) or re.search(r"\.jsonl?(\.\w+)?$", name))


def read(file: File, hints: Hints) -> Source:
    sets = [found for found in sets_in(_load(file), Within(), hints) if found.rows]
    if not sets:
        raise InputError("it holds no counts.")
    settings = [found.within.setting for found in sets]
    has_settings = any(settings)
    if has_settings and not all(settings):
        raise InputError(f"{sets[settings.index(None)].place(0)} has no setting, as others do.")
    rows = [row for found in sets for row in found.rows]
    set_of_row = np.repeat(np.arange(len(sets)), [len(found.rows) for found in sets])

    def place(row: int, site: int) -> str:
        first_of_set = int(np.searchsorted(set_of_row, set_of_row[row]))
        return sets[set_of_row[row]].place(row - first_of_set)

    strings = [row for row in rows[:: len(rows) // _SAMPLED_ROWS + 1] if isinstance(row, str)]
    decimal = (has_settings or hints.n_outcomes == 2) and _are_decimal(strings)
    if decimal:
        strings = [hex(int(row)) for row in strings]
    if strings:
        n_sites, padded = string_length(strings, _stated_size(sets[0].within) or hints.n_sites)
    else:
        n_sites, padded = len(rows[0]), False
    table, counts = _table(sets, Alphabet(cache(hints.alphabet.code)), n_sites, padded, decimal)
    if has_settings:
        bases = Alphabet(cache(hints.bases.code))
        fold(table, np.array([_bases(found, bases, n_sites) for found in sets])[set_of_row])

    notes = ["JSON shots" if counts is None else "JSON counts"]
    if has_settings:
        notes[0] += " by setting"
    elif len(sets) > 1:
        notes[0] += f" in {len(sets):,} sets"
    if decimal:
        notes.append("outcomes as decimal numbers")
    if padded:
        notes.append("leading zeros restored")
    forms = {"strings" if isinstance(row, str) else "columns" for row in rows + settings if row}
    source = Source(
        iter([(table, counts)]),
        n_sites,
        place,
        notes,
        forms,
        has_bit_strings=bool(strings),
        folded=has_settings,
        sets=set_of_row if all(found.keys for found in sets) else None,
    )
    is_plain = forms == {"columns"} and not has_settings and counts is None
    if is_plain and hints.is_transposed(*table.shape):
        return source.turned(table)
    return source


def _stated_size(within: Within) -> int | None:
    setting = joined(within.setting) if isinstance(within.setting, str) else within.setting
    return len(setting) if setting else within.n_sites


def _table(
    sets: list[RowSet], alphabet: Alphabet, n_sites: int, padded: bool, decimal: bool
) -> tuple[np.ndarray, np.ndarray | None]:
    """The codes of all rows, and their counts if any are given."""
    codes, counts = bytearray(), []
    for found in sets:
        pairs = zip(found.rows, found.counts or [1] * len(found.rows), strict=True)
        for index, (row, count) in enumerate(pairs):
            if decimal and _NUMBER.fullmatch(str(row)):
                row = hex(int(str(row)))
            try:
                codes += _codes(row, alphabet, n_sites, padded)
                counts.append(_count(count))
            except ValueError as reason:
                raise bad_cell(found.place(index), reason) from None
    table = np.frombuffer(codes, np.int8).reshape(-1, n_sites)
    return table, np.array(counts) if any(found.counts for found in sets) else None


def _are_decimal(keys: list[str]) -> bool:
    """Whether bits are packed into whole numbers, as in Cirq's histograms."""
    has_other_digits = bool(set("".join(keys)) - set("01"))
    return has_other_digits and len(set(map(len, keys))) > 1 and all(map(_NUMBER.fullmatch, keys))


def _load(file: File) -> Any:
    """One document, or a list of them if there is one a line."""
    with file.opened() as stream:
        if file.least_size() > MAX_BYTES or len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"it is past the limit of {MAX_BYTES // 2**20} MiB of JSON.")
    decoder = json.JSONDecoder(object_pairs_hook=Object)
    documents, at = [], 0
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


def _count(value: Any) -> int:
    if type(value) is int and 0 <= value < MAX_COUNT:
        return value
    return count_of(f"{value:g}" if isinstance(value, float) and value % 1 else str(value))


def _codes(row: Row, alphabet: Alphabet, n_sites: int, padded: bool) -> bytes:
    if isinstance(row, str):
        return alphabet.string(row, n_sites, padded)
    if len(row) != n_sites:
        raise ValueError(f"has {len(row)} sites in place of {n_sites}.")
    return bytes(alphabet.code(str(cell)) % 256 for cell in row)


def _bases(found: RowSet, alphabet: Alphabet, n_sites: int) -> np.ndarray:
    try:
        return np.frombuffer(_codes(found.within.setting or "", alphabet, n_sites, False), "i1")
    except ValueError as reason:
        raise bad_cell(f"the setting of entry {found.within.trail}", reason) from None
