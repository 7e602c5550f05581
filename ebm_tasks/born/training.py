"""The training of a tensor network on the negative log-likelihood, whatever its shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from ebm_tasks.learning.optimisers import Adam
from ebm_tasks.learning.rows import Rows
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.born import NetworkSpec

_CHEAP_PASS = 8e6
"""Rows times their cost, up to which every step takes all of them."""
_FEW_SITES, _MOST_SHARDS = 20, 4
"""With more sites, the distinct configurations grow with the shots, so only some shards count."""
_LBFGS_ROUND, _ADAM_ROUND, _LONGEST_ROUND = 20, 25, 200
_REFIT_ROUNDS, _REFIT_STEPS = 2, 100
_LEAST_GAINS = {"lbfgs": 1e-6, "adam": 3e-5}
"""In nats a site, for a round to count as a gain."""


class Network(Protocol):
    """A family's tensors as a function of one flat vector of parameters."""

    device: str
    rate: float
    """Adam's default."""

    @property
    def row_cost(self) -> float:
        """The numbers that a gradient keeps for each shot."""

    @property
    def rows_at_a_time(self) -> int: ...

    def log_weights(self, parameters: Tensor, state: Tensor) -> Tensor:
        """log psi^2 for each column of (site, shot) outcomes."""

    def log_norm(self, parameters: Tensor) -> Tensor: ...


def held_sample(network: Network, shots: Shots, rows: np.ndarray) -> "Sample | None":
    return Sample(network, shots, Rows.given(shots, rows)) if len(rows) else None


class Sample:
    """Some rows of the shots, each distinct configuration once."""

    def __init__(self, network: Network, shots: Shots, rows: Rows) -> None:
        def keys(part: np.ndarray) -> np.ndarray:
            packed = np.packbits(shots.outcomes[part], axis=1)
            return packed.view(f"V{packed.shape[1]}").ravel()

        rows = rows if shots.n_sites <= _FEW_SITES else rows.leading(_MOST_SHARDS)
        examples, mass = rows.distinct(keys)
        self.network, self.mass = network, mass / mass.sum()
        self.state = torch.tensor(shots.as_outcomes(examples).T.copy(), device=network.device)
        self.inverse = keys(examples).searchsorted(keys(rows.first))
        """The configurations of the first shard's rows."""
        self.is_weighted = shots.probabilities is not None or len(rows.sizes) > 1

    @torch.no_grad()
    def losses(self, parameters: np.ndarray) -> np.ndarray:
        """Of each row."""
        network, tensor = self.network, torch.tensor(parameters, device=self.network.device)
        parts = self.state.split(network.rows_at_a_time, 1)
        weights = torch.cat([network.log_weights(tensor, part) for part in parts])
        return (network.log_norm(tensor) - weights).cpu().numpy()[self.inverse]

    def gradient(self, parameters: np.ndarray, batch: Any = None) -> tuple[float, np.ndarray]:
        """The mean loss and its gradient, on all configurations or on a batch of them."""
        network, step = self.network, self.network.rows_at_a_time
        tensor = torch.tensor(parameters, device=network.device, requires_grad=True)
        state = self.state if batch is None else self.state[:, batch]
        mass = tensor.new_tensor(self.mass if batch is None else [1 / len(batch)] * len(batch))
        (loss := network.log_norm(tensor)).backward()
        for part, own in zip(state.split(step, 1), mass.split(step), strict=True):
            (term := -(network.log_weights(tensor, part) * own).sum()).backward()
            loss = loss + term
        assert tensor.grad is not None
        return loss.item(), tensor.grad.cpu().numpy()


@dataclass
class Fit:
    """Keeps the parameters that held-out shots like best; with none, those that fit best."""

    parameters: np.ndarray
    held: Sample | None
    optimiser: str
    least_gain: float
    steps: int = 0
    stalled: int = 0
    best: float = math.inf
    curve: list[tuple[float, float]] = field(default_factory=list)

    def judge(self, parameters: np.ndarray, training_loss: float) -> None:
        held = self.held.losses(parameters).mean() if self.held else math.nan
        loss = held if self.held else training_loss
        self.curve.append((training_loss, held))
        self.stalled = 0 if loss < self.best - self.least_gain else self.stalled + 1
        if loss < self.best:
            self.best, self.parameters = float(loss), parameters.astype(float)

    def to_record(self) -> Record:
        facts = {"optimiser": self.optimiser, "steps": self.steps}
        facts |= {"held_out_loss" if self.held else "training_loss": self.best}
        curve = np.array(self.curve, np.float32)
        return Record({"learning": facts}).add("shared_loss", "shared_epoch split", curve)


def train(
    start: np.ndarray, sample: Sample, held: Sample | None, spec: NetworkSpec, rng: Any
) -> Fit:
    """In rounds, after each of which the fit is judged."""
    optimiser = _optimiser(sample, spec)
    fit = Fit(start, held, optimiser, _LEAST_GAINS[optimiser] * len(sample.state))
    if held:
        fit.judge(start, math.nan)
    if fit.optimiser == "lbfgs":

        def goes_on(parameters: np.ndarray, loss: float) -> bool:
            fit.steps += 1
            if fit.steps % _LBFGS_ROUND == 0 or fit.steps in (2, 5, 10):
                fit.judge(parameters, loss)
            return fit.stalled < spec.patience or fit.steps < _LBFGS_ROUND * spec.patience

        fit.judge(*minimised(sample.gradient, start, spec.steps, goes_on))
        return fit
    descent, length, first = _Descent(start, sample, spec, rng), _ADAM_ROUND, fit.best
    while fit.steps < spec.steps and fit.stalled < spec.patience:
        fit.steps += (steps := min(length, spec.steps - fit.steps))
        fit.judge(*descent.advance(steps))
        if fit.stalled:
            descent.rate /= 2
            # A longer mean has less noise, which is worth its time once the start is beaten.
            length = min(length * (1 + (fit.best < first)), _LONGEST_ROUND)
    return fit


def retrain(start: np.ndarray, sample: Sample, spec: NetworkSpec, rng: Any) -> np.ndarray:
    """A short fit of trained parameters to other rows."""
    if _optimiser(sample, spec) == "lbfgs":
        return minimised(sample.gradient, start, _REFIT_ROUNDS * _LBFGS_ROUND)[0]
    descent = _Descent(start, sample, spec, rng)
    descent.rate /= 2
    descent.advance(_ADAM_ROUND)
    return descent.advance(_REFIT_STEPS)[0].astype(float)


def minimised(
    gradient: Callable[[np.ndarray], tuple[float, np.ndarray]],
    start: np.ndarray,
    steps: int,
    goes_on: Callable[[np.ndarray, float], bool] = lambda parameters, loss: True,
    tolerance: float = 1e-7,
) -> tuple[np.ndarray, float]:
    """Parameters and their loss, by L-BFGS."""

    def finite(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = gradient(parameters)
        # A trial step may overflow; a high loss sends the line search back.
        return (loss, slope) if np.isfinite(loss + slope.sum()) else (1e4, np.zeros_like(slope))

    def watch(intermediate_result: Any) -> None:
        if not goes_on(intermediate_result.x, intermediate_result.fun):
            raise StopIteration

    options = {"maxiter": steps, "maxcor": 20, "ftol": 1e-12, "gtol": tolerance, "maxls": 10}
    found = minimize(finite, start, method="L-BFGS-B", jac=True, callback=watch, options=options)
    return found.x, float(found.fun)


def _optimiser(sample: Sample, spec: NetworkSpec) -> str:
    is_cheap = len(sample.mass) * sample.network.row_cost <= _CHEAP_PASS
    return spec.optimiser or ("lbfgs" if is_cheap else "adam")


class _Descent:
    """Adam in single precision, on batches that go through the shots in a random order."""

    def __init__(self, start: np.ndarray, sample: Sample, spec: NetworkSpec, rng: Any) -> None:
        self.parameters, self.sample, self.rng = start.astype(np.float32), sample, rng
        self.rate, self.batch = spec.rate or sample.network.rate, spec.batch
        self.adam, self.waiting = Adam(), np.empty(0, int)

    def advance(self, steps: int) -> tuple[np.ndarray, float]:
        """The means of the parameters and of the loss over so many steps."""
        total, losses, sample = np.zeros(len(self.parameters)), [], self.sample
        for _ in range(steps):
            if len(self.waiting) < self.batch and sample.is_weighted:
                self.waiting = self.rng.choice(len(sample.mass), steps * self.batch, p=sample.mass)
            elif len(self.waiting) < self.batch:
                self.waiting = self.rng.permutation(sample.inverse)
            batch, self.waiting = np.split(self.waiting, [self.batch])
            loss, slope = sample.gradient(self.parameters, batch)
            if np.isfinite(slope).all():
                self.parameters = self.parameters - self.rate * self.adam.direction(slope)
            total += self.parameters
            losses.append(loss)
        return (total / steps).astype(np.float32), float(np.mean(losses))
