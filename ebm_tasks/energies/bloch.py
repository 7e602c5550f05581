"""Nets that output a qubit's state given the other outcomes, so every conditional is physical.

The net's field v gives the Bloch vector r = tanh|v| v / |v|, and the local energy of outcome a is
log Tr(M_a rho(r)). One net is fitted for all spins; each spin then refines its own copy.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.energies import links, nets
from ebm_tasks.energies.surroundings import surroundings
from ebm_tasks.learning.descent import Trainer
from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.learning.recipe import Recipe
from ebm_tasks.learning.refinement import one_round, refine
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import split
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import BlochSpec

# Mixed states have smooth conditionals, which a small, damped net learns with the least noise.
# Those of pure states vary sharply, and need depth and large weights.
_RECIPES = {
    "compact": Recipe(depth=2, width=24, rate=0.01, weight_decay=0.02, usual_epochs=6),
    "deep": Recipe(depth=3, width=36, rate=0.015, weight_decay=0.003, usual_epochs=9),
    "grown": Recipe(
        depth=3, width=60, rate=0.012, weight_decay=0.003, usual_epochs=14, least_steps=800
    ),
}
_REACH = {"compact": (3, 2), "deep": (4, 2), "grown": (5, 3)}
"""On a line, and on a plane."""

check, load = nets.check, nets.load


def fit_shared(shots: Shots, spec: BlochSpec, seed: int, device: str, candidate: str) -> Record:
    lattice, size = working_lattice(shots), candidate or "deep"
    recipe = _RECIPES[size].overridden_by(spec)
    seen = surroundings(lattice, spec.reach, _REACH[size], spec.far)
    wiring = nets.build(recipe, nets.centred_directions(shots), *seen, nets.effects(shots))
    wiring.attrs["learning"]["geometry"] = repr(lattice)
    return nets.fit_all_sites(shots, seed, device, wiring)


def fit_spins(
    shots: Shots, spec: BlochSpec, seed: int, device: str, shared: Record, sites: Sequence[int]
) -> list[Record]:
    trainer = _spin_trainer(shots, one_round(shots, spec.objective), device, shared, sites)
    rows, _ = split(shots, seed, spec.held_out)
    fits = refine(shots, seed, trainer, shared["shared_weights"], rows)
    return list(map(nets.spin_record, *fits))


def refit(
    shots: Shots, spec: BlochSpec, seed: int, device: str, model: Record, rows: Rows
) -> Record:
    refitted = nets.refit(shots, spec, seed, device, model, rows)
    if len(sites := _refined(model)):
        recipe = one_round(shots, spec.objective)
        recipe = replace(recipe, usual_epochs=2, least_steps=2 * recipe.least_steps)
        trainer = _spin_trainer(shots, recipe, device, model, sites)
        rng, weights = seeds.stream(seed, "refit spins", rows.name), refitted["weights"]
        weights[sites] = trainer.descend(weights[sites], rows, rng).weights
    if "link_rows" in model.arrays:
        refitted |= links.refit(shots, seed, device, model | refitted, rows)
    return refitted


def unrefined(model: Record) -> Record:
    plain = model.without()
    plain.attrs["learning"]["refined_spins"] = 0
    return plain.add(
        "weights", "site weight", np.tile(model["shared_weights"], (len(model["near"]), 1))
    )


def losses(shots: Shots, device: str, model: Record, rows: np.ndarray) -> np.ndarray:
    """Of each row, as a mean over the sites' own nets."""
    trainer = _spin_trainer(shots, Recipe(), device, model, range(shots.n_sites))
    return trainer.losses(model["weights"], rows).mean(axis=0)


def _spin_trainer(shots: Shots, recipe: Recipe, device: str, model: Record, sites: Any) -> Trainer:
    return Trainer(nets.net_of(model), shots, np.array(sites)[:, None], recipe, device)


def _refined(model: Record) -> np.ndarray:
    return np.flatnonzero((model["weights"] != model["shared_weights"]).any(axis=1))


def combine(shots: Shots, spec: BlochSpec, shared: Record, spins: Sequence[Record]) -> Record:
    model = nets.combine(shots, spec, shared, spins)
    model.attrs["learning"]["refined_spins"] = len(_refined(model))
    return model
