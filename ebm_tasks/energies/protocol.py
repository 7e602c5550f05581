"""What a family of models provides."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.rows import Rows
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots


@runtime_checkable
class Conditionals(Protocol):
    """A learned model's conditionals. A state is (site, walker) outcomes, as contiguous bytes."""

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        """(outcome, walker): the site's log-probabilities given the others, up to a constant."""


class LocalEnergy(Conditionals, Protocol):
    def sweep(self, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Redraw sites 0, 1, ... of `state` in place, using one uniform number for each entry.

        Returns the (site, outcome, walker) probabilities that each site was drawn from.
        """


@runtime_checkable
class Machine(Protocol):
    """A Born machine: a normalised distribution, which is sampled with no Markov chain."""

    def draw(self, count: int, rng: np.random.Generator, fixed: Mapping[int, int]) -> np.ndarray:
        """Independent (site, draw) outcomes, given the outcomes of the `fixed` sites."""

    def log_probabilities(self, state: np.ndarray) -> np.ndarray:
        """Of each column of (site, draw) outcomes."""

    def pair_moments(self) -> np.ndarray | None:
        """Exact, in the layout of `PairTable`; None where draws are cheaper."""

    def expect(self, terms: PauliSum) -> float | None:
        """Exact; None where draws are cheaper."""


class Family(Protocol):
    """A module of `ebm_tasks.energies` or `ebm_tasks.born`. Each takes its own kind of spec."""

    def check(self, spec: Any, povm: POVM, lattice: Lattice) -> None:
        """Refuse, before any work starts, what cannot be learned."""

    def fit_shared(self, shots: Shots, spec: Any, seed: int, device: str, candidate: str) -> Record:
        """Whatever the spins have in common, for one of the spec's `candidates`."""

    def fit_spins(
        self, shots: Shots, spec: Any, seed: int, device: str, shared: Record, sites: Sequence[int]
    ) -> list[Record]:
        """One record a site, which does not depend on the other `sites`.

        Needed only where the spec `fits_each_spin`.
        """

    def combine(self, shots: Shots, spec: Any, shared: Record, spins: Sequence[Record]) -> Record:
        """The model. Its attribute ``learning`` holds facts for the summary."""

    def refit(
        self, shots: Shots, spec: Any, seed: int, device: str, model: Record, rows: Rows
    ) -> Record:
        """The arrays of `model` that change, shapes kept, when it is fitted on to `rows` alone.

        The rows are half of the shots, so the scatter of refits is the noise that shots leave.
        Needed only where the spec `refits_in_tasks`.
        """

    def load(self, model: Record, device: str) -> LocalEnergy | Machine: ...
