"""The terms of a polynomial energy: which there are, and the functions that they multiply."""

from collections.abc import Iterator
from itertools import product
from math import comb

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.specs.models import PolynomialSpec

MAX_COEFFICIENTS = 5000
"""Of one spin. The solver factorises a square matrix of this size."""


def basis_of(povm: POVM) -> np.ndarray:
    """(component, outcome): orthogonal functions of an outcome, of mean 0 and mean square 1.

    They follow the Bloch direction first, so for two outcomes the one function is the ±1 spin.
    """
    found = [np.ones(len(povm))]
    for function in (*povm.coordinates.T[1:], *np.eye(len(povm))):
        rest = function - sum(known * (known @ function) for known in found) / len(povm)
        if (size := np.sqrt(np.mean(rest**2))) > 1e-6:
            found.append(rest / size)
    return np.array([[1.0, -1.0]] if len(povm) == 2 else found[1:])


def factors_of(site: int, spec: PolynomialSpec, povm: POVM, lattice: Lattice) -> np.ndarray:
    """The monomials of other sites in this site's terms, as `kernels.monomials` takes them."""
    n_components, width = len(povm) - 1, max(min(spec.order, lattice.n_sites) - 1, 1)
    rows = [
        [other * n_components + c for other, c in zip(others, components, strict=True)]
        + [-1] * (width - len(others))
        for others in _partners(site, spec, lattice)
        for components in product(range(n_components), repeat=len(others))
    ]
    return np.array(rows, dtype=np.int64)


def check_count(spec: PolynomialSpec, povm: POVM, lattice: Lattice) -> None:
    n, n_components = lattice.n_sites, len(povm) - 1
    if spec.reach is None or spec.reach >= lattice.distances.max():
        count = sum(comb(n - 1, k) * n_components ** (k + 1) for k in range(min(spec.order, n)))
        amount = f"{count:,}"
    else:
        count = 0
        busiest = int((lattice.distances <= spec.reach).sum(axis=1).argmax())
        for others in _partners(busiest, spec, lattice):
            if (count := count + n_components ** (len(others) + 1)) > 20 * MAX_COEFFICIENTS:
                break
        amount = f"{'over ' * (count > 20 * MAX_COEFFICIENTS)}{count:,}"
    if count > MAX_COEFFICIENTS:
        raise InputError(
            f"A polynomial of order {spec.order} has {amount} coefficients a spin here, and the "
            f"limit is {MAX_COEFFICIENTS:,}. Lower model.order, or set model.reach on a lattice."
        )


def _partners(site: int, spec: PolynomialSpec, lattice: Lattice) -> Iterator[tuple[int, ...]]:
    """Each set of other sites that forms a term with `site`, the empty set first."""
    close = lattice.distances <= (spec.reach or lattice.n_sites)

    def extended(chosen: tuple[int, ...], candidates: list[int]) -> Iterator[tuple[int, ...]]:
        yield chosen
        for index, other in enumerate(candidates if len(chosen) + 1 < spec.order else []):
            later = [next_ for next_ in candidates[index + 1 :] if close[other, next_]]
            yield from extended((*chosen, other), later)

    return extended((), [other for other in np.flatnonzero(close[site]).tolist() if other != site])
