"""Which state is meant where the ground state is degenerate, or as good as degenerate."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ebm_tasks.hamiltonians import X, Y, Z, letters_of
from ebm_tasks.pauli import LETTERS, PauliString, PauliSum


@dataclass(frozen=True)
class Sector:
    """Where to look for a ground state."""

    name: str = "none"
    penalty: PauliSum = field(default_factory=dict)
    """Commutes with H; zero within the sector and at least one outside it."""
    start: np.ndarray | None = None
    """(site, 2): a product state in the sector. Left out: a random state."""


UNKNOWN = (Sector(), Sector())
"""Two unguided searches, since one can end in an excited state."""


def of_tim(terms: PauliSum, n_sites: int) -> list[Sector]:
    """By Perron and Frobenius, the ground state overlaps the state with each spin against its field.

    So the two have the same spin-flip parity, in each connected part. A zero field counts as 0+.
    """
    signs = [1 if terms.get(((site, X),), 0) < 0 else -1 for site in range(n_sites)]
    penalty: PauliSum = {}
    for part in _connected_parts(terms, n_sites):
        penalty[tuple((site, X) for site in part)] = -float(np.prod([signs[s] for s in part])) / 2
    penalty[()] = len(penalty) / 2
    start = np.array([[1, sign] for sign in signs]) / np.sqrt(2)
    return [Sector(f"product X = {np.prod(signs):+}", penalty, start)]


def of_heisenberg(terms: PauliSum, n_sites: int) -> list[Sector]:
    """Without a field, every multiplet has a member with sum Z = 0, or +1 for odd sizes."""
    if any(len(string) == 1 for string in terms):
        return list(UNKNOWN)
    ferromagnet = all(weight < 0 for weight in terms.values())
    total = n_sites if ferromagnet else n_sites % 2
    # (sum Z - total)^2 / 4
    penalty: PauliSum = {((i, Z), (j, Z)): 0.5 for i, j in combinations(range(n_sites), 2)}
    penalty |= {((site, Z),): -total / 2 for site in range(n_sites)}
    penalty[()] = (n_sites + total**2) / 4
    down = np.argsort(np.argsort(_sublattices(terms, n_sites), kind="stable"))
    start = np.eye(2)[(down >= (n_sites + total) // 2).astype(int)]
    return [Sector(f"sum Z = {total:+}" if total else "sum Z = 0", penalty, start)]


def of_any(terms: PauliSum, n_sites: int) -> list[Sector]:
    """Both parities of the first of the products of X, Z and Y over all sites that H conserves."""
    letters = letters_of(terms, n_sites)
    for axis in X, Z, Y:
        if not (((letters > 0) & (letters != axis + 1)).sum(axis=1) % 2).any():
            string: PauliString = tuple((site, axis) for site in range(n_sites))
            return [
                Sector(f"product {LETTERS[axis]} = {sign:+}", {(): 0.5, string: -sign / 2})
                for sign in (1, -1)
            ]
    return list(UNKNOWN)


def _coupled(terms: PauliSum, n_sites: int) -> np.ndarray:
    coupled = np.zeros((n_sites, n_sites), dtype=bool)
    for string in terms:
        coupled[string[0][0], string[-1][0]] = True
    return coupled


def _connected_parts(terms: PauliSum, n_sites: int) -> list[list[int]]:
    from scipy.sparse.csgraph import connected_components

    count, labels = connected_components(_coupled(terms, n_sites), directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def _sublattices(terms: PauliSum, n_sites: int) -> np.ndarray:
    """Whether each site is an odd number of bonds away from site 0."""
    from scipy.sparse.csgraph import shortest_path

    steps = shortest_path(_coupled(terms, n_sites), directed=False, unweighted=True, indices=0)
    return np.nan_to_num(steps, posinf=0) % 2
