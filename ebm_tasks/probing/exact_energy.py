"""The polynomial of all orders that is learned from an exact distribution.

Both objectives are then least at the logarithm of the distribution, so no solver is needed.
"""

from functools import reduce

import numpy as np

from ebm_tasks.shots import Shots

MAX_TERM_VALUES = 2**23
"""Of all terms together: (outcomes + 1)^sites."""
_NEVER = 1e-14
"""Smaller probabilities are lost in the rounding of the state."""


class ExactEnergy:
    def __init__(self, exact: Shots) -> None:
        chances = exact.mass.reshape((len(exact.povm),) * exact.n_sites) / len(exact)
        self.has_zeros = bool(chances.min() < _NEVER)
        self.table = np.log(chances.clip(_NEVER))

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        outcomes = np.arange(len(self.table))[:, None]
        return self.table[*state[:site], outcomes, *state[site + 1 :]]

    def strengths(self) -> dict[int, float]:
        """A term is the energy averaged over the sites outside it, and centred on each inside."""
        values, n_outcomes = self.table, len(self.table)
        mean = np.full(n_outcomes, 1 / n_outcomes)
        split = np.vstack([mean, np.eye(n_outcomes) - mean])
        for _ in range(values.ndim):
            values = np.tensordot(values, split, axes=(0, 1))
        is_inside = (np.arange(n_outcomes + 1) > 0).astype(np.uint8)
        orders = reduce(np.add.outer, [is_inside] * values.ndim)
        return {k: float(np.abs(values[orders == k]).max()) for k in range(1, values.ndim + 1)}
