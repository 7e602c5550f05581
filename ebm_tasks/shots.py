"""Shots as users hold them, with their direct estimates."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ebm_tasks import magnetism, observables, pauli
from ebm_tasks.constructors import Constructors
from ebm_tasks.designs.sources import MAX_CELLS, check_size
from ebm_tasks.direct import estimation, shadows, subsystems
from ebm_tasks.direct.purity import Purity, Renyi2
from ebm_tasks.estimate import Estimate
from ebm_tasks.paging import blocks

if TYPE_CHECKING:
    from ebm_tasks.direct.pair_table import DirectTable

__all__ = ["MAX_CELLS", "Shots", "check_size"]


class Shots(Constructors):
    """`Measurements`, and what can be estimated from them without a model."""

    def suits_shadows(self, weight: int) -> bool:
        """For strings of so many sites: whether shadows are unbiased and their errors sound."""
        design = self.design
        if design.kind == "independent" or not design.is_uniform:
            return design.is_uniform
        if design.kind != "random":
            return False
        if self.axes is not None:
            return not design.suits_a_fit(weight)
        return design.meets(weight, self.n_sites)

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

    def recalibrated(self) -> Iterator[Self]:
        """These shots as other calibrations of the readout would have read them."""
        for readout in self.povm.readout.recalibrations() if self.povm.readout else ():
            yield self.changed(povm=self.povm.with_readout(readout))

    def mean(self, values: np.ndarray, bound: float) -> Estimate:
        """The mean of one value a shot, where `bound` is the size of a value.

        Its error is never below what one more shot could change: an unseen outcome may still occur.
        """
        mean = float(sum(values[rows] @ self.mass[rows] for rows in blocks(values)) / len(self))
        deviations: Iterable[np.ndarray] = (values[rows] - mean for rows in blocks(values))
        units, means, strata = len(self), 1, self.design.labels
        if self.clusters is not None:
            deviations = [np.bincount(self.clusters, values - mean)]
            units = max(int(np.count_nonzero(np.bincount(self.clusters))), 2)
        elif self.design.is_uniform and strata is not None and strata.max() + 1 < len(self):
            sizes = np.bincount(strata)
            deviations, means = [values - (np.bincount(strata, values) / sizes)[strata]], len(sizes)
        spread = math.sqrt(sum(part @ part for part in deviations) * units / (units - means))
        return Estimate(mean, float(max(spread, shadows.reach(bound, mean)) / self.n_measured))

    def direct(self, quantity: observables.Quantity) -> Estimate:
        return estimation.estimate(self, quantity)

    def require_determined(self, quantity: observables.Quantity) -> None:
        """Refuse, by name, what the measured settings do not determine."""
        if self.has_settings and (isinstance(quantity, dict) or not self.suits_shadows(2)):
            estimation.sampled(self, quantity)

    def expect(self, observable: Any) -> Estimate:
        """The direct estimate of Pauli strings, a quimb MPO, or a name such as ``purity 0 1``."""
        if isinstance(observable, str):
            observable = magnetism.resolve(observable, self.lattice, None) or observable
            if isinstance(observable, dict):
                return self.direct(observable)
        return self.direct(observables.resolve(observable, self.n_sites, self.povm))

    def fidelity(self, target: Any) -> Estimate:
        """<psi|rho|psi> for ``ghz``, ``ghz-``, a state vector, its .npy file, or a quimb MPS."""
        return self.direct(observables.projector(target, self.n_sites, self.povm))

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
        from ebm_tasks.direct.pair_table import DirectTable

        return DirectTable.of(self)

    def drift(self) -> dict[str, Any] | None:
        """The largest change between the first and the second half. None if the rows are sorted."""
        from ebm_tasks.direct import drift

        return drift.between_halves(self)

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
