"""Files of readout errors: a row a site, with one rate, or the rates 0->1 and 1->0."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import counts, layout
from ebm_tasks.io.readers.cells import bare, number_in
from ebm_tasks.io.readers.columns import ASIDE
from ebm_tasks.io.readers.containers import contents
from ebm_tasks.io.readers.streams import File

_MAX_BYTES = 2**20
_DOWN = re.compile(r"1\s*(->|→|_?to_?)\s*0|0\s*(\||_?given_?)\s*1|meas0.?prep1", re.I)
_UP = re.compile(r"0\s*(->|→|_?to_?)\s*1|1\s*(\||_?given_?)\s*0|meas1.?prep0", re.I)
_SITE = re.compile(r"[a-z_ ]*(\d+)([.,]0*)?", re.I)
_EXPECTED = (
    "expected readout errors, with a row a site: one rate, or the rates 0->1 and 1->0. "
    "Calibration shots are two files: --readout ZEROS --readout ONES."
)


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
    if not counts.is_json(file, content):
        rates = _table(text.splitlines())
    else:
        try:
            rates = np.asarray(json.loads(text), float)
        except (ValueError, TypeError):
            raise InputError(_EXPECTED) from None
    if len(content) == _MAX_BYTES or not rates.size:
        raise InputError(_EXPECTED)
    # One rate for each of two sites must not pass for the pair of rates of all sites.
    return rates.repeat(2, axis=1) if rates.shape == (2, 1) else rates.squeeze()


def _table(lines: list[str]) -> np.ndarray:
    separator = layout.separator_of([line.replace("%", "") for line in lines])
    if all(re.fullmatch(r"\s*(\d+,0\d+)?\s*", line) for line in lines):
        separator = None  # one column, with decimal commas
    rows = {n: cells for n, line in enumerate(lines, 1) if (cells := layout.split(line, separator))}
    body = [
        n for n, cells in rows.items() if 2 * sum(_rate(c) is not None for c in cells) >= len(cells)
    ]
    if not body:
        raise InputError(_EXPECTED)
    above = [line.lstrip("# ") for line in lines[: body[0] - 1] if line.strip(" ,;\t")]
    header = layout.split(above[-1], separator) if above else []
    rows = {n: cells for n, cells in rows.items() if n >= body[0]}
    width = max(*map(len, rows.values()), len(header) if separator else 0)
    names = [bare(name).lower() for name in header] if len(header) == width else [""] * width
    columns = {c: [row[c] if c < len(row) else "" for row in rows.values()] for c in range(width)}
    index = next((c for c, cells in columns.items() if width > 1 and _sites(cells)), None)
    kept = [c for c in columns if c != index and not (names[c] and ASIDE.fullmatch(names[c]))]
    if not kept:
        raise InputError(_EXPECTED)
    for column in kept:
        for number, cell in zip(rows, columns[column], strict=True):
            if (rate := _rate(cell)) is None or not 0 <= rate <= 1:
                raise InputError(
                    f"line {number}, column {column + 1} holds {cell[:40]!r}, not a rate."
                )
    rates = np.array([[_rate(cell) for cell in columns[column]] for column in kept]).T
    if np.isin(rates, (0, 1)).all() and rates.any():  # calibration shots
        raise InputError(_EXPECTED)
    if len(kept) == 2 and (_DOWN.search(names[kept[0]]) or _UP.search(names[kept[1]])):
        rates = rates[:, ::-1]
    elif len(kept) == 2 and re.search("0_?1|1_?0", names[kept[0]]):
        raise InputError(
            f"{names[kept[0]]} is used for both errors. Name the columns 0->1 and 1->0."
        )
    return rates if index is None else rates[np.argsort(_sites(columns[index]))]


def _sites(cells: list[str]) -> list[int]:
    """The sites that a column names, if it names each once."""
    numbers = [int(site[1]) for cell in cells if (site := _SITE.fullmatch(bare(cell)))]
    runs = [list(range(first, first + len(cells))) for first in (0, 1)]
    return numbers if len(cells) > 1 and sorted(numbers) in runs else []


def _rate(cell: str) -> float | None:
    number = number_in(bare(cell).removesuffix("%"))
    return number / 100 if number is not None and "%" in cell else number
