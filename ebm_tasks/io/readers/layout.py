"""The shape of a text table, told from its first lines: separator, header and width."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import bare, is_data, number_in
from ebm_tasks.io.readers.columns import Roles, numbered, size
from ebm_tasks.io.readers.histograms import COUNT_NAME
from ebm_tasks.io.readers.source import Hints

_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", None: "spaces"}
# A spreadsheet's #N/A or #REF! is a bad cell, not a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*|^\s*(%|//|```).*")


def split(line: str, separator: str | None) -> list[str]:
    """A line's cells, without its comment and its trailing empty cells."""
    if "#" in line or "%" in line or "/" in line or "`" in line:
        line = _COMMENT.sub("", line)
    if '"' in line:
        quoted = csv.reader([line.rstrip()], delimiter=separator or " ", skipinitialspace=True)
        cells = next(quoted)
    else:
        cells = line.split(separator)
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


@dataclass
class Layout:
    separator: str | None
    first_line: int
    """The index of the first shot's line."""
    width: int
    header: list[str]
    roles: Roles
    notes: list[str]

    @classmethod
    def of(cls, lines: list[str], hints: Hints) -> "Layout":
        separator = separator_of(lines)
        rows = {i: cells for i, line in enumerate(lines) if (cells := split(line, separator))}
        widths = Counter(len(cells) for cells in rows.values() if _data_cells(cells))
        if not widths:
            example = f" A line reads {lines[max(rows)].strip()[:60]!r}." if rows else ""
            raise InputError(
                f"it holds no table of outcomes, with one row a shot.{example} Outcomes are "
                "numbers, bit strings, or names such as Z+ with separators between them."
            )
        width = max(widths, key=lambda width: (widths[width], width))
        body = [i for i, cells in rows.items() if _is_data(cells, width)] or [max(rows)]
        notes = [f"a table separated by {_SEPARATORS[separator]}"] if width > 1 else ["one column"]
        stated = number_in(rows[body[0]][0]) if len(rows[body[0]]) == 1 < width else None
        if stated is not None and len(body) > 1 and (stated == width or _has_pairs(rows[body[1]])):
            notes.append(f"the number of sites in line {body.pop(0) + 1}")
        else:
            stated = None
        if _counts_columns(rows[body[0]]) and len(body) > 1:
            if _is_header(rows[body[0]], [rows[i] for i in body[1:]], width):
                del body[0]
            else:
                notes.append(f"line {body[0] + 1} taken as a shot, though it could be a header")
        shots = [rows[i] for i in body]
        header = _header(lines[: body[0]], separator, width)
        width = max(width, len(header))
        roles = Roles.of(header, shots, width, separator is None, hints)
        if stated not in (None, size(roles.outcomes)):
            raise InputError(f"it announces {stated:g} sites, but has {size(roles.outcomes)}.")
        return cls(separator, body[0], width, header, roles, notes + roles.notes)


def separator_of(lines: list[str]) -> str | None:
    return max(_SEPARATORS, key=lambda choice: _readable_lines(lines[-50:], choice))


def _has_pairs(cells: list[str]) -> bool:
    return all(bare(cell).upper() in ("X", "Y", "Z") for cell in cells[::2])


def _readable_lines(lines: list[str], separator: str | None) -> tuple[int, int, bool]:
    """Ranks separators: by the lines that they split into data, then by the cells that are."""
    rows = [cells for line in lines if len(cells := split(line[:2000], separator)) > 1]
    shares = [_data_cells(cells) / len(cells) for cells in rows]
    ends_lines = (
        separator is not None and bool(lines) and lines[-1].rstrip("\n").endswith(separator)
    )
    return sum(share >= 0.5 for share in shares) * 2 > len(shares), round(sum(shares)), ends_lines


def _data_cells(cells: list[str]) -> int:
    return sum(map(is_data, cells[:300]))


def _is_data(cells: list[str], width: int) -> bool:
    """A shot with a bad cell must not pass for a title."""
    numbers, filled = _data_cells(cells), sum(bool(bare(cell)) for cell in cells[:300])
    fits = len(cells) == width or 2 * numbers > filled
    return numbers == filled > 0 or (2 * numbers >= min(width, 300) and fits)


def _counts_columns(cells: list[str]) -> bool:
    """Whether a row reads 0, 1, 2, ... or 1, 2, 3, ..., as the header of pandas does."""
    numbers = [bare(cell) for cell in cells if number_in(cell) is not None]
    runs = ([str(start + i) for i in range(len(numbers))] for start in (0, 1))
    counted = any(COUNT_NAME.fullmatch(bare(cell).lower()) for cell in cells)
    return bool(numbers) and numbers in runs and (len(numbers) >= len(cells) - 1 or counted)


def _is_header(cells: list[str], below: list[list[str]], width: int) -> bool:
    seen = {bare(cell) for row in below for cell in row[-len(cells) :]}
    return len(cells) < width or any(bare(cell) not in seen for cell in cells)


def _header(above: list[str], separator: str | None, width: int) -> list[str]:
    """The nearest line above the shots that names their columns; NumPy writes it as a comment."""
    candidates = []
    for line in reversed(above):
        names = [bare(cell).lower() for cell in split(line.lstrip("#% "), separator)]
        if len(names) == width - 1 and len(_numbered(names)) == len(names) > 0:
            names.insert(0, "")  # R and pandas may leave the index without a name
        if len(names) == width or (len(names) > width and _has_more(names, line)):
            candidates.append(names)
    return next(filter(_numbered, candidates), candidates[0] if candidates else [])


def _has_more(names: list[str], line: str) -> bool:
    """Whether these are the names of more columns than the rows fill."""
    return bool(_numbered(names) or (COUNT_NAME.fullmatch(names[-1]) and " " not in line))


def _numbered(names: list[str]) -> dict[int, int]:
    return numbered(dict(enumerate(names)))
