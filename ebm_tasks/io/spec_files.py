"""Specs from TOML files and from KEY=VALUE. Until it is built, a spec is values by dotted key."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.effects import names_a_file
from ebm_tasks.lattice import edges_file
from ebm_tasks.specs import RunSpec, keys, validate
from ebm_tasks.specs.data import readout_items
from ebm_tasks.specs.runs import split_observables

Values = dict[str, Any]
"""By dotted key, with absolute paths. None takes a key back to its default."""

_LARGEST_SPEC = 2**22
_TEXT_KEYS = ("path", "array", "povm", "lattice", "labels", "track", "bases", "counts")
_FILE_KEYS = ("data.path", "data.bases", "data.readout")
_FIDELITY_WITH_A_FILE = re.compile(r"^fidelity\s+(.*[./].*)", re.IGNORECASE)


def load_spec(path: str | Path, settings: Iterable[str] = ()) -> RunSpec:
    """The spec in a file, changed by settings such as ``state.beta=inf``."""
    return build(changed(read_values(Path(path)), parse_settings(settings)))


def read_values(path: Path) -> Values:
    try:
        if path.stat().st_size > _LARGEST_SPEC:
            raise InputError("it is too large for a spec; shots go to `ebm-tomo learn`")
        return tidy(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.parent)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(
            f'{path} is not TOML: {error}. Text needs plain quotes, as in lattice = "chain:50", '
            "and decimals a point."
        ) from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_settings(settings: Iterable[str]) -> Values:
    """Paths among them count from the working folder."""
    values: Values = {}
    for setting in settings:
        key, text = split_setting(setting, "--set", "state.g=1.5")
        values |= tidy({key: parse_value(key, text)}, Path())
    return values


def split_setting(setting: str, option: str, example: str) -> tuple[str, str]:
    key, equals, text = setting.partition("=")
    if not equals or not text.strip():
        raise InputError(f"{option} takes KEY=VALUE, as in {option} {example}, not {setting!r}.")
    return keys.canonical(key), text.strip()


def parse_value(key: str, text: str) -> Any:
    """A TOML value that may do without quotes and brackets.

    >>> [parse_value("state.g", text) for text in ("2", ".5", "Inf", "1, 2.5", "x", "none")]
    [2, 0.5, inf, [1, 2.5], 'x', None]
    """
    text = text.strip()
    if text.lower() == "none":
        return None
    wants_text = key.split(".")[-1] in _TEXT_KEYS
    if not wants_text or text.startswith(("[", '"', "'")):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {text}")["value"]
    if text.startswith("[") and text.endswith("]"):
        return [parse_value(key, item) for item in text[1:-1].split(",")]
    if wants_text or re.search(r",0\d", text):  # 100,000 is no list
        return text
    with suppress(ValueError):
        return float(text.replace("\N{MINUS SIGN}", "-"))
    items = [parse_value(key, item) for item in text.split(",")] if "," in text else [text]
    return items if all(isinstance(item, int | float) for item in items) else text


def tidy(tables: Mapping[str, Any], folder: Path, prefix: str = "") -> Values:
    """Flatten the tables, check their keys, and anchor their paths in `folder`."""
    values: Values = {}
    for name, value in tables.items():
        key = keys.canonical(prefix + name)
        if key in values:
            raise InputError(f"{key} is given twice.")
        if not keys.is_table(key):
            values[key] = _anchored(key, keys.choice(key, value), folder)
        elif isinstance(value, Mapping):
            values |= tidy(value, folder, f"{key}.")
        else:
            raise InputError(f"{key} is a table: give one of its keys, as {key}.KEY.")
    return values


def changed(values: Values, changes: Values) -> Values:
    """A change of kind or family drops the keys that only the former one had."""
    both = values | changes
    obsolete = {key for key in values if keys.applies(key, values) and not keys.applies(key, both)}
    kept = {key: value for key, value in values.items() if key not in obsolete}
    return {key: value for key, value in (kept | changes).items() if value is not None}


def build(values: Values) -> RunSpec:
    tables: dict[str, Any] = {}
    for key, value in values.items():
        table, _, name = key.rpartition(".")
        if not keys.applies(key, values):
            raise InputError(
                f"{key} applies only where {table}.{keys.SELECTORS[table]} is "
                f"{' or '.join(keys.kinds_with(key))}."
            )
        if table:
            tables.setdefault(table, {})[name] = value
        else:
            tables[name] = value
    return validate(RunSpec, tables)


def _anchored(key: str, value: Any, folder: Path) -> Any:
    def absolute(path: str | Path) -> str:
        return str((folder / Path(path).expanduser()).resolve())

    name = key.split(".")[-1]
    if key == "data.readout":
        value = readout_items(value)
    if key in _FILE_KEYS and isinstance(value, list):
        files = [absolute(item) if isinstance(item, str) else item for item in value]
        return files[0] if len(files) == 1 else files
    if name == "track" and isinstance(value, str | list):
        return [
            _FIDELITY_WITH_A_FILE.sub(lambda match: f"fidelity {absolute(match[1])}", observable)
            for observable in split_observables(value)
        ]
    if not isinstance(value, str):
        return value
    if name in ("path", "bases") or (name == "povm" and names_a_file(value)):
        return absolute(value)
    if name == "lattice" and (edges := edges_file(value)):
        return f"edges:{absolute(edges)}"
    return value.strip().lower() if name in ("povm", "lattice") else value
