"""Ground states: the lowest of the searches in each candidate sector."""

from collections.abc import Callable, Sequence

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.errors import TomographyError
from ebm_tasks.hamiltonians import mpo, sparse_matrix
from ebm_tasks.pauli import PauliSum
from ebm_tasks.states.mps import PurifiedMPS
from ebm_tasks.states.sectors import Sector
from ebm_tasks.states.tensor_chains import sandwich

MAX_EXACT_SITES = 20
Solver = Callable[[PauliSum, int, np.ndarray | None, np.random.Generator], PurifiedMPS]
"""From terms of order one, the size, a product state to start from, and a source of others."""

_PENALTY = 0.25


def lowest(terms: PauliSum, n_sites: int, sectors: Sequence[Sector], solve: Solver) -> PurifiedMPS:
    scale = max(map(abs, terms.values()), default=1.0)
    found: list[tuple[float, Sector, PurifiedMPS]] = []
    for index, sector in enumerate(sectors):
        guided = {
            string: terms.get(string, 0) / scale + _PENALTY * sector.penalty.get(string, 0)
            for string in terms | sector.penalty
        }
        state = solve(guided, n_sites, sector.start, seeds.stream(0, "ground state", index))
        found.append((state.expect(guided), sector, state))
    # Among energies that differ by rounding the first stands, so that every machine agrees.
    least = min(energy for energy, _, _ in found)
    _, sector, state = next(entry for entry in found if entry[0] < least + 1e-10 * n_sites)
    if (outside := state.expect(sector.penalty)) > 1e-3:
        raise TomographyError(
            f"The search for the ground state left the sector {sector.name} (by {outside:.1e}). "
            "Lower tolerance, or take fewer sites."
        )
    energy = state.expect(terms)
    variance = sandwich(state.tensors, [mpo(terms, n_sites)] * 2) - energy**2
    state.diagnostics.update(energy=energy, energy_variance=max(variance, 0.0), sector=sector.name)
    return state


def diagonalise(
    terms: PauliSum, n_sites: int, start: np.ndarray | None, rng: np.random.Generator
) -> PurifiedMPS:
    """Lanczos on the whole space, from a random vector, which overlaps every state."""
    from scipy.sparse.linalg import eigsh

    matrix = sparse_matrix(terms, n_sites)
    if n_sites <= 8:
        vectors = np.linalg.eigh(matrix.toarray()).eigenvectors
    else:
        _, vectors = eigsh(matrix, k=1, which="SA", v0=rng.normal(size=2**n_sites))
    state = PurifiedMPS.from_vector(vectors[:, 0])
    state.diagnostics["method"] = "exact diagonalisation"
    return state
