"""Operations on lists of tensors (left, physical, ancilla, right).

Such a list is an MPO, and equally a purified state. quimb's versions of these few steps take
longer to import than a small run takes in all, and do not return what they discard.
"""

from collections.abc import Sequence

import numpy as np

Chain = list[np.ndarray]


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
    rest, done, lost = np.ones((1, 1)), [], 0.0
    for tensor in mirrored(chain):
        tensor = np.tensordot(rest, tensor, 1)
        matrix = tensor.reshape(-1, tensor.shape[3])
        isometry, rest = np.linalg.qr(matrix)
        if cutoff:
            inner, rest, weight = split(rest, cutoff)
            isometry, lost = isometry @ inner, lost + weight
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
