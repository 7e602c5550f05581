"""Observables that are tensor chains: matrix product operators, and projectors on pure states."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.pauli import MATRICES
from ebm_tasks.povm import POVM

MAX_PRODUCTS = 3e11
"""Multiplications that one estimate may take: about a minute."""
_CELLS_AT_A_TIME = 2**21
_BEAM = 32


@dataclass(frozen=True)
class ChainOperator:
    """Its value in a shot is Tr(O D_a1 x ... x D_an), found by carrying an edge along the sites."""

    povm: POVM
    carry: Callable[[np.ndarray, int, int], np.ndarray]
    """Takes flat (row, edge) arrays across a site that has the given outcome."""
    edge_sizes: Sequence[int]
    """After each site."""
    products: Sequence[int]
    """Multiplications that one row takes at each site."""

    def cost(self, n_shots: int) -> float:
        rows = (min(len(self.povm) ** (site + 1), n_shots) for site in range(len(self.products)))
        return sum(map(math.prod, zip(rows, self.products, strict=True)))

    def values(self, outcomes: np.ndarray) -> np.ndarray:
        """For (shot, site) outcomes. Shots that begin alike share the work on their beginning."""
        if self.cost(len(outcomes)) > MAX_PRODUCTS:
            raise InputError(
                f"This operator takes {self.cost(len(outcomes)):.1e} multiplications on these "
                f"shots, and the limit is {MAX_PRODUCTS:.0e}. Compress it to a smaller bond."
            )
        order, values = np.lexsort(outcomes.T[::-1]), np.empty(len(outcomes))
        for rows in np.array_split(
            order, 1 + len(order) * max(self.edge_sizes) // _CELLS_AT_A_TIME
        ):
            edges, prefix = np.ones((1, 1)), np.zeros(len(rows), int)
            for site, column in enumerate(outcomes[rows].T):
                is_new = np.diff(prefix * len(self.povm) + column, prepend=-1) != 0
                edges = self._advance(edges[prefix[is_new]], site, column[is_new])
                prefix = is_new.cumsum() - 1
            values[rows] = edges[prefix, 0].real
        return values

    @cached_property
    def bound(self) -> float:
        """The largest value that a beam search over outcomes finds."""
        edges, outcomes = np.ones((1, 1)), np.arange(len(self.povm))
        for site in range(len(self.edge_sizes)):
            edges = self._advance(
                edges.repeat(len(outcomes), 0), site, np.tile(outcomes, len(edges))
            )
            edges = edges[np.argsort(np.linalg.norm(edges, axis=1))[-_BEAM:]]
        return float(np.abs(edges).max())

    def _advance(self, edges: np.ndarray, site: int, outcomes: np.ndarray) -> np.ndarray:
        result = np.empty((len(edges), self.edge_sizes[site]), complex)
        for outcome in np.unique(outcomes):
            result[outcomes == outcome] = self.carry(edges[outcomes == outcome], site, outcome)
        return result


def projector(tensors: Sequence[np.ndarray], povm: POVM) -> ChainOperator:
    """|psi><psi| for a normalised state with (left, physical, right) tensors."""
    if len(povm.visible_axes) < 3:
        raise InputError(f"Shots of the {povm.name} POVM do not determine a fidelity.")
    duals = np.tensordot(povm.duals, MATRICES / 2, 1)

    def carry(edges: np.ndarray, site: int, outcome: int) -> np.ndarray:
        left, _, right = tensors[site].shape
        ket = edges.reshape(-1, left) @ (duals[outcome] @ tensors[site]).reshape(left, -1)
        both = ket.reshape(len(edges), 2 * left, right).swapaxes(1, 2).reshape(-1, 2 * left)
        both = both @ tensors[site].conj().reshape(-1, right)
        return both.reshape(-1, right, right).swapaxes(1, 2).reshape(len(edges), -1)

    # A complex multiplication is four real ones.
    products = [4 * tensor.size * (len(tensor) + tensor.shape[2]) for tensor in tensors]
    return ChainOperator(povm, carry, [tensor.shape[2] ** 2 for tensor in tensors], products)


def from_quimb(mpo: Any, n_sites: int, povm: POVM) -> ChainOperator:
    """A quimb MatrixProductOperator; of one that is not Hermitian, the Hermitian part."""
    if not hasattr(mpo, "upper_ind") or mpo.cyclic or {mpo.L, mpo.num_tensors} != {n_sites}:
        raise InputError(f"Expected a quimb MPO with open ends on {n_sites} qubits.")
    if {mpo.phys_dim(site) for site in range(n_sites)} != {2}:
        raise InputError("Expected an MPO with one qubit a tensor.")
    # Isometries from the right make the size of an edge a guide to the size of the final value.
    mpo = mpo.fuse_multibonds().right_canonicalize()
    mpo.permute_arrays("ludr")
    unseen = [axis + 1 for axis in range(3) if axis not in povm.visible_axes]
    matrices, from_left = [], np.ones((1, 1))
    for site in range(n_sites):
        tensor = np.asarray(mpo[site].data).reshape(from_left.shape[1], 2, 2, -1)
        along = np.einsum("ludr,pdu->plr", tensor, MATRICES / 2)
        # A bond may have directions that nothing on its left feeds, and those may hold anything.
        fed = from_left @ along
        if np.abs(fed[unseen]).max(initial=0) > 1e-9 * np.abs(fed).max():
            raise InputError(f"Shots of the {povm.name} POVM do not determine this operator.")
        matrices.append(np.tensordot(povm.duals, along, 1))
        from_left = np.linalg.qr(fed.reshape(-1, fed.shape[2])).R
    matrices[0] = matrices[0] * 10.0**mpo.exponent
    return ChainOperator(
        povm,
        lambda edges, site, outcome: edges @ matrices[site][outcome],
        [matrix.shape[2] for matrix in matrices],
        [4 * matrix[0].size for matrix in matrices],
    )
