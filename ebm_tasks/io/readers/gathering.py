"""The rows of several files as one table, which is only ever changed in place."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from ebm_tasks import paging
from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.source import Source, fold
from ebm_tasks.io.readers.streams import blamed
from ebm_tasks.shots import check_size


class Gathered:
    """`codes[row, site]`, with what else the files say of each row, under `per_row`."""

    def __init__(self, files: Sequence[tuple[Path, Source]]) -> None:
        self.files = files
        self.starts = [0]
        """Each file's first row, and then the number of all rows."""
        self.codes = np.empty((0, files[0][1].n_sites), np.int8)
        self.per_row: dict[str, np.ndarray] = {}
        self.unitaries: np.ndarray | None = None
        """(setting, site, 2, 2). `per_row["unitary"]` chooses among them."""
        tallies = []
        for path, source in files:
            with blamed(path):
                tallies.append(self._add(source))
        if any(tally is not None for tally in tallies):
            self.per_row["count"] = self._joined(tallies)
            check_size(self.n_shots, self.n_sites)
        if self._all_or_none("groups", [source.groups for _, source in files]):
            self.per_row["group"] = self._numbered([source.groups for _, source in files])
        if self._all_or_none("unitaries", [source.unitaries for _, source in files]):
            self._take_own_unitaries()
        based = [(source.folded or source.bases) or None for _, source in files]
        self.folded = self._all_or_none("bases", based)
        if any(source.sets is not None for _, source in files):
            self.per_row["set"] = self._numbered([source.sets for _, source in files])

    @property
    def n_sites(self) -> int:
        return int(self.codes.shape[1])

    @property
    def n_shots(self) -> int:
        counts = self.per_row.get("count")
        return len(self.codes) if counts is None else int(counts.sum(dtype=float))

    def place(self, row: int, site: int) -> str:
        index = bisect_right(self.starts, row) - 1
        path, source = self.files[index]
        place = source.place(row - self.starts[index], site)
        return f"{path}: {place}" if len(self.files) > 1 else place

    def take_bases(self, files: Sequence[tuple[Path, Source]]) -> None:
        def blocks() -> Iterator[np.ndarray]:
            for path, source in files:
                with blamed(path):
                    yield from _bases(source, self.n_sites)

        self._require_no_settings()
        _fold_in(self.codes, blocks(), self._sets())
        self.folded = True

    def take_unitaries(self, unitaries: np.ndarray) -> None:
        self._require_no_settings()
        self.per_row["unitary"] = _chosen(len(unitaries), len(self.codes), self._sets())
        self.unitaries = unitaries

    def keep(self, kept: np.ndarray) -> None:
        """Drop all but these rows."""
        filled = 0
        for rows in paging.blocks(self.codes):
            block = self.codes[rows][kept[rows]]
            self.codes[filled : filled + len(block)] = block
            filled += len(block)
        self.codes = paging.resized(self.codes, filled)
        self.per_row = {name: values[kept] for name, values in self.per_row.items()}

    def reverse_sites(self) -> None:
        for rows in paging.blocks(self.codes):
            self.codes[rows] = self.codes[rows, ::-1]

    def expand(self) -> None:
        """Repeat each row as often as it was counted."""
        counts = self.per_row.pop("count", None)
        if counts is not None and (counts != 1).any():
            ends, distinct = counts.cumsum(), self.codes
            self.codes = paging.empty((int(ends[-1]), self.n_sites), np.int8)
            for rows in paging.blocks(self.codes):
                self.codes[rows] = distinct[ends.searchsorted(np.r_[rows], "right")]
            self.per_row = {name: values.repeat(counts) for name, values in self.per_row.items()}

    def _add(self, source: Source) -> np.ndarray | None:
        if source.n_sites != self.n_sites:
            raise InputError(f"it has {source.n_sites} sites, and the first file {self.n_sites}.")
        tallies = []
        for codes, counts in source.blocks:
            end = len(self.codes) + len(codes)
            check_size(end, self.n_sites)
            self.codes = paging.resized(self.codes, end)
            self.codes[end - len(codes) :] = codes
            if counts is not None:
                tallies.append(counts)
        if source.bases:
            own = self.codes[self.starts[-1] :]
            _fold_in(own, _bases(source.bases, self.n_sites), source.sets)
        self.starts.append(len(self.codes))
        return np.concatenate(tallies) if tallies else None

    def _all_or_none(self, what: str, values: Sequence[object]) -> bool:
        given = [value is not None for value in values]
        if any(given) and not all(given):
            one, other = (self.files[given.index(has)][0] for has in (True, False))
            raise InputError(f"{one} holds {what}, and {other} does not.")
        return given[0]

    def _joined(self, parts: Sequence[np.ndarray | None], default: int = 1) -> np.ndarray:
        pairs = zip(parts, np.diff(self.starts), strict=True)
        return np.concatenate([np.full(n, default, np.int32) if a is None else a for a, n in pairs])

    def _numbered(self, parts: Sequence[np.ndarray | None]) -> np.ndarray:
        """Each file's labels, continuing from those of the file before."""
        labels = self._joined(parts, 0)
        for start, end in zip(self.starts[1:], self.starts[2:], strict=False):
            labels[start:end] += labels[:start].max() + 1
        return labels

    def _sets(self) -> np.ndarray | None:
        """A file is one set of rows, unless it holds several."""
        if "set" not in self.per_row and len(self.files) > 1:
            self.per_row["set"] = self._numbered([None] * len(self.files))
        return self.per_row.get("set")

    def _take_own_unitaries(self) -> None:
        tables: list[np.ndarray] = []
        choices = []
        for (path, source), n_rows in zip(self.files, np.diff(self.starts).tolist(), strict=True):
            with blamed(path):
                if source.unitaries is None or source.unitaries.shape[1:] != (self.n_sites, 2, 2):
                    raise InputError(f"unitaries are (shot or setting, {self.n_sites}, 2, 2).")
                chosen = _chosen(len(source.unitaries), n_rows, source.sets)
            choices.append(chosen + sum(map(len, tables)))
            tables.append(source.unitaries)
        self.unitaries = np.concatenate(tables)
        self.per_row["unitary"] = np.concatenate(choices)

    def _require_no_settings(self) -> None:
        if self.folded or self.unitaries is not None:
            raise InputError("the shots come with their own settings. Leave out --bases.")


def _bases(source: Source, n_sites: int) -> Iterator[np.ndarray]:
    if source.n_sites != n_sites:
        raise InputError(f"the bases are of {source.n_sites} sites, and the shots of {n_sites}.")
    return (codes for codes, _ in source.blocks)


def _chosen(n_settings: int, n_rows: int, sets: np.ndarray | None) -> np.ndarray:
    """Each row's setting."""
    if sets is not None and n_settings == sets.max() + 1:
        return sets
    if n_settings in (1, n_rows):
        return np.arange(n_rows, dtype=np.int32) % n_settings
    raise _mismatch(n_settings, n_rows, sets)


def _mismatch(n_settings: int, n_rows: int, sets: np.ndarray | None) -> InputError:
    each_set = "" if sets is None else f", one for each of the {sets.max() + 1:,} sets of shots"
    return InputError(
        f"there are {n_settings:,} rows of settings for {n_rows:,} rows of outcomes. Give one for "
        f"each row{each_set}, or one for all."
    )


def _fold_in(codes: np.ndarray, bases: Iterator[np.ndarray], sets: np.ndarray | None) -> None:
    """A row of bases for each row of codes is never held whole."""
    n_sets = 1 if sets is None else sets.max() + 1
    first = []
    for block in bases:
        first.append(block)
        if sum(map(len, first)) > n_sets:
            break
    else:  # no more rows than sets
        table = np.concatenate(first)
        chosen = _chosen(len(table), len(codes), sets)
        for rows in paging.blocks(codes):
            fold(codes[rows], table[chosen[rows]])
        return
    done = 0
    for block in chain(first, bases):
        done += len(block)
        if done <= len(codes):
            fold(codes[done - len(block) : done], block)
            paging.release(codes)
    if done != len(codes):
        raise _mismatch(done, len(codes), sets)
