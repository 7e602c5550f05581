"""Estimates given the settings that were measured, which are unbiased however those were chosen."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ebm_tasks.designs.rows import numbered, row_keys
from ebm_tasks.direct.fits import Fit, NotDeterminedError, PauliFit, RotatedFit
from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots

__all__ = ["MAX_WORK", "NotDeterminedError", "expect", "fit", "fits_within"]
MAX_WORK = 3e9
"""Shots times sets of sites: about a minute."""


def fit(shots: "Shots", sites: Sequence[int]) -> Fit:
    return (PauliFit if shots.axes is None else RotatedFit)(shots, sites)


def fits_within(shots: "Shots", sites: Sequence[int]) -> Iterator[tuple[np.ndarray, Fit]]:
    """For each subset of the sites, smallest first, a mask of it and its fit."""
    _check_work(shots, 2 ** len(sites))
    masks = np.indices((2,) * len(sites), np.int8).reshape(len(sites), -1).T[1:] > 0
    for mask in sorted(masks, key=np.count_nonzero):
        yield mask, fit(shots, np.array(sites)[mask].tolist())


def expect(shots: "Shots", letters: np.ndarray, factors: np.ndarray) -> Estimate:
    """Of a sum of (string, site) `letters`, which are 0 to 3 for I, X, Y, Z."""
    supports, _ = numbered(row_keys(letters > 0))
    _check_work(shots, supports.max(initial=0))
    value, floor, shares = 0.0, 0.0, np.zeros(len(shots))
    order = supports.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(supports[order])) + 1):
        if not len(sites := np.flatnonzero(letters[rows].any(axis=0))):
            value += factors[rows].sum()
            continue
        found = fit(shots, sites.tolist())
        weights = found.weights(letters[rows][:, sites] - 1, factors[rows])
        value += weights @ found.totals
        shares += weights[found.cells] * found.residuals()
        floor = max(floor, (np.abs(weights) * found.reach).max())
    return Estimate(float(value), max(float(np.linalg.norm(shares)), float(floor)))


def _check_work(shots: "Shots", n_supports: int) -> None:
    if len(shots) * int(n_supports) > MAX_WORK:
        raise InputError(
            f"With unevenly used settings, this takes {n_supports:,} passes over the shots, and "
            f"the limit is {int(MAX_WORK // len(shots)):,}. Ask about fewer sites."
        )
