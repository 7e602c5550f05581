"""Comparisons on held-out shots."""

import math
from collections.abc import Sequence

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.learning.rows import Rows
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import REFITS

_BETTER_BY = 2.0
_FOLDS = 2 * (REFITS - 1)
_ENOUGH_TO_JUDGE = 200_000
"""Held-out shots, times the sites that a fit serves."""


def split(
    shots: Shots, seed: int, share: float | None = None, n_sites: int | None = None
) -> tuple[Rows, np.ndarray]:
    """The rows to train on and those held out: the same for every fit with this seed and share.

    They are held out of the first shard. The default share of it is a tenth, or less where that is
    more than enough to judge.
    """
    first = shots.shards[0]
    if share is None:
        share = min(0.1, _ENOUGH_TO_JUDGE / (first.stop * (n_sites or shots.n_sites)))
    count = 100 * share * (shots.probabilities is None)

    def is_held(shard: slice) -> np.ndarray:
        if shard != first and shots.clusters is None:
            return np.zeros(shard.stop - shard.start, bool)
        return shots.folds(100, seeds.stream(seed, "held out"), shard) < count

    return Rows.where(shots, lambda shard: ~is_held(shard)), np.flatnonzero(is_held(first))


def half(shots: Shots, seed: int, index: int) -> Rows | None:
    """One of `REFITS` balanced halves, unless the shots cannot be halved.

    Each takes one fold from each of several pairs, by a row of a Hadamard matrix. Every shot is
    thus in half of them, and the mean square deviation of their fits is a whole fit's variance.
    """

    def folds(shard: slice) -> np.ndarray:
        return shots.folds(_FOLDS, seeds.stream(seed, "halves"), shard)

    if shots.probabilities is not None or len(np.unique(folds(shots.shards[0]))) < _FOLDS:
        return None
    is_taken = is_in_half(np.arange(_FOLDS), index)
    return Rows.where(shots, lambda shard: is_taken[folds(shard)])


def is_in_half(folds: np.ndarray, index: int) -> np.ndarray:
    pairs, members = np.divmod(folds % _FOLDS, 2)
    return members == np.bitwise_count((pairs + 1) & index) % 2


def clearly_positive(differences: np.ndarray, errors: float) -> np.ndarray:
    """Whether the mean along the last axis exceeds zero by so many standard errors."""
    spread = differences.std(axis=-1, dtype=float) / math.sqrt(differences.shape[-1])
    return differences.mean(axis=-1, dtype=float) > errors * spread


def choose(fits: Sequence[Record]) -> Record:
    """The first fit, unless a later one is clearly better. With no shots held out, the last."""
    chosen = fits[0]
    for fit in (fit for fit in fits[1:] if fit.arrays):
        gains = chosen["held_out_losses"] - fit["held_out_losses"]
        if not len(gains) or clearly_positive(gains, _BETTER_BY):
            chosen = fit
    return chosen
