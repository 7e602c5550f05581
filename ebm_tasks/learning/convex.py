"""Minimise a smooth convex loss with an L1 penalty, or inside an L1 ball."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.linalg
import scipy.special

from ebm_tasks.kernels.vector_math import kernel

_NEWTON_TOLERANCE, _ENTROPIC_TOLERANCE = 1e-9, 1e-5
_QUICK, _NEAR = 0.15, 0.15


class Loss(Protocol):
    def value_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]: ...

    def curvature(self) -> np.ndarray:
        """The Hessian at the last point asked about, or an estimate of it. Positive definite."""


@dataclass(frozen=True)
class Solution:
    point: np.ndarray
    hessian: np.ndarray
    """Near the point."""
    losses: list[float]
    converged: bool
    residual: float
    """Zero at the minimum: the last Newton step in the Hessian's norm, or the duality gap."""


def newton(
    loss: Loss,
    start: np.ndarray,
    penalties: np.ndarray,
    radius: float | None,
    iterations: int,
    accuracy: float,
) -> Solution:
    """Proximal Newton steps, until one is shorter than `accuracy`.

    A Hessian costs several gradients, so it is kept while it makes the steps shrink quickly.
    """
    point, losses, residual = start, [], 0.0
    value, gradient = loss.value_and_gradient(point)
    accuracy, hessian = max(accuracy, _NEWTON_TOLERANCE), loss.curvature()

    def proposed() -> tuple[np.ndarray, float]:
        step = _model_minimum(hessian, gradient, point, penalties, radius) - point
        return step, math.sqrt(max(step @ hessian @ step, 0))

    for _ in range(iterations):
        losses.append(value)
        before, (step, residual) = residual, proposed()
        if before and (residual > _QUICK * before or before > _NEAR):
            hessian = loss.curvature()
            step, residual = proposed()
        if residual < accuracy:
            return Solution(point + step, hessian, losses, True, residual)
        ceiling = value + penalties @ np.abs(point) + 1e-14
        for length in 0.5 ** np.arange(50):
            trial = point + length * step
            value, gradient = loss.value_and_gradient(trial)
            if value + penalties @ np.abs(trial) <= ceiling - 0.1 * length * residual**2:
                break
        point = trial
    return Solution(point, hessian, losses, False, residual)


def _model_minimum(
    hessian: np.ndarray,
    gradient: np.ndarray,
    point: np.ndarray,
    penalties: np.ndarray,
    radius: float | None,
) -> np.ndarray:
    """The minimum of the loss's quadratic model. A ball is a further penalty, found by search."""
    if penalties.any():
        free = _lasso(hessian, gradient, point, penalties, point)
    else:
        free = point - scipy.linalg.cho_solve(scipy.linalg.cho_factor(hessian), gradient)
    if radius is None or np.abs(free).sum() <= radius:
        return free
    low, high, inside = 0.0, np.abs(gradient - hessian @ point).max(), np.zeros_like(point)
    for _ in range(50):
        middle = (low + high) / 2
        trial = _lasso(hessian, gradient, point, penalties + middle, inside)
        if np.abs(trial).sum() <= radius:
            high, inside = middle, trial
        else:
            low = middle
    return inside


@kernel
def _lasso(
    hessian: np.ndarray,
    gradient: np.ndarray,
    point: np.ndarray,
    penalties: np.ndarray,
    guess: np.ndarray,
) -> np.ndarray:
    """Coordinate descent on the quadratic model around `point`."""
    x, slope = guess.copy(), gradient + hessian @ (guess - point)
    for _ in range(10_000):
        largest = 0.0
        for k in range(len(x)):
            pull = x[k] * hessian[k, k] - slope[k]
            change = np.sign(pull) * max(abs(pull) - penalties[k], 0) / hessian[k, k] - x[k]
            if change:
                x[k] += change
                largest = max(largest, abs(change) * hessian[k, k])
                for j in range(len(x)):
                    slope[j] += change * hessian[k, j]
        if largest < 1e-12:
            break
    return x


def entropic(loss: Loss, size: int, radius: float, iterations: int) -> Solution:
    """The paper's solver: multiplicative updates of the positive parts, negative parts and slack.

    The step grows while the loss falls, and halves when it does not.
    """
    logits, rate, losses = np.zeros(2 * size + 1), 1 / radius, []
    point = np.zeros(size)
    value, gradient = loss.value_and_gradient(point)
    for _ in range(iterations):
        losses.append(value)
        if (gap := gradient @ point + radius * np.abs(gradient).max()) < _ENTROPIC_TOLERANCE:
            break
        moved = logits - rate * np.concatenate([gradient, -gradient, [0]])
        shares = scipy.special.softmax(moved)
        trial = radius * (shares[:size] - shares[size:-1])
        trial_value, trial_gradient = loss.value_and_gradient(trial)
        if trial_value <= value:
            logits, point, value, gradient = moved, trial, trial_value, trial_gradient
        rate *= 1.2 if logits is moved else 0.5
    return Solution(point, loss.curvature(), losses, bool(gap < _ENTROPIC_TOLERANCE), float(gap))
