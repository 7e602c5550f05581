"""One spin's polynomial, with what its error bars and the joint model need."""

import math
from itertools import pairwise

import numpy as np
import scipy.linalg

from ebm_tasks import seeds, symmetry
from ebm_tasks.designs.rows import blocks
from ebm_tasks.energies import terms
from ebm_tasks.learning import convex
from ebm_tasks.learning.polynomial_loss import PolynomialLoss
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import PolynomialSpec

FOLDS = 42
_SHARE_OF_THE_SHOT_NOISE = 1e-2
_ROUGH_FOLDS, _ROUGH_STEPS, _ROUGH_SHOTS_A_COEFFICIENT = 4, 4, 100
"""The first steps are taken on a few folds. So few steps cannot run off where those mislead."""


def fit_spin(shots: Shots, spec: PolynomialSpec, seed: int, site: int) -> Record:
    basis = terms.basis_of(shots.povm)
    every_factor = terms.factors_of(site, spec, shots.povm, shots.lattice)
    moves = symmetry.group(spec.symmetries, shots.povm, shots.lattice)
    state, mass, ends = _by_fold(shots, seed)
    # The coupling to a spin that never changes cannot be told from a field, and is left at zero.
    is_frozen = (state.min(axis=1) == state.max(axis=1)) & (not spec.symmetries)
    is_blind = (every_factor >= 0) & (is_frozen[every_factor // len(basis)] | is_frozen[site])
    factors = every_factor[is_kept := ~is_blind.any(axis=1)]

    def loss_on(state: np.ndarray, weights: np.ndarray) -> PolynomialLoss:
        screening = spec.objective == "screening"
        return PolynomialLoss(
            basis, factors, site, state, weights, moves, screening, shots.n_measured
        )

    whole, histogram = loss_on(state, mass), _histogram(state, mass, len(shots.povm))
    loss = loss_on(*histogram) if histogram else whole
    if spec.solver == "entropic":
        assert spec.radius is not None
        solution = convex.entropic(loss, len(loss.point), spec.radius, spec.iterations or 5000)
    else:
        problem = np.tile(spec.penalty * (factors[:, 0] >= 0), len(basis)), spec.radius
        accuracy = _SHARE_OF_THE_SHOT_NOISE / math.sqrt(shots.n_measured)
        start, few = np.zeros(len(loss.point)), ends[_ROUGH_FOLDS]
        if not histogram and accuracy and few > _ROUGH_SHOTS_A_COEFFICIENT * len(start):
            rough = loss_on(state[:, :few], mass[:few]), start, *problem, _ROUGH_STEPS
            start = convex.newton(*rough, math.sqrt(len(start) / few)).point
        solution = convex.newton(loss, start, *problem, spec.iterations or 100, accuracy)

    # How far each fold of the shots pulls the fit. Their scatter is the coefficients' error.
    pulls = np.zeros((FOLDS, len(solution.point)))
    if shots.probabilities is None:
        slopes = [whole.value_and_gradient(solution.point, *fold)[1] for fold in pairwise(ends)]
        factorised = scipy.linalg.cho_factor(solution.hessian)
        pulls = scipy.linalg.cho_solve(factorised, np.transpose(slopes)).T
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


def _by_fold(shots: Shots, seed: int) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """(site, shot) outcomes sorted by fold, each shot's mass, and where the folds begin and end."""
    folds = shots.folds(FOLDS, seeds.stream(seed, "couplings")).astype(np.uint8)
    order, state = np.argsort(folds, kind="stable"), np.empty(shots.outcomes.shape[::-1], np.uint8)
    for part in blocks(*shots.outcomes.shape):
        state[:, part] = shots.outcomes.take(order[part], axis=0).T
    return state, shots.mass[order], [0, *np.bincount(folds, minlength=FOLDS).cumsum()]


def _histogram(
    state: np.ndarray, mass: np.ndarray, n_outcomes: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """A small system's distinct shots, and their masses."""
    shape = (n_outcomes,) * len(state)
    if math.prod(shape) > state.shape[1]:
        return None
    totals = np.bincount(np.ravel_multi_index(tuple(state), shape), mass)
    return np.array(np.unravel_index(np.flatnonzero(totals), shape), np.uint8), totals[totals > 0]
