"""How far a small model's draws are from the simulated state, as more of them are counted."""

from typing import Any

import numpy as np

from ebm_tasks.direct import shadows
from ebm_tasks.errors import InputError
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.estimators.metrics import total_variation
from ebm_tasks.states import State

_MOST_OUTCOMES, _POINTS = 2**16, 7


def of_draws(draws: Draws, state: State | None) -> dict[str, Any] | None:
    """For all draws, and as a ``curve`` for the first sweeps. None where the truth is not known."""
    povm = draws.povm
    if state is None or len(povm) ** state.n_sites > _MOST_OUTCOMES:
        return None
    try:
        truth = povm.misread_distribution(state.probabilities(povm))
    except InputError:
        return None
    curve = []
    for sweeps in np.unique(np.geomspace(1, draws.outcomes.shape[1], _POINTS).round().astype(int)):
        by_site = np.moveaxis(draws.outcomes[:, :sweeps], 2, 0).reshape(state.n_sites, -1)
        count = by_site.shape[1]
        found = total_variation(shadows.histogram(by_site, len(povm), np.ones(count)), truth, count)
        curve.append({"draws": count, "distance": found.distance, "floor": found.floor})
    return curve[-1] | {"curve": curve}
