"""Measurement outcomes together with what is needed to interpret them."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks import direct, magnetism, observables, pauli, settings, shadows, sources, subsystems
from ebm_tasks.constructors import Constructors
from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.purity import Purity, Renyi2
from ebm_tasks.record import Record
from ebm_tasks.settings import Design, check_choice
from ebm_tasks.sources import MAX_CELLS, check_size

if TYPE_CHECKING:
    from ebm_tasks.pair_table import DirectTable

__all__ = ["MAX_CELLS", "Shots", "check_size"]
_EXTRAS = {"groups": "shot", "probabilities": "shot", "frames": "shot", "axes": "frame site xyz"}


class Shots(Constructors):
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
        self.outcomes = sources.checked(np.asarray(outcomes), len(self.povm) if axes is None else 2)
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

    def suits_shadows(self, weight: int) -> bool:
        """For strings of so many sites: whether shadows are unbiased and their errors sound."""
        design = self.design
        if design.kind == "independent" or not design.is_uniform:
            return design.is_uniform
        return design.kind == "random" and (
            self.axes is not None or design.meets(weight, self.n_sites)
        )

    @cached_property
    def duals(self) -> np.ndarray:
        """(site, outcome, 4): those of the POVM, with bases weighted by their rates."""
        duals = self.povm.site_duals(self.n_sites)
        if self.design.rates is not None:
            duals[..., 1:] /= 3 * self.design.rates.repeat(2, axis=1)[..., None]
        return duals

    @cached_property
    def signs(self) -> np.ndarray:
        """(site, bit): +1 and -1, corrected for readout errors."""
        return self.povm.site_duals(self.n_sites)[:, :2, 3] / 3

    def dual_values(self, site: int, rows: np.ndarray) -> np.ndarray:
        """(row, 4): what these shots say of I, X, Y and Z at one site."""
        values = self.duals[site].take(self.outcomes[rows, site], axis=0)
        if self.axes is not None and self.frames is not None:
            values[:, 1:] = values[:, 3:] * self.axes[self.frames[rows], site]
        return values

    def changed(self, rows: np.ndarray | None = None, povm: POVM | None = None) -> "Shots":
        """Some of the rows, or the same ones read through another POVM."""
        kept = slice(None) if rows is None else rows
        extras = {name: getattr(self, name) for name in _EXTRAS}
        extras |= {k: v[kept] for k, v in extras.items() if v is not None and _EXTRAS[k] == "shot"}
        if rows is not None and self.axes is not None:
            used, extras["frames"] = np.unique(extras["frames"], return_inverse=True)
            extras["axes"] = self.axes[used]
        design = self.design if rows is None else self.design.of_rows(rows)
        return Shots(
            self.outcomes[kept],
            povm or self.povm,
            self.lattice,
            self._origin,
            settings=design,
            **extras,
        )

    def recalibrated(self) -> Iterator["Shots"]:
        """These shots as other calibrations of the readout would have read them."""
        for readout in self.povm.readout.recalibrations() if self.povm.readout else ():
            yield self.changed(povm=self.povm.with_readout(readout))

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
        return settings.folds(len(self), count, rng, self.clusters, self.design.labels)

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
        deviations, strata = values - mean, self.design.labels
        if self.clusters is not None:
            deviations = np.bincount(self.clusters, deviations)
        elif (
            strata is not None and self.design.is_uniform and (sizes := np.bincount(strata)[0]) > 1
        ):
            deviations -= (np.bincount(strata, deviations) / sizes)[strata]
            deviations *= math.sqrt(sizes / (sizes - 1))
        return Estimate(mean, float(self.standard_error(deviations @ deviations, bound)))

    def standard_error(self, squares: np.ndarray, bound: float | np.ndarray) -> np.ndarray:
        """Of a mean, from the sum of squared deviations of the shots, or of the clusters' totals.

        It is never below what one more shot could change: an unseen outcome may still occur.
        """
        clusters = self.clusters
        units = len(self) if clusters is None else max(np.count_nonzero(np.bincount(clusters)), 2)
        spread = np.sqrt(np.maximum(squares, 0) * units / (units - 1))
        return np.maximum(spread, bound) / self.n_measured

    def direct(self, quantity: observables.Quantity) -> Estimate:
        return direct.estimate(self, quantity)

    def require_determined(self, quantity: observables.Quantity) -> None:
        """Refuse, by name, what the measured settings do not determine."""
        if self.has_settings and (isinstance(quantity, dict) or not self.suits_shadows(2)):
            direct.sampled(self, quantity)

    def expect(self, observable: Any) -> Estimate:
        """The direct estimate of Pauli strings, a quimb MPO, or a name such as ``purity 0 1``."""
        if isinstance(observable, str):
            observable = magnetism.resolve(observable, self.lattice, None) or observable
            if isinstance(observable, dict):
                return self.direct(observable)
        return self.direct(observables.resolve(observable, self.n_sites, self.povm))

    def purity(self, sites: Sequence[int]) -> Estimate:
        """Tr rho^2 of a subsystem, unbiased."""
        shadows.check_subsystem(sites, self.n_sites, self.povm, self.n_sites)
        return self.direct(Purity(tuple(sites)))

    def renyi2(self, sites: Sequence[int]) -> Estimate:
        """-log2 of the purity."""
        purity = self.purity(sites)
        return Renyi2(tuple(sites)).from_purity(purity)

    def pair_table(self) -> "DirectTable":
        """Every one- and two-site string."""
        return self._pair_table

    @cached_property
    def _pair_table(self) -> "DirectTable":
        from ebm_tasks.pair_table import DirectTable

        return DirectTable.of(self)

    def drift(self) -> dict[str, Any] | None:
        """The largest change between the first and the second half. None if the rows are sorted."""
        from ebm_tasks import drift

        return drift.between_halves(self)

    def fidelity(self, target: Any) -> Estimate:
        """<psi|rho|psi> for ``ghz``, ``ghz-``, a state vector, its .npy file, or a quimb MPS."""
        return self.direct(observables.projector(target, self.n_sites, self.povm))

    def pauli_expectations(self, sites: Sequence[int], power: int = 1) -> np.ndarray:
        """Every string on `sites`, with an axis of I, X, Y, Z for each.

        With `power` 2, a bound on each one's variance, times the number of shots.
        """
        return subsystems.pauli_expectations(self, sites, power)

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
