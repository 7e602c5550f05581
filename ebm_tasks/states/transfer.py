"""Exact averages of the classical Ising ferromagnet, by a transfer matrix, site by site.

A table has an axis for each site that still has a neighbour to come, and a last one for what is
being averaged.
"""

from collections.abc import Callable

import numpy as np

from ebm_tasks.lattice import Lattice

_MOST_CELLS, _MOST_IN_ALL = 2**23, 3e8
_SPINS = np.array([1.0, -1.0])


class Transfer:
    def __init__(self, lattice: Lattice, beta: float) -> None:
        bonded = lattice.distances == 1
        self.n_sites = lattice.n_sites
        self.energies, self.weights, self.finished = [], [], []
        for site, front in enumerate(_fronts(lattice)):
            spins = np.meshgrid(*[_SPINS] * len(front), indexing="ij", sparse=True)
            field = sum(spin for spin, s in zip(spins, front, strict=True) if bonded[s, site])
            energy = -spins[-1] * field
            self.energies.append(energy)
            self.weights.append(np.exp(beta * (energy.min() - energy)))
            self.finished.append(
                tuple(axis for axis, s in enumerate(front) if not bonded[s, site + 1 :].any())
            )

    @staticmethod
    def fits(lattice: Lattice) -> bool:
        cells = [2 ** len(front) * lattice.n_sites for front in _fronts(lattice)]
        return max(cells) <= _MOST_CELLS and sum(cells) <= _MOST_IN_ALL

    def moments(self) -> np.ndarray:
        """(|M| and E, first and second power), of the whole lattice."""

        def count_down(table: np.ndarray, site: int) -> None:
            table[..., 1, :] = np.roll(table[..., 1, :], 1, axis=-1)

        def add_energy(table: np.ndarray, site: int) -> None:
            energy = self.energies[site]
            table[..., 2] += energy * (2 * table[..., 1] + energy * table[..., 0])
            table[..., 1] += energy * table[..., 0]

        counts = self._swept(self.n_sites + 1, count_down)
        energy = self._swept(3, add_energy)
        sizes = np.abs(self.n_sites - 2 * np.arange(len(counts))) ** [[1], [2]]
        return np.array([sizes @ counts / counts.sum(), energy[1:] / energy[0]])

    def correlations(self) -> np.ndarray:
        """(site, site): Z Z."""
        ahead, rests = np.ones(()), []
        for weight, finished in zip(self.weights[::-1], self.finished[::-1], strict=True):
            rests.append(np.expand_dims(ahead / ahead.max(), finished))
            ahead = (rests[-1] * weight).sum(axis=-1)
        pairs = np.zeros((self.n_sites,) * 2)

        def correlate(table: np.ndarray, site: int) -> None:
            rest = np.broadcast_to(rests.pop(), table.shape[:-1])
            sums = np.tensordot([rest, rest * _SPINS], table, rest.ndim)
            pairs[site] = sums[1, 1:] / sums[0, 0]
            table[..., site + 1] = table[..., 0] * _SPINS

        self._swept(self.n_sites + 1, correlate)
        return pairs + pairs.T + np.eye(self.n_sites)

    def _swept(self, size: int, update: Callable[[np.ndarray, int], None]) -> np.ndarray:
        table = np.eye(size)[0]
        for site, (weight, finished) in enumerate(zip(self.weights, self.finished, strict=True)):
            table = table[..., None, :] * (weight[..., None] / table.max())
            update(table, site)
            table = table.sum(axis=finished)
        return table


def _fronts(lattice: Lattice) -> list[list[int]]:
    """For each site: the earlier ones that have a neighbour from it on, and itself."""
    last = ((lattice.distances <= 1) * np.arange(lattice.n_sites)).max(axis=1)
    return [np.flatnonzero(last[: site + 1] >= site).tolist() for site in range(lattice.n_sites)]
