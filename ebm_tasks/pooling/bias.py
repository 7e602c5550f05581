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
    sums = np.bincount(pools.labels, z * is_tested) / independence.spreads
    counts = np.bincount(pools.labels, is_tested) / independence.spreads
    together = evidence(sums, counts[:, None] ** 2 * SCALES) + np.square(sums)[:, None] / 2
    by_pool = np.logaddexp(apart, together)
    _, kinds = np.unique(pools.kinds, return_inverse=True)
    by_kind = np.array([by_pool[kinds == kind].sum(axis=0) for kind in range(kinds.max() + 1)])
    of_table = by_kind.sum(axis=0)[None]
    of_kinds = _inherited(of_table - by_kind, _DOUBT_OF_A_POOL) + by_kind
    of_pools = _inherited(of_kinds[kinds] - by_pool, _DOUBT_OF_A_POOL) + by_pool
    of_rows = _inherited(of_pools[pools.labels] - weighted, DOUBT_OF_A_ROW) + by_row
    return softmax(of_rows, axis=1)


def _inherited(others: np.ndarray, doubt: float) -> np.ndarray:
    """The logarithm of a prior, from the evidence of all the others in a group."""
    return np.log(_doubted(softmax(others, axis=1), doubt))


def _doubted(belief: np.ndarray, doubt: float) -> np.ndarray:
    return (1 - doubt) * belief + doubt / len(SCALES)
