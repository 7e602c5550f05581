"""The shape of a text table, told from its first lines: separator, header and columns."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import HISTOGRAMS, bare, number_in

_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "bars", ",": "commas", None: "spaces"}
# A spreadsheet's #N/A or #REF! is a bad cell, not a comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*|^\s*(%|//|```).*")
_NUMBERED = re.compile(r"(\D*?)(\d+)")
_COUNT = re.compile(r"counts?|freq\w*|weights?|prob\w*|multiplicity|occurrences|num_occurrences")
_BASIS = re.compile(r"(bas[ie]s|settings?|recipes?)[\W_]*\d*")
_ASIDE = re.compile(
    r"|#|i|id|idx|index|no\.?|nr\.?|row|unnamed: \d+|(shot|sample)[\W_]*(id|index|no|number)?"
    r"|date|time(stamp)?|notes?|comments?|remarks?"
)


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
    sites: list[int]
    """The column of each site."""
    header: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, lines: list[str], n_outcomes: int) -> "Layout":
        separator = max(_SEPARATORS, key=lambda choice: _readable_lines(lines[-50:], choice))
        rows = {i: cells for i, line in enumerate(lines) if (cells := split(line, separator))}
        widths = Counter(len(cells) for cells in rows.values() if _numbers(cells))
        if not widths:
            example = f" Its last line is {lines[max(rows)].strip()[:60]!r}." if rows else ""
            raise InputError(f"it holds no table of outcomes, with one row a shot.{example}")
        width = widths.most_common(1)[0][0]
        body = [i for i, cells in rows.items() if _is_data(cells, width)] or [max(rows)]
        notes = [f"a table separated by {_SEPARATORS[separator]}"] if width > 1 else ["one column"]
        if _counts_columns(rows[body[0]]) and len(body) > 1:
            if _is_header(rows[body[0]], [rows[i] for i in body[1:]], width):
                del body[0]
            else:
                notes.append(f"line {body[0] + 1} taken as a shot, though it could be a header")
        shots = [rows[i] for i in body]
        header = _header(lines[: body[0]], separator, width)
        width = max(width, len(header))
        sites = _site_columns(header, shots, width, n_outcomes, notes)
        return cls(separator, body[0], width, sites, header, notes)

    @property
    def names_sites(self) -> bool:
        return bool(_numbered(self.header))


def _readable_lines(lines: list[str], separator: str | None) -> tuple[int, int]:
    """Ranks separators: by the lines that they split into numbers, then by the cells that are."""
    rows = [cells for line in lines if len(cells := split(line[:2000], separator)) > 1]
    shares = [_numbers(cells) / len(cells) for cells in rows]
    return sum(share >= 0.5 for share in shares) * 2 > len(shares), round(sum(shares))


def _numbers(cells: list[str]) -> int:
    return sum(number_in(cell) is not None for cell in cells[:300])


def _is_data(cells: list[str], width: int) -> bool:
    """A shot with a bad cell must not pass for a title."""
    numbers, filled = _numbers(cells), sum(bool(bare(cell)) for cell in cells[:300])
    fits = len(cells) == width or 2 * numbers > filled
    return numbers == filled > 0 or (2 * numbers >= min(width, 300) and fits)


def _counts_columns(cells: list[str]) -> bool:
    """Whether a row reads 0, 1, 2, ... or 1, 2, 3, ..., as the header of pandas does."""
    numbers = [bare(cell) for cell in cells if number_in(cell) is not None]
    runs = ([str(start + i) for i in range(len(numbers))] for start in (0, 1))
    return bool(numbers) and numbers in runs and len(numbers) >= len(cells) - 1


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
        if len(names) == width or (len(names) > width and _numbered(names)):
            candidates.append(names)
    return next(filter(_numbered, candidates), candidates[0] if candidates else [])


def _numbered(names: list[str]) -> dict[int, int]:
    """Column to number, if the header names the sites in one way, such as q0, q1, q2."""
    found = {
        column: match
        for column, name in enumerate(names)
        if (match := _NUMBERED.fullmatch(name)) and not _ASIDE.fullmatch(name)
    }
    numbers = {column: int(match[2]) for column, match in found.items()}
    prefixes = {match[1] for match in found.values()}
    in_a_title = len(numbers) < min(2, len(names)) or (prefixes == {""} and not _is_run(numbers))
    if len(numbers) == 1 and len(names) == 2 and _ASIDE.fullmatch(names[0]):
        in_a_title = False
    return numbers if len(prefixes) == 1 and not in_a_title else {}


def _is_run(numbers: dict[int, int]) -> bool:
    return all(b - a == 1 for a, b in pairwise(sorted(numbers.values())))


def _site_columns(
    header: list[str], shots: list[list[str]], width: int, n_outcomes: int, notes: list[str]
) -> list[int]:
    numbered, sites = _numbered(header), []
    for column in range(width):
        name = header[column] if header else ""
        title = f"column {column + 1}" + (f" ({name!r})" if name else "")
        if _COUNT.fullmatch(name):
            raise InputError(f"{title} holds counts. {HISTOGRAMS}")
        if _BASIS.fullmatch(name):
            raise InputError(f"{title} holds bases. Join each to its outcome, as in X+ or Z-.")
        if column in numbered:
            sites.append(column)
            continue
        cells = [bare(row[column]) if column < len(row) else "" for row in shots]
        if _is_aside(name if header else None, cells, bool(numbered), n_outcomes, not sites):
            notes += [f"{title} left out"] if any(cells) else []
        elif numbered:
            raise InputError(
                f"{title} is not named like the sites, such as {header[min(numbered)]!r}. "
                "Rename it if it is a site, and remove it otherwise."
            )
        else:
            sites.append(column)
    if not sites:
        raise InputError("none of its columns holds outcomes.")
    if numbered and _is_run(numbered) and sites != sorted(sites, key=numbered.__getitem__):
        notes.append("columns put in the order of the header's numbers")
        sites.sort(key=numbered.__getitem__)
    return sites


def _is_aside(
    name: str | None, cells: list[str], others_named: bool, n_outcomes: int, leading: bool
) -> bool:
    """Whether a column is an index or a note. A mere word in a title never drops a site."""
    if name is not None and _ASIDE.fullmatch(name):
        varied = len(set(cells)) > min(2 * n_outcomes, len(cells) - 1)
        return varied or not _numbers(cells) or (others_named and name != "")
    numbers = [number_in(cell) for cell in cells]
    counting = all(a is not None and b == a + 1 for a, b in pairwise(numbers))
    return (counting and len(cells) > n_outcomes) or (leading and not any(cells))
