"""Hamiltonians as sums of Pauli strings, and such sums as sparse matrices and as MPOs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import MATRICES, PauliString, PauliSum

X, Y, Z = range(3)
PHASES = np.array([1, 1, -1j, 1])
REAL_MATRICES = (MATRICES / PHASES[:, None, None]).real
"""I, X, iY and Z, with which real states and Hamiltonians stay in real arithmetic."""


def tim(lattice: Lattice, couplings: ArrayLike, fields: ArrayLike) -> PauliSum:
    """H = sum over bonds of J Z Z + sum over sites of g X.

    >>> tim(Lattice.parse("chain:2"), -1, [0.5, 0])
    {((0, 2), (1, 2)): -1.0, ((0, 0),): 0.5}
    """
    return _on_bonds(lattice, couplings, Z) | _on_sites(lattice, fields, X, "g")


def heisenberg(lattice: Lattice, couplings: ArrayLike, fields: ArrayLike) -> PauliSum:
    """H = sum over bonds of J (X X + Y Y + Z Z) + sum over sites of h Z."""
    xx, yy, zz = (_on_bonds(lattice, couplings, axis) for axis in (X, Y, Z))
    return xx | yy | zz | _on_sites(lattice, fields, Z, "h")


def _on_bonds(lattice: Lattice, couplings: ArrayLike, axis: int) -> PauliSum:
    strings: list[PauliString] = [((low, axis), (high, axis)) for low, high in lattice.edges]
    return _weighted(strings, couplings, "J", f"bonds of {lattice}")


def _on_sites(lattice: Lattice, fields: ArrayLike, axis: int, key: str) -> PauliSum:
    strings: list[PauliString] = [((site, axis),) for site in range(lattice.n_sites)]
    return _weighted(strings, fields, key, f"sites of {lattice}")


def _weighted(strings: list[PauliString], weights: ArrayLike, key: str, places: str) -> PauliSum:
    if np.ndim(weights) and np.size(weights) != len(strings):
        raise InputError(
            f"{key} has {np.size(weights)} values. Give one number, or one for each of the "
            f"{len(strings)} {places}."
        )
    values = np.broadcast_to(np.asarray(weights, dtype=float), len(strings)).tolist()
    return {string: value for string, value in zip(strings, values, strict=True) if value}


def strength(terms: PauliSum) -> float:
    """The largest weight, the constant's aside; one where there is none."""
    return max((abs(weight) for string, weight in terms.items() if string), default=1.0)


def couplings_of(terms: PauliSum, n_sites: int) -> np.ndarray:
    """(lower site, higher site): the bonds' weights, with the fields on the diagonal."""
    couplings = np.zeros((n_sites, n_sites))
    for string, weight in terms.items():
        couplings[string[0][0], string[-1][0]] = weight
    return couplings


def letters_of(terms: PauliSum, n_sites: int) -> np.ndarray:
    """(term, site): 0, 1, 2, 3 for I, X, Y, Z."""
    letters = np.zeros((len(terms), n_sites), dtype=np.uint8)
    for row, string in zip(letters, terms, strict=True):
        for site, axis in string:
            row[site] = axis + 1
    return letters


def _in_real_matrices(terms: PauliSum, n_sites: int) -> tuple[np.ndarray, np.ndarray]:
    """The letters and weights of the terms as products of `REAL_MATRICES`."""
    terms = terms or {(): 0.0}
    letters = letters_of(terms, n_sites)
    weights = np.array([1, -1j, -1, 1j])[(letters == Y + 1).sum(axis=1) % 4] * list(terms.values())
    return letters, weights if weights.imag.any() else weights.real


def sparse_matrix(terms: PauliSum, n_sites: int) -> Any:
    """A SciPy array in which site 0 is the most significant bit."""
    from scipy.sparse import csr_array

    letters, weights = _in_real_matrices(terms, n_sites)
    bits = 1 << np.arange(n_sites)[::-1]
    rows = np.arange(2**n_sites)
    # Terms that flip the same bits fill one band of the matrix.
    flips, bands = np.unique(np.isin(letters, (X + 1, Y + 1)) @ bits, return_inverse=True)
    values = np.zeros((len(flips), len(rows)), weights.dtype)
    for band, signed, weight in zip(bands, (letters > X + 1) @ bits, weights, strict=True):
        values[band] += np.where(np.bitwise_count(rows & signed) % 2, -weight, weight)
    columns = rows[:, None] ^ flips
    starts = len(flips) * np.arange(len(rows) + 1)
    return csr_array((values.T.ravel(), columns.ravel(), starts), shape=(len(rows),) * 2)


def mpo(terms: PauliSum, n_sites: int) -> list[np.ndarray]:
    """Tensors (left, row, column, right), with bonds as small as the terms allow."""
    letters, weights = _in_real_matrices(terms, n_sites)
    # Number the distinct tails of the strings: a tail is a letter and the tail that follows it.
    tail_of_term, tails = np.zeros(len(letters), dtype=int), []
    for column in letters.T[::-1]:
        distinct, tail_of_term = np.unique(4 * tail_of_term + column, return_inverse=True)
        tails.append(np.divmod(distinct, 4))
    # (bond, tail): the weight with which each tail has yet to be put in.
    owed = weights[None, np.argsort(tail_of_term)]
    tensors = []
    for following, letter in reversed(tails):
        split = np.zeros((len(owed), 4, following.max() + 1), weights.dtype)
        split[:, letter, following] = owed
        left, values, right = np.linalg.svd(split.reshape(4 * len(owed), -1), full_matrices=False)
        rank = max(1, int(np.sum(values > 1e-13 * values[0])))
        left = left[:, :rank].reshape(-1, 4, rank)
        owed = values[:rank, None] * right[:rank]
        tensors.append(np.einsum("lpr,pij->lijr", left, REAL_MATRICES))
    tensors[-1] = tensors[-1] * owed
    return tensors
