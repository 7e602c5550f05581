"""Any local energy, averaged over a small group of symmetries."""

import numpy as np

from ebm_tasks.energies.protocol import LocalEnergy
from ebm_tasks.kernels.vector_math import draw
from ebm_tasks.symmetry import Move


class Averaged:
    """Each image of the state is asked about the image of the site and of each outcome."""

    def __init__(self, energy: LocalEnergy, moves: list[Move]) -> None:
        self.energy, self.moves = energy, moves
        self.image_of_site = np.argsort([move.sites for move in moves], axis=1)

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        return self._mean(site, [move(state) for move in self.moves])

    def sweep(self, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        images = [move(state) for move in self.moves]
        result = np.empty((len(state), len(self.moves[0].outcomes), state.shape[1]), np.float32)
        for site in range(len(state)):
            draw(self._mean(site, images), uniforms[site], result[site], state[site])
            for move, image, row in zip(
                self.moves, images, self.image_of_site[:, site], strict=True
            ):
                image[row] = move.outcomes.take(state[site])
        return result

    def _mean(self, site: int, images: list[np.ndarray]) -> np.ndarray:
        views = zip(self.moves, images, self.image_of_site[:, site].tolist(), strict=True)
        return np.mean(
            [self.energy.energies(row, s)[move.outcomes] for move, s, row in views], axis=0
        )
