"""Nets that output a qubit's state given the other outcomes, so every conditional is physical.

The net's field v gives the Bloch vector r = tanh|v| v / |v|, and the local energy of outcome a is
log Tr(M_a rho(r)). One net is fitted for all spins; each spin then refines its own copy.
"""

from collections.abc import Sequence

import numpy as np

from ebm_tasks.energies import nets
from ebm_tasks.energies.surroundings import surroundings
from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.learning.recipe import Recipe
from ebm_tasks.learning.refinement import refine
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import BlochSpec

# Mixed states have smooth conditionals, which a small, damped net learns with the least noise.
# Those of pure states vary sharply, and need depth and large weights.
_RECIPES = {
    "compact": Recipe(depth=2, width=24, rate=0.01, weight_decay=0.02, usual_epochs=6),
    "deep": Recipe(depth=3, width=36, rate=0.015, weight_decay=0.003, usual_epochs=9),
}
_CHAIN_REACH = {"compact": 3, "deep": 4}

check, load = nets.check, nets.load


def fit_shared(shots: Shots, spec: BlochSpec, seed: int, device: str, candidate: str) -> Record:
    lattice, povm, size = working_lattice(shots), shots.povm, candidate or "deep"
    recipe = _RECIPES[size].overridden_by(spec)
    seen = surroundings(lattice, spec.reach, _CHAIN_REACH[size])
    born = povm.coordinates[:, :1] * np.hstack([np.ones((len(povm), 1)), povm.directions])
    wiring = nets.build(recipe, nets.centred_directions(shots), *seen, born)
    wiring.attrs["learning"]["geometry"] = repr(lattice)
    return nets.fit_all_sites(shots, recipe, seed, device, wiring)


def fit_spins(
    shots: Shots, spec: BlochSpec, seed: int, device: str, shared: Record, sites: Sequence[int]
) -> list[Record]:
    net, weights = nets.net_of(shared), shared["shared_weights"]
    fits = refine(shots, spec.objective, seed, device, net, weights, sites)
    return list(map(nets.spin_record, *fits))


def combine(shots: Shots, spec: BlochSpec, shared: Record, spins: Sequence[Record]) -> Record:
    model = nets.combine(shots, spec, shared, spins)
    moved = (model["weights"] != shared["shared_weights"]).any(axis=1)
    model.attrs["learning"]["refined_spins"] = int(moved.sum())
    return model
