"""Ground states: the lowest of the searches in each candidate sector, checked where that can be."""

from itertools import cycle, islice

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.errors import TomographyError
from ebm_tasks.hamiltonians import couplings_of, mpo, sparse_matrix, strength
from ebm_tasks.pauli import PauliSum
from ebm_tasks.states.dmrg import Dmrg
from ebm_tasks.states.mps import PurifiedMPS
from ebm_tasks.states.sectors import OF_KIND, Sector, connected_parts
from ebm_tasks.states.tensor_chains import sandwich

MAX_EXACT_SITES = 18
_PENALTY = 0.25
_MAX_SEARCHES = 8
_MAX_INFIDELITY = 1e-4


def lowest(terms: PauliSum, n_sites: int, kind: str, dmrg: Dmrg | None) -> PurifiedMPS:
    """By `dmrg`, or else by exact diagonalisation."""
    scale = strength(terms)
    scaled = {string: weight / scale for string, weight in terms.items() if string}
    sector, state = _search(scaled, n_sites, OF_KIND[kind](scaled, n_sites), dmrg)
    if (outside := state.expect(sector.penalty)) > 1e-3:
        raise TomographyError(
            f"The search for the ground state left the sector {sector.name} (by {outside:.1e}). "
            "Lower tolerance, or take fewer sites."
        )
    energy = state.expect(terms)
    state.diagnostics.update(energy=energy, sector=sector.name)
    if dmrg:
        square = sandwich(state.tensors, [mpo(terms, n_sites)] * 2)
        state.diagnostics["energy_variance"] = max(square - energy**2, 0.0)
    if dmrg and kind == "tim" and all(string[-1][0] - string[0][0] <= 1 for string in terms):
        state.diagnostics["infidelity_bound"] = _certify_chain(terms, n_sites, energy)
    return state


def _search(
    terms: PauliSum, n_sites: int, sectors: list[Sector], dmrg: Dmrg | None
) -> tuple[Sector, PurifiedMPS]:
    """DMRG from a random start can end in an excited state, so its lowest must be found twice."""
    found: list[tuple[float, Sector, PurifiedMPS]] = []
    for index, sector in enumerate(islice(cycle(sectors), _MAX_SEARCHES)):
        guided = {
            string: terms.get(string, 0) + _PENALTY * sector.penalty.get(string, 0)
            for string in terms | sector.penalty
        }
        rng = seeds.stream(0, "ground state", index)
        if dmrg:
            state = dmrg(guided, n_sites, sector.start, rng)
        else:
            state = _diagonalise(guided, n_sites, rng)
        state = _projected(state, sector)
        found.append((state.expect(guided), sector, state))
        # Among energies that differ by rounding the first stands, so that every machine agrees.
        least = min(energy for energy, _, _ in found) + 1e-10 * n_sites
        _, sector, state = next(entry for entry in found if entry[0] < least)
        margin = 1e-7 + 3 * abs(least) * state.diagnostics.get("relative_energy_error", 0)
        confirmed = sum(energy < least + margin for energy, _, _ in found) > 1
        if len(found) >= len(sectors) and (confirmed or not dmrg or sector.start is not None):
            return sector, state
    raise TomographyError(
        f"{_MAX_SEARCHES} DMRG searches ended at different energies, so the ground state is not "
        f'known. Take {MAX_EXACT_SITES} sites or fewer with method = "exact", or a finite beta.'
    )


def _projected(state: PurifiedMPS, sector: Sector) -> PurifiedMPS:
    """Deep in an ordered phase DMRG can settle in one branch of the cat state; add the other."""
    for string, sign in sector.parities.items():
        if 1e-9 < 1 - state.expect({string: sign}) < 1.5:
            projector = mpo({(): 1, string: sign}, state.n_sites)
            tensors = [
                np.einsum("wstv,ltar->wlsavr", w, t).reshape(len(w) * len(t), 2, 1, -1)
                for w, t in zip(projector, state.tensors, strict=True)
            ]
            projected = PurifiedMPS.from_tensors(tensors, state.diagnostics["method"])
            state = PurifiedMPS(projected.tensors, state.diagnostics | projected.diagnostics)
    return state


def _diagonalise(terms: PauliSum, n_sites: int, rng: np.random.Generator) -> PurifiedMPS:
    """The part of a random vector that lies in the ground space."""
    from scipy.sparse.linalg import eigsh

    # Shifted below zero, an eigenvalue that ARPACK is blind to.
    matrix = sparse_matrix(terms | {(): -1.0}, n_sites)
    starts = rng.normal(size=(2, 2**n_sites))
    if n_sites <= 8:
        energies, vectors = np.linalg.eigh(matrix.toarray())
        space = vectors[:, energies < energies[0] + 1e-12]
        first, second = starts @ space.conj() @ space.T
    else:
        first, second = (eigsh(matrix, 1, which="SA", v0=v0, rng=rng)[1][:, 0] for v0 in starts)
    overlap = abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second)
    state = PurifiedMPS.from_vector(first)
    state.diagnostics.update(method="exact diagonalisation", degenerate=bool(overlap < 1 - 1e-6))
    return state


def _certify_chain(terms: PauliSum, n_sites: int, energy: float) -> float:
    """The energy's excess over the gap bounds the infidelity; free fermions give both for a chain.

    A small variance proves little where disorder puts excited states very close by.
    """
    matrix = couplings_of(terms, n_sites)
    excess, gap = energy, np.inf
    for part in connected_parts(terms, n_sites):
        modes = np.linalg.svd(matrix[part][:, part], compute_uv=False)
        excess += modes.sum()  # a part's exact energy is minus this
        if len(modes) > 1:  # within a parity sector, modes are excited in pairs
            gap = min(gap, 2 * modes[-2:].sum())
    if (bound := float(abs(excess) / max(gap, 1e-300))) > _MAX_INFIDELITY:
        raise TomographyError(
            f"DMRG cannot tell this chain's ground state from a state {gap:.1e} above it. Give a "
            "finite beta or less disorder, or raise max_bond if you lowered it."
        )
    return bound
