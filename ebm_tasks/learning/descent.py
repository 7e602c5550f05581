"""Stochastic gradient descent on the nets, for several fits at once and on any device."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ebm_tasks.errors import TomographyError
from ebm_tasks.kernels.engines import engine_for
from ebm_tasks.kernels.net import Net, layers, weight_count
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import NetSpec

_WARM_UP = 0.1
_INVERSE_TIME_STEPS = 1000


@dataclass(frozen=True)
class Descent:
    weights: np.ndarray
    """(fit, weight)"""
    curves: np.ndarray
    """(fit, epoch, split): the training and the held-out loss; NaN where there is none."""


def initial_weights(net: Net, rng: np.random.Generator) -> np.ndarray:
    """Random hidden layers and a zero output layer, so that a fit starts from uniform spins."""
    weights = np.zeros(weight_count(net), np.float32)
    for matrix, _ in list(layers(net, weights))[:-1]:
        matrix[:] = rng.normal(0, max(matrix.shape[1], 1) ** -0.5, matrix.shape)
    return weights


class Trainer:
    """Holds the shots on the device. Row i of `sites` lists the sites that fit i serves."""

    def __init__(self, net: Net, shots: Shots, sites: np.ndarray, spec: NetSpec, device: str):
        self.engine, self.spec = engine_for(net, device), spec
        self.mass, self.sites_per_fit = shots.mass.astype(np.float32), sites.shape[1]
        self._problem = tuple(map(self.engine.put, (sites, shots.outcomes, self.mass)))
        self._screening = spec.objective == "screening"

    def losses(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(fit, row): each shot's loss a site, times its mass."""
        put = self.engine.put
        losses = self.engine.losses(put(weights), *self._problem, put(rows), self._screening)
        return self.engine.get(losses) * self.mass[rows] / self.sites_per_fit

    def descend(
        self,
        start: np.ndarray,
        rows: np.ndarray,
        held_out: np.ndarray,
        rng: np.random.Generator,
        *,
        epochs: int,
        batch: int,
        rate: float,
        decay: float,
        towards: np.ndarray,
        movable: np.ndarray | None = None,
    ) -> Descent:
        """Train on `rows`, decaying `towards` some weights; keep the epoch with the least held-out loss.

        No fit depends on which others run beside it.
        """
        engine, steps = self.engine, max(1, round(len(rows) / batch))
        adam = _Adam(engine.put(start), engine.put(towards), decay, 1 if movable is None else engine.put(movable))
        kept, best = start.copy(), np.full(len(start), np.inf)
        curves = np.full((len(start), epochs, 2), np.nan)
        running = np.ones(len(start), bool)
        for epoch in range(epochs):
            order, total = engine.put(rng.permutation(rows)), 0
            for step in range(steps):
                part = order[step * len(rows) // steps : (step + 1) * len(rows) // steps]
                losses, gradient = engine.gradient(
                    adam.weights, *self._problem, part, self._screening
                )
                total = total + losses @ self._problem[-1][part]
                factor = self._schedule(epoch * steps + step, epochs * steps)
                adam.step(gradient / (len(part) * self.sites_per_fit), rate * factor)
            weights = engine.get(adam.weights)
            curves[running, epoch, 0] = engine.get(total)[running] / len(rows) / self.sites_per_fit
            better = running.copy()
            if len(held_out):
                score = self.losses(weights, held_out).mean(axis=1, dtype=float)
                curves[running, epoch, 1] = score[running]
                better &= score < best
                best[better] = score[better]
            kept[better] = weights[better]
            running &= ~self._stalled(curves[:, : epoch + 1, 0])
            if not running.any():
                break
        if not np.isfinite(weights).all():
            raise TomographyError("Training diverged. Lower model.rate.")
        return Descent(kept, curves[:, : epoch + 1])

    def _schedule(self, step: int, total: int) -> float:
        if self.spec.schedule == "inverse-time":
            return 1 / (1 + step / _INVERSE_TIME_STEPS)
        progress = (step + 0.5) / total
        return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))

    def _stalled(self, losses: np.ndarray) -> np.ndarray:
        patience, min_delta = self.spec.patience, self.spec.min_delta
        if min_delta is None or losses.shape[1] <= patience:
            return np.zeros(len(losses), bool)
        return losses[:, :-patience].min(axis=1) - losses[:, -patience:].min(axis=1) < min_delta


class _Adam:
    """AdamW in operators that arrays and tensors share, which spares a CPU run importing torch."""

    def __init__(self, start: Any, anchor: Any, decay: float, movable: Any) -> None:
        self.anchor, self.weights, self.decay, self.movable = anchor, start + 0, decay, movable
        self.mean, self.square, self.count = start * 0, start * 0, 0

    def step(self, gradient: Any, rate: float) -> None:
        self.count += 1
        self.mean += 0.1 * (gradient - self.mean)
        # The offset keeps the average of an unused weight from becoming a slow subnormal number.
        self.square += 0.01 * (gradient * gradient + 1e-16 - self.square)
        self.mean += 1e-30
        unbiased = math.sqrt(1 - 0.99**self.count) / (1 - 0.9**self.count)
        change = self.mean / self.square**0.5 * (rate * unbiased) * self.movable
        self.weights -= change + (self.weights - self.anchor) * (rate * self.decay)
