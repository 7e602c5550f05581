"""Single-qubit measurements and their dual operators."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks import seeds
from ebm_tasks.designs.readout import Readout
from ebm_tasks.errors import InputError
from ebm_tasks.pauli import LETTERS, MATRICES, PauliString, name_of
from ebm_tasks.record import Record

MAX_OUTCOMES = 32
_TOLERANCE = 1e-4  # admits effects typed to five decimals

_X, _Y, _Z = np.eye(3)
_TRIPOD = [
    np.sqrt(8 / 9) * (np.cos(angle) * _X + np.sin(angle) * _Y) - _Z / 3
    for angle in 2 * np.pi * np.arange(3) / 3
]
_DIRECTIONS = {
    "computational": {"0": _Z, "1": -_Z},
    "tetrahedral": dict(zip("0123", [_Z, *_TRIPOD], strict=True)),
    "pauli": {"Z+": _Z, "Z-": -_Z, "X+": _X, "X-": -_X, "Y+": _Y, "Y-": -_Y},
}
NAMES = (*_DIRECTIONS, "rotated-tetrahedral")


class POVM:
    """The effects M_a, one 2 x 2 matrix an outcome, with which every qubit is measured.

    With `readout`, a wrong outcome is sometimes reported. Only the `site_` methods allow for that.
    """

    def __init__(
        self, effects: ArrayLike, name: str = "custom", readout: Readout | None = None
    ) -> None:
        self.effects = _checked(np.asarray(effects))
        self.name, self.readout = name, readout
        self.labels = tuple(_DIRECTIONS.get(name) or map(str, range(len(self.effects))))

    @classmethod
    def named(cls, name: str, seed: int | None = None) -> "POVM":
        """One of `NAMES`; `seed` chooses the rotation of ``rotated-tetrahedral``."""
        name = name.strip().lower()
        if name == "rotated-tetrahedral":
            if seed is None:
                raise InputError(
                    "The name rotated-tetrahedral does not say which rotation was measured. "
                    "Give the effects instead."
                )
            quaternion = seeds.stream(seed, "rotation").normal(size=4) * [1, 1j, 1j, 1j]
            haar = np.tensordot(quaternion / np.linalg.norm(quaternion), MATRICES, 1)
            return cls(haar @ cls.named("tetrahedral").effects @ haar.conj().T, name)
        if name not in _DIRECTIONS:
            raise InputError(f"Unknown POVM {name!r}. Choose from {', '.join(NAMES)}.")
        directions = np.array(list(_DIRECTIONS[name].values()))
        return cls(
            (MATRICES[0] + np.tensordot(directions, MATRICES[1:], 1)) / len(directions), name
        )

    def __len__(self) -> int:
        return len(self.effects)

    def __repr__(self) -> str:
        return f"POVM({self.name}, {len(self)} outcomes)"

    @cached_property
    def coordinates(self) -> np.ndarray:
        """(outcome, 4): the probability of each outcome is this times (1, <X>, <Y>, <Z>)."""
        return np.einsum("aij,pji->ap", self.effects, MATRICES).real / 2

    @cached_property
    def directions(self) -> np.ndarray:
        """(outcome, component): the effects' Bloch vectors, in as many dimensions as they span."""
        vectors = self.coordinates[:, 1:] / self.coordinates[:, :1]
        _, sizes, axes = np.linalg.svd(vectors)
        rank = int((sizes > _TOLERANCE).sum())
        return vectors if rank == 3 else vectors @ axes[:rank].T

    @cached_property
    def duals(self) -> np.ndarray:
        """(outcome, 4): Tr(D_a P) for P = I, X, Y, Z, whose mean over shots is <P>.

        Of an overcomplete POVM's duals, these have the least variance on the maximally mixed state.
        """
        weights = self.coordinates[:, :1] ** -0.5
        return weights * np.linalg.pinv(weights * self.coordinates, rcond=_TOLERANCE).T

    @cached_property
    def is_pauli(self) -> bool:
        return len(self) == 6 and np.allclose(self.effects, self.named("pauli").effects, atol=1e-4)

    def with_readout(self, rates: Any) -> "POVM":
        """With these readout errors: see `Readout.parse`. None or 0 for none."""
        if rates is not None and not isinstance(rates, Readout):
            rates = Readout.parse(rates, len(self), self.is_pauli or len(self) == 2)
            rates = None if (rates.confusion.diagonal(axis1=1, axis2=2) == 1).all() else rates
        if rates and rates.confusion.shape[1] != (2 if self.is_pauli else len(self)):
            raise InputError(f"The {self.name} POVM needs a confusion matrix of its outcomes.")
        return POVM(self.effects, self.name, rates)

    def confusion(self, n_sites: int) -> np.ndarray:
        """(site, reported, true)"""
        return (self.readout or Readout(np.eye(len(self))[None])).matrices(n_sites, len(self))

    def site_coordinates(self, n_sites: int) -> np.ndarray:
        """(site, outcome, 4): the `coordinates` of the reported outcomes."""
        return self.confusion(n_sites) @ self.coordinates

    def site_duals(self, n_sites: int) -> np.ndarray:
        """(site, outcome, 4): `duals` whose means describe the state before readout."""
        self.confusion(n_sites)  # refuses the errors of another number of sites
        return np.array(np.broadcast_to(self._corrected, (n_sites, len(self), 4)))

    def duals_at(self, site: int) -> np.ndarray:
        return self._corrected[site % len(self._corrected)]

    @cached_property
    def _corrected(self) -> np.ndarray:
        confusion = self.confusion(len(self.readout.confusion) if self.readout else 1)
        return np.linalg.inv(confusion).swapaxes(1, 2) @ self.duals

    def misread(self, outcomes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Add the readout errors to true (shot, site) outcomes, in place."""
        if self.readout:
            for column, chances in zip(outcomes.T, self.confusion(outcomes.shape[1]), strict=True):
                limits = chances.cumsum(axis=0)[:-1].take(column, axis=1)
                column[:] = (rng.random(len(column)) >= limits).sum(axis=0)
        return outcomes

    def misread_distribution(self, distribution: np.ndarray) -> np.ndarray:
        """Add the readout errors to a distribution with one axis a site."""
        for chances in self.confusion(distribution.ndim) if self.readout else ():
            distribution = np.tensordot(distribution, chances, axes=(0, 1))
        return distribution

    @cached_property
    def visible_axes(self) -> tuple[int, ...]:
        """The axes whose Pauli operator lies in the span of the effects."""
        misses = np.abs(self.duals.T @ self.coordinates - np.eye(4)).max(axis=1)
        return tuple(np.flatnonzero(misses[1:] < _TOLERANCE).tolist())

    def require_visible(self, strings: Iterable[PauliString]) -> None:
        for string in strings:
            for _, axis in string:
                if axis not in self.visible_axes:
                    seen = " and ".join(LETTERS[axis] for axis in self.visible_axes)
                    raise InputError(
                        f"{name_of(string)} cannot be estimated: shots of the {self.name} POVM "
                        f"do not determine {LETTERS[axis]}, only {seen}."
                    )

    def to_record(self) -> Record:
        record = Record({"povm": self.name}).add("effects", "outcome row column", self.effects)
        return record | self.readout.to_record() if self.readout else record

    @classmethod
    def from_record(cls, record: Record) -> "POVM":
        return cls(record["effects"], record.attrs["povm"], Readout.from_record(record))


def _checked(effects: np.ndarray) -> np.ndarray:
    if effects.shape[1:] != (2, 2) or not 2 <= len(effects) <= MAX_OUTCOMES:
        raise InputError(
            f"A POVM is 2 to {MAX_OUTCOMES} effects, an array of shape (outcomes, 2, 2), "
            f"not {effects.shape}."
        )
    if effects.dtype.kind not in "iufc" or not np.isfinite(effects).all():
        raise InputError("The effects of a POVM must be finite numbers.")
    for outcome, effect in enumerate(effects):
        low, high = np.linalg.eigvalsh(effect)
        if np.abs(effect - effect.conj().T).max() > _TOLERANCE or low < -_TOLERANCE or high <= 0:
            raise InputError(f"Effect {outcome} must be Hermitian, positive and not zero.")
    if np.abs(effects.sum(axis=0) - np.eye(2)).max() > _TOLERANCE:
        raise InputError(f"The effects sum to {effects.sum(axis=0).tolist()}, not to the identity.")
    return effects.astype(complex)
