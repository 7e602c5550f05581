"""The paper's family: for each spin, a swish net from all other outcomes to its energies."""

from collections.abc import Sequence

import numpy as np

from ebm_tasks import symmetry
from ebm_tasks.energies import nets
from ebm_tasks.learning.recipe import Recipe
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import NeuralSpec

_RECIPE = Recipe(depth=3, width=25, rate=0.003, weight_decay=0.03, usual_epochs=6, least_steps=1000)

check, combine, refit, load = nets.check, nets.combine, nets.refit, nets.load


def fit_shared(shots: Shots, spec: NeuralSpec, seed: int, device: str, candidate: str) -> Record:
    """The nets' wiring and, under translation, the one net."""
    n, recipe = shots.n_sites, _RECIPE.overridden_by(spec)
    labels = np.tile(np.arange(1, q + 1) if (q := len(shots.povm)) > 2 else [-1, 1], (n, 1, 1))
    embedding = labels if spec.encoding == "label" else nets.centred_directions(shots)
    in_turn = (np.arange(n)[:, None] + np.arange(n)) % n
    sites = in_turn if spec.fits_each_spin else np.array(symmetry.translations(shots.lattice))
    wiring = nets.build(recipe, embedding, sites[:, 1:], np.empty((n, 0, n)), np.empty((n, 0)))
    return wiring if spec.fits_each_spin else nets.fit_all_sites(shots, seed, device, wiring)


def fit_spins(
    shots: Shots, spec: NeuralSpec, seed: int, device: str, shared: Record, sites: Sequence[int]
) -> list[Record]:
    fits = nets.fit_from_scratch(shots, seed, device, shared, np.array(sites)[:, None])
    return list(map(nets.spin_record, fits.weights, fits.curves))
