"""Among a file's arrays: the shots, and the bases, unitaries and counts beside them."""

import math
from posixpath import basename, dirname

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import arrays
from ebm_tasks.io.readers.columns import ASIDE
from ebm_tasks.io.readers.containers import Stored
from ebm_tasks.io.readers.source import Hints, Source

_USUAL_NAMES = ("shots", "outcomes", "samples", "bits", "bitstrings", "measurements", "data")
_BASES = ("bases", "basis", "recipes", "settings")
_BESIDE = (*_BASES, "unitaries", "setting", "counts", "groups", "effects", "labels", "readout")


def read(found: dict[str, Stored], hints: Hints) -> Source:
    name = _choose(found, hints)
    beside = {
        basename(key).lower(): array
        for key, array in found.items()
        if dirname(key) == dirname(name) and key != name and not hints.of_bases
    }
    counts = beside.get((hints.counts or "counts").lower())
    kind = next((kind for kind in _BASES if kind in beside), None)
    if kind == "settings" and len(beside[kind].shape) == 1 and beside[kind].dtype.kind in "iu":
        beside["setting"] = beside.pop(kind)
        kind = None
    if "setting" in beside and not kind and "unitaries" not in beside:
        del beside["setting"]
    source = arrays.read(found[name], name, hints, counts)
    n_rows = math.prod(found[name].shape) // (1 if source.has_bit_strings else source.n_sites)
    if kind:
        # PennyLane's name for them comes with its numbering.
        labels = hints.basis_labels or ("XYZ" if kind == "recipes" else ())
        told = Hints(3, source.n_sites, source.transposed, basis_labels=labels, of_bases=True)
        source.bases = arrays.read(beside[kind], kind, told)
        source.notes.append(f"bases in {kind!r}" + (" (0 is X)" if labels == "XYZ" else ""))
    if "unitaries" in beside:
        source.unitaries = beside["unitaries"].whole()
        source.notes.append("unitaries applied before a Z measurement")
    if "setting" in beside:
        source.sets = arrays.whole_numbers(beside["setting"], "setting", n_rows)
    if "groups" in beside:
        source.groups = arrays.whole_numbers(beside["groups"], "groups", n_rows)
    if {"labels", "effects"} <= beside.keys():
        source.labels = beside["labels"].whole().astype(str).ravel().tolist()
    return source


def _choose(found: dict[str, Stored], hints: Hints) -> str:
    listing = ", ".join(f"{key} {a.shape}" for key, a in found.items() if a.shape)[:300]
    if hints.array is not None:
        if (name := hints.array.strip("/")) not in found:
            raise InputError(f"it has no array named {name!r}, only {listing}.")
        return name
    if len(found) == 1:
        return next(iter(found))
    known = (*(() if hints.of_bases else _BESIDE), (hints.counts or "").lower())
    rest = {key: a for key, a in found.items() if a.shape and basename(key).lower() not in known}
    tables = [key for key, array in rest.items() if len(array.shape) > 1 or arrays.is_text(array)]
    usual = _BASES if hints.of_bases else _USUAL_NAMES
    tables = [key for key in tables if basename(key).lower() in usual] or tables
    if len(tables) == 1:
        # An unknown array with an entry a shot might change what the shots mean.
        rivals = [key for key, a in rest.items() if a.shape[0] == rest[tables[0]].shape[0]]
        rivals = [key for key in rivals if dirname(key) == dirname(tables[0]) and key != tables[0]]
        if hints.of_bases or all(ASIDE.fullmatch(basename(key).lower()) for key in rivals):
            return tables[0]
    raise InputError(
        f"it holds the arrays {listing}. Name the shots with --array; of the others, only bases, "
        "recipes, unitaries and counts are then read."
    )
