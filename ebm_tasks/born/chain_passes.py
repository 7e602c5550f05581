"""What takes whole passes over the shots: the exact minimum, and the test of a tied chain."""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from ebm_tasks.born.chain_candidates import Shape
from ebm_tasks.born.chain_descent import Trainer
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_tensors import Chain, Metric, balanced, between
from ebm_tasks.learning.rows import Rows

_MOST_SITES, _MOST_DISTINCT, _LEAST_PASSES, _MOST_PASSES = 12, 2**20, 15, 80
_ROWS_AT_A_TIME, _MANY_SHOTS, _PARTS = 2048, 250_000, 64


class Polisher:
    """L-BFGS over the distinct rows of a small system.

    Shots say little about some directions, such as a cat state's coherence, and stochastic descent
    hardly moves along those.
    """

    def __init__(self, trainer: Trainer, rows: Rows) -> None:
        self.trainer, self.count, scorer = trainer, len(rows), trainer.scorer
        self.rows, self.mass = rows.first[:0], np.empty(0, np.float32)
        n, n_outcomes = scorer.coordinates.shape[1:3]
        if n > _MOST_SITES and n_outcomes**n > _MOST_DISTINCT:
            return

        def codes(part: np.ndarray) -> np.ndarray:
            found = scorer.frames[part].astype(np.int64) if len(scorer.frames) else 0
            for column in scorer.outcomes[part].T:
                found = found * n_outcomes + column.astype(np.int64)
            return np.asarray(found)

        examples, mass = rows.distinct(codes, _MOST_DISTINCT)
        if len(examples) > _MOST_DISTINCT:
            return
        order = trainer.rng.permutation(np.flatnonzero(mass))
        self.rows, self.mass = examples[order], (mass[order] / mass.sum()).astype("f")

    def passes(self, shape: Shape, seconds: float) -> int:
        """How many fit in `seconds`, or none if they would be too few to help."""
        each = 0.6 * len(self.rows) * shape.seconds_a_shot(self.trainer.scorer)
        count = int(min(seconds / each, _MOST_PASSES)) if each else 0
        return count if count >= _LEAST_PASSES else 0

    def polished(self, chain: Chain, tied: bool, passes: int) -> Chain:
        start, scorer = balanced(chain.tensors, tied), self.trainer.scorer
        left, right = Metric.of(start).inverse(tied, 0.5)
        left /= math.sqrt(self.count)  # A step of length one is about a standard error.

        def moved(step: np.ndarray) -> Chain:
            step = step.astype(np.float32).view(np.complex64).reshape(start.shape)
            return Chain(start + between(left, step, right), chain.white)

        def loss(step: np.ndarray) -> tuple[float, np.ndarray]:
            trial, total, gradient = moved(step), 0.0, np.zeros_like(start)
            metric = Metric.of(trial.tensors)
            for first in range(0, len(self.rows), _ROWS_AT_A_TIME):
                rows, mass = (
                    part[first : first + _ROWS_AT_A_TIME] for part in (self.rows, self.mass)
                )
                slope = scorer.slope(
                    trial, metric, rows, mass, tied, scorer.still, self.trainer.rng
                )
                total, gradient = total + slope.score, gradient + slope.gradient
            along = between(left, gradient, right).view(np.float32).ravel().astype(float)
            return -self.count * total, -self.count * along

        options = {"maxfun": passes, "maxcor": 20, "maxls": 6, "ftol": 0, "gtol": 0}
        found = minimize(
            loss, np.zeros(2 * start.size), jac=True, method="L-BFGS-B", options=options
        )
        return moved(found.x)


def rewhitened(trainer: Trainer, tensors: np.ndarray, rows: Rows) -> Chain:
    """During a descent, white noise also stands in for the jitter that averaging removes."""
    some = next(trainer.batches(rows, int(min(trainer.count(rows), _MANY_SHOTS)), 1))
    clean, even = (trainer.scorer.log_probabilities(Chain(tensors, w), some) for w in (0, 0.5))
    shares = np.exp(clean - even).clip(0, 2) / 2
    found = minimize_scalar(lambda w: -np.log(shares + w * (1 - 2 * shares)).sum(), bounds=(0, 1))
    return Chain(tensors, float(found.x))


def unevenness(trainer: Trainer, chain: Chain, rows: Rows, moves: Moves) -> float:
    """How far the sites of a tied chain pull apart, in standard errors.

    Held-out shots see that only once it outweighs all the noise of free tensors. Here separate
    parts of the shots must merely agree on the way that each site pulls.
    """
    size = max(1, int(min(trainer.count(rows), _MANY_SHOTS)) // _PARTS)
    metric, mass = Metric.of(chain.tensors), np.full(size, 1 / size, np.float32)
    (left, right), pulls = metric.inverse(True, 0.5), []
    for _, part in zip(range(_PARTS), trainer.batches(rows, size, _PARTS), strict=False):
        slope = trainer.scorer.slope(chain, metric, part, mass, False, moves, trainer.rng)
        inner = between(left, slope.gradient, right)[1:-1]
        pulls.append((inner - inner.mean(axis=0)).view(np.float32).ravel())
    agreements = np.inner(pulls, pulls)[np.triu_indices(_PARTS, 1)]
    return float(agreements.sum() / (np.linalg.norm(agreements) or 1))
