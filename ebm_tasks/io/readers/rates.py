"""Files of readout errors: a row a site, with one rate, or the rates 0->1 and 1->0."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import counts, layout
from ebm_tasks.io.readers.cells import bare, number_in
from ebm_tasks.io.readers.containers import contents
from ebm_tasks.io.readers.streams import File

_MAX_BYTES = 2**20
_DOWN = re.compile(r"1\s*(->|→|_?to_?)\s*0|0\s*(\||_?given_?)\s*1|meas0.?prep1", re.I)
_UP = re.compile(r"0\s*(->|→|_?to_?)\s*1|1\s*(\||_?given_?)\s*0|meas1.?prep0", re.I)
_SITE = re.compile(r"[a-z_ ]*(\d+)", re.I)


def read(path: Path) -> Any:
    """In a shape that `Readout.parse` takes."""
    file = File(path)
    if found := contents(file):
        if len(found) > 1 and "readout" not in found:
            raise InputError("save the readout errors alone, or under the name readout.")
        return found.get("readout", next(iter(found.values()))).whole(_MAX_BYTES)
    with file.opened() as stream:
        content = stream.read(_MAX_BYTES)
    text = content.decode("utf-8-sig", "replace")
    try:
        rates = json.loads(text) if counts.is_json(file, content) else _table(text.splitlines())
        if len(content) < _MAX_BYTES and (rates := np.asarray(rates, float)).size:
            return rates.repeat(2, axis=1) if rates.shape == (2, 1) else rates.squeeze()
    except InputError:
        raise
    except (ValueError, TypeError):
        pass
    raise InputError(
        "expected readout errors, with a row a site: one rate, or the rates 0->1 and 1->0. "
        "Calibration shots are two files: --readout ZEROS --readout ONES."
    )


def _table(lines: list[str]) -> np.ndarray:
    separator = layout.separator_of([line.replace("%", "") for line in lines])
    if all(re.fullmatch(r"\s*(\d+,0\d+)?\s*", line) for line in lines):
        separator = None  # one column, with decimal commas
    rows = {n: cells for n, line in enumerate(lines, 1) if (cells := layout.split(line, separator))}
    first = next((n for n, cells in rows.items() if _rate(cells[-1]) is not None), len(lines) + 1)
    rows = {n: cells for n, cells in rows.items() if n >= first}
    if not rows:
        raise ValueError
    width, sites = len(rows[first]), [_SITE.fullmatch(bare(cells[0])) for cells in rows.values()]
    numbers = [int(site[1]) for site in sites if site]
    indexed = width > 1 and sorted(numbers) in [[*range(i, i + len(rows))] for i in (0, 1)]
    indexed &= len(rows) > 1 or width > 2
    for number, cells in rows.items():
        if len(cells) != width:
            raise InputError(f"line {number} has {len(cells)} cells in place of {width}.")
        for column in (c for c in range(indexed, width) if _rate(cells[c]) is None):
            raise InputError(f"line {number}, column {column + 1} holds {cells[column][:40]!r}.")
    rates = np.array([[_rate(cell) for cell in cells[indexed:]] for cells in rows.values()])
    if np.isin(rates, (-1, 0, 1)).all() and rates.any():
        raise ValueError
    header = " ".join(lines[: first - 1])
    up, down = _UP.search(header), _DOWN.search(header)
    rates = rates[:, ::-1] if up and down and down.start() < up.start() else rates
    return rates[np.argsort(numbers)] if indexed else rates


def _rate(cell: str) -> float | None:
    number = number_in(bare(cell).removesuffix("%"))
    return number / 100 if number is not None and "%" in cell else number
