"""Measurement outcomes together with what is needed to interpret them."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks import observables, pauli, settings, shadows, sources
from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.settings import Design, check_choice
from ebm_tasks.statistic import Statistic

MAX_CELLS = 2_000_000_000
"""Shots times sites. Every task that learns holds the shots in memory, at a byte each."""
_EXTRAS = {"groups": "shot", "probabilities": "shot", "frames": "shot", "axes": "frame site xyz"}


class Shots:
    """`outcomes[shot, site]` is an index into the POVM's effects.

    Shots are independent, unless `groups` says which belong together, as the draws of one Gibbs
    walker do. With `probabilities`, the rows are the exact distribution: infinitely many shots.
    `settings` says how Pauli bases or unitaries were chosen, where that is not to be detected.
    After unitaries, outcomes are bits, measured along `axes[frames[shot], site]`.
    """

    def __init__(
        self,
        outcomes: ArrayLike,
        povm: POVM | str,
        lattice: Lattice | str = "complete",
        origin: str = "",
        *,
        groups: np.ndarray | None = None,
        probabilities: np.ndarray | None = None,
        settings: str | Design = "auto",
        readout: Any = None,
        axes: np.ndarray | None = None,
        frames: np.ndarray | None = None,
    ) -> None:
        self.povm = POVM.named(povm) if isinstance(povm, str) else povm
        if not self.povm.visible_axes:
            raise InputError(
                "This POVM determines none of X, Y and Z, so nothing can be estimated."
            )
        if readout is not None:
            self.povm = self.povm.with_readout(readout)
        self.outcomes = _checked(np.asarray(outcomes), len(self.povm) if axes is None else 2)
        self.axes, self.frames = axes, frames
        self.povm.confusion(self.n_sites)
        self._settings = settings if isinstance(settings, Design) else check_choice(settings)
        self.lattice = Lattice.parse(lattice, self.n_sites) if isinstance(lattice, str) else lattice
        if self.lattice.n_sites != self.n_sites:
            raise InputError(f"The lattice {lattice} does not fit shots of {self.n_sites} sites.")
        self._origin = origin
        self.groups, self.probabilities = groups, probabilities
        for extra in (groups, probabilities):
            if extra is not None and (extra.shape != (len(self),) or not extra.min() >= 0):
                raise InputError("Groups and probabilities need one non-negative entry a shot.")

    @classmethod
    def exact(
        cls, distribution: np.ndarray, povm: POVM, lattice: Lattice, origin: str = ""
    ) -> "Shots":
        """Infinitely many shots, from a distribution with one axis a site."""
        outcomes = np.indices(distribution.shape, np.uint8).reshape(distribution.ndim, -1).T
        return cls(outcomes, povm, lattice, origin, probabilities=distribution.ravel().clip(0))

    @classmethod
    def from_bases(
        cls, bits: ArrayLike, bases: Any, lattice: Lattice | str = "complete", **keywords: Any
    ) -> "Shots":
        """From (shot, site) bits and each shot's letters, such as ``XZY``.

        With one row of bases a setting, `bits` is (setting, shot, site) or a list of tables.
        """
        return cls(sources.pauli_outcomes(bits, bases), "pauli", lattice, **keywords)

    @classmethod
    def from_unitaries(
        cls, bits: ArrayLike, unitaries: Any, lattice: Lattice | str = "complete", **keywords: Any
    ) -> "Shots":
        """From bits and the (shot or setting, site, 2, 2) unitaries applied before measuring Z."""
        outcomes, axes, frames = sources.rotated_outcomes(bits, unitaries)
        return cls(outcomes, "pauli", lattice, axes=axes, frames=frames, **keywords)

    def __len__(self) -> int:
        return len(self.outcomes)

    def __repr__(self) -> str:
        return f"Shots({self.n_measured:,} of {self.lattice}, {self.povm.name} POVM)"

    @property
    def n_sites(self) -> int:
        return int(self.outcomes.shape[1])

    @property
    def n_measured(self) -> float:
        return len(self) if self.probabilities is None else math.inf

    @cached_property
    def mass(self) -> np.ndarray:
        """Each row's weight in an average; their mean is 1."""
        if self.probabilities is None:
            return np.ones(len(self), np.float32)
        return self.probabilities / self.probabilities.mean()

    @cached_property
    def design(self) -> Design:
        if isinstance(self._settings, Design):
            return self._settings
        if self.axes is not None and self.frames is not None:
            return settings.of_axes(self.axes, self.frames, self._settings)
        return settings.of_bases(self.outcomes, self._settings) if self.has_settings else Design()

    @property
    def has_settings(self) -> bool:
        """Whether somebody chose the bases. In draws and exact distributions, chance does."""
        return self.povm.is_pauli and self.groups is None and self.probabilities is None

    @property
    def is_random_povm(self) -> bool:
        """Whether the rows are distributed as outcomes of `povm`."""
        return self.axes is None and self.design.is_uniform and self.design.kind != "random"

    @property
    def origin(self) -> str:
        """How the shots were read or simulated, and how they are treated."""
        notes = [str(self.design) if self.has_settings else "", str(self.povm.readout or "")]
        return " ".join([self._origin, *(n for n in notes if n not in self._origin)]).strip()

    @origin.setter
    def origin(self, text: str) -> None:
        self._origin = text

    @property
    def clusters(self) -> np.ndarray | None:
        """Labels of the shots that vary together: a walker's draws, or a random setting's shots."""
        return self.design.labels if self.design.kind == "random" else self.groups

    def effects(self) -> tuple[np.ndarray, np.ndarray]:
        """(frame, site, outcome, 4) coordinates of the effects, and each shot's frame."""
        if self.axes is None or self.frames is None:
            coordinates = self.povm.site_coordinates(self.n_sites)[None]
            return coordinates.astype(np.float32), np.zeros(len(self), np.int32)
        along_z = 3 * self.povm.site_coordinates(self.n_sites)[:, :2]
        return shadows.turned(along_z.astype(np.float32), self.axes), self.frames

    def folds(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Deal the shots at random into `count` equal folds.

        Clusters stay together, and each setting of a fixed design is spread over the folds.
        """
        if self.clusters is not None:
            labels, clusters = np.unique(self.clusters, return_inverse=True)
            return rng.permutation(len(labels))[clusters] % count
        order = rng.permutation(len(self))
        if (strata := self.design.labels) is None:
            return order % count
        folds, turns = np.empty_like(order), np.arange(len(self)) % count
        # The folds take turns in a random order, so that any few of them meet all settings alike.
        folds[order[np.argsort(strata[order], kind="stable")]] = rng.permutation(count)[turns]
        return folds

    def resample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, site) outcomes of `povm`, drawn from these with replacement."""
        chances = None if self.probabilities is None else self.mass / len(self)
        return self.as_outcomes(rng.choice(len(self), count, p=chances))

    def as_outcomes(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows as outcomes of `povm`: after unitaries, the nearest Pauli outcomes."""
        if self.axes is None or self.frames is None:
            return self.outcomes[rows]
        seen = self.axes[self.frames[rows]] * (1 - 2 * self.outcomes[rows, :, None].view(np.int8))
        return (seen @ self.povm.directions.T.astype(np.float32)).argmax(axis=2).astype(np.uint8)

    def mean(self, values: np.ndarray, bound: float) -> Estimate:
        """The mean of one value a shot, where `bound` is the size of a value."""
        mean = float(values @ self.mass / len(self))
        if self.groups is None:
            squares = np.square(values - mean).sum()
        else:
            squares = np.square(np.bincount(self.groups, values - mean)).sum()
        return Estimate(mean, float(self.standard_error(squares, bound)))

    def standard_error(self, squares: np.ndarray, bound: float | np.ndarray) -> np.ndarray:
        """Of a mean, from the sum of squared deviations of the shots, or of the groups' totals.

        It is never below what one more shot could change: an unseen outcome may still occur.
        """
        units = len(self) if self.groups is None else max(len(np.unique(self.groups)), 2)
        spread = np.sqrt(np.maximum(squares, 0) * units / (units - 1))
        return np.maximum(spread, bound) / self.n_measured

    def direct(self, quantity: observables.Quantity) -> Estimate:
        if isinstance(quantity, Statistic):
            return quantity.of(self)
        return self.mean(*observables.values_and_bound(quantity, self.outcomes, self.povm))

    def expect(self, observable: Any) -> Estimate:
        """The direct estimate of a Pauli string, a weighted sum of them, or a quimb MPO."""
        return self.direct(observables.resolve(observable, self.n_sites, self.povm))

    def fidelity(self, target: Any) -> Estimate:
        """<psi|rho|psi> for ``ghz``, ``ghz-``, a state vector, its .npy file, or a quimb MPS."""
        return self.direct(observables.projector(target, self.n_sites, self.povm))

    def pauli_expectations(self, sites: Sequence[int], power: int = 1) -> np.ndarray:
        """The mean of a power of every string on `sites`, with an axis of I, X, Y, Z for each."""
        shadows.check_subsystem(sites, self.n_sites, self.povm)
        frequencies = shadows.histogram(self.outcomes.T[list(sites)], len(self.povm), self.mass)
        return shadows.pauli_expectations(frequencies, self.povm.duals**power)

    def reduced_state(self, sites: Sequence[int], physical: bool = True) -> np.ndarray:
        """The direct estimate of a density matrix; `sites[0]` is its most significant bit.

        The unbiased estimate may have negative eigenvalues; `physical` gives the nearest state.
        """
        return pauli.density_matrix(self.pauli_expectations(sites), physical)

    def to_record(self) -> Record:
        record = Record({"origin": self.origin}).add("outcomes", "shot site", self.outcomes)
        for name, axes in _EXTRAS.items():
            if (extra := getattr(self, name)) is not None:
                record.add(name, axes, extra)
        return record | self.povm.to_record() | self.lattice.to_record() | self.design.to_record()

    @classmethod
    def from_record(cls, record: Record) -> "Shots":
        return cls(
            record["outcomes"],
            POVM.from_record(record),
            Lattice.from_record(record),
            record.attrs["origin"],
            settings=Design.from_record(record),
            **{name: record.arrays.get(name) for name in _EXTRAS},
        )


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
        for rows in settings.blocks(*outcomes.shape):
            for shot, site in np.argwhere(~np.isin(outcomes[rows], np.arange(n_outcomes)))[:1]:
                raise InputError(
                    f"Shot {rows.start + shot}, site {site} holds {outcomes[rows][shot, site]}, "
                    f"but this POVM's outcomes are 0 to {n_outcomes - 1}."
                )
    return np.ascontiguousarray(outcomes, dtype=np.uint8)
