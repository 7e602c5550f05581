"""How likely a chain of tensors finds shots, and which way that rises."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from ebm_tasks.invariance import Invariance
from ebm_tasks.kernels import chain_likelihood
from ebm_tasks.kernels.chain_transfer import environments
from ebm_tasks.kernels.lanes import BLOCK
from ebm_tasks.pauli import MATRICES

_ROWS_AT_A_TIME = 1024
_RANK_ONE = 1e-4
_NO_GRADIENT, _NO_PULLS = np.empty((0,) * 5, np.complex64), np.empty((0,) * 4, np.float32)


def is_rank_one(coordinates: np.ndarray) -> bool:
    lengths = np.linalg.norm(coordinates[..., 1:], axis=-1)
    return bool((lengths >= (1 - _RANK_ONE) * coordinates[..., 0]).all())


class Scorer:
    """Holds (shot, site) outcomes, with `coordinates` and `frames` as `Shots.effects` has them."""

    def __init__(
        self, coordinates: np.ndarray, frames: np.ndarray, outcomes: np.ndarray, device: str
    ) -> None:
        self.coordinates = np.array(coordinates, np.float32, order="C")
        self.frames, self.outcomes = np.require(frames, np.int32, "CW"), outcomes
        self.rank_one = is_rank_one(self.coordinates)
        self.still = Moves(Invariance.trivial(outcomes.shape[1]))
        self._likelihood = chain_likelihood.likelihood
        if device != "cpu":
            from ebm_tasks.kernels import chain_torch

            self._likelihood = partial(chain_torch.likelihood, device=device)

    @cached_property
    def bras(self) -> np.ndarray:
        """The larger row of a rank-one effect is its bra, up to a factor."""
        one, x, y, z = np.moveaxis(self.coordinates, -1, 0)
        upper, lower = np.stack([one + z, 0 * z, x, -y], -1), np.stack([x, y, one - z, 0 * z], -1)
        return np.where(z[..., None] >= 0, upper, lower) / np.sqrt(one + abs(z))[..., None]

    def has_amplitudes(self, ancilla: int) -> bool:
        return self.rank_one and ancilla == 1

    def gradient(
        self,
        tensors: np.ndarray,
        rows: np.ndarray,
        tied: bool,
        moves: "Moves",
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Of the mean of log Tr(M rho), with rho not normalised; over tied sites, only in sum."""
        amplitudes, gradient = self.has_amplitudes(tensors.shape[3]), np.zeros_like(tensors)
        effects = self._effects(rows, amplitudes, moves, rng)
        self._likelihood(tensors, effects, amplitudes, len(rows), tied, gradient, _NO_PULLS)
        return gradient / len(rows)

    def log_probabilities(self, tensors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        amplitudes = self.has_amplitudes(tensors.shape[3])
        logs = [
            self._likelihood(tensors, effects, amplitudes, count, False, _NO_GRADIENT, _NO_PULLS)
            for count, effects in self._parts(rows, amplitudes)
        ]
        return np.concatenate([np.empty(0), *logs]) - environments(tensors.astype(complex))[3]

    def conditionals(self, tensors: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
        """(site, 4, row), part by part: (1, x, y, z) of each qubit given the other outcomes,
        divided by the chance of the site's own outcome."""
        amplitudes = self.has_amplitudes(tensors.shape[3])
        for count, effects in self._parts(rows, amplitudes):
            pulls = np.zeros_like(effects)
            self._likelihood(tensors, effects, amplitudes, count, False, _NO_GRADIENT, pulls)
            pulls = pulls.swapaxes(1, 2).reshape(len(pulls), 4, -1)[..., :count].astype(float)
            if amplitudes:
                a, b, c, d = pulls.swapaxes(0, 1) / 2
                up, down = a * a + b * b, c * c + d * d
                pulls = np.stack(
                    [up + down, 2 * (a * c + b * d), 2 * (b * c - a * d), up - down], 1
                )
            yield pulls

    def _parts(self, rows: np.ndarray, amplitudes: bool) -> Iterator[tuple[int, np.ndarray]]:
        rng = np.random.default_rng(0)
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = rows[start : start + _ROWS_AT_A_TIME]
            yield len(part), self._effects(part, amplitudes, self.still, rng)

    def _effects(
        self, rows: np.ndarray, amplitudes: bool, moves: "Moves", rng: np.random.Generator
    ) -> np.ndarray:
        table = self.bras if amplitudes else self.coordinates
        drawn = moves.draw(-(-len(rows) // BLOCK), amplitudes, rng)
        return chain_likelihood.gather(table, self.frames, self.outcomes, rows, *drawn)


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
