"""Measuring a purified MPS site by site, a block of shots at a time.

Each shot also draws the ancilla and a rank-one piece of the effect, and forgets both. What is left
of the state then stays a vector, and a site costs one matrix product for the whole block.
"""

import numpy as np
from numba import njit

from ebm_tasks.states.tensor_chains import Chain

BLOCK = 512


def measure(
    tensors: Chain, effects: np.ndarray, n_shots: int, rng: np.random.Generator
) -> np.ndarray:
    weights, vectors = np.linalg.eigh(effects)
    outcome_of, column = np.nonzero(weights > 1e-12)
    bras = vectors[outcome_of, :, column].conj() * np.sqrt(weights[outcome_of, column, None])
    bras, outcome_of = bras.astype(np.complex64), outcome_of.astype(np.uint8)
    matrices = [_real_matrix(tensor) for tensor in tensors]
    outcomes = np.empty((n_shots, len(tensors)), dtype=np.uint8)
    for start in range(0, n_shots, BLOCK):
        size = min(BLOCK, n_shots - start)
        uniforms = rng.random((len(tensors), size))
        left = np.zeros((2, 1, size), dtype=np.float32)
        left[0] = 1
        for site, (tensor, matrix) in enumerate(zip(tensors, matrices, strict=True)):
            branches = matrix @ left.reshape(-1, matrix.shape[1], size)
            branches = branches.reshape(2, *tensor.shape[1:], size)
            left, pieces = _collapse(branches, bras, uniforms[site])
            outcomes[start : start + size, site] = outcome_of[pieces]
    return outcomes


def _real_matrix(tensor: np.ndarray) -> np.ndarray:
    """Acts on a vector's real and imaginary parts: on each if it is real, else on both stacked."""
    matrix = tensor.reshape(len(tensor), -1).T
    if np.iscomplexobj(matrix):
        matrix = np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])
    # Entries this small change nothing, and their squares would be slow subnormal numbers.
    return np.where(np.abs(matrix) < 1e-12, 0, matrix).astype(np.float32, order="C")


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _collapse(
    branches: np.ndarray, bras: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From (re/im, physical, ancilla, right, shot): the next (re/im, right, shot), and pieces."""
    _, _, ancillas, bond, size = branches.shape
    chances = _chances(branches, bras)
    remaining = np.zeros(size)
    for option in range(len(chances)):
        for shot in range(size):
            remaining[shot] += chances[option, shot] * uniforms[shot]
    chosen = np.zeros(size, np.int32)
    for option in range(len(chances) - 1):
        for shot in range(size):
            remaining[shot] -= chances[option, shot]
            chosen[shot] += remaining[shot] >= 0

    pieces = np.empty(size, np.int32)
    factors = np.zeros((ancillas, 4, size), np.float32)
    for shot in range(size):
        piece, ancilla = chosen[shot] // np.int32(ancillas), chosen[shot] % np.int32(ancillas)
        pieces[shot] = piece
        scale = np.float32(1) / np.sqrt(max(chances[chosen[shot], shot], np.float32(1e-30)))
        for spin in range(2):
            factors[ancilla, 2 * spin, shot] = bras[piece, spin].real * scale
            factors[ancilla, 2 * spin + 1, shot] = bras[piece, spin].imag * scale

    left = np.zeros((2, bond, size), np.float32)
    for right in range(bond):
        real, imag = left[0, right], left[1, right]
        for ancilla in range(ancillas):
            for spin in range(2):
                x, y = branches[0, spin, ancilla, right], branches[1, spin, ancilla, right]
                c, d = factors[ancilla, 2 * spin], factors[ancilla, 2 * spin + 1]
                for shot in range(size):
                    real[shot] += c[shot] * x[shot] - d[shot] * y[shot]
                    imag[shot] += c[shot] * y[shot] + d[shot] * x[shot]
    return left, pieces


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _chances(branches: np.ndarray, bras: np.ndarray) -> np.ndarray:
    """(piece and ancilla, shot): unnormalised probabilities, from the site's 2 x 2 state."""
    _, _, ancillas, bond, size = branches.shape
    chances = np.empty((len(bras) * ancillas, size), np.float32)
    for ancilla in range(ancillas):
        up, down = np.zeros(size, np.float32), np.zeros(size, np.float32)
        real, imag = np.zeros(size, np.float32), np.zeros(size, np.float32)
        for right in range(bond):
            x0, y0 = branches[0, 0, ancilla, right], branches[1, 0, ancilla, right]
            x1, y1 = branches[0, 1, ancilla, right], branches[1, 1, ancilla, right]
            for shot in range(size):
                up[shot] += x0[shot] * x0[shot] + y0[shot] * y0[shot]
                down[shot] += x1[shot] * x1[shot] + y1[shot] * y1[shot]
            for shot in range(size):
                real[shot] += x0[shot] * x1[shot] + y0[shot] * y1[shot]
                imag[shot] += y0[shot] * x1[shot] - x0[shot] * y1[shot]
        for piece in range(len(bras)):
            a, b = bras[piece, 0], bras[piece, 1]
            aa, bb, ab = (a * a.conjugate()).real, (b * b.conjugate()).real, a * b.conjugate()
            row = chances[piece * ancillas + ancilla]
            for shot in range(size):
                cross = ab.real * real[shot] - ab.imag * imag[shot]
                row[shot] = max(aa * up[shot] + bb * down[shot] + cross + cross, np.float32(0))
    return chances
