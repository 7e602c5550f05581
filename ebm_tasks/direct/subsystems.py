"""The shadows of a few sites, as values of all the Pauli strings on them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ebm_tasks.direct import matching, shadows
from ebm_tasks.errors import InputError

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots

_MAX_CELLS = 2**24
_MAX_PRODUCTS = 1e12
_ROWS_AT_A_TIME = 2048


class Subsystem:
    """Works through a histogram where there is one frame and it fits, and else shot by shot."""

    def __init__(self, shots: "Shots", sites: Sequence[int], power: int = 1) -> None:
        self.shots, self.sites, self.power = shots, list(sites), power
        self.shape = (len(shots.povm),) * len(sites)
        self.is_listed = shots.axes is None and len(shots.povm) ** len(sites) <= _MAX_CELLS
        if self.is_listed:
            self.duals = shots.duals[self.sites] ** power
            self.cells = np.ravel_multi_index(tuple(shots.outcomes.T[self.sites]), self.shape)
        elif 4 ** len(sites) > min(_MAX_CELLS, _MAX_PRODUCTS / len(shots)):
            raise InputError(f"{len(sites)} sites of these {len(shots):,} shots are too many.")

    def sums(self, rows: np.ndarray) -> np.ndarray:
        """Flat: the sum over these rows of every string."""
        if self.is_listed:
            counts = np.bincount(self.cells[rows], self.shots.mass[rows], int(np.prod(self.shape)))
            return shadows.pauli_expectations(counts.reshape(self.shape), self.duals).ravel()
        total = np.zeros(4 ** len(self.sites))
        for left, right in self._halves(rows):
            total += (left.T @ right).ravel()
        return total

    def overlaps(self, factors: np.ndarray) -> np.ndarray:
        """Each shot's value of the sum of all strings, with these flat `factors`."""
        if self.is_listed:
            tensor = factors.reshape((4,) * len(self.sites))
            return shadows.pauli_expectations(tensor, self.duals.swapaxes(1, 2)).take(self.cells)
        return np.concatenate(
            [
                np.vecdot(left @ factors.reshape(left.shape[1], -1), right)
                for left, right in self._halves(np.arange(len(self.shots)))
            ]
        )

    def _halves(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        middle = len(self.sites) // 2
        for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_A_TIME):
            values = [self.shots.dual_values(site, part) ** self.power for site in self.sites]
            both = np.stack(values, axis=1)
            yield shadows.outer_products(both[:, :middle]), shadows.outer_products(both[:, middle:])


def pauli_expectations(shots: "Shots", sites: Sequence[int], power: int) -> np.ndarray:
    shadows.check_subsystem(sites, shots.n_sites, shots.povm)
    if not shots.suits_shadows(len(sites)):
        try:
            return _matched(shots, sites, power)
        except matching.NotDeterminedError:
            if not shots.design.allows_shadows:
                raise
    means = Subsystem(shots, sites, power).sums(np.arange(len(shots))) / len(shots)
    if power == 2 and shots.design.kind == "random":
        means *= np.square(np.bincount(np.asarray(shots.clusters))).sum() / len(shots)
    return means.reshape((4,) * len(sites))


def _matched(shots: "Shots", sites: Sequence[int], power: int) -> np.ndarray:
    result = np.ones((4,) * len(sites))
    for mask, fit in matching.fits_within(shots, sites):
        values = fit.values() if power == 1 else len(shots) * fit.bound**2 * fit.squared_weights()
        places = tuple(slice(1, 4) if is_in else 0 for is_in in mask)
        result[places] = values.reshape((3,) * mask.sum())
    return result
