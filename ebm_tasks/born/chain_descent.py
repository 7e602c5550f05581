"""Stochastic descent on a chain's negative log-likelihood, in the metric of the state."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_scores import Scorer
from ebm_tasks.born.chain_tensors import Chain, Metric, balanced, between, inner
from ebm_tasks.errors import TomographyError
from ebm_tasks.kernels.lanes import BLOCK
from ebm_tasks.learning.optimisers import Adam
from ebm_tasks.learning.rows import Rows
from ebm_tasks.shots import Shots

_MOMENTUM, _LONGEST_STEP = 0.9, 0.1
_STEPS_A_METRIC = 4
_BATCH, _MOST_BATCH, _WARM_UP, _LEAST_STEPS = 256, 1024, 10, 200
_HOT_RATE, _LEAST_WHITE, _MOST_WHITE = 0.5, 1e-6, 0.8
_TEMPERATURE = 5.0
"""The noise of a settled chain, as rate / batch in units of 1 / shots. It forgets its past in a
fraction of an epoch, and is still too cold to bias its mean."""


@dataclass(frozen=True)
class Schedule:
    batch: int
    rates: np.ndarray
    averaged: int
    """The result is the mean over so many last steps."""

    @classmethod
    def annealed(cls, n_shots: float, visits: float, tied: bool) -> "Schedule":
        """From far away: cool down for half of the `visits` of shots, then settle."""
        steps = int(visits // _BATCH)
        settled = cls._settled(n_shots, _BATCH, steps, 0.5)
        hot = _HOT_RATE * np.linspace(2 if tied else 1, 0, steps - settled.averaged)
        settled.rates[: len(hot)] = np.maximum(hot, settled.rates[0])
        settled.rates[:_WARM_UP] *= np.linspace(0.1, 1, _WARM_UP)
        return settled

    @classmethod
    def settled(cls, n_shots: float, visits: float) -> "Schedule":
        """From near the minimum."""
        largest = min(_MOST_BATCH, n_shots * _HOT_RATE / _TEMPERATURE / 8, visits / _LEAST_STEPS)
        batch = max(_BATCH, BLOCK * int(largest // BLOCK))
        return cls._settled(n_shots, batch, int(visits // batch), 0.8)

    @classmethod
    def cooled(cls, visits: float) -> "Schedule":
        """From the minimum of few shots towards that of very many, which show finer structure."""
        steps = int(visits // _MOST_BATCH)
        return cls(
            _MOST_BATCH, _HOT_RATE * np.linspace(1, 0, steps, endpoint=False) ** 2, steps // 4
        )

    @classmethod
    def _settled(cls, n_shots: float, batch: int, steps: int, share: float) -> "Schedule":
        """The mean is over whole epochs, so that every shot counts alike."""
        epoch = min(n_shots / batch, share * steps)
        rate = min(_TEMPERATURE / epoch, _HOT_RATE / 2)
        return cls(batch, np.full(steps, rate), int(epoch * round(share * steps / epoch - 0.25)))


class Natural:
    """Divides the gradient by each site's environments: its block of the quantum metric."""

    def __init__(self, tied: bool, gain: float) -> None:
        self.tied, self.gain = tied, gain
        self.steps, self.velocity = count(), np.zeros((), np.complex64)

    def step(self, gradient: np.ndarray, rate: float, metric: Metric) -> np.ndarray:
        if next(self.steps) % _STEPS_A_METRIC == 0:
            self.left, self.right = metric.inverse(self.tied)
        direction = between(self.left, gradient, self.right)
        # A shot that a pure state nearly rules out has a gradient without bound.
        lengths = np.sqrt(np.maximum(inner(direction, gradient) / 4, 1e-20))
        direction *= np.minimum(self.gain * rate, _LONGEST_STEP / lengths) * (1 - _MOMENTUM)
        self.velocity = _MOMENTUM * self.velocity + direction
        return self.velocity


class Plain(Adam):
    def step(self, gradient: np.ndarray, rate: float, metric: Metric) -> np.ndarray:
        return rate * self.direction(gradient.view(np.float32)).view(np.complex64)


class Whitening:
    """Fisher scoring for the weight of the white noise."""

    information = 0.0

    def moved(self, white: float, shares: np.ndarray, rate: float) -> float:
        slopes = (1 - shares) / white - shares / (1 - white)
        seen = float(slopes @ slopes) / len(slopes) + 1e-3
        self.information = _MOMENTUM * (self.information or seen) + (1 - _MOMENTUM) * seen
        wanted = white + rate / 4 * float(slopes.mean()) / self.information
        return min(max(wanted, white / 2, _LEAST_WHITE), _MOST_WHITE)


class Trainer:
    def __init__(self, shots: Shots, device: str, rng: np.random.Generator) -> None:
        self.scorer, self.rng = Scorer(*shots.effects(), shots.outcomes, device), rng
        self.chances = shots.probabilities
        self.is_classical = len(shots.povm.visible_axes) == 1

    def count(self, rows: Rows) -> float:
        return len(rows) if self.chances is None else math.inf

    def descend(
        self,
        chain: Chain,
        rows: Rows,
        schedule: Schedule,
        tied: bool,
        moves: Moves,
        optimiser: Natural | Plain | None = None,
    ) -> Chain:
        """A chain with no white noise gains none, and a real one stays real."""
        (tensors, white), whitening = chain, Whitening()
        if optimiser is None:
            # One basis sees all of a change that it sees at all; a complete POVM sees a third.
            optimiser = Natural(tied, 1 / 3 if self.is_classical else 1)
            tensors = balanced(tensors, tied)
        total, total_white, is_real = np.zeros(tensors.shape, complex), 0.0, not tensors.imag.any()
        batches = self.batches(rows, schedule.batch, len(schedule.rates))
        mass = np.full(schedule.batch, 1 / schedule.batch, np.float32)
        for left, rate in zip(count(len(schedule.rates), -1), schedule.rates.tolist()):
            metric, batch = Metric.of(tensors), (next(batches), mass, tied, moves, self.rng)
            _, gradient, shares = self.scorer.slope(Chain(tensors, white), metric, *batch)
            if is_real:
                gradient.imag = 0
            tensors = tensors + optimiser.step(gradient, rate, metric)
            white = white and whitening.moved(white, shares, rate)
            if left <= schedule.averaged:
                total, total_white = total + tensors, total_white + white
        if not np.isfinite(total).all():
            raise TomographyError("Training diverged. Lower model.rate.")
        return Chain(
            (total / schedule.averaged).astype(np.complex64), total_white / schedule.averaged
        )

    def batches(self, rows: Rows, size: int, steps: int) -> Iterator[np.ndarray]:
        """Epoch after epoch; of an exact distribution, evenly spaced quantiles."""
        if self.chances is not None:
            limits = self.chances[rows.first].cumsum()
            for _ in range(steps):
                marks = (np.arange(size) + self.rng.random(size)) * (limits[-1] / size)
                yield rows.first[np.searchsorted(limits[:-1], marks, "right")]
        waiting = rows.first[:0]
        while True:
            for shard in map(rows.shard, self.rng.permutation(len(rows.sizes))):
                drawn = self.rng.choice(shard, min(len(shard), size * steps), replace=False)
                waiting = np.concatenate([waiting, drawn])
                while len(waiting) >= size:
                    yield waiting[:size]
                    waiting = waiting[size:]
