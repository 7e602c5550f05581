"""Thermodynamic observables of spins that were measured along Z, each per site."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ebm_tasks import hamiltonians, states
from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate
from ebm_tasks.lattice import Lattice
from ebm_tasks.observables import Quantity
from ebm_tasks.povm import POVM
from ebm_tasks.specs.states import IsingSpec, StateSpec
from ebm_tasks.statistic import Statistic

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots

_NAME = re.compile(
    r"(?P<order>magneti[sz]ation|\|m\|)|(?P<energy>energy per site|energy density)|"
    r"(?:(?P<susceptibility>susceptibility)|specific heat|heat capacity)"
    r"(?: (?:at (?:t ?= ?)?|t ?= ?)(?P<temperature>\d+\.?\d*|\.\d+))?"
)
_LISTED_SITES = 20
_CELLS_AT_A_TIME = 2**18


def resolve(asked: str, lattice: Lattice, state: StateSpec | None) -> Quantity | None:
    """None unless `asked` names one of these observables.

    >>> resolve("energy per site", Lattice.parse("chain:2"), None)
    {((0, 2), (1, 2)): -0.5}
    """
    if not (match := _NAME.fullmatch(" ".join(re.split(r"[\s_-]+", asked.strip().lower())))):
        return None
    if match["order"]:
        return Magnetisation(lattice)
    own = states.hamiltonian(state) if state else None
    if not match["susceptibility"] and own is None and lattice.kind == "complete":
        raise InputError(f"The {asked.strip()} needs bonds. Give a lattice, such as grid:4x4.")
    if match["energy"]:
        terms = hamiltonians.tim(lattice, -1, 0) if own is None else own
        return {string: weight / lattice.n_sites for string, weight in terms.items()}
    known = state.temperature if isinstance(state, IsingSpec) else 0
    if not (temperature := float(match["temperature"] or known)):
        raise InputError("Give a positive temperature too, as in 'susceptibility at 2.269'.")
    if match["susceptibility"]:
        return Susceptibility(lattice, temperature)
    if own not in (None, hamiltonians.tim(lattice, -1, 0)):
        raise InputError("The specific heat is that of the classical Ising ferromagnet alone.")
    return SpecificHeat(lattice, temperature)


def require_spins(povm: POVM) -> None:
    if len(povm) != 2 or povm.visible_axes != (hamiltonians.Z,):
        raise InputError(f"This needs shots in the computational basis, not {povm.name} ones.")


@dataclass(frozen=True)
class Thermodynamic(Statistic):
    """A function of the means of x and x^2, where x is |M| or the energy of the whole lattice."""

    lattice: Lattice
    temperature: float = 1.0

    @abstractmethod
    def from_moments(self, first: float, second: float) -> tuple[float, tuple[float, float]]:
        """The value, and its derivatives by the two means."""

    def powers(self, spins: np.ndarray) -> np.ndarray:
        """(2, shot): unbiased values of x and x^2, from (shot, site) duals of Z."""
        n = self.lattice.n_sites
        sizes = np.abs(np.arange(-n, n + 1, 2.0)) ** [[1], [2]]
        if np.allclose(np.abs(spins), 1):
            return sizes[:, (spins > 0).sum(axis=1)]
        # With readout errors, a shot stands for a quasi-distribution of the number of up spins.
        counts = np.eye(n + 1, 1).repeat(len(spins), axis=1)
        for site, up in enumerate((1 + spins.T) / 2):
            moved = counts[: site + 1] * up
            counts[: site + 1] -= moved
            counts[1 : site + 2] += moved
        return sizes @ counts

    def known_moments(self, state: states.IsingState) -> np.ndarray:
        return state.moments[0]

    def of(self, shots: "Shots") -> Estimate:
        require_spins(shots.povm)
        duals = shots.povm.site_duals(shots.n_sites)[..., 3]
        sites = np.arange(shots.n_sites)
        parts = np.array_split(shots.outcomes, 1 + shots.outcomes.size // _CELLS_AT_A_TIME)
        powers = np.hstack([self.powers(duals[sites, part]) for part in parts])
        value, slopes = self.from_moments(*powers @ shots.mass / len(shots))
        # The error is at least what one more shot would do that differs in one spin.
        near = self.powers(1 - 2 * np.eye(2, shots.n_sites, -1))
        deviations = slopes @ (powers - powers.mean(axis=1, keepdims=True))
        return Estimate(float(value), shots.mean(deviations, np.ptp(slopes @ near)).error)

    def exact(self, state: states.State) -> float | None:
        if isinstance(state, states.IsingState):
            return float(self.from_moments(*self.known_moments(state))[0])
        if state.n_sites > _LISTED_SITES:
            return None
        try:
            chances = state.probabilities(POVM.named("computational"))
        except InputError:
            return None
        spins = 1 - 2 * np.indices(chances.shape, np.int8).reshape(state.n_sites, -1).T
        return float(self.from_moments(*self.powers(spins) @ chances.ravel())[0])


class Magnetisation(Thermodynamic):
    """<|M|> / N."""

    def from_moments(self, first: float, second: float) -> tuple[float, tuple[float, float]]:
        return first / self.lattice.n_sites, (1 / self.lattice.n_sites, 0)


class Susceptibility(Thermodynamic):
    """(<M^2> - <|M|>^2) / (N T)."""

    def from_moments(self, first: float, second: float) -> tuple[float, tuple[float, float]]:
        return _variance(first, second, self.lattice.n_sites * self.temperature)


class SpecificHeat(Thermodynamic):
    """(<E^2> - <E>^2) / (N T^2), with E = -sum over bonds of Z Z."""

    def from_moments(self, first: float, second: float) -> tuple[float, tuple[float, float]]:
        return _variance(first, second, self.lattice.n_sites * self.temperature**2)

    def powers(self, spins: np.ndarray) -> np.ndarray:
        bonds = (self.lattice.distances == 1).astype(np.float32)
        fields = spins @ bonds
        energy = -np.einsum("ks,ks->k", fields, spins) / 2
        # Z^2 is 1, but the square of a dual that undoes readout errors is larger.
        excess = np.square(spins, dtype=np.float32) - 1
        repeats = np.einsum("ks,ks->k", excess, fields**2 - excess @ bonds / 2)
        return np.array([energy, energy**2 - repeats], float)

    def known_moments(self, state: states.IsingState) -> np.ndarray:
        return state.moments[1]


def _variance(first: float, second: float, unit: float) -> tuple[float, tuple[float, float]]:
    return max(second - first**2, 0) / unit, (-2 * first / unit, 1 / unit)
