"""Energies that are polynomials of the outcomes, fitted spin by spin as convex problems."""

from collections.abc import Sequence

import numpy as np

from ebm_tasks import symmetry
from ebm_tasks.energies import couplings, terms
from ebm_tasks.energies.polynomial_fit import FOLDS, fit_spin
from ebm_tasks.errors import InputError
from ebm_tasks.kernels import monomials
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.selection import is_in_half
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record, padded
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import REFITS, PolynomialSpec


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
    return Record() if spec.fits_each_spin else fit_spin(shots, spec, seed, 0)


def fit_spins(
    shots: Shots, spec: PolynomialSpec, seed: int, device: str, shared: Record, sites: Sequence[int]
) -> list[Record]:
    return [fit_spin(shots, spec, seed, site) for site in sites]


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
        signs = [1 - 2 * is_in_half(np.arange(FOLDS), index) for index in range(REFITS)]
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
