"""Whether chains have mixed, judged on the collective variables that relax last."""

import math
from typing import Any

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.direct import shadows
from ebm_tasks.shots import Shots

MIXED_BELOW = 1.1
_MODES = 3
_SHOTS_FOR_MODES = 8192
_WATCHED_DRAWS = 2**17


class SlowModes:
    """The shots' leading principal components, such as a magnet's order parameter."""

    def __init__(self, shots: Shots) -> None:
        directions = shots.povm.directions
        sample = shots.resample(_SHOTS_FOR_MODES, seeds.stream(0, "slow modes"))
        moments = shadows.pair_sums(sample, directions, np.ones(len(sample))) / len(sample)
        covariance = moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])
        leading = np.linalg.eigh(covariance)[1][:, -_MODES:]
        self.table = directions @ leading.reshape(shots.n_sites, directions.shape[1], -1)
        """(site, outcome, mode)"""

    def __call__(self, state: np.ndarray) -> np.ndarray:
        """(mode, ...) for (site, ...) outcomes."""
        total = np.zeros((*state.shape[1:], self.table.shape[-1]))
        for row, outcomes in zip(self.table, state, strict=True):
            total += row.take(outcomes, axis=0)
        return np.moveaxis(total, -1, 0)


def mixing(outcomes: np.ndarray, shots: Shots) -> dict[str, Any]:
    """The worst R-hat and effective sample size of (chain, sweep, site, walker) draws.

    Each walker is a Markov chain of its own. Some from every chain are watched, and their effective
    sample size is scaled to all.
    """
    from arviz_stats.base import array_stats

    chains, sweeps, n_sites, walkers = outcomes.shape
    watched = min(walkers, max(8, _WATCHED_DRAWS // (chains * sweeps)))
    state = outcomes[..., :watched].transpose(2, 0, 3, 1).reshape(n_sites, -1, sweeps)
    draws = chains * sweeps * walkers
    r_hat, effective = 1.0, float(draws)
    for trace in SlowModes(shots)(state):
        if np.ptp(trace) > 1e-9:
            with np.errstate(divide="ignore", invalid="ignore"):
                r_hat = max(r_hat, float(array_stats.rhat(trace, method="z_scale")))
                size = float(array_stats.ess(trace, method="mean"))
            effective = min(effective, size * walkers / watched)
    return {
        "chains": chains,
        "walkers": walkers,
        "sweeps": sweeps,
        "draws": draws,
        # Walkers that never move have no variance of their own, and JSON has no infinity.
        "r_hat": round(min(r_hat, 999.0), 4),
        "effective_sample_size": math.floor(effective),
        "mixed": r_hat < MIXED_BELOW,
    }
