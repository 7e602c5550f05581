"""The keys of a spec as people type them: in any letter case, and now and then misspelt."""

import difflib
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, Literal, get_args, get_origin

from ebm_tasks.errors import InputError
from ebm_tasks.specs.base import Spec
from ebm_tasks.specs.runs import RunSpec

SELECTORS = {"state": "kind", "model": "family"}
"""The key whose value decides which other keys its table has."""


def canonical(key: str) -> str:
    """A dotted key in the spelling of the specs."""
    known = {name.lower(): name for name in _owners()}
    typed = key.strip().replace("-", "_").lower()
    if typed in known:
        return known[typed]
    table, _, last = typed.rpartition(".")
    moved = [name for name in known if name.split(".")[-1] == last]
    # A shared table alone makes two keys of one letter look alike.
    rivals = [name for name in known if name != table and set(name.split(".")[-1]) & set(last)]
    if close := moved or difflib.get_close_matches(typed, rivals, n=1, cutoff=0.85):
        advice = f"Did you mean {' or '.join(known[name] for name in close)}?"
    else:
        table = table if is_table(table) else ""
        beside = [name.split(".")[-1] for name in _owners() if name.rpartition(".")[0] == table]
        advice = f"{f'[{table}]' if table else 'A spec'} has the keys {', '.join(beside)}."
    raise InputError(f"Unknown key {key.strip()}. {advice}")


def is_table(key: str) -> bool:
    return any(name.startswith(f"{key}.") for name in _owners())


def choice(key: str, value: Any) -> Any:
    """The value, spelt as the key's choices are if it is one of them."""
    name = key.split(".")[-1]
    choices = [word for owner in _owners()[key] for word in _choices(owner, name)]
    return next((word for word in choices if word == str(value).strip().lower()), value)


def kinds_with(key: str) -> list[str]:
    """The kinds of state, or the families of model, that have this key."""
    selector = SELECTORS.get(key.split(".")[0], "")
    return [word for owner in _owners()[key] for word in _choices(owner, selector)]


def applies(key: str, values: Mapping[str, Any]) -> bool:
    """Whether the key belongs to the kind or family that `values`, by dotted key, select."""
    table = key.split(".")[0]
    if table not in SELECTORS or table == key:
        return True
    selector = f"{table}.{SELECTORS[table]}"
    kinds = kinds_with(selector)
    selected = values.get(selector, kinds[0])
    return selected not in kinds or selected in kinds_with(key)


@cache
def _owners() -> dict[str, list[type[Spec]]]:
    """Every dotted key, with the specs that have it."""
    owners: dict[str, list[type[Spec]]] = {}
    for table, field in RunSpec.model_fields.items():
        owners[table] = [RunSpec]
        for spec in _specs_in(field.annotation):
            for name in spec.model_fields:
                owners.setdefault(f"{table}.{name}", []).append(spec)
    return owners


def _specs_in(annotation: Any) -> Iterator[type[Spec]]:
    if isinstance(annotation, type) and issubclass(annotation, Spec):
        yield annotation
    for member in get_args(annotation):
        yield from _specs_in(member)


def _choices(spec: type[Spec], name: str) -> tuple[Any, ...]:
    annotation = spec.model_fields[name].annotation if name in spec.model_fields else None
    return get_args(annotation) if get_origin(annotation) is Literal else ()
