"""Gibbs chains: blocks of walkers that start from measured shots.

Conditionals learned spin by spin need not come from one joint distribution. The model is
therefore defined as the stationary distribution at the end of a sweep over sites 0, 1, ...
"""

import math
from collections.abc import Iterable

import numpy as np

from ebm_tasks.energies.protocol import LocalEnergy, Machine
from ebm_tasks.paging import slices
from ebm_tasks.record import Record
from ebm_tasks.sampling.diagnostics import SlowModes
from ebm_tasks.sampling.moments import GROUPS, Moments
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import SamplingSpec

_BURN_IN_CHECKS = (4, 8, 16, 32, 64, 128)
_FORGOTTEN = 0.1
_SMALL_SHARE = 0.03
"""Of the direct estimates' variance, which the chains' should not exceed."""
_MOST_ROUNDS, _MOST_UPDATES = 4, 400_000_000
_DIRECT_CELLS = 8_000_000
_SHOTS_TO_START_FROM = 2**19
"""A sample this large weighs the modes more closely than a chain's walkers can."""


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
        self.has_forgotten = self.burn_in < 2 * _BURN_IN_CHECKS[-1]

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
    if math.inf > shots.n_measured > _SHOTS_TO_START_FROM:
        rows = np.sort(rng.integers(len(shots), size=_SHOTS_TO_START_FROM))
    else:
        rows = np.arange(len(shots))
    leading = [modes(shots.as_outcomes(rows[b]).T)[-1] for b in slices(len(rows), shots.n_sites)]
    order = rows[np.lexsort([rng.random(len(rows)), np.concatenate(leading).round(9)])]
    quantiles = (np.arange(count).reshape(-1, GROUPS).T.ravel() + rng.random(count)) / count
    below = np.cumsum(shots.mass[order], dtype=float)
    return shots.as_outcomes(order[below.searchsorted(quantiles * below[-1])]).T.copy()


def run_chain(
    model: LocalEnergy | Machine, shots: Shots, spec: SamplingSpec, rng: np.random.Generator
) -> Record:
    """The draws and their `Moments`. A slow chain adds further rounds to its moments."""
    n, moments = shots.n_sites, Moments(shots, spec.walkers)
    sweeps = spec.sweep_count(shots.n_measured, n)
    if isinstance(model, Machine):
        sweeps = min(
            sweeps, spec.sweeps or math.ceil(_DIRECT_CELLS / (spec.chains * spec.walkers * n))
        )
        outcomes = draw_shots(model, shots, spec, rng, sweeps).swapaxes(1, 2).copy()
        if (exact := model.pair_moments()) is not None:
            return _chain(outcomes, exact[None], None)
        for state in outcomes:
            moments.add(state, None)
        return _chain(outcomes, moments.means(), None)

    walkers = Walkers(model, shots, spec, rng)
    outcomes = np.empty((sweeps, n, spec.walkers), np.uint8)
    may_go_on = not spec.sweeps and math.isfinite(shots.n_measured) and walkers.has_forgotten
    rounds = min(_MOST_ROUNDS, _MOST_UPDATES // (spec.chains * outcomes.size)) if may_go_on else 1
    for _ in range(max(rounds, 1)):
        for kept in outcomes:
            probabilities = walkers.sweep()
            kept[:] = walkers.state
            moments.add(kept, probabilities)
        if _SMALL_SHARE * spec.chains * moments.worth() > shots.n_measured:
            break
    return _chain(outcomes, moments.means(), walkers.burn_in)


def _chain(outcomes: np.ndarray, moments: np.ndarray, burn_in: int | None) -> Record:
    """Independent draws have no burn-in, and exact moments are a single group."""
    record = Record({"burn_in": burn_in}).add("outcomes", "sweep site walker", outcomes)
    return record.add("moments", "group first second", moments)


def join(chains: Iterable[Record], count: int | None = None) -> Record:
    """Given their `count`, only one of the chains is held at a time."""
    if count is None:
        count = len(chains := list(chains))
    moments, burn_ins = [], []
    for index, chain in enumerate(chains):
        if not index:
            outcomes = np.empty((count, *chain["outcomes"].shape), np.uint8)
        outcomes[index] = chain["outcomes"]
        moments.append(chain["moments"])
        burn_ins.append(chain.attrs["burn_in"])
    draws = Record({"burn_in": max(burn_ins, key=lambda sweeps: sweeps or 0)})
    draws.add("moments", "group first second", np.concatenate(moments))
    return draws.add("outcomes", "chain sweep site walker", outcomes)


def draw_shots(
    model: LocalEnergy | Machine,
    shots: Shots,
    spec: SamplingSpec,
    rng: np.random.Generator,
    sweeps: int,
) -> np.ndarray:
    """(sweep, walker, site): one chain's draws, without estimates."""
    if isinstance(model, Machine):
        return model.draw(sweeps * spec.walkers, rng, {}).T.reshape(sweeps, spec.walkers, -1)
    walkers = Walkers(model, shots, spec, rng)
    outcomes = np.empty((sweeps, spec.walkers, shots.n_sites), np.uint8)
    for kept in outcomes:
        walkers.sweep()
        kept[:] = walkers.state.T
    return outcomes
