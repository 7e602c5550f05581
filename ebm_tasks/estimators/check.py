"""The test of a model against the direct estimates of all one- and two-site strings."""

from typing import Any

import numpy as np

from ebm_tasks.estimators.blend import ROUNDING
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.pauli import PairTable
from ebm_tasks.pooling.pools import Pools
from ebm_tasks.shots import Shots

_SKEWED_SETTINGS = 25


class Check:
    """Its arrays cover the `rows` of the table that the shots determine."""

    def __init__(self, shots: Shots, table: PairTable) -> None:
        direct = shots.pair_table()
        self.rows = np.flatnonzero(np.isfinite(direct.values))
        self.values, self.errors = direct.values[self.rows], direct.errors[self.rows]
        self.calibration = np.broadcast_to(direct.calibration, len(table))[self.rows]
        # The shadows of few random settings are skewed, and stray further than a Gaussian does.
        settings = len(shots) if shots.clusters is None else int(shots.clusters.max()) + 1
        self._tails = 1 + _SKEWED_SETTINGS / settings
        self.noise, self.pools = direct.noise[:, self.rows], Pools(shots, table, self.rows)

    def verdict(self, draws: Draws) -> dict[str, Any]:
        """Rows are tested one by one, and pools by their mean and by their mean square."""
        own, pools = draws.pairs, self.pools
        errors = np.sqrt(
            (self._tails * self.errors) ** 2 + own.chain_variance[self.rows] + ROUNDING**2
        )
        z = (own.value[self.rows] - self.values) / errors
        noise = np.vstack([self.noise, draws.pair_noise[:, self.rows]])
        rejected = pools.rejected(z, noise)
        failed, refuted = (
            set(pools.kinds[r.any(axis=0)].tolist()) for r in (rejected, rejected[:2])
        )
        spreads = pools.independence(noise).spreads / pools.sizes
        return {
            "passed": not failed,
            "failed_kinds": sorted(failed, key=lambda kind: (len(kind), kind)),
            "only_shifted": sorted(failed - refuted),
            "largest_z": round(float(np.abs(z).max()), 2),
            "detects_in_one_row": _rounded(pools.row_limit * errors),
            "detects_in_a_pool": _rounded(pools.mean_limit * errors * spreads[pools.labels]),
        }


def _rounded(sizes: np.ndarray) -> float:
    return float(f"{np.median(sizes):.2g}")
