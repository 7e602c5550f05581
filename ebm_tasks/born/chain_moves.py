"""Symmetries that a chain learns from shots moved at random."""

import numpy as np

from ebm_tasks.invariance import Invariance
from ebm_tasks.pauli import MATRICES


class Moves:
    """An invariance, with its rotations as 4 x 4 matrices on coordinates and on bras."""

    def __init__(self, invariance: Invariance) -> None:
        self.site_maps = invariance.site_maps.astype(np.intp)
        self.count = len(invariance.site_maps) * len(invariance.rotations)
        on_coordinates = np.tile(np.eye(4, dtype=np.float32), (len(invariance.rotations), 1, 1))
        on_coordinates[:, 1:, 1:] = invariance.rotations
        self.turns = on_coordinates, np.array(list(map(_on_bras, on_coordinates)), np.float32)

    def draw(
        self, count: int, amplitudes: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        turns = self.turns[amplitudes]
        picks = rng.integers(self.count, size=count)
        return self.site_maps[picks // len(turns)], turns[picks % len(turns)]


def _on_bras(turn: np.ndarray) -> np.ndarray:
    """A rotation that mirrors is complex conjugation, followed by one that does not."""
    sign = np.sign(np.linalg.det(turn))
    images = np.tensordot((turn * [1, 1, sign, 1]).T, MATRICES, 1)
    # With images U P U', the sum over P of image Q P is a multiple of U, for any Q.
    unitary = max(np.einsum("pij,qjk,pkl->qil", images, MATRICES, MATRICES), key=np.linalg.norm)
    matrix = unitary.conj() * np.sqrt(2) / np.linalg.norm(unitary)
    real = np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, -1], [1, 0]])
    return real * [1, sign, 1, sign]
