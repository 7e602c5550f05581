"""States for the accuracy benchmarks. Couplings and circuits are drawn from the seed."""

import json
from functools import cache

import numpy as np
from scipy.stats import unitary_group

import ebm_tasks as et
from ebm_tasks import states
from ebm_tasks.pauli import PairTable, name_of
from ebm_tasks.specs import RunSpec, validate


def chain(n, **keys):
    return {"lattice": f"chain:{n}", **keys}


def thermal(rng, n=50):
    return chain(n, g=rng.uniform(0.9, 1.1), beta=rng.uniform(0.9, 1.1))


def random_bonds(rng, n=50):
    return thermal(rng, n) | {"J": (-rng.uniform(0.5, 1.5, n - 1)).tolist()}


def circuit(rng, n, depth):
    """The vector that a brick wall of Haar-random gates makes."""
    vector = np.eye(2**n, 1, dtype=complex)
    for layer in range(depth):
        for site in range(layer % 2, n - 1, 2):
            vector = unitary_group.rvs(4, random_state=rng) @ vector.reshape(2**site, 4, -1)
    return vector.ravel()


def w_state(n):
    return (np.bitwise_count(np.arange(2**n)) == 1) / np.sqrt(n)


def singlets(n):
    return {"kind": "heisenberg", "lattice": f"chain:{n}", "J": ([1.0, 0.0] * n)[: n - 1]}


@cache
def _prepared(table, povm):
    spec = validate(RunSpec, {"state": json.loads(table)}).state
    effects = et.POVM.named(povm)
    return states.prepare(spec, effects), states.check(spec, effects)


def measured(state, povm, n_shots, rng):
    """Shots of a [state] table or of a vector on a chain, and the state itself."""
    if isinstance(state, dict):
        state, lattice = _prepared(json.dumps(state), povm)
    else:
        state, lattice = states.given(state), "chain"
    outcomes = state.measure(et.POVM.named(povm), n_shots, rng)
    return et.Shots(outcomes, povm, lattice), state


def with_truth(model, state):
    """The model's table, with the column ``exact`` filled in."""
    rows = PairTable(state.n_sites, model.povm.visible_axes)
    exact = dict(zip(map(name_of, rows.strings), rows.pick(state.pair_moments()), strict=True))
    table = model.observables()
    return table.assign(exact=table.observable.map(exact))
