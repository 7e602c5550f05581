"""Direct estimates of all one- and two-site strings at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ebm_tasks import paging, seeds
from ebm_tasks.direct import shadows
from ebm_tasks.direct.fits import RotatedFit
from ebm_tasks.pauli import PairTable

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots

FOLDS = 32
_UNITS = 32 * FOLDS
"""More clusters than this are merged. Their scatter still gives an error to 2%."""
_ROWS_AT_A_TIME = 1024


@dataclass(frozen=True)
class DirectTable:
    """In the order of `PairTable`, with NaN where the settings do not determine a row."""

    values: np.ndarray
    errors: np.ndarray
    noise: np.ndarray
    """(fold, row): each random fold's share of the deviation. It shows how rows vary together."""
    calibration: np.ndarray | float = 0.0
    """The variance, within `errors`, that the readout's calibration leaves."""

    @classmethod
    def of(cls, shots: "Shots") -> "DirectTable":
        table = PairTable(shots.n_sites, shots.povm.visible_axes)
        if shots.axes is None or shots.suits_shadows(2):
            found, total = _summed(shots, table)
            moves = [total.means(other) - found.values for other in shots.recalibrated()]
        else:
            found = _fitted(shots)
            moves = [_fitted(other).values - found.values for other in shots.recalibrated()]
        if not moves:
            return found
        shares = np.array(moves) / np.sqrt(len(moves))
        variance = np.square(shares).sum(axis=0)
        return cls(
            found.values, np.sqrt(found.errors**2 + variance), found.noise + shares, variance
        )


class _Sums:
    """Over some rows, the sums of products of two sites' values."""

    def __init__(self, shots: "Shots", table: PairTable) -> None:
        self.shots, self.table, self.is_matched = shots, table, not shots.suits_shadows(2)
        self.duals = self._duals(shots)
        if shots.axes is None:
            self.total = np.zeros((shots.n_sites * (len(shots.povm) - 1) + 1,) * 2)
            self.to_values = _from_indicators(self.duals)
            self.to_matches = _from_indicators(np.abs(self.duals) > 1e-9)

    def _duals(self, shots: "Shots") -> np.ndarray:
        return shots.povm.site_duals(shots.n_sites)[..., 1:] / (3 if self.is_matched else 1)

    def add(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The sums over these rows, and how many shots each holds."""
        if self.shots.axes is not None:
            return self._rotated(self.shots, rows, 1), len(rows)
        counts = _joint_counts(self.shots, rows)
        self.total += counts
        sizes = self._picked(counts, self.to_matches) if self.is_matched else counts[-1, -1]
        return self._picked(counts, self.to_values), sizes

    def means(self, shots: "Shots") -> np.ndarray:
        """Of all the rows, read through the duals of other `shots`."""
        if shots.axes is not None:
            return self._rotated(shots, np.arange(len(shots)), 1) / len(shots)
        sizes = self._picked(self.total, self.to_matches) if self.is_matched else len(shots)
        sums = self._picked(self.total, _from_indicators(self._duals(shots)))
        return sums / np.where(sizes, sizes, np.nan)

    def squares(self) -> np.ndarray:
        if self.shots.axes is not None:
            return self._rotated(self.shots, np.arange(len(self.shots)), 2)
        return self._picked(self.total, _from_indicators(self.duals**2))

    def _picked(self, counts: np.ndarray, matrix: sparse.csr_array) -> np.ndarray:
        return self.table.pick(matrix @ (matrix @ counts).T)

    def _rotated(self, shots: "Shots", rows: np.ndarray, power: int) -> np.ndarray:
        assert shots.axes is not None
        assert shots.frames is not None
        size, sites = 3 * shots.n_sites + 1, np.arange(shots.n_sites)
        sums = np.zeros((size, size))
        for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_A_TIME):
            signs = (3 * shots.signs)[sites, shots.outcomes[part]].repeat(3, axis=1)
            values = np.ones((len(part), size))
            values[:, :-1] = signs * shots.axes[shots.frames[part]].reshape(signs.shape)
            values **= power
            sums += values.T @ values
        return self.table.pick(sums)


def _summed(shots: "Shots", table: PairTable) -> tuple[DirectTable, _Sums]:
    """Shadows or, with Pauli bases that do not suit them, means over the matching shots."""
    sums = _Sums(shots, table)
    is_clustered = shots.clusters is not None and not sums.is_matched
    totals, sizes = np.zeros((FOLDS, len(table))), np.zeros((FOLDS, len(table)))
    squares, with_size, size_squares = np.zeros(len(table)), np.zeros(len(table)), 0.0
    for unit, rows in _units(shots, is_clustered):
        total, size = sums.add(rows)
        totals[unit % FOLDS] += total
        sizes[unit % FOLDS] += size
        if is_clustered:
            squares += total**2
            with_size += total * size
            size_squares += len(rows) ** 2
    counts = sizes.sum(axis=0)
    counts[counts == 0] = np.nan
    values = totals.sum(axis=0) / counts
    if is_clustered:
        squares, count = squares - values * (2 * with_size - values * size_squares), unit + 1
    else:
        squares, count = sums.squares() - counts * values**2, counts
    largest = np.append(np.abs(sums.duals).max(axis=1), 1)
    spread = np.sqrt(squares.clip(0) * count / np.maximum(count - 1, 1))
    measured = counts * (shots.n_measured / len(shots))
    reach = shadows.reach(largest[table.first] * largest[table.second], values)
    errors = np.maximum(spread, reach) / measured
    return DirectTable(values, errors, (totals - sizes * values) / measured), sums


def _units(shots: "Shots", is_clustered: bool) -> Iterator[tuple[int, np.ndarray]]:
    """Random folds and their rows. Only clusters have to be taken whole."""
    rng = seeds.stream(0, "pair table")
    for shard in [slice(0, None)] if is_clustered else shots.shards:
        units = shots.folds(_UNITS if is_clustered else FOLDS, rng, shard).astype(np.uint16)
        order = shard.start + units.argsort(kind="stable")
        yield from enumerate(np.split(order, np.bincount(units).cumsum()[:-1]))
        paging.release(shots.outcomes)


def _joint_counts(shots: "Shots", rows: np.ndarray) -> np.ndarray:
    """Square, over (site, each outcome but the first) and a last 1. Float32 counts exactly."""
    is_exact, n_sites = shots.probabilities is not None, shots.n_sites
    width = n_sites * (len(shots.povm) - 1)
    counts = np.zeros((width + 1, width + 1))
    step = max(_ROWS_AT_A_TIME, 4 * width)
    buffer = np.ones((width + 1, min(step, len(rows))), float if is_exact else np.float32)
    outcomes = np.arange(1, len(shots.povm), dtype=np.uint8)[:, None]
    for part in np.array_split(rows, -(-len(rows) // step) or 1):
        block, by_site = buffer[:, : len(part)], shots.outcomes.take(part, axis=0).T.copy()
        block[:-1] = (by_site[:, None] == outcomes).reshape(width, len(part))
        block = block * np.sqrt(shots.mass[part]) if is_exact else block
        counts += block @ block.T
    return counts


def _from_indicators(values: np.ndarray) -> sparse.csr_array:
    """The map from the rows of `_joint_counts` to (site, outcome, axis) `values` and a last 1."""
    n_sites, n_outcomes, _ = values.shape
    entries = np.roll(values.astype(float), -1, axis=1).swapaxes(1, 2).copy()
    entries[..., :-1] -= entries[..., -1:]
    width = n_sites * (n_outcomes - 1)
    columns = np.insert(np.arange(width).reshape(n_sites, -1), n_outcomes - 1, width, axis=1)
    starts = np.append(np.arange(0, entries.size + 1, n_outcomes), entries.size + 1)
    return sparse.csr_array((np.append(entries, 1), np.append(columns.repeat(3, 0), width), starts))


def _fitted(shots: "Shots") -> DirectTable:
    """After unitaries that do not suit shadows: a fit for each site and each pair."""
    folds, sites = shots.folds(FOLDS, seeds.stream(0, "pair table")), range(shots.n_sites)
    parts = []
    for support in [*combinations(sites, 1), *combinations(sites, 2)]:
        fit = RotatedFit(shots, support)
        weights, residuals = fit.each_weights, fit.residuals()
        errors = np.sqrt(np.bincount(fit.cells, residuals**2) @ weights**2)
        errors = np.maximum(errors, (np.abs(weights).T * fit.reach).max(axis=1))
        shares = sparse.coo_array((residuals, (folds, fit.cells)), (FOLDS, len(weights)))
        parts.append((fit.totals @ weights, errors, shares @ weights))
    return DirectTable(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
