"""Tr rho^2 of a subsystem, from pairs of distinct shots, and its Renyi-2 entropy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ebm_tasks import states
from ebm_tasks.direct import matching, shadows
from ebm_tasks.direct.subsystems import Subsystem
from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate
from ebm_tasks.paging import slices
from ebm_tasks.statistic import Statistic

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots

MAX_SITES = 16
_UNITS = 32


@dataclass(frozen=True)
class Purity(Statistic):
    sites: tuple[int, ...]

    def of(self, shots: "Shots") -> Estimate:
        shadows.check_subsystem(self.sites, shots.n_sites, shots.povm, MAX_SITES)
        design, sites = shots.design, self.sites
        if design.kind == "random" and design.is_uniform and _is_repeated(shots):
            return _within_settings(shots, sites)
        if not shots.suits_shadows(len(sites)):
            try:
                return _matched(shots, sites)
            except matching.NotDeterminedError as error:
                if not design.allows_shadows or design.kind == "fixed":
                    raise type(error)(
                        f"This purity needs every string on its sites. {error}"
                    ) from None
        subsystem = Subsystem(shots, sites)
        if shots.probabilities is not None:
            means = subsystem.sums(np.arange(len(shots))) / len(shots)
            return Estimate(float(means @ means) / 2 ** len(sites), 0.0)
        if shots.clusters is None:
            return _between_shots(subsystem)
        return _between_clusters(subsystem, shots.clusters)

    def exact(self, state: states.State) -> float | None:
        if isinstance(state, states.PurifiedMPS):
            return state.purity(self.sites)
        if isinstance(state, states.DenseState):
            places = tuple(slice(4) if s in self.sites else 0 for s in range(state.n_sites))
            return float(np.square(state.expectations[places]).sum()) / 2 ** len(self.sites)
        if len(self.sites) > 2:
            return None
        rows = [3 * site + np.arange(3) for site in self.sites]
        moments = state.pair_moments()
        total = np.square(moments[np.ix_([-1, *rows[0]], [-1, *np.ravel(rows[1:]).astype(int)])])
        return None if np.isnan(total).any() else float(total.sum()) / 2 ** len(self.sites)


@dataclass(frozen=True)
class Renyi2(Statistic):
    """-log2 of the purity."""

    sites: tuple[int, ...]

    def from_purity(self, purity: Estimate) -> Estimate:
        """Noise can take an unbiased purity below zero, and then the entropy is its largest."""
        value = purity.value if purity.value > 0 else 2.0 ** -len(self.sites)
        return Estimate(-math.log2(value), purity.error / (value * math.log(2)))

    def of(self, shots: "Shots") -> Estimate:
        return self.from_purity(Purity(self.sites).of(shots))

    def exact(self, state: states.State) -> float | None:
        purity = Purity(self.sites).exact(state)
        return None if purity is None else self.from_purity(Estimate(purity, 0)).value


def _is_repeated(shots: "Shots") -> bool:
    return bool(np.median(np.bincount(np.asarray(shots.clusters))) > 1)


def _within_settings(shots: "Shots", sites: Sequence[int]) -> Estimate:
    """The mean over random settings of 2^k (-2)^-distance, between distinct shots of each."""
    labels, size = np.asarray(shots.clusters), 2 ** len(sites)
    counts = np.bincount(labels)
    if len(counts) * size * len(sites) > matching.MAX_WORK:
        raise InputError(f"{len(sites)} sites of these {len(counts):,} settings are too many.")
    kernels = [(1 + 3 * np.outer(signs, signs)) / 2 for signs in shots.signs[list(sites)]]
    cells = labels.astype(int)
    for site in sites:
        cells = 2 * cells + (shots.outcomes[:, site] & 1)
    cells.sort()
    own = shadows.outer_products(np.array([[kernel.diagonal() for kernel in kernels]]))[0]
    sums = np.empty(len(counts))
    for block in slices(len(counts), size):
        first, rows = block.start * size, len(counts[block])
        seen = cells[slice(*np.searchsorted(cells, [first, first + rows * size]))] - first
        histograms = np.bincount(seen, minlength=rows * size).reshape(rows, size)
        spread = histograms.T
        for kernel in kernels:
            spread = spread.reshape(2, -1).T @ kernel
        sums[block] = np.vecdot(spread.reshape(rows, size) - own, histograms)
    sums, counts = sums[counts > 1] / (counts[counts > 1] - 1), counts[counts > 1]
    value = sums.sum() / counts.sum()
    spread = np.linalg.norm(sums - counts * value) * math.sqrt(len(counts) / (len(counts) - 1))
    return Estimate(float(value), float(spread / counts.sum()))


def _between_shots(subsystem: Subsystem) -> Estimate:
    shots, scale = subsystem.shots, 2 ** len(subsystem.sites)
    n, rows = len(shots), np.arange(len(shots))
    own, mean_square = np.ones(n), 1.0
    for site in subsystem.sites:
        values = shots.dual_values(site, rows)
        own *= np.vecdot(values, values)
        mean_square *= np.square(values.T @ values / n).sum() / 4
    with_others = (subsystem.overlaps(subsystem.sums(rows)) - own) / (scale * (n - 1))
    value = float(with_others.mean())
    return _with_error(value, 4 * with_others.var() / n, 2 * (mean_square - value**2) / n**2)


def _between_clusters(subsystem: Subsystem, clusters: np.ndarray) -> Estimate:
    units = np.unique(clusters, return_inverse=True)[1] % _UNITS
    sizes, scale = np.bincount(units).astype(float), 2 ** len(subsystem.sites)
    if len(sizes) < 4:
        raise InputError("A purity needs at least four independent groups of shots.")
    # Leaving a unit out needs only its overlaps with itself and with the total.
    total = subsystem.sums(np.arange(len(units)))
    with_others, with_last, last = np.empty(len(sizes)), np.empty(len(sizes)), total
    for unit, size in enumerate(sizes):
        own = subsystem.sums(np.flatnonzero(units == unit))
        with_others[unit] = own @ (total - own) / scale
        own -= total * (size / len(units))
        with_last[unit], last = own @ last / scale, own
    pairs = sizes * (sizes.sum() - sizes)
    without = (with_others.sum() - 2 * with_others) / (pairs.sum() - 2 * pairs)
    second = 2 * len(sizes) * (len(sizes) - 1) * with_last[1:].var(ddof=1) / pairs.sum() ** 2
    value = float(with_others.sum() / pairs.sum())
    return _with_error(value, (len(sizes) - 1) * without.var(), float(second))


def _matched(shots: "Shots", sites: Sequence[int]) -> Estimate:
    """Each shot's share in a string is multiplied by the other shots' estimate of it."""
    total, shares, second = 1.0, np.zeros(len(shots)), 0.0
    for _, fit in matching.fits_within(shots, sites):
        values, residuals = fit.values(), fit.residuals()
        if fit.is_alone.any():
            raise matching.NotDeterminedError(
                f"One on the sites {fit.sites} rests on a single shot, and its square needs two."
            )
        own = (fit.gain / np.sqrt(1 - fit.leverage))[fit.cells]
        total += values @ values - own @ (fit.products * residuals)
        shares += 2 * fit.weights(fit.strings, values)[fit.cells] * residuals
        second += 2 * np.square(fit.squared_weights() * np.mean(residuals**2)).sum()
    scale = 2 ** len(sites)
    return _with_error(float(total / scale), shares @ shares / scale**2, second / scale**2)


def _with_error(value: float, linear: float, second: float) -> Estimate:
    """The variance from linearising at the estimate counts that of the second order twice."""
    return Estimate(value, math.sqrt(max(linear - second, linear / 2, second)))
