"""What the `neural` and `bloch` families share: a net for each site."""

import math
from collections.abc import Sequence

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.kernels.engines import engine_for
from ebm_tasks.kernels.net import Net
from ebm_tasks.learning.descent import Descent, Trainer, initial_weights
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import NetSpec

_AXES = {
    "embedding": "component outcome",
    "near": "site slot",
    "far": "site pool other_site",
    "marks": "site mark",
    "widths": "layer",
    "born": "born_outcome born_component",
}
_EXAMPLES_A_STEP = 3200
_EPOCHS = 10
_LEAST_STEPS = 2000
_MOST_EXAMPLES = 100_000_000


class NetEnergy:
    def __init__(self, model: Record, device: str) -> None:
        self.engine = engine_for(net_of(model), device)
        self.weights = self.engine.put(model["weights"])

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        return self.engine.energies(self.weights, site, state)

    def sweep(self, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return self.engine.sweep(self.weights, state, uniforms)


def build(
    spec: NetSpec,
    embedding: np.ndarray,
    near: np.ndarray,
    far: np.ndarray,
    marks: np.ndarray,
    born: np.ndarray | None = None,
) -> Record:
    """The record of a `Net`, which see."""
    n_inputs = len(embedding) * (near.shape[1] + far.shape[1]) + marks.shape[1]
    n_outputs = embedding.shape[1] if born is None else born.shape[1] - 1
    widths = np.array([n_inputs, *[spec.width] * spec.depth, n_outputs])
    net = Net(embedding, near, far, marks, widths, np.empty((0, 0)) if born is None else born)
    record = Record()
    for name, array in net._asdict().items():
        dtype = np.int64 if name in ("near", "widths") else np.float32
        record.add(name, _AXES[name], np.ascontiguousarray(array, dtype))
    return record


def net_of(record: Record) -> Net:
    return Net(*(record[name] for name in Net._fields))


def fit_from_scratch(
    shots: Shots, spec: NetSpec, seed: int, device: str, net: Net, sites: np.ndarray
) -> Descent:
    """One fit for each row of `sites`, with the spec's settings or ones that suit the data."""
    rng = seeds.stream(seed, "fit")
    is_held = shots.folds(1000, rng) < spec.held_out * min(len(shots), 1000)
    is_held &= shots.probabilities is None
    rows, n_sites = np.flatnonzero(~is_held), sites.shape[1]
    batch = spec.batch or _default_batch(len(rows), n_sites)
    epochs = spec.epochs or max(
        min(_EPOCHS, math.ceil(_MOST_EXAMPLES / (len(rows) * n_sites))),
        math.ceil(_LEAST_STEPS / max(1, round(len(rows) / batch))),
    )
    start = np.array([initial_weights(net, seeds.stream(seed, "start", *s)) for s in sites.tolist()])
    return Trainer(net, shots, sites, spec, device).descend(
        start,
        rows,
        np.flatnonzero(is_held),
        rng,
        epochs=epochs,
        batch=batch,
        rate=spec.rate,
        decay=spec.weight_decay,
        towards=start * 0,
    )


def _default_batch(n_shots: int, n_sites: int) -> int:
    return 64 * max(1, min(round(_EXAMPLES_A_STEP / n_sites / 64), 8, n_shots // 1280))


def shared_record(descent: Descent) -> Record:
    record = Record().add("shared_weights", "weight", descent.weights[0])
    return record.add("shared_loss", "shared_epoch split", descent.curves[0])


def spin_record(weights: np.ndarray, curve: np.ndarray) -> Record:
    return Record().add("weights", "weight", weights).add("loss", "epoch split", curve)


def combine(shared: Record, spins: Sequence[Record]) -> Record:
    """Each site's own net or, where no spin was fitted by itself, the shared one."""
    model = shared | Record({"learning": dict(shared.attrs.get("learning", {}))})
    if not spins:
        weights = np.tile(shared["shared_weights"], (len(shared["near"]), 1))
        return model.add("weights", "site weight", weights)
    curves = np.full((len(spins), max(len(spin["loss"]) for spin in spins), 2), np.nan)
    for curve, spin in zip(curves, spins, strict=True):
        curve[: len(spin["loss"])] = spin["loss"]
    model.add("weights", "site weight", np.array([spin["weights"] for spin in spins]))
    return model.add("spin_loss", "site epoch split", curves)
