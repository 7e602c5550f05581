"""JSON: counts, alone or by setting, in whatever lists and records they were saved."""

import json
import re
from functools import cache
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import Alphabet, bad_cell, count_of, joined, string_length
from ebm_tasks.io.readers.nesting import Object, Row, RowSet, Within, sets_in
from ebm_tasks.io.readers.source import Hints, Source, fold
from ebm_tasks.io.readers.streams import File

MAX_BYTES = 2**28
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
    if any(settings) and not all(settings):
        raise InputError(f"{sets[settings.index(None)].place(0)} has no setting, as others do.")
    rows = [row for found in sets for row in found.rows]
    stated = len(joined(settings[0])) if isinstance(settings[0], str) else len(settings[0] or ())
    stated = stated or sets[0].within.n_sites or hints.n_sites or 0
    strings = [row for row in rows[:: len(rows) // 5000 + 1] if isinstance(row, str)]
    if decimal := bool(settings[0] or hints.n_outcomes == 2) and _are_decimal(strings):
        strings = [hex(int(row)) for row in strings]
    n_sites, padded = string_length(strings, stated or None) if strings else (len(rows[0]), False)
    which = np.repeat(np.arange(len(sets)), [len(found.rows) for found in sets])

    def place(row: int, site: int) -> str:
        return sets[which[row]].place(row - int(np.searchsorted(which, which[row])))

    codes, counts, alphabet = bytearray(), [], Alphabet(cache(hints.alphabet.code))
    bases = Alphabet(cache(hints.bases.code))
    try:
        for found in sets:
            for row, count in zip(found.rows, found.counts or ["1"] * len(found.rows), strict=True):
                row = hex(int(str(row))) if decimal and _NUMBER.fullmatch(str(row)) else row
                codes += _codes(row, alphabet, n_sites, padded)
                counts.append(count if type(count) is int and 0 <= count < 2**40 else _count(count))
    except ValueError as reason:
        raise bad_cell(place(len(counts), 0), reason) from None
    table = np.frombuffer(codes, np.int8).reshape(-1, n_sites)
    if settings[0]:
        fold(table, np.array([_bases(found, bases, n_sites) for found in sets])[which])
    counted = any(found.counts for found in sets)
    note = "JSON counts" if counted else "JSON shots"
    note += " by setting" if settings[0] else f" in {len(sets):,} sets" * (len(sets) > 1)
    forms = {"strings" if isinstance(row, str) else "columns" for row in rows + settings if row}
    notes = [note, *["outcomes as decimal numbers"] * decimal, *["leading zeros restored"] * padded]
    is_table = forms == {"columns"} and not (settings[0] or counted)
    if is_table and hints.is_transposed(*table.shape):
        flipped = iter([(table.T, None)])
        return Source(flipped, len(table), lambda r, s: place(s, r), notes, forms, transposed=True)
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


def _are_decimal(keys: list[str]) -> bool:
    """Whether bits are packed into whole numbers, as in Cirq's histograms."""
    has_other_digits = bool(set("".join(keys)) - set("01"))
    return has_other_digits and len(set(map(len, keys))) > 1 and all(map(_NUMBER.fullmatch, keys))


def _load(file: File) -> Any:
    """One document, or a list of them if there is one a line."""
    with file.opened() as stream:
        if file.least_size() > MAX_BYTES or len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"it is past the limit of {MAX_BYTES // 2**20} MiB of JSON.")
    decoder, documents, at = json.JSONDecoder(object_pairs_hook=Object), [], 0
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
