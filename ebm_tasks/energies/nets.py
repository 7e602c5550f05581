"""What the `neural` and `bloch` families share: a net for each site."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from ebm_tasks import seeds, symmetry
from ebm_tasks.energies.averaged import Averaged
from ebm_tasks.energies.protocol import LocalEnergy
from ebm_tasks.errors import InputError
from ebm_tasks.kernels.engines import engine_for
from ebm_tasks.kernels.net import Net
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning import views
from ebm_tasks.learning.descent import Descent, Trainer, initial_weights
from ebm_tasks.learning.recipe import Recipe
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import split
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record, padded
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import NetSpec

AXES = {
    "embedding": "site component outcome",
    "near": "site slot",
    "far": "site pool other_site",
    "marks": "site mark",
    "widths": "layer",
    "born": "born_site born_outcome born_component",
    "links": "linked_site link_output link_input",
}


class NetEnergy:
    def __init__(self, model: Record, device: str) -> None:
        self.engine = engine_for(net_of(model), device)
        self.weights = self.engine.put(model["weights"])

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        return self.engine.energies(self.weights, site, state)

    def sweep(self, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.engine.sweep(self.weights, state, uniforms)


def check(spec: NetSpec, povm: POVM, lattice: Lattice) -> None:
    if "permutation" in spec.symmetries:
        raise InputError("For the permutation symmetry, use the symmetric or polynomial family.")


def load(model: Record, device: str) -> LocalEnergy:
    energy = NetEnergy(model, device)
    moves = list(map(symmetry.Move, model["site_maps"], model["outcome_maps"]))
    return Averaged(energy, moves) if len(moves) > 1 else energy


def build(
    recipe: Recipe,
    embedding: np.ndarray,
    near: np.ndarray,
    far: np.ndarray,
    marks: np.ndarray,
    born: np.ndarray | None = None,
) -> Record:
    """The record of a `Net`, which see, and of how it is fitted."""
    n_inputs = embedding.shape[1] * (near.shape[1] + far.shape[1]) + marks.shape[1]
    n_outputs = embedding.shape[2] if born is None else born.shape[2] - 1
    widths = np.array([n_inputs, *[recipe.width] * recipe.depth, n_outputs])
    net = Net(embedding, near, far, marks, widths, np.empty((0, 0, 0)) if born is None else born)
    record = Record(
        {"learning": {"net": f"{recipe.depth} x {recipe.width}"}, "recipe": asdict(recipe)}
    )
    for name, array in net._asdict().items():
        dtype = np.int64 if name in ("near", "widths") else np.float32
        record.add(name, AXES[name], np.ascontiguousarray(array, dtype))
    return record


def net_of(record: Record) -> Net:
    return Net(*(record[name] for name in Net._fields))


def fit_from_scratch(
    shots: Shots, seed: int, device: str, wiring: Record, sites: np.ndarray
) -> Descent:
    """One fit for each row of `sites`."""
    net, recipe = net_of(wiring), Recipe(**wiring.attrs["recipe"])
    rows, held_out = split(shots, seed, recipe.held_out, sites.shape[1])
    start = [initial_weights(net, seeds.stream(seed, "start", *row)) for row in sites.tolist()]
    trainer = Trainer(net, shots, sites, recipe, device)
    return trainer.descend(np.array(start), rows, seeds.stream(seed, "fit"), held_out)


def fit_all_sites(shots: Shots, seed: int, device: str, wiring: Record) -> Record:
    """The wiring, with one net that serves every site."""
    fit = fit_from_scratch(shots, seed, device, wiring, np.arange(shots.n_sites)[None])
    shared = Record().add("shared_weights", "weight", fit.weights[0])
    shared.add("shared_loss", "shared_epoch split", fit.curves[0])
    return wiring | shared.add("held_out_losses", "held_out_shot", fit.held_out_losses[0])


def refit(shots: Shots, spec: NetSpec, seed: int, device: str, model: Record, rows: Rows) -> Record:
    """Each site's net moves with the shared one, if there is one, and else by itself."""
    sites, weights = np.arange(shots.n_sites), model["weights"]
    is_shared = "shared_weights" in model.arrays
    start, fits = (
        (model["shared_weights"][None], sites[None]) if is_shared else (weights, sites[:, None])
    )
    recipe = Recipe(**model.attrs["recipe"]).continued()
    trainer = Trainer(net_of(model), shots, fits, recipe, device)
    fit = trainer.descend(start, rows, seeds.stream(seed, "refit", rows.name))
    return Record().add("weights", "site weight", weights - start + fit.weights)


def effects(shots: Shots) -> np.ndarray:
    """(site, outcome, 1 + component), with any readout errors: the `born` of a `Net`."""
    columns = np.append(0, 1 + views.components(shots.povm))
    return shots.povm.site_coordinates(shots.n_sites)[..., columns]


def centred_directions(shots: Shots) -> np.ndarray:
    """(site, component, outcome). Without their mean, their sums do not betray a site's place."""
    directions = views.directions(effects(shots))
    sample = shots.resample(4096, seeds.stream(0, "centre"))
    seen = np.take_along_axis(directions, sample.T[:, None], axis=2)
    return directions - seen.mean(axis=(0, 2))[:, None]


def spin_record(weights: np.ndarray, curve: np.ndarray) -> Record:
    return Record().add("weights", "weight", weights).add("loss", "epoch split", curve)


def combine(shots: Shots, spec: NetSpec, shared: Record, spins: Sequence[Record]) -> Record:
    """Each site's own net or, where no spin was fitted by itself, the shared one."""
    model = shared.without("held_out_losses")
    weights = [spin["weights"] for spin in spins] or [shared["shared_weights"]] * shots.n_sites
    model.add("weights", "site weight", np.array(weights))
    if spins:
        model.add("spin_loss", "site epoch split", padded([s["loss"] for s in spins], np.nan))
    moves = symmetry.group(set(spec.symmetries) - {"translation"}, shots.povm, shots.lattice)
    model.add("site_maps", "move site", np.array([move.sites for move in moves]))
    return model.add("outcome_maps", "move outcome", np.array([move.outcomes for move in moves]))
