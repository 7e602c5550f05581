"""Adapt the shared net to one spin, as far as shots that it was not adapted on agree."""

from dataclasses import replace

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.learning.descent import Trainer
from ebm_tasks.learning.recipe import Recipe
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import clearly_positive
from ebm_tasks.shots import Shots

# Plain Adam at a low rate moves the well-determined directions first, and so adds the least noise.
_ROUND = Recipe(
    optimiser="adam", rate=5e-4, weight_decay=0, usual_epochs=1, least_steps=90, starts_near=True
)
_MOST_ROUNDS, _MOST_SHARDS = 6, 4
_SUPPORTED_BY = 2.3
"""Standard errors of held-out gain that a spin needs to leave the shared net at all."""


def one_round(shots: Shots, objective: str) -> Recipe:
    # Fewer shots reveal only larger departures, which need longer steps.
    stride = np.clip(np.sqrt(100_000 / len(shots)), 1, 5)
    return replace(_ROUND, objective=objective, rate=_ROUND.rate * float(stride))


def refine(
    shots: Shots, seed: int, trainer: Trainer, shared: np.ndarray, rows: Rows
) -> tuple[np.ndarray, np.ndarray]:
    """Each fit's weights, and its (round, split) learning curve.

    Two copies train on one half of the `rows` each and are judged on the other, so every shot both
    teaches and tests. Rounds go on while they gain, and the result is the mean of the copies.
    """
    rng = seeds.stream(seed, "refine")
    is_exact = shots.probabilities is not None
    listed = np.concatenate([*rows.leading(_MOST_SHARDS)])
    folds = shots.folds(2, rng, slice(shots.shards[:_MOST_SHARDS][-1].stop))[listed]
    halves = [Rows.given(shots, listed[(folds == half) | is_exact]) for half in (0, 1)]

    def judge(copies: np.ndarray) -> np.ndarray:
        pairs = zip(copies, halves[::-1], strict=True)
        return np.hstack([trainer.losses(copy, part) for copy, half in pairs for part in half])

    copies = np.tile(shared, (2, trainer.n_fits, 1))
    losses, gaining = judge(copies), np.ones(trainer.n_fits, bool)
    curves = np.full((trainer.n_fits, _MOST_ROUNDS + 1, 2), np.nan)
    curves[:, 0] = losses.mean(axis=1, dtype=float)[:, None]
    for turn in range(1, _MOST_ROUNDS + 1):
        fits = [trainer.descend(copy, half, rng) for copy, half in zip(copies, halves, strict=True)]
        proposal = np.array([fit.weights for fit in fits])
        proposed = judge(proposal)
        curves[gaining, turn, 0] = np.mean([fit.curves[gaining, -1, 0] for fit in fits], axis=0)
        curves[gaining, turn, 1] = proposed[gaining].mean(axis=1, dtype=float)
        gaining &= clearly_positive(losses - proposed, _SUPPORTED_BY * (turn == 1 and not is_exact))
        copies[:, gaining], losses[gaining] = proposal[:, gaining], proposed[gaining]
        if not gaining.any():
            break
    return copies.mean(axis=0), curves
