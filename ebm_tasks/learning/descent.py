"""Stochastic gradient descent on the nets, for several fits at once and on any device."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ebm_tasks.errors import TomographyError
from ebm_tasks.kernels.engines import engine_for
from ebm_tasks.kernels.lanes import BLOCK
from ebm_tasks.kernels.net import Net, layers, weight_count
from ebm_tasks.learning import views
from ebm_tasks.learning.optimisers import Adam, Soap
from ebm_tasks.learning.recipe import Recipe
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import clearly_positive
from ebm_tasks.shots import Shots

_EXAMPLES_A_STEP = 6400
_MOST_EXAMPLES = 60_000_000
_WORSE_BY = 2.0
_WARM_UP = 0.1
_INVERSE_TIME_STEPS = 1000
_NO_ROWS = np.empty(0, int)


@dataclass(frozen=True)
class Descent:
    weights: np.ndarray
    """(fit, weight)"""
    curves: np.ndarray
    """(fit, epoch, split): the training and the held-out loss; NaN where there is none."""
    held_out_losses: np.ndarray
    """(fit, shot), of the weights that were kept."""


def initial_weights(net: Net, rng: np.random.Generator) -> np.ndarray:
    """Random hidden layers and a zero output layer, so that a fit starts from uniform spins."""
    weights = np.zeros(weight_count(net), np.float32)
    for matrix, _ in list(layers(net, weights))[:-1]:
        matrix[:] = rng.normal(0, max(matrix.shape[1], 1) ** -0.5, matrix.shape)
    return weights


class Trainer:
    """Holds the shots on the device. Row i of `sites` lists the sites that fit i serves."""

    def __init__(
        self, net: Net, shots: Shots, sites: np.ndarray, recipe: Recipe, device: str
    ) -> None:
        outcomes, self._loss_of_sorting = shots.outcomes, 0.0
        if shots.axes is not None:
            net, outcomes = views.by_nearest_axis(net, shots)
            self._loss_of_sorting = math.log(views.N_AXES)
        self.net, self.engine, self.recipe = net, engine_for(net, device), recipe
        self.n_fits, self.sites_per_fit = sites.shape
        self._shots = shots
        self._problem = self.engine.put(sites), self.engine.put(outcomes)
        self._screening = recipe.objective == "screening"

    def losses(self, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(fit, row): each shot's loss a site, times its mass."""
        put = self.engine.put
        losses = self.engine.losses(put(weights), *self._problem, put(rows), self._screening)
        losses = self.engine.get(losses) / self.sites_per_fit - self._loss_of_sorting
        return losses * self._mass(rows)

    def _mass(self, rows: np.ndarray) -> np.ndarray:
        return self._shots.mass[rows].astype(np.float32, copy=False)

    def descend(
        self,
        start: np.ndarray,
        rows: Rows,
        rng: np.random.Generator,
        held_out: np.ndarray = _NO_ROWS,
    ) -> Descent:
        """Train on `rows`, and keep the last epoch that `held_out` rows do not clearly reject.

        Without them, a fit that may stop early keeps its best epoch, since it often stops on a
        spike. No fit depends on which others run beside it.
        """
        kept, running = start.copy(), np.ones(len(start), bool)
        kept_losses = np.zeros((len(start), len(held_out)), np.float32)
        curves: list[np.ndarray] = []
        best = None
        for weights, training_loss in self._epochs(start, rows, rng):
            if not np.isfinite(weights).all():
                raise TomographyError("Training diverged. Lower model.rate.")
            keep, held_out_loss = running.copy(), np.full(len(start), np.nan)
            if len(held_out):
                losses = self.losses(weights, held_out)
                held_out_loss = losses.mean(axis=1, dtype=float)
                best = losses if best is None else best
                keep &= ~clearly_positive(losses - best, _WORSE_BY)
                # One huge loss is only one standard error, however huge.
                keep &= held_out_loss <= 2 * best.mean(axis=1)
                kept_losses[keep] = losses[keep]
                best = np.where((losses - best).sum(axis=1, keepdims=True) < 0, losses, best)
            elif curves and self.recipe.min_delta is not None:
                keep &= training_loss < np.fmin.reduce(np.array(curves)[..., 0])
            kept[keep] = weights[keep]
            curves.append(np.where(running, [training_loss, held_out_loss], np.nan).T)
            running &= ~self._stalled(np.array(curves)[..., 0].T)
            if not running.any():
                break
        return Descent(kept, np.stack(curves, axis=1), kept_losses)

    def _epochs(
        self, start: np.ndarray, rows: Rows, rng: np.random.Generator
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each epoch's mean weights, and its training loss.

        The last step's weights echo the last few batches, while the mean weighs every shot alike.
        """
        engine, recipe = self.engine, self.recipe
        counts, epochs = self._lengths(rows)
        optimiser = Soap(self.net, engine) if recipe.optimiser == "soap" else Adam()
        weights, steps = engine.put(start), sum(counts)
        # A lone epoch from a random start spends its first half on getting near.
        skipped = steps // 2 if epochs == 1 and not recipe.starts_near else 0
        for epoch in range(epochs):
            origin, drift, loss = weights, 0, 0
            for step, (batch, mass) in enumerate(self._batches(rows, counts, rng), epoch * steps):
                losses, gradient = engine.gradient(
                    weights, *self._problem, batch, mass, self._screening
                )
                loss = loss + losses @ mass
                direction = optimiser.direction(gradient / (len(batch) * self.sites_per_fit))
                rate = recipe.rate * self._schedule(step, epochs * steps)
                weights = weights - (direction + weights * recipe.weight_decay) * rate
                if step >= skipped:
                    drift = drift + (weights - origin)
            mean_loss = engine.get(loss) / (len(rows) * self.sites_per_fit)
            yield engine.get(origin + drift / (steps - skipped)), mean_loss - self._loss_of_sorting

    def _batches(
        self, rows: Rows, counts: list[int], rng: np.random.Generator
    ) -> Iterator[tuple[Any, Any]]:
        """An epoch's rows and their masses, on the device."""
        for shard, count in zip(map(rng.permutation, rows), counts, strict=True):
            order, mass = self.engine.put(shard), self.engine.put(self._mass(shard))
            for step in range(count):
                batch = slice(step * len(shard) // count, (step + 1) * len(shard) // count)
                yield order[batch], mass[batch]

    def _lengths(self, rows: Rows) -> tuple[list[int], int]:
        """The steps in each shard, and the epochs."""
        recipe, n_shots = self.recipe, len(rows)
        blocks = min(round(_EXAMPLES_A_STEP / (BLOCK * self.sites_per_fit)), 8, n_shots // 1280)
        batch = recipe.batch or BLOCK * max(1, blocks)
        counts = [size and max(1, round(size / batch)) for size in rows.sizes]
        affordable = math.ceil(_MOST_EXAMPLES / (n_shots * self.sites_per_fit))
        least = math.ceil(recipe.least_steps / sum(counts))
        return counts, recipe.epochs or max(min(recipe.usual_epochs, affordable), least)

    def _schedule(self, step: int, total: int) -> float:
        if self.recipe.schedule == "inverse-time":
            return 1 / (1 + step / _INVERSE_TIME_STEPS)
        progress = (step + 0.5) / total
        return min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))

    def _stalled(self, losses: np.ndarray) -> np.ndarray:
        patience, min_delta = self.recipe.patience, self.recipe.min_delta
        if min_delta is None or losses.shape[1] <= patience:
            return np.zeros(len(losses), bool)
        return losses[:, :-patience].min(axis=1) - losses[:, -patience:].min(axis=1) < min_delta
