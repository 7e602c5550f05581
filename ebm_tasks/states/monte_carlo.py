"""Thermal states of the transverse-field Ising model on any lattice, in the computational basis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.errors import InputError, TomographyError
from ebm_tasks.hamiltonians import Z, couplings_of
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.states.base import Diagnostics, moments_from

MAX_EVENTS = 20_000
"""In a sweep: beta times the sum of 2 |J| and |g|."""
MAX_THINNING = 256
MAX_CORRELATION = 0.02
"""Between successive shots, which leaves 96% of them effective."""
_CHAINS = 16
_PILOT = 4096  # samples of each chain, from which the thinning is found
_LAGS = 32
BURN_IN = 100  # in shots
_REFERENCE_EVENTS = 4e6  # in one chain
_REFERENCE_ERROR = 3e-4

Walk = Callable[[int, int, int, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""From the burn-in, count and stride of sweeps to (sweep, site) bits and their clusters."""


@dataclass(frozen=True, eq=False, repr=False)
class MonteCarloState:
    strengths: np.ndarray
    """(site, site): beta J above the diagonal, and beta g on it."""
    correlations: np.ndarray
    """(site, site): Z Z from a long run of its own; diagnostics hold its error."""
    diagnostics: Diagnostics

    @classmethod
    def tuned(cls, terms: PauliSum, lattice: Lattice, beta: float) -> "MonteCarloState":
        strengths = beta * couplings_of(terms, lattice.n_sites)
        walk = _walk(strengths)
        events = np.abs(strengths + np.triu(strengths, 1)).sum()
        stride, thinned = thinning(walk, np.triu(strengths, 1))
        correlations, precision = reference(walk, events, strengths + strengths.T, lattice, stride)
        diagnostics = {"method": "quantum Monte Carlo", **thinned, **precision}
        return cls(strengths, correlations, diagnostics)

    def __repr__(self) -> str:
        return f"MonteCarloState({self.n_sites} sites)"

    @property
    def n_sites(self) -> int:
        return len(self.strengths)

    def measure(self, povm: POVM, n_shots: int, rng: np.random.Generator) -> np.ndarray:
        if not is_diagonal(povm):
            raise InputError("Monte Carlo states are measured in the computational basis only.")
        return measured(_walk(self.strengths), self.diagnostics, povm, n_shots, rng)

    def pair_moments(self) -> np.ndarray:
        n = self.n_sites
        singles, pairs = np.full((n, 3), np.nan), np.zeros((n, 3, n, 3))
        low, high = np.triu_indices(n, 1)
        pairs[low, :, high] = np.nan
        pairs[low, Z, high, Z] = self.correlations[low, high]
        singles[:, Z] = 0
        return moments_from(singles, pairs)

    def expect(self, terms: PauliSum) -> float | None:
        if any(len(string) > 2 or any(axis != Z for _, axis in string) for string in terms):
            return None
        pairs = sum(w * self.correlations[s[0][0], s[1][0]] for s, w in terms.items() if len(s) > 1)
        return float(pairs + terms.get((), 0.0))

    def probabilities(self, povm: POVM) -> np.ndarray:
        raise InputError("A Monte Carlo state has no exact distribution. Take 12 sites or fewer.")

    def to_record(self) -> Record:
        record = Record({"form": "monte carlo", "diagnostics": self.diagnostics})
        record.add("strengths", "site other", self.strengths)
        return record.add("correlations", "site other", self.correlations)

    @classmethod
    def from_record(cls, record: Record) -> "MonteCarloState":
        return cls(record["strengths"], record["correlations"], record.attrs["diagnostics"])


def is_diagonal(povm: POVM) -> bool:
    return bool(np.abs(povm.effects[:, 0, 1]).max() < 1e-12)


def _walk(strengths: np.ndarray) -> Walk:
    from ebm_tasks.states.world_lines import Events, walk

    return partial(walk, Events.of(strengths), len(strengths))


def measured(
    walk: Walk, thinned: Diagnostics, povm: POVM, n_shots: int, rng: np.random.Generator
) -> np.ndarray:
    """(shot, site): the POVM's outcomes on the basis states that the walk visits."""
    stride = thinned["sweeps_between_shots"]
    bits, _ = walk(BURN_IN * stride, n_shots, stride, rng)
    outcomes, uniforms = np.zeros_like(bits), rng.random(bits.shape)
    for threshold in povm.effects.diagonal(axis1=1, axis2=2).real.cumsum(axis=0)[:-1]:
        outcomes += uniforms >= threshold[bits]
    return outcomes


def thinning(walk: Walk, couplings: np.ndarray) -> tuple[int, Diagnostics]:
    """The fewest sweeps that make shots as good as independent, and the correlation left."""
    for stride in 1, MAX_THINNING // _LAGS:
        rng = seeds.stream(0, "pilot", stride)
        chains = [walk(10 * _LAGS * stride, _PILOT, stride, rng) for _ in range(_CHAINS)]
        spins = 1 - 2 * np.array([bits for bits, _ in chains], dtype=np.float32)
        # Centred on the mean of all chains, so that one that is stuck never seems to forget.
        series = [each - each.mean(axis=(0, 1)) for each in _slow_series(spins, couplings)]
        for lag in range(1, _LAGS + 1):
            recalled = max(
                float(np.mean(each[:, lag:] * each[:, :-lag]) / (np.mean(each**2) + 1e-9))
                for each in series
            )
            if recalled < MAX_CORRELATION:
                sweeps = lag * stride
                return sweeps, {"sweeps_between_shots": sweeps, "shot_autocorrelation": recalled}
    raise TomographyError(
        f"Monte Carlo shots are still correlated ({recalled:.2f}) after {MAX_THINNING} sweeps, as "
        "happens with frustrated couplings when it is cold. Lower beta, or take 12 sites or fewer."
    )


def _slow_series(spins: np.ndarray, couplings: np.ndarray) -> list[np.ndarray]:
    """Each (chain, sweep, part): the Ising energy, every bond, and the largest order parameters."""
    low, high = np.nonzero(couplings)
    strongest = np.argsort(-np.abs(couplings[low, high]), kind="stable")[:512]
    bonds = spins[..., low[strongest]] * spins[..., high[strongest]]
    energy = np.sum(spins @ couplings.astype(np.float32) * spins, axis=-1, keepdims=True)
    flat = spins.reshape(-1, len(couplings))
    modes = np.linalg.eigh(flat.T @ flat).eigenvectors.T[-3:]
    series = [energy, bonds, *((spins @ mode[:, None]) ** 2 for mode in modes)]
    return [each for each in series if each.size]


def reference(
    walk: Walk, events: float, strengths: np.ndarray, lattice: Lattice, between_shots: int
) -> tuple[np.ndarray, Diagnostics]:
    """Z Z by the improved estimator, from independent chains until it is precise or costs much."""
    from ebm_tasks.states.world_lines import improved_correlations

    rng = seeds.stream(0, "reference")
    runs = []
    stride = math.ceil(between_shots / 8)
    count = int(np.clip(_REFERENCE_EVENTS / (events + 1) / stride, 1000, 20_000))
    for _ in range(5):
        for _ in range(_CHAINS):
            chain = walk(BURN_IN * between_shots, count, stride, rng)
            runs.append(_symmetrised(improved_correlations(*chain), strengths, lattice))
        error = float(np.std(runs, axis=0, ddof=1).max() / np.sqrt(len(runs)))
        if error < _REFERENCE_ERROR:
            break
    sweeps = len(runs) * count * stride
    return np.mean(runs, axis=0), {"reference_sweeps": sweeps, "reference_error": error}


def _symmetrised(pairs: np.ndarray, strengths: np.ndarray, lattice: Lattice) -> np.ndarray:
    """Average over the shifts and reflections of the lattice that leave the strengths alone."""
    sites = np.arange(lattice.n_sites).reshape(lattice.shape or -1)
    moves = [np.roll(sites, 1, axis) for axis in range(sites.ndim)]
    moves += [*(np.flip(sites, axis) for axis in range(sites.ndim)), sites.T]
    for move in (move.ravel() for move in moves):
        if np.array_equal(strengths[move][:, move], strengths):
            orbit = [move]
            while (orbit[-1] != sites.ravel()).any():
                orbit.append(orbit[-1][move])
            pairs = np.mean([pairs[power][:, power] for power in orbit], axis=0)
    return pairs
