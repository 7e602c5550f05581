"""Operations on lists of tensors (left, physical, ancilla, right).

Such a list is an MPO, and equally a purified state. quimb's versions of these few steps take
longer to import than a small run takes in all, and do not return what they discard.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.hamiltonians import PHASES, REAL_MATRICES

Chain = list[np.ndarray]

_MAX_EDGES = 2**25  # numbers held at a time for the strings on a set of sites


def bond_of(chain: Chain) -> int:
    return max(len(tensor) for tensor in chain)


def mirrored(chain: Chain) -> Chain:
    return [tensor.swapaxes(0, 3) for tensor in reversed(chain)]


def split(matrix: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray, float]:
    """An isometry and a rest of norm one whose product is along `matrix`, and the weight lost.

    Only singular values below `cutoff` times the norm are lost, so that no degenerate pair is
    parted and no symmetry broken.
    """
    if cutoff >= 1e-7 and len(matrix) <= matrix.shape[1]:
        # Several times as fast as an SVD, and as good while the squares stay above rounding.
        weights, left = np.linalg.eigh(matrix @ matrix.conj().T)
    else:
        left, values, _ = np.linalg.svd(matrix, full_matrices=False)
        weights = values**2
    weights = weights / weights.sum()
    kept = weights > cutoff**2
    rest = left[:, kept].conj().T @ matrix
    return left[:, kept], rest / np.linalg.norm(rest), float(weights[~kept].clip(0).sum())


def right_canonical(chain: Chain, cutoff: float = 0.0) -> tuple[Chain, float]:
    """The normalised chain as isometries from the right, and the weight lost to `cutoff`.

    A cutoff is meaningful only for a chain that comes as isometries from the left.
    """
    rest = np.ones((1, 1))
    done, lost = [], 0.0
    for tensor in mirrored(chain):
        tensor = np.tensordot(rest, tensor, 1)
        matrix = tensor.reshape(-1, tensor.shape[3])
        isometry, rest = np.linalg.qr(matrix)
        if cutoff:
            inner, rest, weight = split(rest, cutoff)
            isometry = isometry @ inner
            lost += weight
        rest = rest / np.linalg.norm(rest)
        done.append(isometry.reshape(*tensor.shape[:3], -1))
    done[-1] = done[-1] * rest
    return [np.ascontiguousarray(tensor) for tensor in mirrored(done)], lost


def compressed(chain: Chain, cutoff: float) -> tuple[Chain, float]:
    from_left, _ = right_canonical(mirrored(chain))
    return right_canonical(mirrored(from_left), cutoff)


def sandwich(state: Chain, operators: Sequence[Chain]) -> float:
    """The expectation of a product of MPOs, which must be Hermitian, in a normalised state."""
    edge = np.ones((1,) * (len(operators) + 2))  # ket, each operator, bra
    for tensor, *factors in zip(state, *operators, strict=True):
        edge = np.moveaxis(np.tensordot(edge, tensor, (0, 0)), (-3, -2), (0, 1))
        for factor in factors:
            edge = np.moveaxis(np.tensordot(edge, factor, ((0, 2), (2, 0))), -2, 0)
        edge = np.tensordot(edge, tensor.conj(), ((0, 1, 2), (1, 2, 0)))
    return float(edge.real.item())


def through(
    edge: np.ndarray, tensor: np.ndarray, operators: np.ndarray | None = None
) -> np.ndarray:
    """Carry environments (..., ket, bra) across a site, with each of `operators` acting on it."""
    left, right = len(tensor), tensor.shape[3]
    ket = tensor if operators is None else np.einsum("pts,lsar->pltar", operators, tensor)
    bra = (edge @ tensor.conj().reshape(left, -1)).reshape(*edge.shape[:-2], -1, right)
    return ket.reshape(*ket.shape[:-4], -1, right).swapaxes(-1, -2) @ bra


def overlap(state: Chain, pure: Chain) -> float:
    """<psi|rho|psi>, for normalised chains."""
    has_ancillas = any(tensor.shape[2] > 1 for tensor in state)
    edge = np.ones((1, 1, 1, 1) if has_ancillas else (1, 1))  # ket, psi's bra, bra, psi's ket
    for tensor, target in zip(state, pure, strict=True):
        edge = np.tensordot(edge, tensor, (0, 0))
        edge = np.tensordot(edge, target[:, :, 0].conj(), ((0, -3), (0, 1)))
        if has_ancillas:
            edge = np.tensordot(edge, tensor.conj(), ((0, 2), (0, 2)))
            edge = np.tensordot(edge, target[:, :, 0], ((0, 3), (0, 1)))
        else:
            edge = edge[0]
    return float(abs(edge.item()) ** (1 if has_ancillas else 2))


def purity(state: Chain, sites: set[int]) -> float:
    """Tr rho^2 on `sites`, for normalised isometries from the right.

    It is the sum of the squared expectations of all strings there, which meet in the middle.
    """
    if all(tensor.shape[2] == 1 for tensor in state):
        others = set(range(len(state))) - sites
        if set(range(len(sites))) == sites or set(range(len(others))) == others:
            # A pure state is cut once, and the edge there holds its Schmidt weights.
            cut = len(sites if 0 in sites else others)
            (edge,) = _string_edges(state[:cut], set(), compress=False)
            return float(np.vdot(edge, edge).real)
        sites = min(sites, others, key=len)
    return float(np.linalg.norm(_strings(state, sites, compress=True)) ** 2 / 2 ** len(sites))


def string_expectations(state: Chain, sites: set[int]) -> np.ndarray:
    """With an axis of I, X, Y, Z for each site, ascending."""
    middle, shape = len(sites) // 2, (4,) * len(sites)
    values = _strings(state, sites, compress=False).reshape(shape)
    values = values.transpose(*range(middle), *reversed(range(middle, len(sites))))
    return (values * reduce(np.multiply.outer, [PHASES] * len(sites), np.ones(()))).real


def _strings(state: Chain, sites: set[int], compress: bool) -> np.ndarray:
    """(strings on the lower half of `sites`, strings on the rest from the far end)"""
    middle = sorted(sites)[len(sites) // 2] if sites else 0
    last = len(state) - 1
    left = _string_edges(state[:middle], sites, compress)
    right = _string_edges(mirrored(state[middle:]), {last - site for site in sites}, compress)
    return left @ right.T


def _string_edges(chain: Chain, sites: set[int], compress: bool) -> np.ndarray:
    """(string, ket and bra). Compressed, fewer rows have the same sums of products."""
    edges: np.ndarray = np.ones((1, 1, 1))
    for site, tensor in enumerate(chain):
        bond = tensor.shape[3]
        if site not in sites:
            edges = through(edges, tensor)
            continue
        if 4 * len(edges) * bond**2 > _MAX_EDGES:
            raise InputError(f"At bond {bond}, so many sites are too many for an exact answer.")
        edges = through(edges[:, None], tensor, REAL_MATRICES).reshape(-1, bond**2)
        if compress and len(edges) > bond**2:
            edges = np.asarray(np.linalg.qr(edges, mode="r"))
        edges = edges.reshape(-1, bond, bond)
    return edges.reshape(len(edges), -1)
