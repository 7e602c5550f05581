"""The paper's training: Gaussian tensors, and Adam with a falling rate."""

import numpy as np

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_candidates import Fit, Shape
from ebm_tasks.born.chain_descent import Plain, Schedule, Trainer
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.learning.selection import split
from ebm_tasks.shots import Shots
from ebm_tasks.specs.mps import MpsSpec

_RATE, _BATCH, _EPOCHS, _LEAST_STEPS = 0.03, 256, 20, 50


def as_specified(trainer: Trainer, shots: Shots, spec: MpsSpec, seed: int, moves: Moves) -> Fit:
    """The epoch that held-out shots like best."""
    rows, held_out = split(shots, seed)
    shape = Shape(spec.bond or 1, spec.ancilla or 1, bool(spec.tied))
    is_real, size = trainer.is_classical, (shape.bond, 2, shape.ancilla, shape.bond)
    tensors = chain_tensors.random((shots.n_sites, *size), shape.tied, is_real, trainer.rng)
    chain, optimiser = Chain(chain_tensors.closed(tensors)), Plain()
    batch, epochs = spec.batch or _BATCH, spec.epochs or _EPOCHS
    steps = max(round(len(rows) / batch), 1 if len(held_out) else _LEAST_STEPS)
    falling = np.linspace(spec.rate or _RATE, 0, epochs * steps, endpoint=False)
    fits: list[Fit] = []
    for rates in falling.reshape(epochs, steps):
        schedule = Schedule(batch, rates, 1)
        chain = trainer.descend(chain, rows, schedule, shape.tied, moves, optimiser)
        scores = trainer.scorer.log_probabilities(chain, held_out)
        fits.append(Fit(shape, chain, scores, fits[-1] if fits else None, moves.count > 1))
        best = int(np.argmax([fit.score for fit in fits])) if len(held_out) else len(fits) - 1
        if len(fits) - best > (spec.patience or epochs):
            break
    return fits[best]
