"""Measurement outcomes together with what is needed to interpret them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks import pauli, shadows
from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record

MAX_CELLS = 2_000_000_000
"""Shots times sites. Every task that learns holds the shots in memory, at a byte each."""


class Shots:
    """Independent shots: `outcomes[shot, site]` is an index into the POVM's effects."""

    def __init__(
        self,
        outcomes: ArrayLike,
        povm: POVM | str,
        lattice: Lattice | str = "complete",
        origin: str = "",
    ) -> None:
        self.povm = POVM.named(povm) if isinstance(povm, str) else povm
        if not self.povm.visible_axes:
            raise InputError(
                "This POVM determines none of X, Y and Z, so nothing can be estimated."
            )
        self.outcomes = _checked(np.asarray(outcomes), len(self.povm))
        self.lattice = Lattice.parse(lattice, self.n_sites) if isinstance(lattice, str) else lattice
        if self.lattice.n_sites != self.n_sites:
            raise InputError(f"The lattice {lattice} does not fit shots of {self.n_sites} sites.")
        self.origin = origin
        """How the shots were read or simulated, in a sentence."""

    def __len__(self) -> int:
        return len(self.outcomes)

    def __repr__(self) -> str:
        return f"Shots({len(self):,} of {self.lattice}, {self.povm.name} POVM)"

    @property
    def n_sites(self) -> int:
        return int(self.outcomes.shape[1])

    def expect(self, observable: pauli.Observable) -> Estimate:
        """The direct estimate of a Pauli string, or of a weighted sum of them."""
        return shadows.expect(self.outcomes, self.povm, pauli.parse(observable, self.n_sites))

    def reduced_state(self, sites: Sequence[int]) -> np.ndarray:
        """The direct estimate of a density matrix; `sites[0]` is its most significant bit."""
        shadows.check_subsystem(sites, self.n_sites, self.povm)
        frequencies = shadows.histogram(self.outcomes.T[list(sites)], len(self.povm))
        return pauli.density_matrix(shadows.pauli_expectations(frequencies, self.povm))

    def to_record(self) -> Record:
        record = Record({"origin": self.origin}).add("outcomes", "shot site", self.outcomes)
        return record | self.povm.to_record() | self.lattice.to_record()

    @classmethod
    def from_record(cls, record: Record) -> "Shots":
        povm, lattice = POVM.from_record(record), Lattice.from_record(record)
        return cls(record["outcomes"], povm, lattice, record.attrs["origin"])


def check_size(n_shots: int, n_sites: int) -> None:
    if n_shots * n_sites > MAX_CELLS:
        raise InputError(
            f"{n_shots:,} shots of {n_sites} sites are past the limit of {MAX_CELLS:,} outcomes."
        )


def _checked(outcomes: np.ndarray, n_outcomes: int) -> np.ndarray:
    if outcomes.ndim != 2 or len(outcomes) < 2 or not outcomes.size:
        raise InputError(f"Expected at least two shots, as shots x sites; got {outcomes.shape}.")
    check_size(*outcomes.shape)
    if outcomes.dtype.kind not in "biuf":
        raise InputError(f"Outcomes must be numbers from 0, not of type {outcomes.dtype}.")
    if outcomes.dtype.kind == "f" or outcomes.min() < 0 or outcomes.max() >= n_outcomes:
        for shot, site in np.argwhere(~np.isin(outcomes, np.arange(n_outcomes)))[:1]:
            raise InputError(
                f"Shot {shot}, site {site} holds {outcomes[shot, site]}, but this POVM's outcomes "
                f"are 0 to {n_outcomes - 1}."
            )
    return np.ascontiguousarray(outcomes, dtype=np.uint8)
