"""Which state is meant where the ground state is degenerate, or as good as degenerate."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ebm_tasks.hamiltonians import X, Y, Z, couplings_of, letters_of
from ebm_tasks.pauli import LETTERS, PauliString, PauliSum


@dataclass(frozen=True)
class Sector:
    """Where to look for a ground state."""

    name: str = "none"
    penalty: PauliSum = field(default_factory=dict)
    """Commutes with H; zero within the sector and at least one outside it."""
    start: np.ndarray | None = None
    """(site, 2): a product state that leads to the ground state, where one is known."""
    parities: PauliSum = field(default_factory=dict)
    """Strings that have the given sign, +1 or -1, throughout the sector."""


def of_tim(terms: PauliSum, n_sites: int) -> list[Sector]:
    """The ground state overlaps the one with each spin against its field (Perron-Frobenius).

    So the two have the same spin-flip parity, in each connected part. A zero field counts as 0+.
    """
    signs = np.array([1 if terms.get(((site, X),), 0) < 0 else -1 for site in range(n_sites)])
    parities: PauliSum = {
        tuple((site, X) for site in part): signs[part].prod()
        for part in connected_parts(terms, n_sites)
    }
    frustrated = _classical_order(terms, n_sites) is None
    start = None if frustrated else np.column_stack([np.ones(n_sites), signs]) / np.sqrt(2)
    return [_of_parities(f"product X = {signs.prod():+}", parities, start)]


def of_heisenberg(terms: PauliSum, n_sites: int) -> list[Sector]:
    """Without a field, every multiplet has a member with sum Z = 0, or +1 for odd sizes."""
    if any(len(string) == 1 for string in terms):
        return of_any(terms, n_sites)
    ferromagnet = all(weight < 0 for weight in terms.values())
    total = n_sites if ferromagnet else n_sites % 2
    # (sum Z - total)^2 / 4
    penalty: PauliSum = {((i, Z), (j, Z)): 0.5 for i, j in combinations(range(n_sites), 2)}
    penalty |= {((site, Z),): -total / 2 for site in range(n_sites)}
    penalty[()] = (n_sites + total**2) / 4
    down = _classical_order(terms, n_sites)
    start = None
    if down is not None and n_sites - 2 * down.sum() == total:
        start = np.eye(2)[down.astype(int)]
    return [Sector(f"sum Z = {total:+}" if total else "sum Z = 0", penalty, start)]


def of_any(terms: PauliSum, n_sites: int) -> list[Sector]:
    """Both parities of the first of the products of X, Z and Y over all sites that H conserves."""
    letters = letters_of(terms, n_sites)
    for axis in X, Z, Y:
        anticommutes = (letters > 0) & (letters != axis + 1)
        if not (anticommutes.sum(axis=1) % 2).any():
            string: PauliString = tuple((site, axis) for site in range(n_sites))
            return [
                _of_parities(f"product {LETTERS[axis]} = {sign:+}", {string: sign}, None)
                for sign in (1, -1)
            ]
    return [Sector()]


def _of_parities(name: str, parities: PauliSum, start: np.ndarray | None) -> Sector:
    penalty: PauliSum = {string: -sign / 2 for string, sign in parities.items()}
    return Sector(name, penalty | {(): len(parities) / 2}, start, parities)


OF_KIND = {"tim": of_tim, "heisenberg": of_heisenberg, "pauli": of_any}


def connected_parts(terms: PauliSum, n_sites: int) -> list[list[int]]:
    labels = _components(couplings_of(terms, n_sites))
    return [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]


def _classical_order(terms: PauliSum, n_sites: int) -> np.ndarray | None:
    """Which spins point down when every bond is satisfied; None if they cannot all be."""
    couplings = couplings_of(terms, n_sites)
    alike, unlike = couplings < 0, couplings > 0
    up, down = _components(np.block([[alike, unlike], [unlike, alike]])).reshape(2, -1)
    return None if (up == down).any() else up > down


def _components(graph: np.ndarray) -> np.ndarray:
    from scipy.sparse.csgraph import connected_components

    return connected_components(graph != 0, directed=False)[1]
