"""Gibbs chains: blocks of walkers that start from measured shots.

Conditionals learned spin by spin need not come from one joint distribution. The model is
therefore defined as the stationary distribution at the end of a sweep over sites 0, 1, ...
"""

import math
from collections.abc import Sequence

import numpy as np

from ebm_tasks.energies.protocol import LocalEnergy
from ebm_tasks.record import Record
from ebm_tasks.sampling.diagnostics import SlowModes
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import SamplingSpec

GROUPS = 8
"""Each chain's walkers are averaged in this many groups, whose scatter is the chains' error."""
_BURN_IN_CHECKS = (4, 8, 16, 32, 64, 128)
_FORGOTTEN = 0.1


class Walkers:
    """Starting from shots gives modes that the updates cannot connect their measured weights."""

    def __init__(
        self, energy: LocalEnergy, shots: Shots, spec: SamplingSpec, rng: np.random.Generator
    ) -> None:
        self.energy, self.rng = energy, rng
        modes = SlowModes(shots)
        self.state = _stratified(shots, modes, spec.walkers, rng)
        self.sweeps = 0
        self.advance(self._forget_start(modes) if spec.burn_in is None else spec.burn_in)
        self.burn_in = self.sweeps

    def sweep(self) -> np.ndarray:
        self.sweeps += 1
        return self.energy.sweep(self.state, self.rng.random(self.state.shape, np.float32))

    def advance(self, sweeps: int) -> None:
        for _ in range(sweeps):
            self.sweep()

    def _forget_start(self, modes: SlowModes) -> int:
        """Sweep until the slow modes no longer correlate with their start; return the count."""
        start = modes(self.state)
        start -= start.mean(axis=1, keepdims=True)
        limit = max(_FORGOTTEN, 2 / math.sqrt(start.shape[1])) * np.square(start).sum(axis=1)
        for sweeps in _BURN_IN_CHECKS:
            self.advance(sweeps - self.sweeps)
            if (np.abs((start * modes(self.state)).sum(axis=1)) <= limit).all():
                break
        return self.sweeps


def _stratified(shots: Shots, modes: SlowModes, count: int, rng: np.random.Generator) -> np.ndarray:
    """Shots at evenly spaced quantiles of the leading mode, in each group of walkers.

    A random choice would weigh the sides of an ordered state less accurately than the shots do.
    """
    order = np.lexsort([rng.random(len(shots)), modes(shots.outcomes.T)[-1].round(9)])
    quantiles = (np.arange(count).reshape(-1, GROUPS).T.ravel() + rng.random(count)) / count
    below = np.cumsum(shots.mass[order], dtype=float)
    return shots.outcomes[order[below.searchsorted(quantiles * below[-1])]].T.copy()


def run_chain(
    energy: LocalEnergy, shots: Shots, spec: SamplingSpec, rng: np.random.Generator
) -> Record:
    """The draws, and for each group of walkers the moments of a `PairTable`.

    In a moment, the first operator takes its drawn value and the second its expectation under the
    conditional that it was drawn from. For a second site above the first, that is exact at the end
    of the sweep; replacing any site but the last would not be.
    """
    n, povm = shots.n_sites, shots.povm
    walkers = Walkers(energy, shots, spec, rng)
    duals = povm.duals.T[1:][list(povm.visible_axes)].astype(np.float32)
    outcomes = np.empty((spec.sweep_count(shots.n_measured, n), n, spec.walkers), np.uint8)
    drawn, expected = np.ones((2, len(duals) * n + 1, spec.walkers), np.float32)
    sums = np.zeros((GROUPS, len(drawn), len(drawn)))
    by_group = (len(drawn), GROUPS, -1)
    for kept in outcomes:
        probabilities = walkers.sweep()
        kept[:] = walkers.state
        np.matmul(duals, probabilities, out=expected[:-1].reshape(n, len(duals), -1))
        labels = kept.astype(np.intp)
        for axis, values in enumerate(duals):
            drawn[axis : -1 : len(duals)] = values.take(labels, mode="clip")
        sums += drawn.reshape(by_group).swapaxes(0, 1) @ expected.reshape(by_group).transpose(
            1, 2, 0
        )
    seen = np.append(3 * np.arange(n)[:, None] + povm.visible_axes, 3 * n)
    moments = np.zeros((GROUPS, 3 * n + 1, 3 * n + 1), np.float32)
    moments[:, seen[:, None], seen] = sums / sums[:, -1:, -1:]
    record = Record({"burn_in": walkers.burn_in}).add("outcomes", "sweep site walker", outcomes)
    return record.add("moments", "group first second", moments)


def join(chains: Sequence[Record]) -> Record:
    draws = Record({"burn_in": max(chain.attrs["burn_in"] for chain in chains)})
    draws.add("moments", "group first second", np.concatenate([c["moments"] for c in chains]))
    return draws.add(
        "outcomes", "chain sweep site walker", np.stack([c["outcomes"] for c in chains])
    )


def draw_shots(
    energy: LocalEnergy, shots: Shots, spec: SamplingSpec, rng: np.random.Generator, sweeps: int
) -> np.ndarray:
    """(sweep, walker, site): one chain's draws, without estimates."""
    walkers = Walkers(energy, shots, spec, rng)
    outcomes = np.empty((sweeps, spec.walkers, shots.n_sites), np.uint8)
    for kept in outcomes:
        walkers.sweep()
        kept[:] = walkers.state.T
    return outcomes
