"""From a spec to the method that prepares its state, or to a refusal."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

from ebm_tasks import hamiltonians, pauli
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import MAX_SITES, Lattice
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.specs.states import (
    FileSpec,
    GhzSpec,
    HamiltonianSpec,
    HeisenbergSpec,
    PauliSpec,
    StateSpec,
    TimSpec,
)
from ebm_tasks.states import dense, ground, sectors, thermal
from ebm_tasks.states.base import State
from ebm_tasks.states.dmrg import Dmrg
from ebm_tasks.states.given import given, read_array
from ebm_tasks.states.mps import PurifiedMPS

Recipe = Callable[[], State]
_SECTORS = {"tim": sectors.of_tim, "heisenberg": sectors.of_heisenberg, "pauli": sectors.of_any}


def check(spec: StateSpec, povm: POVM) -> Lattice:
    """Quickly refuse what cannot be simulated, or give the state's lattice."""
    lattice = _lattice(spec)
    _recipe(spec, lattice, povm)
    return lattice


def prepare(spec: StateSpec, povm: POVM) -> State:
    """The state, which depends on no seed. The POVM decides only which methods can serve."""
    return _recipe(spec, _lattice(spec), povm)()


def hamiltonian(spec: StateSpec) -> PauliSum | None:
    match spec:
        case TimSpec():
            return hamiltonians.tim(_lattice(spec), spec.J, spec.g)
        case HeisenbergSpec():
            return hamiltonians.heisenberg(_lattice(spec), spec.J, spec.h)
        case PauliSpec():
            return pauli.parse(spec.terms, _lattice(spec).n_sites)
    return None


def _lattice(spec: StateSpec) -> Lattice:
    match spec:
        case GhzSpec():
            return Lattice.parse(spec.lattice, spec.n)
        case FileSpec():
            return Lattice.parse(spec.lattice, len(read_array(Path(spec.path))).bit_length() - 1)
        case PauliSpec():
            supports = [[site for site, _ in s] for s in pauli.parse(spec.terms, MAX_SITES) if s]
            if not supports:
                raise InputError("terms holds no Pauli string. Write, say, '0.5 X0 - Z0 Z1'.")
            n_sites = max(map(max, supports)) + 1
            if spec.lattice is None:
                return Lattice.from_edges([e for s in supports for e in pairwise(s)], n_sites)
            return Lattice.parse(spec.lattice, None if ":" in spec.lattice else n_sites)
    return Lattice.parse(spec.lattice)


def _recipe(spec: StateSpec, lattice: Lattice, povm: POVM) -> Recipe:
    if isinstance(spec, GhzSpec):
        return partial(PurifiedMPS.ghz, spec.n, spec.p, spec.sign)
    if isinstance(spec, FileSpec):
        return partial(given, spec.path)
    whole = hamiltonian(spec) or {}
    terms = {string: weight for string, weight in whole.items() if string and weight}
    if math.isinf(spec.beta):
        recipe = _ground(spec, terms, lattice, _SECTORS[spec.kind])
    else:
        recipe = _thermal(spec, terms, lattice, povm)

    def with_constant() -> State:
        state = recipe()
        if "energy" in state.diagnostics:
            state.diagnostics["energy"] += whole.get((), 0.0)
        return state

    return with_constant


def _ground(
    spec: HamiltonianSpec,
    terms: PauliSum,
    lattice: Lattice,
    sectors_of: Callable[[PauliSum, int], list[sectors.Sector]],
) -> Recipe:
    n = lattice.n_sites
    exact = spec.method == "exact" or n < 3 or (spec.method == "auto" and n <= 16)
    solve: ground.Solver = ground.diagonalise if exact else Dmrg(spec.max_bond, spec.tolerance)
    return lambda: ground.lowest(terms, n, sectors_of(terms, n), solve)


def _thermal(spec: HamiltonianSpec, terms: PauliSum, lattice: Lattice, povm: POVM) -> Recipe:
    n = lattice.n_sites
    if spec.method != "mps" and n <= dense.MAX_SITES:
        return partial(thermal.diagonalised, terms, n, spec.beta)
    if lattice.kind != "chain":
        raise InputError("Thermal states of more than 12 sites need an open chain.")
    return partial(thermal.cooled, terms, n, spec.beta, spec.max_bond)
