"""What every simulated state can do."""

from typing import Any, Protocol

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record

MAX_PROBABILITIES = 2**24
Diagnostics = dict[str, Any]


class State(Protocol):
    @property
    def diagnostics(self) -> Diagnostics:
        """Flat JSON: the method, its errors, and the choices made."""

    @property
    def n_sites(self) -> int: ...

    def measure(self, povm: POVM, n_shots: int, rng: np.random.Generator) -> np.ndarray:
        """(shot, site): independent outcomes, as uint8."""

    def pair_moments(self) -> np.ndarray:
        """One- and two-site expectations in the layout of `PairTable`; NaN where unknown."""

    def expect(self, terms: PauliSum) -> float | None:
        """None where unknown."""

    def probabilities(self, povm: POVM) -> np.ndarray:
        """The exact distribution of outcomes, with one axis a site."""

    def to_record(self) -> Record: ...


def check_enumerable(n_sites: int, povm: POVM) -> None:
    if len(povm) ** n_sites > MAX_PROBABILITIES:
        raise InputError(
            f"{n_sites} sites have {len(povm)}^{n_sites} outcomes, past the limit of "
            f"{MAX_PROBABILITIES:,} for an exact distribution. Take fewer sites, or draw shots."
        )


def moments_from(singles: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Lay out (site, axis) and (lower site, axis, higher site, axis), which is zero elsewhere."""
    upper = np.zeros((singles.size + 1,) * 2)
    upper[:-1, :-1] = pairs.reshape(singles.size, -1)
    upper[:-1, -1] = singles.ravel()
    return upper + upper.T + np.eye(len(upper))
