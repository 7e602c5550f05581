"""Energies that are polynomials of the outcomes, fitted spin by spin as convex problems."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy.linalg

from ebm_tasks import seeds, symmetry
from ebm_tasks.energies import couplings, terms
from ebm_tasks.errors import InputError
from ebm_tasks.kernels import monomials
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning import convex
from ebm_tasks.learning.polynomial_loss import PolynomialLoss
from ebm_tasks.learning.selection import is_in_half
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record, padded
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import REFITS, PolynomialSpec

_FOLDS = 42
_SHARE_OF_THE_SHOT_NOISE = 1e-2


def check(spec: PolynomialSpec, povm: POVM, lattice: Lattice) -> None:
    terms.check_count(spec, povm, lattice)
    if spec.solver == "entropic" and (spec.radius is None or spec.penalty):
        raise InputError("Entropic descent works in an L1 ball: give model.radius, and no penalty.")
    if "permutation" in spec.symmetries and spec.reach:
        raise InputError("The permutation symmetry couples all sites; leave model.reach out.")


def fit_shared(
    shots: Shots, spec: PolynomialSpec, seed: int, device: str, candidate: str
) -> Record:
    """Under translation, the one fit: that of site 0 on every shifted copy of the shots."""
    return Record() if spec.fits_each_spin else _fit(shots, spec, seed, 0)


def fit_spins(
    shots: Shots, spec: PolynomialSpec, seed: int, device: str, shared: Record, sites: Sequence[int]
) -> list[Record]:
    return [_fit(shots, spec, seed, site) for site in sites]


def _fit(shots: Shots, spec: PolynomialSpec, seed: int, site: int) -> Record:
    basis, factors = (
        terms.basis_of(shots.povm),
        terms.factors_of(site, spec, shots.povm, shots.lattice),
    )
    moves = symmetry.group(spec.symmetries, shots.povm, shots.lattice)

    def loss_on(state: np.ndarray, weights: np.ndarray) -> PolynomialLoss:
        screening, shares = spec.objective == "screening", weights / weights.sum(dtype=float)
        return PolynomialLoss(
            basis, factors, site, state, shares, moves, screening, shots.n_measured
        )

    folds = shots.folds(_FOLDS, seeds.stream(seed, "couplings")).astype(np.uint8)
    by_fold = np.argsort(folds, kind="stable")
    state, mass = shots.outcomes.take(by_fold, axis=0).T.copy(), shots.mass[by_fold].astype(float)
    loss = loss_on(*_distinct(state, mass, len(shots.povm)))
    if spec.solver == "entropic":
        assert spec.radius is not None
        solution = convex.entropic(loss, len(loss.point), spec.radius, spec.iterations or 5000)
    else:
        penalties = np.tile(spec.penalty * (factors[:, 0] >= 0), len(basis))
        accuracy = _SHARE_OF_THE_SHOT_NOISE / math.sqrt(shots.n_measured)
        solution = convex.newton(loss, penalties, spec.radius, spec.iterations or 100, accuracy)

    # How far each fold of the shots pulls the fit. Their scatter is the coefficients' error.
    pulls = np.zeros((_FOLDS, len(solution.point)))
    if shots.probabilities is None:
        hessian, whole = scipy.linalg.cho_factor(loss.curvature()), loss_on(state, mass)
        ends = pairwise([0, *np.bincount(folds, minlength=_FOLDS).cumsum()])
        slopes = [whole.value_and_gradient(solution.point, *fold)[1] for fold in ends]
        pulls = scipy.linalg.cho_solve(hessian, np.transpose(slopes)).T
    fit = Record({"converged": solution.converged, "residual": solution.residual})
    fit.add("factors", "monomial factor", factors)
    fit.add("coefficients", "component monomial", solution.point.reshape(len(basis), -1))
    fit.add("pulls", "fold component monomial", pulls.reshape(_FOLDS, len(basis), -1))
    return fit.add("loss", "epoch split", np.outer(solution.losses, [1, np.nan]))


def _distinct(
    state: np.ndarray, mass: np.ndarray, n_outcomes: int
) -> tuple[np.ndarray, np.ndarray]:
    """A small system's shots as a histogram."""
    shape = (n_outcomes,) * len(state)
    if math.prod(shape) > state.shape[1]:
        return state, mass
    totals = np.bincount(np.ravel_multi_index(tuple(state), shape), mass)
    return np.array(np.unravel_index(np.flatnonzero(totals), shape), np.uint8), totals[totals > 0]


def combine(shots: Shots, spec: PolynomialSpec, shared: Record, spins: Sequence[Record]) -> Record:
    basis = terms.basis_of(shots.povm)
    spins = spins or [_moved(shared, sites) for sites in symmetry.translations(shots.lattice)]
    table, averaged = couplings.pooled(spins, basis, "permutation" in spec.symmetries)
    is_averaged = spec.symmetrise or "permutation" in spec.symmetries
    stack = padded(averaged if is_averaged else list(map(couplings.with_pulls, spins)), 0)
    learning = {
        "terms": len(table["term_sites"]),
        "converged": all(spin.attrs["converged"] for spin in spins),
        "iterations": max(len(spin["loss"]) for spin in spins),
        "residual": max(spin.attrs["residual"] for spin in spins),
    }
    model = (table | Record({"learning": learning})).add("basis", "component outcome", basis)
    model.add("factors", "site monomial factor", padded([spin["factors"] for spin in spins], -1))
    model.add("coefficients", "site component monomial", stack[:, 0].copy())
    if shots.probabilities is None:
        # To first order, a fit to half of the folds gains their pulls and loses the others'.
        signs = [1 - 2 * is_in_half(np.arange(_FOLDS), index) for index in range(REFITS)]
        refits = stack[:, 0] + np.tensordot(signs, stack[:, 1:], axes=(1, 1))
        model.add("refit_coefficients", "refit site component monomial", refits)
    return model.add("spin_loss", "site epoch split", padded([s["loss"] for s in spins], np.nan))


def _moved(fit: Record, sites: np.ndarray) -> Record:
    site, component = np.divmod(fit["factors"], n_components := len(fit["coefficients"]))
    factors = np.where(site < 0, -1, sites[site] * n_components + component)
    return fit | Record().add("factors", "monomial factor", factors)


class PolynomialEnergy:
    def __init__(self, model: Record, device: str) -> None:
        self.basis, self.factors = model["basis"], model["factors"]
        self.coefficients = model["coefficients"]

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        fields = monomials.fields(self.basis, self.factors[site], state, self.coefficients[site])
        return self.basis.T @ fields

    def sweep(self, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return monomials.sweep(self.basis, self.factors, self.coefficients, state, uniforms)


load = PolynomialEnergy
