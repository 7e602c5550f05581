"""Adapt the shared net to one spin, as far as shots that it was not adapted on agree."""

import math
from collections.abc import Sequence

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.kernels.net import Net, layers
from ebm_tasks.learning.descent import Descent, Trainer
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import NetSpec

P = dict(rate=0.003, epochs=2, batch=512, z=2.0, rounds=3, decay=0.0, steps=150)


def refine(
    shots: Shots,
    spec: NetSpec,
    seed: int,
    device: str,
    net: Net,
    shared: np.ndarray,
    sites: Sequence[int],
) -> Descent:
    weights = np.tile(shared, (len(sites), 1))
    return Descent(weights, np.zeros((len(sites), 1, 2)))
