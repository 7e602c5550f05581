"""The rows of the table in pools of one kind and distance, which give a test its power."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.pauli import LETTERS, PairTable
from ebm_tasks.shots import Shots

FALSE_ALARMS = 0.01
"""For each of the three tests, over the whole table."""
_FREEDOM_OF_THE_NOISE = 31
_CLEAR_LINKS = 4.0
"""Links that noise chose would pool the rows that noise moved most, and fail a true model."""


class Independence(NamedTuple):
    """Of each pool's z-scores."""

    spreads: np.ndarray
    """The standard deviation of their sum."""
    freedom: np.ndarray
    """The degrees of freedom of their mean square."""


class Pools:
    """Arrays called `noise` are (fold, row): deviations that show how the rows vary together."""

    def __init__(self, shots: Shots, table: PairTable, rows: np.ndarray) -> None:
        """Of these `rows` of the table; all other arrays are over them alone."""
        self.lattice = working_lattice(shots, _CLEAR_LINKS)
        low, first = np.divmod(table.first[rows], 3)
        high, second = np.divmod(table.second[rows], 3)
        is_single = low == shots.n_sites
        kinds = np.where(is_single, second, 3 + 3 * first + second)
        distances = np.where(is_single, 0, self.lattice.distances[low % shots.n_sites, high])
        keys = kinds * (shots.n_sites + 1) + distances
        _, heads, self.labels = np.unique(keys, return_index=True, return_inverse=True)
        self.sizes = np.bincount(self.labels)
        self.members = np.split(np.argsort(self.labels, kind="stable"), self.sizes.cumsum()[:-1])
        names = np.array([*LETTERS, *(a + b for a in LETTERS for b in LETTERS)])
        self.kinds = names[kinds[heads]]
        """Of each pool, such as ``ZZ``."""
        self.distances = distances[heads]
        self.row_limit = -ndtri(FALSE_ALARMS / 2 / max(len(rows), 1))
        self.mean_limit = -stdtrit(_FREEDOM_OF_THE_NOISE, FALSE_ALARMS / 2 / max(len(heads), 1))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Each row's value replaced by the mean of its pool."""
        return (np.bincount(self.labels, values) / self.sizes)[self.labels]

    def independence(self, noise: np.ndarray) -> Independence:
        noise = noise / np.linalg.norm(noise, axis=0).clip(1e-300)
        found = []
        for rows in self.members:
            part = noise[:, rows]
            # Rows that no fold moves, such as those of a frozen spin, may all be one and the same.
            still = np.count_nonzero(~part.any(axis=0))
            # Satterthwaite: correlated squares are a chi-square with fewer degrees of freedom.
            overlaps = part @ part.T
            shared = np.square(overlaps).sum() - np.square(overlaps.diagonal()).sum() + still**2
            found.append((np.hypot(np.linalg.norm(part.sum(axis=1)), still), shared))
        spreads, shared = np.array(found).T
        return Independence(spreads.clip(1), self.sizes**2 / shared.clip(self.sizes, self.sizes**2))

    def rejected(self, z: np.ndarray, noise: np.ndarray, near_limit: float = np.inf) -> np.ndarray:
        """(test, pool): whether a row, the mean square, or the mean rejects it.

        The means of single sites and of neighbours may be held to a `near_limit` too.
        """
        limits = np.minimum(self.mean_limit, np.where(self.distances < 2, near_limit, np.inf))
        spreads, freedom = self.independence(noise)
        squares = np.bincount(self.labels, z**2) / self.sizes * freedom
        return np.array(
            [
                np.bincount(self.labels, np.abs(z) > self.row_limit) > 0,
                squares > chdtri(freedom, FALSE_ALARMS / len(self.sizes)),
                np.abs(np.bincount(self.labels, z)) > limits * spreads,
            ]
        )
