"""Both objectives for one spin's polynomial, which are convex in its coefficients."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from ebm_tasks.kernels import monomials, parities
from ebm_tasks.symmetry import Move

_PRIOR_PRECISION = 0.1
"""Of a Gaussian prior on each coefficient. Where an outcome never occurs, it keeps a minimum."""
_LEAST_RIDGE = 1e-12
_FIRST_SAMPLE, _SAMPLE_A_COEFFICIENT, _GROWTH = 16_384, 100, 2
_SHOTS_AT_A_TIME, _CELLS_AT_A_TIME = 2**15, 2**16


class PolynomialLoss:
    """The mean loss of `site` over (site, shot) `state` and its images under `moves`.

    A point is the (component, monomial) coefficients, flattened.
    """

    def __init__(
        self,
        basis: np.ndarray,
        factors: np.ndarray,
        site: int,
        state: np.ndarray,
        weights: np.ndarray,
        moves: list[Move],
        screening: bool,
        n_shots: float,
    ) -> None:
        self.basis, self.factors, self.site, self.screening = basis, factors, site, screening
        self.state, self.moves = state, moves
        self.weights = np.divide(weights, weights.sum(dtype=float) * len(moves), dtype=float)
        self._kernels: Any = parities if basis.shape[1] == 2 else monomials
        self.ridge = max(_PRIOR_PRECISION / n_shots, _LEAST_RIDGE)
        self.point = np.zeros(len(basis) * len(factors))
        self.sample = max(_FIRST_SAMPLE, _SAMPLE_A_COEFFICIENT * len(self.point)) / len(moves)
        """The shots that the next `curvature` is taken from."""
        self._bends = np.empty(len(weights))
        """Each shot's share in the curvature at `point`."""

    def _images(self, state: np.ndarray) -> Iterator[np.ndarray]:
        for move in self.moves:
            is_plain = (move.outcomes == np.arange(len(move.outcomes))).all()
            yield state[move.sites] if is_plain else move(state)

    def _local(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each shot's loss, and its first and second derivatives along the fields."""
        coefficients = self.point.reshape(len(self.basis), -1)
        fields = self._kernels.fields(self.basis, self.factors, state, coefficients)
        seen = self.basis.take(state[self.site], axis=1)
        own = np.einsum("cw,cw->w", fields, seen)
        if self.screening:
            losses = np.exp(np.minimum(-own, 200))
            slopes = -losses * seen
            return losses, slopes, -slopes[:, None] * seen
        if len(fields) == 1:  # two outcomes, whose closed form takes half the time
            mean = np.tanh(fields)
            return (
                np.abs(own) - own - np.log((1 + np.abs(mean[0])) / 2),
                mean - seen,
                1 - mean[None] ** 2,
            )
        energies = self.basis.T @ fields
        top = energies.max(axis=0)
        chances = np.exp(energies - top)
        norm = chances.sum(axis=0)
        chances /= norm
        mean = self.basis @ chances
        covariance = (self.basis[:, None] * self.basis) @ chances - mean[:, None] * mean
        return np.log(norm) + top - own, mean - seen, covariance

    def value_and_gradient(
        self, point: np.ndarray, start: int = 0, stop: int | None = None
    ) -> tuple[float, np.ndarray]:
        """The shots from `start` to `stop` contribute, and their share of the prior."""
        self.point, stop = point, len(self.weights) if stop is None else stop
        gradient = self.ridge * (stop - start) / len(self.weights) * point
        value = gradient @ point / 2
        step = _SHOTS_AT_A_TIME // len(self.basis)
        for part in (slice(first, min(first + step, stop)) for first in range(start, stop, step)):
            weights, self._bends[part] = self.weights[part], 0
            for state in self._images(self.state[:, part]):
                losses, slopes, bends = self._local(state)
                value += losses @ weights
                gradient += self._kernels.moments(
                    self.basis, self.factors, state, slopes * weights
                ).flat
                self._bends[part] += np.abs(bends.trace()) * weights
        return float(value), gradient

    def curvature(self) -> np.ndarray:
        """At the last point, from a sample of the shots that grows with every call.

        A rough Hessian only slows convergence, and a hard problem soon gets the exact one.
        """
        size, n_components = len(self.point), len(self.basis)
        rows, weights = np.arange(len(self.weights)), self.weights
        if (count := int(self.sample)) < len(rows):
            below = self._bends.cumsum()
            picks = below.searchsorted((np.arange(count) + 0.5) / count * below[-1])
            rows, times = np.unique(picks, return_counts=True)
            weights = weights[rows] * times * below[-1] / count / self._bends[rows]
            self.sample *= _GROWTH
        blocks = np.zeros((n_components, len(self.factors)) * 2)
        step = max(_CELLS_AT_A_TIME // len(self.factors), 2048)
        for part in (slice(first, first + step) for first in range(0, len(rows), step)):
            for state in self._images(self.state.take(rows[part], axis=1)):
                values = monomials.table(self.basis, self.factors, state)
                bends = self._local(state)[2] * weights[part]
                for c, d in combinations(range(n_components), 2):
                    blocks[c, :, d] += (values * bends[c, d]) @ values.T
                for c in range(n_components):  # BLAS squares a matrix in half the time
                    scaled = values * np.sqrt(bends[c, c].clip(0))
                    blocks[c, :, c] += scaled @ scaled.T
        for c, d in combinations(range(n_components), 2):
            blocks[d, :, c] = blocks[c, :, d]
        hessian = blocks.reshape(size, size)
        hessian.flat[:: size + 1] += self.ridge
        return hessian


class PooledLoss:
    """The loss over all shards, of which each pass holds one at a time."""

    def __init__(self, shards: Callable[[], Iterable[tuple[PolynomialLoss, list[int]]]]) -> None:
        """`shards` gives each one's loss, and where its folds begin and end."""
        self._shards, self._passes = shards, 0

    def value_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        count, value, slopes, hessian = 0, 0.0, np.zeros(()), np.zeros(())
        for loss, ends in self._shards():
            folds = [loss.value_and_gradient(point, *fold) for fold in pairwise(ends)]
            loss.sample *= _GROWTH**self._passes
            count += (size := ends[-1])
            value += size * sum(own for own, _ in folds)
            slopes = slopes + size * np.array([slope for _, slope in folds])
            hessian = hessian + size * loss.curvature()
        self.slopes, self._hessian = slopes / count, hessian / count
        """`slopes` are the folds' shares in the gradient."""
        self._passes += 1
        return value / count, self.slopes.sum(axis=0)

    def curvature(self) -> np.ndarray:
        return self._hessian
