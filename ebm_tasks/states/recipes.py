"""From a spec to the method that prepares its state, or to a refusal."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from ebm_tasks import hamiltonians, pauli
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import MAX_SITES, Lattice, edges_file, read_edges
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.specs.states import (
    FileSpec,
    GhzSpec,
    HamiltonianSpec,
    HeisenbergSpec,
    IsingSpec,
    PauliSpec,
    StateSpec,
    TimSpec,
)
from ebm_tasks.states import dense, ground, monte_carlo, thermal
from ebm_tasks.states.base import State
from ebm_tasks.states.dmrg import Dmrg
from ebm_tasks.states.given import given, read_array
from ebm_tasks.states.ising import IsingState
from ebm_tasks.states.mps import PurifiedMPS

Recipe = Callable[[], State]
MAX_TERMS = 40_000
MAX_WIDTH = 16
_EXACT_GROUND = 16


def check(spec: StateSpec, povm: POVM) -> Lattice:
    """Quickly refuse what cannot be simulated, or give the state's lattice."""
    lattice = lattice_of(spec)
    _recipe(spec, lattice, povm)
    return lattice


def prepare(spec: StateSpec, povm: POVM) -> State:
    """The state, which depends on no seed. The POVM decides only which methods can serve."""
    return _recipe(spec, lattice_of(spec), povm)()


def hamiltonian(spec: StateSpec) -> PauliSum | None:
    match spec:
        case TimSpec():
            return hamiltonians.tim(_as_typed(spec.lattice), spec.J, spec.g)
        case HeisenbergSpec():
            return hamiltonians.heisenberg(_as_typed(spec.lattice), spec.J, spec.h)
        case IsingSpec():
            return hamiltonians.tim(Lattice.parse(spec.lattice), -1, 0)
        case PauliSpec():
            return pauli.parse(spec.terms, lattice_of(spec).n_sites)
    return None


def _as_typed(name: str) -> Lattice:
    """With the bonds in the order in which people list them: as in the file, or round the ring."""
    lattice = Lattice.parse(name)
    edges = list(lattice.edges)
    if path := edges_file(name):
        edges = list(dict.fromkeys((min(edge), max(edge)) for edge in read_edges(path)))
    elif lattice.kind == "ring":
        edges.sort(key=lambda edge: edge[1] - edge[0])
    return replace(lattice, edges=tuple(edges))


def lattice_of(spec: StateSpec) -> Lattice:
    match spec:
        case GhzSpec():
            return _sized(spec.lattice, spec.n)
        case FileSpec():
            return _sized(spec.lattice, len(read_array(Path(spec.path))).bit_length() - 1)
        case PauliSpec():
            supports = [[site for site, _ in s] for s in pauli.parse(spec.terms, MAX_SITES) if s]
            if not supports:
                raise InputError("terms holds no Pauli string. Write, say, '0.5 X0 - Z0 Z1'.")
            n_sites = max(map(max, supports)) + 1
            if spec.lattice is None:
                return Lattice.from_edges([e for s in supports for e in pairwise(s)], n_sites)
            return Lattice.parse(spec.lattice, None if ":" in spec.lattice else n_sites)
    return Lattice.parse(spec.lattice)


def _sized(name: str, n_sites: int) -> Lattice:
    if ":" in name and not edges_file(name) and Lattice.parse(name).n_sites != n_sites:
        raise InputError(f"The lattice {name} does not fit: the state has {n_sites} sites.")
    return Lattice.parse(name, n_sites)


def _recipe(spec: StateSpec, lattice: Lattice, povm: POVM) -> Recipe:
    if isinstance(spec, GhzSpec):
        return partial(PurifiedMPS.ghz, spec.n, spec.p, spec.sign)
    if isinstance(spec, IsingSpec):
        return partial(IsingState.tuned, lattice, 1 / spec.temperature)
    if isinstance(spec, FileSpec):
        return partial(given, spec.path)
    terms = {string: weight for string, weight in (hamiltonian(spec) or {}).items() if weight}
    if len(terms) > MAX_TERMS:
        raise InputError(f"A Hamiltonian has at most {MAX_TERMS:,} terms, not {len(terms):,}.")
    if math.isinf(spec.beta):
        return _ground(spec, terms, lattice.n_sites)
    return _thermal(spec, terms, lattice, povm)


def _ground(spec: TimSpec | HeisenbergSpec | PauliSpec, terms: PauliSum, n_sites: int) -> Recipe:
    if spec.method == "monte-carlo":
        raise InputError("Monte Carlo needs a finite beta. Leave method out for a ground state.")
    if spec.method == "exact" or n_sites <= (_EXACT_GROUND if spec.method == "auto" else 2):
        if n_sites > ground.MAX_EXACT_SITES:
            raise InputError(
                f"Exact ground states have at most {ground.MAX_EXACT_SITES} sites, not {n_sites}. "
                "Leave method out for DMRG."
            )
        return partial(ground.lowest, terms, n_sites, spec.kind, None)
    if (width := _width(terms, n_sites)) > MAX_WIDTH:
        raise InputError(
            f"DMRG takes the sites in order, and at most {MAX_WIDTH} of them may be coupled across "
            f"a cut; here {width} are. Make the rows the shorter side (grid:20x4, not grid:4x20), "
            f'or take {ground.MAX_EXACT_SITES} sites or fewer with method = "exact". A TIM of any '
            'shape can be had at a finite beta with povm = "computational".'
        )
    return partial(ground.lowest, terms, n_sites, spec.kind, Dmrg(spec.max_bond, spec.tolerance))


def _thermal(spec: HamiltonianSpec, terms: PauliSum, lattice: Lattice, povm: POVM) -> Recipe:
    n_sites, beta = lattice.n_sites, spec.beta
    reach = max((string[-1][0] - string[0][0] for string in terms if string), default=0)
    small = n_sites <= dense.MAX_SITES
    serves = {
        "exact": small,
        "mps": reach <= thermal.MAX_REACH
        and beta * hamiltonians.strength(terms) <= thermal.MAX_COLDNESS,
        "monte-carlo": isinstance(spec, TimSpec)
        and monte_carlo.is_diagonal(povm)
        and beta * sum(len(s) * abs(w) for s, w in terms.items()) <= monte_carlo.MAX_EVENTS,
    }
    # Diagonalising takes seconds from 11 sites on, where the MPS of a chain is still quick.
    order = list(serves) if n_sites <= 10 or reach > 1 else ["mps", "exact", "monte-carlo"]
    match next((name for name in order if serves[name] and spec.method in (name, "auto")), None):
        case "exact":
            return partial(thermal.diagonalised, terms, n_sites, beta)
        case "mps":
            return partial(thermal.cooled, terms, n_sites, beta, spec.max_bond)
        case "monte-carlo":
            return partial(monte_carlo.MonteCarloState.tuned, terms, lattice, beta)
    by_method = "" if spec.method == "auto" else f" by the method {spec.method}"
    raise InputError(
        f"The thermal state of {lattice} at beta = {beta:g} cannot be simulated{by_method} for the "
        f"{povm.name} POVM. What can: any lattice of up to {dense.MAX_SITES} sites (exact); open "
        f"chains whose terms reach {thermal.MAX_REACH} sites ahead at most, with beta times the "
        f"largest weight up to {thermal.MAX_COLDNESS:,} (mps); the TIM on any lattice with povm = "
        f'"computational" and beta (2 sum |J| + sum |g|) up to {monte_carlo.MAX_EVENTS:,} '
        "(monte-carlo); and the ground state, with beta left out."
    )


def _width(terms: PauliSum, n_sites: int) -> int:
    """The most sites on one side of a cut that share a term with the other side."""
    lowest, highest = np.arange(n_sites), np.arange(n_sites)
    for string in terms:
        for site, _ in string:
            lowest[site] = min(lowest[site], string[0][0])
            highest[site] = max(highest[site], string[-1][0])
    return max(
        int(min(np.sum(highest[:cut] >= cut), np.sum(lowest[cut:] < cut))) for cut in range(n_sites)
    )
