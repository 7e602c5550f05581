"""Running sums of all one- and two-site strings over a chain's draws."""

import numpy as np

from ebm_tasks.kernels.vector_math import look_up_all
from ebm_tasks.pauli import PairTable
from ebm_tasks.shots import Shots

GROUPS = 8
"""Each chain's walkers are averaged in this many groups, whose scatter is the chain's error."""


class Moments:
    """For each group of walkers, the moments of a `PairTable`.

    In a moment, the first operator takes its drawn value and the second its expectation under the
    conditional that it was drawn from. For a second site above the first, that is exact at the end
    of the sweep; replacing any site but the last would not be.
    """

    def __init__(self, shots: Shots, walkers: int) -> None:
        n, axes = shots.n_sites, np.array(shots.povm.visible_axes)
        self.duals = (
            shots.povm.site_duals(n)[..., 1 + axes].swapaxes(1, 2).astype(np.float32, order="C")
        )
        self.table = PairTable(n, axes.tolist())
        self.seen = np.append(3 * np.arange(n)[:, None] + axes, 3 * n)
        self.drawn, self.expected = np.ones((2, len(self.seen), walkers), np.float32)
        self.sums = np.zeros((GROUPS, len(self.seen), len(self.seen)))

    def add(self, state: np.ndarray, probabilities: np.ndarray | None) -> None:
        by_site = (*self.duals.shape[:2], -1)
        look_up_all(self.duals, state, self.drawn[:-1].reshape(by_site))
        if probabilities is not None:
            np.matmul(self.duals, probabilities, out=self.expected[:-1].reshape(by_site))
        first, second = (
            values.reshape(len(values), GROUPS, -1).swapaxes(0, 1)
            for values in (self.drawn, self.drawn if probabilities is None else self.expected)
        )
        self.sums += first @ second.mT

    def means(self) -> np.ndarray:
        """(group, first, second)"""
        moments = np.zeros((GROUPS, *(self.table.identity + 1,) * 2), np.float32)
        moments[:, self.seen[:, None], self.seen] = self.sums / self.sums[:, -1:, -1:]
        return moments

    def worth(self) -> float:
        """About how many shots would estimate the table as well directly."""
        rows = self.table.pick(self.means())
        square = np.square(self.duals).mean()
        direct = np.where(self.table.first == self.table.identity, square, square**2) - rows[0] ** 2
        return float(direct.sum() * GROUPS / max(rows.var(axis=0, ddof=1).sum(), 1e-30))
