"""How likely a chain of tensors finds shots, and which way that rises."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_tensors import Chain, Metric, pooled
from ebm_tasks.invariance import Invariance
from ebm_tasks.kernels import chain_likelihood
from ebm_tasks.kernels.lanes import BLOCK

_ROWS_AT_A_TIME = 1024
_RANK_ONE, _NO_RIVAL = 1e-4, -1e30
_NO_GRADIENT, _NO_PULLS = np.empty((0,) * 5, np.complex64), np.empty((0,) * 4, np.float32)


def is_rank_one(coordinates: np.ndarray) -> bool:
    lengths = np.linalg.norm(coordinates[..., 1:], axis=-1)
    return bool((lengths >= (1 - _RANK_ONE) * coordinates[..., 0]).all())


class Slope(NamedTuple):
    score: float
    """The sum of mass times log-probability."""
    gradient: np.ndarray
    shares: np.ndarray
    """The chance that each shot came from the tensors, and not from the white noise."""


class Scorer:
    """Holds (shot, site) outcomes, with `coordinates` and `frames` as `Shots.effects` has them."""

    def __init__(
        self, coordinates: np.ndarray, frames: np.ndarray, outcomes: np.ndarray, device: str
    ) -> None:
        self.coordinates = np.array(coordinates, np.float32, order="C")
        self.outcomes = outcomes
        self.frames = np.require(frames if len(coordinates) > 1 else (), np.int32, ["C", "W"])
        """Empty if there is only one."""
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

    def slope(
        self,
        chain: Chain,
        metric: Metric,
        rows: np.ndarray,
        mass: np.ndarray,
        tied: bool,
        moves: Moves,
        rng: np.random.Generator,
    ) -> Slope:
        """Tied sites each get their mean gradient."""
        amplitudes, gradient = self._is_pure(chain), np.zeros_like(chain.tensors)
        effects = self._effects(rows, amplitudes, moves, rng)
        rivals = _rivals(chain, metric.log_norm, effects, amplitudes)
        problem = chain.tensors, effects, amplitudes, mass, rivals, tied, gradient, _NO_PULLS
        logs, rivals = self._likelihood(*problem)[: len(rows)].astype(float), rivals[: len(rows)]
        shares = _shares(logs, rivals)
        gradient -= metric.enclosed * (2 * float(shares @ mass) / metric.norms)
        logs = np.logaddexp(logs, rivals) if chain.white else logs
        score = (logs + (math.log1p(-chain.white) - metric.log_norm)) @ mass
        return Slope(float(score), pooled(gradient) if tied else gradient, shares)

    def log_probabilities(self, chain: Chain, rows: np.ndarray) -> np.ndarray:
        amplitudes, log_norm = self._is_pure(chain), Metric.of(chain.tensors).log_norm
        found = [np.empty(0)]
        for count, effects in self._parts(rows, amplitudes):
            rivals = _rivals(chain, log_norm, effects, amplitudes)
            problem = chain.tensors, effects, amplitudes, rivals[:0], rivals, False
            logs = self._likelihood(*problem, _NO_GRADIENT, _NO_PULLS)
            found.append(np.logaddexp(logs, rivals, dtype=float)[:count])
        return np.concatenate(found) + (math.log1p(-chain.white) - log_norm)

    def conditionals(self, chain: Chain, rows: np.ndarray) -> Iterator[np.ndarray]:
        """(site, 4, row), part by part: (1, x, y, z) of each qubit given the other outcomes,
        divided by the chance of the site's own outcome."""
        amplitudes, log_norm = self._is_pure(chain), Metric.of(chain.tensors).log_norm
        for count, effects in self._parts(rows, amplitudes):
            rivals, pulls = _rivals(chain, log_norm, effects, amplitudes), np.zeros_like(effects)
            traces, ones = _half_traces(effects, amplitudes)[:, :count], np.ones_like(rivals)
            problem = chain.tensors, effects, amplitudes, ones, _NO_RIVAL * ones, False
            shares = _shares(self._likelihood(*problem, _NO_GRADIENT, pulls), rivals)[:count]
            pulls = pulls.swapaxes(1, 2).reshape(len(pulls), 4, -1)[..., :count].astype(float)
            if amplitudes:
                a, b, c, d = pulls.swapaxes(0, 1) / 2
                up, down, x, y = a * a + b * b, c * c + d * d, a * c + b * d, b * c - a * d
                pulls = np.stack([up + down, 2 * x, 2 * y, up - down], axis=1)
            pulls *= shares
            pulls[:, 0] += (1 - shares) / traces
            yield pulls

    def _is_pure(self, chain: Chain) -> bool:
        return self.has_amplitudes(chain.tensors.shape[3])

    def _parts(self, rows: np.ndarray, amplitudes: bool) -> Iterator[tuple[int, np.ndarray]]:
        rng = np.random.default_rng(0)
        for start in range(0, len(rows), _ROWS_AT_A_TIME):
            part = rows[start : start + _ROWS_AT_A_TIME]
            yield len(part), self._effects(part, amplitudes, self.still, rng)

    def _effects(
        self, rows: np.ndarray, amplitudes: bool, moves: Moves, rng: np.random.Generator
    ) -> np.ndarray:
        table = self.bras if amplitudes else self.coordinates
        drawn = moves.draw(-(-len(rows) // BLOCK), amplitudes, rng)
        return chain_likelihood.gather(table, self.frames, self.outcomes, rows, *drawn)


def _half_traces(effects: np.ndarray, amplitudes: bool) -> np.ndarray:
    """(site, shot): the chance of each outcome on a maximally mixed qubit."""
    halves = np.square(effects).sum(axis=2) / 2 if amplitudes else effects[:, :, 0].copy()
    return halves.reshape(len(effects), -1)


def _rivals(chain: Chain, log_norm: float, effects: np.ndarray, amplitudes: bool) -> np.ndarray:
    """The white noise's log-probability of each shot, on the scale of the tensors'."""
    if not chain.white:
        return np.full(effects.shape[1] * BLOCK, _NO_RIVAL, np.float32)
    logs = np.log(_half_traces(effects, amplitudes)).sum(axis=0)
    return logs + (log_norm + math.log(chain.white / (1 - chain.white)))


def _shares(logs: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(rivals - logs, 700, dtype=float)))
