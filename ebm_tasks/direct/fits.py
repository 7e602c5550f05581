"""What the measured settings say of the strings on one set of sites.

The product of a shot's signs on some sites is fitted by least squares, as a linear function of the
strings on just those sites. With Pauli bases, that is each string's mean over the shots that match.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ebm_tasks.designs.design import BASIS_AXES
from ebm_tasks.designs.rows import axis_keys, numbered
from ebm_tasks.direct import shadows
from ebm_tasks.errors import InputError
from ebm_tasks.paging import slices
from ebm_tasks.pauli import name_of

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots

_MAX_RANK = 3**7
_ROUNDING = 1e-7


class NotDeterminedError(InputError):
    """The measured settings do not give an unbiased estimate."""

    @classmethod
    def of(cls, sites: Sequence[int], axes: np.ndarray) -> "NotDeterminedError":
        name = name_of(tuple(sorted(zip(sites, axes.tolist(), strict=True))))
        return cls(f"{name} cannot be estimated: the measured settings do not determine it.")


class Fit(ABC):
    """On one set of sites. A cell holds the shots whose settings agree there."""

    leverage: np.ndarray
    """Of each cell: one shot's share in its own fitted value."""
    gain: np.ndarray
    """Of each cell: the sum of one shot's squared weights in all the strings."""
    fitted: np.ndarray

    def __init__(self, shots: "Shots", sites: Sequence[int], cells: np.ndarray) -> None:
        self.sites, self.cells = list(sites), cells
        self.products, self.bound = np.ones(len(shots)), 1.0
        for site in sites:
            signs = np.tile(shots.signs[site], 3)
            self.products *= signs.take(shots.outcomes[:, site])
            self.bound *= float(np.abs(signs).max())
        self.counts, self.totals = np.bincount(cells), np.bincount(cells, self.products)

    @abstractmethod
    def weights(self, axes: np.ndarray, factors: np.ndarray) -> np.ndarray:
        """Of a shot in each cell, in the estimate of a sum of (string, site) `axes`."""

    @abstractmethod
    def values(self) -> np.ndarray:
        """Of all strings, in the order of `strings`. All must be determined."""

    @abstractmethod
    def squared_weights(self) -> np.ndarray:
        """For each of `strings`, summed over the shots."""

    @cached_property
    def strings(self) -> np.ndarray:
        return np.indices((3,) * len(self.sites)).reshape(len(self.sites), -1).T

    @cached_property
    def is_alone(self) -> np.ndarray:
        """Of each cell: whether it has one shot, which no other can stand in for."""
        return self.leverage > 1 - 1e-6

    @property
    def reach(self) -> np.ndarray:
        """Of each cell: how far one more shot could lie from its fitted value."""
        return shadows.reach(self.bound, self.fitted)

    def residuals(self) -> np.ndarray:
        """Of each shot, scaled to its own variance. Where that is unknown, to its largest."""
        scales = np.where(self.is_alone, 1, 1 - self.leverage) ** -0.5
        return (self.products - (self.fitted * ~self.is_alone)[self.cells]) * scales[self.cells]


class PauliFit(Fit):
    def __init__(self, shots: "Shots", sites: Sequence[int]) -> None:
        keys, digits = np.zeros(len(shots), np.uint64), BASIS_AXES.repeat(2).astype("u8")
        for site in sites:
            keys = 3 * keys + digits.take(shots.outcomes[:, site])
        if 3 ** len(sites) <= len(shots):
            is_seen = np.bincount(keys.view(int)) > 0
            self.keys, cells = np.flatnonzero(is_seen).view("u8"), (is_seen.cumsum() - 1)[keys]
        else:
            self.keys, cells = np.unique(keys, return_inverse=True)
        super().__init__(shots, sites, cells)
        self.leverage, self.gain = 1 / self.counts, self.counts**-2.0
        self.fitted = self.totals / self.counts

    def _cells_of(self, axes: np.ndarray) -> np.ndarray:
        keys = axes.astype("u8") @ 3 ** np.arange(axes.shape[1], dtype="u8")[::-1]
        cells = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        for string in axes[self.keys[cells] != keys][:1]:
            raise NotDeterminedError.of(self.sites, string)
        return cells

    def weights(self, axes: np.ndarray, factors: np.ndarray) -> np.ndarray:
        return np.bincount(self._cells_of(axes), factors, len(self.keys)) / self.counts

    def values(self) -> np.ndarray:
        return self.fitted[self._cells_of(self.strings)]

    def squared_weights(self) -> np.ndarray:
        return self.leverage[self._cells_of(self.strings)]


class RotatedFit(Fit):
    def __init__(self, shots: "Shots", sites: Sequence[int]) -> None:
        assert shots.axes is not None
        assert shots.frames is not None
        axes, cells, size = shots.axes[:, list(sites)].astype(float), shots.frames, 3 ** len(sites)
        if size > 9:
            keys = axis_keys(axes)
            labels, examples = numbered(keys)
            axes, cells = axes[examples], labels[cells]
        if min(size, len(axes)) > _MAX_RANK or len(axes) * min(size, len(axes)) > 2**25:
            raise InputError(
                f"These unitaries are not uniformly random, and {len(axes):,} of them are too many "
                f"to solve for a string of {len(sites)} sites."
            )
        super().__init__(shots, sites, cells)
        self.axes, self.root = axes, np.sqrt(self.counts)
        if size <= len(axes):
            features = shadows.outer_products(axes) * self.root[:, None]
            self.sizes, vectors = _leading(features.T @ features)
            self.basis = features @ (vectors / np.sqrt(self.sizes))
        else:
            overlaps = np.outer(self.root, self.root)
            for along in axes.swapaxes(0, 1):
                overlaps *= along @ along.T
            self.sizes, self.basis = _leading(overlaps)
        squares = np.square(self.basis) @ np.stack([self.sizes**0, 1 / self.sizes], axis=1)
        self.leverage, self.gain = squares.T / self.counts
        self.fitted = self.basis @ (self.totals / self.root @ self.basis) / self.root

    def _seen(self, axes: np.ndarray) -> np.ndarray:
        """(cell, string): how much of each string the cell measures."""
        seen = np.ones((len(self.axes), len(axes)))
        for place, along in enumerate(axes.T):
            seen *= self.axes[:, place, along]
        return seen

    def _solve(self, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (cell, operator) `seen`: the weights, and the squared size of what is determined."""
        parts = (self.basis.T @ (seen * self.root[:, None])) / self.sizes[:, None]
        return self.basis @ parts / self.root[:, None], self.sizes @ np.square(parts)

    def weights(self, axes: np.ndarray, factors: np.ndarray) -> np.ndarray:
        parts = list(slices(len(axes), len(self.axes)))
        seen = np.sum([self._seen(axes[block]) @ factors[block] for block in parts], axis=0)
        weights, found = self._solve(seen[:, None])
        if found[0] < (1 - 10 * _ROUNDING) * (factors @ factors):
            shares = np.concatenate([self._solve(self._seen(axes[b]))[1] for b in parts])
            raise NotDeterminedError.of(self.sites, axes[np.argmax((1 - shares) * factors**2)])
        return weights[:, 0]

    @cached_property
    def each_weights(self) -> np.ndarray:
        """(cell, string of `strings`), with NaN for those that are not determined."""
        weights, found = self._solve(shadows.outer_products(self.axes))
        return np.where(found > 1 - 10 * _ROUNDING, weights, np.nan)

    def values(self) -> np.ndarray:
        for string in self.strings[np.isnan(self.each_weights[0])][:1]:
            raise NotDeterminedError.of(self.sites, string)
        return self.totals @ self.each_weights

    def squared_weights(self) -> np.ndarray:
        return self.counts @ np.square(self.each_weights)


def _leading(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes, vectors = np.linalg.eigh(matrix)
    is_kept = sizes > _ROUNDING * sizes[-1]
    return sizes[is_kept], vectors[:, is_kept]
