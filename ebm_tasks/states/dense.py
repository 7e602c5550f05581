"""Mixed states of a few sites, held in full."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ebm_tasks.hamiltonians import PHASES, REAL_MATRICES, letters_of
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.states.base import Diagnostics, check_enumerable, moments_from

MAX_SITES = 12
_LISTED = 4096  # the last sites are drawn together once they have no more outcomes than this


@dataclass(frozen=True, eq=False, repr=False)
class DenseState:
    expectations: np.ndarray
    """Of every Pauli string, with one axis of I, X, Y, Z a site."""
    diagnostics: Diagnostics = field(default_factory=dict)

    @classmethod
    def from_density_matrix(cls, rho: np.ndarray) -> "DenseState":
        """From a matrix of any trace; site 0 is the most significant bit."""
        n = len(rho).bit_length() - 1
        by_site = rho.reshape((2,) * 2 * n).transpose(np.arange(2 * n).reshape(2, n).T.ravel())
        traces = _on_every_site(REAL_MATRICES.swapaxes(1, 2).reshape(4, 4), by_site, n)
        traces = (traces / traces.flat[0]).astype(complex, copy=False)
        for site in range(n):
            traces.swapaxes(site, -1)[...] *= PHASES
        return cls(traces.real.copy(), {"method": "density matrix"})

    def __repr__(self) -> str:
        return f"DenseState({self.n_sites} sites)"

    @property
    def n_sites(self) -> int:
        return self.expectations.ndim

    def measure(self, povm: POVM, n_shots: int, rng: np.random.Generator) -> np.ndarray:
        outcomes = np.empty((n_shots, self.n_sites), dtype=np.uint8)
        _fill(outcomes, self.expectations, povm.coordinates, rng)
        return rng.permutation(outcomes)

    def expect(self, terms: PauliSum) -> float:
        values = self.expectations[tuple(letters_of(terms, self.n_sites).T)]
        return float(values @ list(terms.values()))

    def pair_moments(self) -> np.ndarray:
        n = self.n_sites

        def on(*sites: int) -> np.ndarray:
            return self.expectations[tuple(slice(1, 4) if s in sites else 0 for s in range(n))]

        pairs = np.zeros((n, 3, n, 3))
        for low, high in combinations(range(n), 2):
            pairs[low, :, high] = on(low, high)
        return moments_from(np.array([on(site) for site in range(n)]), pairs)

    def probabilities(self, povm: POVM) -> np.ndarray:
        check_enumerable(self.n_sites, povm)
        return _on_every_site(povm.coordinates, self.expectations, self.n_sites).clip(0)

    def to_record(self) -> Record:
        record = Record({"form": "dense", "diagnostics": self.diagnostics})
        return record.add("expectations", "string", self.expectations.ravel())

    @classmethod
    def from_record(cls, record: Record) -> "DenseState":
        flat = record["expectations"]
        return cls(flat.reshape((4,) * (len(flat).bit_length() // 2)), record.attrs["diagnostics"])


def _on_every_site(matrix: np.ndarray, tensor: np.ndarray, n_sites: int) -> np.ndarray:
    for _ in range(n_sites):
        tensor = tensor.reshape(4, -1).T @ matrix.T
    return tensor.reshape((len(matrix),) * n_sites)


def _fill(
    outcomes: np.ndarray, state: np.ndarray, coordinates: np.ndarray, rng: np.random.Generator
) -> None:
    """Draw the first site, then the others once for all the shots that agree on it."""
    n_shots, n_sites = outcomes.shape
    if len(coordinates) ** n_sites <= _LISTED:
        chances = _on_every_site(coordinates, state, n_sites).clip(0)
        drawn = rng.choice(chances.size, n_shots, p=chances.ravel() / chances.sum())
        outcomes.T[:] = np.unravel_index(drawn, chances.shape)
        return
    state = state.reshape(4, -1)
    chances = (coordinates @ state[:, 0]).clip(0)
    counts = rng.multinomial(n_shots, chances / chances.sum())
    outcomes[:, 0] = np.repeat(np.arange(len(counts)), counts)
    ends = counts.cumsum()
    for outcome in np.flatnonzero(counts):
        agreeing = outcomes[ends[outcome] - counts[outcome] : ends[outcome], 1:]
        _fill(agreeing, coordinates[outcome] @ state, coordinates, rng)
