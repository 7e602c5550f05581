"""What a sweep runs over: the values of ``--over``, and a table of data files."""

import csv
import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from ebm_tasks.errors import InputError
from ebm_tasks.io.spec_files import Values, parse_value, split_setting, tidy
from ebm_tasks.specs import keys

MAX_POINTS = 10_000
Parameter = bool | int | float | str

_NUMBER = r"\s*([+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*"
_RANGE = re.compile(rf"([a-zA-Z]+:)?{_NUMBER}(?::|\.\.){_NUMBER}(?::{_NUMBER})?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_FILE_COLUMNS = {"path", "file", "filename", "data.path"}
_LARGEST_TABLE = 2**24


class Step(NamedTuple):
    """One place along an axis: the parameters that name it, and what it changes in the spec."""

    parameters: dict[str, Parameter]
    changes: Values


def over(setting: str) -> list[Step]:
    """
    >>> [step.parameters["state.beta"] for step in over("state.beta=0.1:0.3:0.1,2.0,inf")]
    [0.1, 0.2, 0.3, 2, inf]
    """
    key, text = split_setting(setting, "--over", "state.g=0.5,1,2")
    if key in ("track", "over"):
        raise InputError(f"{key} is the same for every point, so it cannot be swept.")
    if re.fullmatch(r"\[[^\[\]]*\]", text):
        text = text[1:-1]
    steps = {}
    for item in re.findall(r"""(?:\[[^\]]*\]|"[^"]*"|'[^']*'|[^,])+""", text):
        if re.fullmatch(r"0\d+", item):
            raise InputError(f"--over {setting}: commas separate values, so write 10000 or 10_000.")
        for word in filter(None, _expanded(item.strip(), setting)):
            change = tidy({key: parse_value(key, word)}, Path())
            named = word if "/" in str(change[key]) else change[key]  # a path, as it was typed
            steps[repr(parameter(named))] = Step({key: parameter(named)}, change)
    if not steps:
        raise InputError(f"--over {setting} gives no values.")
    return list(steps.values())


def parameter(value: Any) -> Parameter:
    """One spelling for equal values, so that 2 and 2.0 are the same point."""
    if isinstance(value, float) and not math.isnan(value):
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if value is None:
        return "none"
    return value if isinstance(value, int) else str(value)


def check_count(count: int) -> None:
    if count > MAX_POINTS:
        raise InputError(f"A sweep has at most {MAX_POINTS:,} points, and this one {count:,}.")


def _expanded(item: str, setting: str) -> list[str]:
    if not (match := _RANGE.fullmatch(item)):
        return [item]
    start, stop, step = (Decimal(number or 1) for number in match.groups()[1:])
    if not step or (stop - start) / step < 0 or 0 < (stop - start) / step < 1:
        raise InputError(
            f"--over {setting}: a range is FIRST:LAST:STEP, and a step of {step} does not lead "
            f"from {start} to {stop}."
        )
    count = int((stop - start) / step) + 1
    check_count(count)
    return [f"{match[1] or ''}{start + i * step:f}" for i in range(count)]


def file_table(path: Path) -> list[Step]:
    """A row a data file. A column named like a spec key sets it; any other only names the point."""
    header, rows = _rows(path)
    steps: dict[str, Step] = {}
    commas = any(_DECIMAL_COMMA.fullmatch(cell) for _, cells in rows for cell in cells)
    for number, cells in rows:
        try:
            step = _step(header, cells, path.parent, commas)
            first_step = next(iter(steps.values()), step)
            for name, first in first_step.parameters.items():
                value = step.parameters[name]
                if isinstance(first, str) != isinstance(value, str):
                    raise InputError(f"the column {name} mixes numbers and text: {first}, {value}.")
            if steps.setdefault(repr(step.parameters), step) is not step:
                raise InputError(
                    "an earlier row has the same parameters. Add a column that differs."
                )
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if not steps:
        raise InputError(f"{path} lists no files.")
    return list(steps.values())


def _rows(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    try:
        if path.stat().st_size > _LARGEST_TABLE:
            raise InputError(f"{path} is too large for a table of {MAX_POINTS:,} files.")
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        for start, line in enumerate(lines):
            separator = next((mark for mark in ";\t|," if mark in line), " ")
            table = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
            header = [cell.strip() for cell in next(table)]
            if _FILE_COLUMNS & {name.lower() for name in header} and not line.startswith("#"):
                rows = [(start + table.line_num, [cell.strip() for cell in row]) for row in table]
                kept = [(n, row) for n, row in rows if any(row) and not re.match("#( |$)", row[0])]
                return header, kept
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from error
    raise InputError(f"{path} needs a header with a column named file, as in: file,g,beta")


def _step(header: list[str], cells: list[str], folder: Path, decimal_commas: bool) -> Step:
    if any(cells[len(header) :]):
        raise InputError(f"it has {len(cells)} cells, and the header {len(header)}.")
    parameters: dict[str, Parameter] = {}
    changes: Values = {}
    for name, cell in zip(header, cells + [""] * len(header), strict=False):
        if not name or name.lower() in ("note", "notes", "comment", "comments", "remarks"):
            continue
        if not cell or name in parameters:
            raise InputError(f"the column {name} {'is there twice' if cell else 'is empty'}.")
        if name.lower() in _FILE_COLUMNS:
            changes |= tidy({"data.path": cell}, folder)
            continue
        if decimal_commas and re.fullmatch(r"[+-]?[1-9]\d{0,2}[,.]\d{3}", cell):
            raise InputError(f"{cell} may be thousands or decimals. Use decimal points only.")
        if _DECIMAL_COMMA.fullmatch(cell):
            cell = cell.replace(",", ".")
        if re.match(r"(data|model|sampling)\.", name.lower()):
            name = keys.canonical(name)
            changes |= tidy({name: parse_value(name, cell)}, folder)
        parameters[name] = parameter(_number_or_text(cell))
    return Step(parameters or {"file": Path(changes["data.path"]).name}, changes)


def _number_or_text(cell: str) -> float | str:
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return cell
