"""One spin's polynomial, with what its error bars and the joint model need."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, pairwise

import numpy as np
import scipy.linalg

from ebm_tasks import paging, seeds, symmetry
from ebm_tasks.energies import terms
from ebm_tasks.learning import convex
from ebm_tasks.learning.polynomial_loss import PolynomialLoss, PooledLoss
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import PolynomialSpec

FOLDS = 42
_SHARE_OF_THE_SHOT_NOISE = 1e-2
_ROUGH_FOLDS, _ROUGH_STEPS, _ROUGH_SHOTS_A_COEFFICIENT = 4, 4, 100
"""The first steps are taken on a few folds. So few steps cannot run off where those mislead."""
_LAST_POOLED_STEP = 0.3
"""Of a coefficient's noise. The step is still taken, and leaves a few percent of itself."""

_Shard = tuple[np.ndarray, np.ndarray, list[int]]
"""(site, shot) outcomes sorted by fold, each shot's mass, and where the folds begin and end."""


def fit_spin(shots: Shots, spec: PolynomialSpec, seed: int, site: int) -> Record:
    basis = terms.basis_of(shots.povm)
    every_factor = terms.factors_of(site, spec, shots.povm, shots.lattice)
    moves = symmetry.group(spec.symmetries, shots.povm, shots.lattice)
    first = _by_fold(shots, seed, shots.shards[0])
    # The coupling to a spin that never changes cannot be told from a field, and is left at zero.
    is_frozen = _is_frozen(shots, first[0]) & (not spec.symmetries)
    is_blind = (every_factor >= 0) & (is_frozen[every_factor // len(basis)] | is_frozen[site])
    factors = every_factor[is_kept := ~is_blind.any(axis=1)]

    def loss_on(state: np.ndarray, weights: np.ndarray) -> PolynomialLoss:
        screening = spec.objective == "screening"
        return PolynomialLoss(
            basis, factors, site, state, weights, moves, screening, shots.n_measured
        )

    def shards() -> Iterator[tuple[PolynomialLoss, list[int]]]:
        later = (_by_fold(shots, seed, shard) for shard in shots.shards[1:])
        return ((loss_on(state, mass), ends) for state, mass, ends in chain([first], later))

    solution, slopes = _solved(shots, spec, loss_on, first, PooledLoss(shards))
    # How far each fold of the shots pulls the fit. Their scatter is the coefficients' error.
    pulls = scipy.linalg.cho_solve(scipy.linalg.cho_factor(solution.hessian), slopes.T).T
    of_fields = solution.hessian[:: len(factors)]
    response = np.linalg.solve(of_fields[:, :: len(factors)], of_fields)

    def in_place(values: np.ndarray) -> np.ndarray:
        placed = np.zeros((*values.shape[:-1], len(basis), len(every_factor)))
        placed[..., is_kept] = values.reshape(*placed.shape[:-1], -1)
        return placed

    fit = Record({"converged": solution.converged, "residual": solution.residual})
    fit.attrs["frozen"] = bool(is_frozen[site])
    fit.add("factors", "monomial factor", every_factor)
    fit.add("coefficients", "component monomial", in_place(solution.point))
    fit.add("pulls", "fold component monomial", in_place(pulls))
    fit.add("response", "field component monomial", in_place(response))
    return fit.add("loss", "epoch split", np.outer(solution.losses, [1, np.nan]))


def _solved(
    shots: Shots,
    spec: PolynomialSpec,
    loss_on: Callable[[np.ndarray, np.ndarray], PolynomialLoss],
    first: _Shard,
    pooled: PooledLoss,
) -> tuple[convex.Solution, np.ndarray]:
    """The minimum, and each fold's share in the gradient there."""
    (state, mass, ends), histogram = first, _histogram(shots)
    loss = loss_on(*histogram) if histogram else loss_on(state, mass)
    size, is_whole = len(loss.point), histogram or len(shots.shards) == 1
    if spec.solver == "entropic":
        assert spec.radius is not None
        steps = spec.iterations or 5000
        solution = convex.entropic(loss if is_whole else pooled, size, spec.radius, steps)
    else:
        problem = np.tile(spec.penalty * (loss.factors[:, 0] >= 0), len(loss.basis)), spec.radius
        noise, steps = 1 / math.sqrt(shots.n_measured), spec.iterations or 100
        start, few = np.zeros(size), ends[_ROUGH_FOLDS]
        if not histogram and noise and few > _ROUGH_SHOTS_A_COEFFICIENT * size:
            rough = loss_on(state[:, :few], mass[:few]), start, *problem, _ROUGH_STEPS
            start = convex.newton(*rough, math.sqrt(size / few)).point
        solution = convex.newton(loss, start, *problem, steps, _SHARE_OF_THE_SHOT_NOISE * noise)
        if not is_whole:
            accuracy = _LAST_POOLED_STEP * math.sqrt(size) * noise
            return convex.newton(pooled, solution.point, *problem, steps, accuracy), pooled.slopes
    if shots.probabilities is not None:
        return solution, np.zeros((FOLDS, size))
    if len(shots.shards) > 1:
        pooled.value_and_gradient(solution.point)
        return solution, pooled.slopes
    whole = loss_on(state, mass) if histogram else loss
    slopes = [whole.value_and_gradient(solution.point, *fold)[1] for fold in pairwise(ends)]
    return solution, np.array(slopes)


def _by_fold(shots: Shots, seed: int, shard: slice) -> _Shard:
    folds = shots.folds(FOLDS, seeds.stream(seed, "couplings"), shard).astype(np.uint8)
    order = shard.start + np.argsort(folds, kind="stable")
    state = np.empty((shots.n_sites, len(order)), np.uint8)
    for part in paging.slices(len(order), shots.n_sites):
        state[:, part] = shots.outcomes.take(order[part], axis=0).T
    paging.release(shots.outcomes)
    return state, shots.mass[order], [0, *np.bincount(folds, minlength=FOLDS).cumsum()]


def _is_frozen(shots: Shots, first: np.ndarray) -> np.ndarray:
    is_frozen = first.min(axis=1) == first.max(axis=1)
    for rows in paging.blocks(shots.outcomes) if is_frozen.any() else ():
        is_frozen[is_frozen] = (shots.outcomes[rows, is_frozen] == first[is_frozen, 0]).all(axis=0)
    return np.asarray(is_frozen)


def _histogram(shots: Shots) -> tuple[np.ndarray, np.ndarray] | None:
    """A small system's distinct shots, and their masses."""
    shape = (len(shots.povm),) * shots.n_sites
    if math.prod(shape) > shots.shards[0].stop:
        return None
    totals = shots.frequencies().ravel()
    return np.array(np.unravel_index(np.flatnonzero(totals), shape), np.uint8), totals[totals > 0]
