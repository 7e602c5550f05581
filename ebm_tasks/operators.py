"""Observables that are tensor chains: matrix product operators, and projectors on pure states."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.pauli import MATRICES
from ebm_tasks.povm import POVM
from ebm_tasks.states import PurifiedMPS

MAX_PRODUCTS = 3e11
"""Multiplications that one estimate may take: about a minute."""
_CELLS_AT_A_TIME = 2**21
_BEAM = 32
_MAX_EXPANSION = 2**22


@dataclass(frozen=True)
class ChainOperator:
    """Its value in a shot is Tr(O D_a1 x ... x D_an), found by carrying an edge along the sites."""

    povm: POVM
    carry: Callable[[np.ndarray, int, np.ndarray], np.ndarray]
    """Takes flat (row, edge) arrays across a site with one dual, or with one a row."""
    edge_sizes: Sequence[int]
    """After each site."""
    products: Sequence[int]
    """Multiplications that one row takes at each site."""
    target: PurifiedMPS | None = None
    """The state, if this is a projector."""

    def cost(self, n_shots: int, n_frames: int | None = None) -> float:
        """Multiplications. After unitaries, a shot is one of `n_frames` and a bit a site."""
        beginnings, branches = (1, len(self.povm)) if n_frames is None else (n_frames, 2)
        total = 0
        for products in self.products:
            beginnings = min(beginnings * branches, n_shots)
            total += beginnings * products
        return total if n_frames is None else 2 * total

    def values(
        self,
        outcomes: np.ndarray,
        duals: np.ndarray | None = None,
        axes: np.ndarray | None = None,
        frames: np.ndarray | None = None,
    ) -> np.ndarray:
        """For (shot, site) outcomes. Shots that begin alike share the work on their beginning.

        The other arguments are those of `Shots`, where its duals are not simply the POVM's.
        """
        duals = self.povm.site_duals(outcomes.shape[1]) if duals is None else duals
        cost = self.cost(len(outcomes), None if axes is None else len(axes))
        if cost > MAX_PRODUCTS:
            raise InputError(
                f"This operator takes {cost:.1e} multiplications on these "
                f"shots, and the limit is {MAX_PRODUCTS:.0e}. Compress it to a smaller bond."
            )
        frames = np.zeros(len(outcomes), np.uint8) if frames is None else frames
        order = np.lexsort([*outcomes.T[::-1], frames])
        n_parts = 1 + len(order) * max(self.edge_sizes) // _CELLS_AT_A_TIME
        values = np.empty(len(outcomes))
        for rows in np.array_split(order, n_parts):
            starts, prefix = np.unique(frames[rows], return_inverse=True)
            edges = np.ones((len(starts), 1))
            for site, column in enumerate(outcomes[rows].T):
                is_new = np.diff(prefix * len(self.povm) + column, prepend=-1) != 0
                edges, seen = edges[prefix[is_new]], column[is_new]
                if axes is None:
                    edges = self._advance(edges, site, seen, duals[site])
                else:
                    along = axes[frames[rows[is_new]], site] * duals[site, seen, 3:]
                    edges = self.carry(edges, site, np.insert(along, 0, 1, axis=1))
                prefix = is_new.cumsum() - 1
            values[rows] = edges[prefix, 0].real
        return values

    @cached_property
    def bound(self) -> float:
        """The largest value that a beam search over outcomes finds."""
        edges, outcomes = np.ones((1, 1)), np.arange(len(self.povm))
        for site in range(len(self.edge_sizes)):
            seen = np.tile(outcomes, len(edges))
            edges = self._advance(
                edges.repeat(len(outcomes), 0), site, seen, self.povm.duals_at(site)
            )
            edges = edges[np.argsort(np.linalg.norm(edges, axis=1))[-_BEAM:]]
        return float(np.abs(edges).max())

    def strings(self) -> tuple[np.ndarray, np.ndarray] | None:
        """As a sum: (string, site) letters of IXYZ and their factors. None if they are too many."""
        edges, letters = np.ones((1, 1)), np.zeros((1, 0), np.uint8)
        for site, size in enumerate(self.edge_sizes):
            if 4 * len(edges) * size > _MAX_EXPANSION:
                return None
            edges = np.concatenate([self.carry(edges, site, dual) for dual in np.eye(4)])
            added = np.arange(4, dtype=np.uint8).repeat(len(letters))
            letters = np.column_stack([np.tile(letters, (4, 1)), added])
            edges = edges.real if site == len(self.edge_sizes) - 1 else edges
            sizes = np.linalg.norm(edges, axis=1)
            is_kept = (sizes > 1e-9 * sizes.max()) | ~letters.any(axis=1)
            edges, letters = edges[is_kept], letters[is_kept]
        return letters, edges[:, 0]

    def _advance(
        self, edges: np.ndarray, site: int, outcomes: np.ndarray, duals: np.ndarray
    ) -> np.ndarray:
        result = np.empty((len(edges), self.edge_sizes[site]), complex)
        for outcome in np.unique(outcomes):
            rows = outcomes == outcome
            result[rows] = self.carry(edges[rows], site, duals[outcome])
        return result


def projector(target: PurifiedMPS, povm: POVM) -> ChainOperator:
    """|psi><psi| for a pure state."""
    if len(povm.visible_axes) < 3:
        raise InputError(f"Shots of the {povm.name} POVM do not determine a fidelity.")
    tensors = [tensor[:, :, 0] for tensor in target.tensors]

    def carry(edges: np.ndarray, site: int, dual: np.ndarray) -> np.ndarray:
        left, _, right = tensors[site].shape
        matrix = np.tensordot(dual, MATRICES / 2, 1)
        if dual.ndim == 1:
            ket = edges.reshape(-1, left) @ (matrix @ tensors[site]).reshape(left, -1)
        else:
            ket = edges.reshape(-1, left) @ tensors[site].reshape(left, -1)
            ket = ket.reshape(-1, left, 2, right)
            ket = sum(matrix[:, None, :, bit, None] * ket[:, :, None, bit] for bit in range(2))
        both = ket.reshape(len(edges), 2 * left, right).swapaxes(1, 2).reshape(-1, 2 * left)
        both = both @ tensors[site].conj().reshape(-1, right)
        return both.reshape(-1, right, right).swapaxes(1, 2).reshape(len(edges), -1)

    # A complex multiplication is four real ones.
    products = [4 * tensor.size * (len(tensor) + tensor.shape[2]) for tensor in tensors]
    sizes = [tensor.shape[2] ** 2 for tensor in tensors]
    return ChainOperator(povm, carry, sizes, products, target)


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
        matrices.append(along)
        from_left = np.linalg.qr(fed.reshape(-1, fed.shape[2])).R
    matrices[0] = matrices[0] * 10.0**mpo.exponent

    def carry(edges: np.ndarray, site: int, dual: np.ndarray) -> np.ndarray:
        if dual.ndim == 1:
            return edges @ np.tensordot(dual, matrices[site], 1)
        return np.einsum("kp,pkr->kr", dual, edges @ matrices[site])

    return ChainOperator(
        povm,
        carry,
        [matrix.shape[2] for matrix in matrices],
        [4 * matrix[0].size for matrix in matrices],
    )
