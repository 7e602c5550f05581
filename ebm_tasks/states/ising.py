"""The classical Ising ferromagnet, H = -sum over bonds of Z Z, as a diagonal thermal state."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.hamiltonians import Z
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record, padded
from ebm_tasks.states import monte_carlo
from ebm_tasks.states.base import Diagnostics, check_enumerable, moments_from
from ebm_tasks.states.transfer import Transfer

_LISTED_SITES = 20
_REFERENCE_RUNS, _REFERENCE_SWEEPS = 16, 50_000


@dataclass(frozen=True, eq=False, repr=False)
class IsingState:
    lattice: Lattice
    beta: float
    correlations: np.ndarray
    """(site, site): Z Z."""
    moments: np.ndarray
    """(|M| and E, first and second power), of the whole lattice."""
    diagnostics: Diagnostics

    @classmethod
    def tuned(cls, lattice: Lattice, beta: float) -> "IsingState":
        walk = _walk(lattice, beta)
        bonds = (lattice.distances == 1).astype(np.float32)
        stride, thinning = monte_carlo.thinning(walk, np.triu(bonds))
        diagnostics = {"method": "Metropolis and cluster updates", **thinning}
        if Transfer.fits(lattice):
            exact = Transfer(lattice, beta)
            diagnostics["reference"] = "transfer matrix"
            return cls(lattice, beta, exact.correlations(), exact.moments(), diagnostics)
        pairs, precision = monte_carlo.reference(walk, bonds.sum(), bonds, lattice, stride)
        diagnostics |= {"reference": "Monte Carlo", **precision}
        return cls(lattice, beta, pairs, _sampled_moments(walk, bonds, stride), diagnostics)

    def __repr__(self) -> str:
        return f"IsingState({self.lattice}, T = {1 / self.beta:g})"

    @property
    def n_sites(self) -> int:
        return self.lattice.n_sites

    def measure(self, povm: POVM, n_shots: int, rng: np.random.Generator) -> np.ndarray:
        walk = _walk(self.lattice, self.beta)
        return monte_carlo.measured(walk, self.diagnostics, povm, n_shots, rng)

    def pair_moments(self) -> np.ndarray:
        pairs = np.zeros((self.n_sites, 3) * 2)
        pairs[:, Z, :, Z] = np.triu(self.correlations, 1)
        return moments_from(np.zeros((self.n_sites, 3)), pairs)

    def expect(self, terms: PauliSum) -> float | None:
        total = terms.get((), 0.0)
        for string, weight in terms.items():
            sites = [site for site, _ in string]
            if not sites or len(sites) % 2 or any(axis != Z for _, axis in string):
                continue
            if len(sites) == 2:
                total += weight * self.correlations[*sites]
            elif self.n_sites <= _LISTED_SITES:
                spins = self._spins()
                total += weight * np.sum(self._chances() * math.prod(spins[s] for s in sites))
            else:
                return None
        return float(total)

    def probabilities(self, povm: POVM) -> np.ndarray:
        check_enumerable(self.n_sites, povm)
        chances = self._chances()
        for _ in range(self.n_sites):
            chances = np.tensordot(chances, povm.effects.diagonal(axis1=1, axis2=2).real, (0, 1))
        return chances

    def _spins(self) -> tuple[np.ndarray, ...]:
        return np.ix_(*[np.array([1, -1], np.int16)] * self.n_sites)

    def _chances(self) -> np.ndarray:
        spins = self._spins()
        broken = np.zeros((2,) * self.n_sites, np.int16)
        for low, high in self.lattice.edges:
            broken += spins[low] != spins[high]
        weights = np.exp(-2 * self.beta * broken)
        return weights / weights.sum()

    def to_record(self) -> Record:
        record = Record({"form": "ising", "beta": self.beta, "diagnostics": self.diagnostics})
        record.add("correlations", "site other", self.correlations)
        return record.add("moments", "quantity power", self.moments) | self.lattice.to_record()

    @classmethod
    def from_record(cls, record: Record) -> "IsingState":
        return cls(
            Lattice.from_record(record),
            record.attrs["beta"],
            record["correlations"],
            record["moments"],
            record.attrs["diagnostics"],
        )


def _sampled_moments(walk: monte_carlo.Walk, bonds: np.ndarray, stride: int) -> np.ndarray:
    rng = seeds.stream(0, "moments")
    runs = []
    for _ in range(_REFERENCE_RUNS):
        bits, _ = walk(monte_carlo.BURN_IN * stride, _REFERENCE_SWEEPS, 1, rng)
        spins = 1 - 2 * bits.astype(np.float32)
        magnetisation = np.abs(spins.sum(axis=1))
        energy = -np.sum(spins @ bonds * spins, axis=1) / 2
        both = np.array([magnetisation, energy], float)
        runs.append(np.stack([both, both**2], axis=1).mean(axis=-1))
    return np.mean(runs, axis=0)


def _walk(lattice: Lattice, beta: float) -> monte_carlo.Walk:
    from ebm_tasks.states.ising_walk import walk

    neighbours = padded([np.flatnonzero(row == 1) for row in lattice.distances], lattice.n_sites)
    edges = np.array(lattice.edges, np.uint32).reshape(-1, 2)
    return partial(walk, edges, neighbours.astype(np.uint32), float(beta))
