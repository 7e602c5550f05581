"""Comparisons on held-out shots."""

import math
from collections.abc import Sequence

import numpy as np

from ebm_tasks.record import Record

_BETTER_BY = 2.0


def clearly_positive(differences: np.ndarray, errors: float) -> np.ndarray:
    """Whether the mean along the last axis exceeds zero by so many standard errors."""
    spread = differences.std(axis=-1, dtype=float) / math.sqrt(differences.shape[-1])
    return differences.mean(axis=-1, dtype=float) > errors * spread


def choose(fits: Sequence[Record]) -> Record:
    """The first fit, unless a later one is clearly better. With no shots held out, the last."""
    chosen = fits[0]
    for fit in fits[1:]:
        gains = chosen["held_out_losses"] - fit["held_out_losses"]
        if not len(gains) or clearly_positive(gains, _BETTER_BY):
            chosen = fit
    return chosen
