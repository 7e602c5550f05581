"""What each column of a text table holds, told from its header and its first rows."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import histograms
from ebm_tasks.io.readers.cells import bare, is_data, joined, number_in, string_length
from ebm_tasks.io.readers.histograms import Columns
from ebm_tasks.io.readers.source import Hints
from ebm_tasks.lattice import MAX_SITES

ASIDE = re.compile(
    r"|#|i|id|idx|index|no\.?|nr\.?|row|unnamed: \d+|(shot|sample)[\W_]*(id|index|no|number)?"
    r"|date|time(stamp)?|notes?|comments?|remarks?|energy|chain_break_fraction"
)
_NUMBERED = re.compile(r"(\D*?)(\d+)\]?")
_SITE = re.compile(r"(qubit|site|ion|atom|spin|wire)[\W_]*(id|idx|index|no|number)?")
_BASIS = re.compile(r"(bas[ie]s|settings?|recipes?)[\W_]*(\d*)")


@dataclass
class Roles:
    """Columns, in the order of the sites, each with the length of its strings, or 0."""

    outcomes: dict[int, int] = field(default_factory=dict)
    bases: dict[int, int] = field(default_factory=dict)
    count: int | None = None
    padded: bool = False
    """Whether strings of outcomes lack their leading zeros."""
    named: bool = False
    """Whether the header names the sites."""
    notes: list[str] = field(default_factory=list)

    @property
    def forms(self) -> set[str]:
        plain = "names" if self.named else "columns"
        return {"strings" if n else plain for n in (self.outcomes | self.bases).values()}

    @classmethod
    def of(
        cls, header: list[str], rows: list[list[str]], width: int, spaced: bool, hints: Hints
    ) -> "Roles":
        if (hints.transposed and not hints.of_bases) or width > 4 * MAX_SITES:
            first = [bare(row[0]) for row in rows]
            labelled = _counts_up(first, hints.n_outcomes) or not any(map(is_data, first))
            return cls(dict.fromkeys(range(int(labelled), width), 0))
        roles, names = cls(), header or [""] * width
        left = {c: [bare(row[c]) if c < len(row) else "" for row in rows] for c in range(width)}
        bases = {} if hints.of_bases else _basis_columns(left, names)
        left = {column: cells for column, cells in left.items() if column not in bases}
        _refuse_a_row_a_site(left, names)
        roles._take_counts_and_asides(left, bases, header, hints)
        if not left:
            raise InputError("none of its columns holds outcomes.")
        roles.bases = {c: _usual_length(bases[c]) for c in roles._ordered(bases, names)}
        roles.outcomes = dict.fromkeys(roles._ordered(left, names), 0)
        roles._measure_strings(left, spaced, hints)
        numbers = numbered({column: names[column] for column in left})
        roles.named = any(not names[column].isdecimal() for column in numbers)
        if numbers and (strangers := left.keys() - numbers.keys()):
            raise InputError(
                f"{_title(min(strangers), names)} is not named like the sites, such as "
                f"{names[min(numbers)]!r}. Rename it if it is a site, name it with --counts "
                "if it holds counts, and remove it otherwise."
            )
        if bases and size(roles.bases) != size(roles.outcomes):
            raise InputError(
                f"a row has {size(roles.bases)} bases and {size(roles.outcomes)} outcomes."
            )
        return roles

    def _take_counts_and_asides(
        self, left: Columns, bases: Columns, header: list[str], hints: Hints
    ) -> None:
        names = header or [""] * (len(left) + len(bases))
        numbers = numbered({column: names[column] for column in left})
        by_name = [c for c in left if histograms.COUNT_NAME.fullmatch(names[c])]
        asides: list[int] = []
        for column, cells in left.items():
            # A few counts may rise one by one, as an index does.
            may_count = len(cells) < 20 and (column in by_name or column == len(names) - 1)
            if column in numbers or (may_count and _counts_up(cells, 0)):
                continue
            # Where the bases are known anyway, a column may number the settings.
            is_redundant = _BASIS.fullmatch(names[column]) and (bases or hints.n_outcomes == 6)
            is_margin = column == len(asides) and not any(cells)
            if (
                (is_redundant and len(left) > 1 and not hints.of_bases)
                or _is_aside(names[column] if header else None, cells, bool(numbers), hints)
                or is_margin
            ):
                asides.append(column)
        kept = {column: cells for column, cells in left.items() if column not in asides}
        if hints.counts is not None:
            self.count = histograms.stated_column(hints.counts, names, list(kept or left))
        elif by_name and len(kept) > 1:
            self.count = min(by_name, key=lambda c: names[c].startswith(("prob", "freq", "w")))
            asides += by_name
            if not numbers and _looks_like_a_site(self.count, left):
                raise InputError(
                    f"{_title(self.count, names)} is named like counts, but looks like a site. "
                    f"Give --counts {self.count + 1} or --counts no."
                )
        elif not hints.of_bases and all(names[column].isdecimal() for column in numbers):
            self.count = histograms.evident_column(kept, bases, hints.n_outcomes)
        for column in [c for c in left if c in asides or c == self.count]:
            if any(left.pop(column)) and column != self.count:
                self.notes.append(f"{_title(column, names)} left out")
        if self.count is not None:
            self.notes.append(f"counts in {_title(self.count, names)}")

    def _ordered(self, columns: Columns, names: list[str]) -> list[int]:
        numbers = numbered({column: names[column] for column in columns})
        if len(numbers) < len(columns) or not _is_run(numbers):
            return list(columns)
        ordered = sorted(columns, key=numbers.__getitem__)
        if ordered != list(columns):
            self.notes.append("columns put in the order of the header's numbers")
        return ordered

    def _measure_strings(self, columns: Columns, spaced: bool, hints: Hints) -> None:
        """One column may hold strings; so may several that are registers, set off by spaces."""
        lengths = {column: _usual_length(cells) for column, cells in columns.items()}
        if hints.n_outcomes > 10:
            return
        if len(columns) == 1:
            ((column, cells),) = columns.items()
            if any(re.fullmatch(r"[\dXYZ?]{2,}|0[XB]\w+", joined(cell)) for cell in cells):
                length, self.padded = string_length(cells, size(self.bases) or hints.n_sites)
                self.outcomes[column] = length
                self.notes += ["leading zeros restored"] if self.padded else []
        elif spaced and any(lengths.values()):
            even = all(len(set(map(len, cells))) == 1 for cells in columns.values())
            if even and any(cell[:1] != "0" for cells in columns.values() for cell in cells):
                self.outcomes = {column: length or 1 for column, length in lengths.items()}


def size(columns: dict[int, int]) -> int:
    return sum(length or 1 for length in columns.values())


def numbered(names: dict[int, str]) -> dict[int, int]:
    """Column to number, if the header names the sites in one way, such as q0, q1, q2."""
    found = {
        column: match
        for column, name in names.items()
        if (match := _NUMBERED.fullmatch(name)) and not ASIDE.fullmatch(name)
    }
    numbers = {column: int(match[2]) for column, match in found.items()}
    prefixes = {match[1] for match in found.values()}
    rivals = [name for name in names.values() if not ASIDE.fullmatch(name)]
    in_a_title = len(numbers) < min(2, len(rivals)) or (prefixes == {""} and not _is_run(numbers))
    return numbers if len(prefixes) == 1 and not in_a_title else {}


def _title(column: int, names: list[str]) -> str:
    return f"column {column + 1}" + (f" ({names[column]!r})" if names[column] else "")


def _is_run(numbers: dict[int, int]) -> bool:
    return all(b - a == 1 for a, b in pairwise(sorted(numbers.values())))


def _refuse_a_row_a_site(columns: Columns, names: list[str]) -> None:
    """In a long table, a few sites' numbers would pass for the outcomes of one more site."""
    for column, cells in columns.items():
        sites = [number_in(cell) for cell in cells]
        in_turn = all(a is not None and b in (a + 1, sites[0]) for a, b in pairwise(sites))
        repeats = len(set(cells)) < len(cells)
        if _SITE.fullmatch(names[column]) and len(columns) > 1 and in_turn and repeats:
            raise InputError(
                f"{_title(column, names)} numbers the sites, so a shot takes several rows. "
                "Write one row a shot and one column a site, as pandas' DataFrame.pivot does."
            )


def _looks_like_a_site(column: int, columns: Columns) -> bool:
    """A title with a word for each column may pass for a header, and name one ``shots``."""
    values = {c: set(map(number_in, set(cells))) for c, cells in columns.items()}
    own = values.pop(column)
    return own in ({0, 1}, {0, 1, 2, 3}) or (len(own) > 1 and own in values.values())


def _basis_columns(columns: Columns, names: list[str]) -> Columns:
    """Those of letters or, where there are none, of numbers under a heading such as basis0."""
    letters = {
        column: cells
        for column, cells in columns.items()
        if 2 * sum(bool(re.fullmatch("[XYZI]+", joined(cell))) for cell in cells) > len(cells)
    }
    headed = (c for c in columns if (match := _BASIS.fullmatch(names[c])) and match[2])
    return letters or {column: columns[column] for column in headed}


def _usual_length(cells: list[str]) -> int:
    """Of the column's strings; 0 if it holds one site."""
    strings = [cell for cell in cells if re.fullmatch(r"[\dXYZI?]{2,}", joined(cell))]
    if 2 * len(strings) <= len(cells) or all(re.fullmatch(r"\d,0+", cell) for cell in strings):
        return 0
    return sorted(len(joined(cell)) for cell in strings)[len(strings) // 2]


def _counts_up(cells: list[str], n_outcomes: int) -> bool:
    numbers = [number_in(cell) for cell in cells]
    counting = all(a is not None and b == a + 1 for a, b in pairwise(numbers))
    return counting and len(cells) > n_outcomes


def _is_aside(name: str | None, cells: list[str], others_named: bool, hints: Hints) -> bool:
    """Whether a column is an index or a note. A mere word in a title never drops a site."""
    strings = any(re.match(r"0[\dx]|[XYZxyz]+$", cell) for cell in cells)
    if name is not None and ASIDE.fullmatch(name) and not (strings and all(map(is_data, cells))):
        varied = len(set(cells)) > min(2 * hints.n_outcomes, len(cells) - 1)
        return varied or not any(map(is_data, cells)) or (others_named and name != "")
    return _counts_up(cells, hints.n_outcomes) and not strings
