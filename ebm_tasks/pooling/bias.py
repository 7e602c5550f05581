"""How large a model's bias is, judged by how far the direct estimates lie from it.

A residual is noise of known variance plus a Gaussian bias, whose variance is an unknown multiple of
the noise's. A belief is a distribution over the multiples in `SCALES`.
"""

import numpy as np
from scipy.special import softmax

from ebm_tasks.pooling.pools import Independence, Pools

SCALES = np.geomspace(0.02, 200, 28) ** 2
SHARES = SCALES / (1 + SCALES)
"""The part of a residual that is bias."""
DOUBT_OF_A_ROW = 0.003
"""The chance that one string is unlike the others. It takes four errors to overcome it."""
_DOUBT_OF_A_POOL = 0.1


def evidence(z: np.ndarray, scales: np.ndarray = SCALES) -> np.ndarray:
    """(..., scale): log-likelihoods of residuals in units of their noise."""
    return -(np.log1p(scales) + np.square(z)[..., None] / (1 + scales)) / 2


def updated(belief: np.ndarray, doubt: float, evidence: np.ndarray) -> np.ndarray:
    """From a belief about others, which with the chance `doubt` says nothing of this one."""
    return softmax(np.log(_doubted(belief, doubt)) + evidence, axis=-1)


def beliefs(
    z: np.ndarray, is_tested: np.ndarray, pools: Pools, independence: Independence
) -> np.ndarray:
    """(row, scale). A row learns from its pool, a pool from its kind, and a kind from the table."""
    by_row = (evidence(z) + np.square(z)[:, None] / 2) * is_tested[:, None]
    weighted = by_row * (independence.freedom / pools.sizes)[pools.labels, None]
    apart = np.array([weighted[rows].sum(axis=0) for rows in pools.members])
    # The rows of a pool are as likely to share one bias as to have their own.
    sums, counts = (
        np.bincount(pools.labels, x) / independence.spreads for x in (z * is_tested, is_tested)
    )
    together = evidence(sums, counts[:, None] ** 2 * SCALES) + np.square(sums)[:, None] / 2
    by_pool = np.logaddexp(apart, together)
    _, kinds = np.unique(pools.kinds, return_inverse=True)
    by_kind = np.array([by_pool[kinds == kind].sum(axis=0) for kind in range(kinds.max() + 1)])
    total = by_kind.sum(axis=0)[None]
    for parents, counted, own, doubt in (
        (np.zeros(len(by_kind), int), by_kind, by_kind, _DOUBT_OF_A_POOL),
        (kinds, by_pool, by_pool, _DOUBT_OF_A_POOL),
        (pools.labels, weighted, by_row, DOUBT_OF_A_ROW),
    ):
        total = np.log(_doubted(softmax(total[parents] - counted, axis=1), doubt)) + own
    return softmax(total, axis=1)


def _doubted(belief: np.ndarray, doubt: float) -> np.ndarray:
    return (1 - doubt) * belief + doubt / len(SCALES)
