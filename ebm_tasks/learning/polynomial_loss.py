"""Both objectives for one spin's polynomial, which are convex in its coefficients."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from ebm_tasks.kernels import monomials
from ebm_tasks.symmetry import Move

_PRIOR_PRECISION = 0.1
"""Of a Gaussian prior on each coefficient. Where an outcome never occurs, it keeps a minimum."""
_LEAST_RIDGE = 1e-12
_CURVATURE_PRODUCTS = 2e9
_CELLS_AT_A_TIME = 2**22


class PolynomialLoss:
    """The mean loss of `site` over (site, shot) `state` and its images under `moves`.

    A point is the (component, monomial) coefficients, flattened. `weights` sum to one.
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
        self.state, self.weights, self.moves = state, weights / len(moves), moves
        self.ridge = max(_PRIOR_PRECISION / n_shots, _LEAST_RIDGE)
        self.point = np.zeros(len(basis) * len(factors))

    def _images(self, shots: slice | np.ndarray = slice(None)) -> Iterator[np.ndarray]:
        state = np.ascontiguousarray(self.state[:, shots])
        yield state
        for move in self.moves[1:]:
            is_plain = (move.outcomes == np.arange(len(move.outcomes))).all()
            yield state[move.sites] if is_plain else move(state)

    def _local(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each shot's loss, its slope along the fields, and the energies' probabilities."""
        coefficients = self.point.reshape(len(self.basis), -1)
        fields = monomials.fields(self.basis, self.factors, state, coefficients)
        seen = self.basis.take(state[self.site], axis=1)
        own = np.einsum("cw,cw->w", fields, seen)
        if self.screening:
            losses = np.exp(np.minimum(-own, 200))
            return losses, -losses * seen, seen
        energies = self.basis.T @ fields
        top = energies.max(axis=0)
        chances = np.exp(energies - top)
        norm = chances.sum(axis=0)
        chances /= norm
        return np.log(norm) + top - own, self.basis @ chances - seen, chances

    def value_and_gradient(
        self, point: np.ndarray, shots: slice | np.ndarray = slice(None)
    ) -> tuple[float, np.ndarray]:
        self.point, weights = point, self.weights[shots]
        value, gradient = self.ridge * point @ point / 2, self.ridge * point
        for state in self._images(shots):
            losses, slopes, _ = self._local(state)
            value += losses @ weights
            gradient += monomials.moments(self.basis, self.factors, state, slopes * weights).ravel()
        return float(value), gradient

    def curvature(self) -> np.ndarray:
        """From evenly spaced shots where all would cost too much; that only slows convergence."""
        size, n_components = len(self.point), len(self.basis)
        enough = max(50 * size, _CURVATURE_PRODUCTS / size**2) / len(self.moves)
        is_uniform = self.weights.min() == self.weights.max()
        rows = np.arange(0, len(self.weights), max(1, int(len(self.weights) / enough * is_uniform)))
        blocks = np.zeros((n_components, len(self.factors)) * 2)
        for part in np.array_split(rows, 1 + len(rows) * len(self.factors) // _CELLS_AT_A_TIME):
            for state in self._images(part):
                values = monomials.table(self.basis, self.factors, state)
                local = self._local_curvature(state) * self.weights[part]
                for c, d in combinations_with_replacement(range(n_components), 2):
                    blocks[c, :, d] += (values * local[c, d]) @ values.T
                    blocks[d, :, c] = blocks[c, :, d]
        hessian = blocks.reshape(size, size) * (len(self.weights) / len(rows))
        hessian.flat[:: size + 1] += self.ridge
        return hessian

    def _local_curvature(self, state: np.ndarray) -> np.ndarray:
        """(component, component, shot)"""
        losses, _, detail = self._local(state)
        if self.screening:
            return losses * detail[:, None] * detail
        mean = self.basis @ detail
        return (self.basis[:, None] * self.basis) @ detail - mean[:, None] * mean
