"""What a family of local energies provides."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots


class Conditionals(Protocol):
    """A learned model's conditionals. A state is (site, walker) outcomes, as contiguous bytes."""

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        """(outcome, walker): the site's log-probabilities given the others, up to a constant."""


class LocalEnergy(Conditionals, Protocol):
    def sweep(self, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Redraw sites 0, 1, ... of `state` in place, using one uniform number for each entry.

        Returns the (site, outcome, walker) probabilities that each site was drawn from.
        """


class Family(Protocol):
    """A module of `ebm_tasks.energies`. Each takes its own kind of model spec."""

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

    def load(self, model: Record, device: str) -> LocalEnergy: ...
