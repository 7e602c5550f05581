"""One descent from a random start, as a spec has it."""

import numpy as np

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_candidates import Fit, Shape
from ebm_tasks.born.chain_descent import Natural, Plain, Schedule, Trainer
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.learning.selection import split
from ebm_tasks.shots import Shots
from ebm_tasks.specs.mps import MpsSpec

_RATES = {"natural": 0.1, "adam": 0.03}
_BATCH, _EPOCHS, _LEAST_STEPS = 256, 20, 50


def as_specified(trainer: Trainer, shots: Shots, spec: MpsSpec, seed: int, moves: Moves) -> Fit:
    """From a random start with a falling rate, until held-out shots stop gaining."""
    rows, held_out = split(shots, seed)
    shape = Shape(spec.bond or 1, spec.ancilla or 1, bool(spec.tied))
    is_real, size = len(shots.povm.visible_axes) == 1, (shape.bond, 2, shape.ancilla, shape.bond)
    tensors = chain_tensors.random((shots.n_sites, *size), shape.tied, is_real, trainer.rng)
    if spec.start == "positive":
        tensors = (abs(tensors) if is_real else abs(tensors) + 0.1 * tensors).astype(np.complex64)
    chain, name = Chain(chain_tensors.closed(tensors)), spec.optimiser or "natural"
    optimiser = Natural(shape.tied) if name == "natural" else Plain()
    batch, epochs = spec.batch or _BATCH, spec.epochs or _EPOCHS
    steps = max(round(len(rows) / batch), 1 if len(held_out) else _LEAST_STEPS)
    falling = np.linspace(spec.rate or _RATES[name], 0, epochs * steps, endpoint=False)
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
