"""The PEPS Born machine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ebm_tasks import seeds
from ebm_tasks.born import network, training
from ebm_tasks.born.boundary import Boundary
from ebm_tasks.born.pairwise import Pairwise
from ebm_tasks.born.peps_machine import PepsMachine
from ebm_tasks.born.peps_network import LISTED_SITES, ListedPeps, Peps
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning import selection
from ebm_tasks.learning.rows import Rows
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.born import PepsSpec

_BETTER_BY = 2.0
"""Standard errors by which training must beat the pairwise PEPS on held-out shots."""
_NOISE = 0.1


def check(spec: PepsSpec, povm: POVM, lattice: Lattice) -> None:
    network.check(spec, povm)
    if isinstance(peps := _network(spec, lattice, "cpu"), ListedPeps):
        return
    if spec.start == "gaussian":
        raise InputError(
            f"The gaussian start needs a small bond and at most {LISTED_SITES} sites, as a larger "
            'PEPS with signs cannot be sampled. Use start = "positive".'
        )
    if not _is_trainable(spec, peps):
        Pairwise(lattice, spec.boundary, "cpu")


def _is_trainable(spec: PepsSpec, peps: Peps) -> bool:
    """A large torus is past the boundary MPS of psi^2, but not past that of the pairwise PEPS."""
    try:
        return isinstance(peps, ListedPeps) or bool(peps.double and peps.single)
    except InputError:
        if peps.lattice.periodic and spec.start == "data" and spec.bond == 2:
            return False
        raise


def _network(spec: PepsSpec, lattice: Lattice, device: str) -> Peps:
    peps = Peps.of(lattice, spec.bond, spec.boundary, device)
    if isinstance(peps, ListedPeps):
        peps.is_signed = spec.start == "gaussian"
    return peps


def fit_shared(shots: Shots, spec: PepsSpec, seed: int, device: str, candidate: str) -> Record:
    peps, rng = _network(spec, shots.lattice, device), seeds.stream(seed, "peps")
    if _is_trainable(spec, peps):
        model = _trained(peps, shots, spec, *selection.split(shots, seed, spec.held_out), rng)
    else:
        model = _pairwise(peps, shots, Rows.all(shots)) | Record({"learning": {"steps": 0}})
    model |= Record({"peps": {"bond": spec.bond, "boundary": spec.boundary}})
    model |= shots.povm.to_record() | shots.lattice.to_record()
    facts = {"bond": spec.bond, "parameters": sum(peps.lengths)}
    facts |= {"pairwise": "couplings" in model.arrays}
    model.attrs["learning"] |= facts | _errors(model, peps, shots, rng)
    return model


def _trained(
    peps: Peps, shots: Shots, spec: PepsSpec, rows: Rows, held_rows: np.ndarray, rng: Any
) -> Record:
    held = training.held_sample(peps, shots, held_rows)
    start = rng.normal(size=sum(peps.lengths))
    if spec.start == "data":
        plain = _pairwise(peps, shots, rows)
        # Bond values beyond two start as copies, which only noise can set apart.
        start = np.log(plain["entries"]) + start * _NOISE * (spec.bond > 2)
    elif spec.start == "positive":
        start *= 3 * _NOISE
    fit = training.train(start, training.Sample(peps, shots, rows), held, spec, rng)
    model = _entries(peps, fit.parameters) | fit.to_record()
    if held and spec.start == "data":
        losses = held.losses(np.log(plain["entries"]))
        if not selection.clearly_positive(losses - held.losses(fit.parameters), _BETTER_BY):
            model |= _pairwise(peps, shots, Rows.all(shots), plain["couplings"])
            model.attrs["learning"]["held_out_loss"] = float(losses.mean())
    return model


def _entries(peps: Peps, parameters: np.ndarray) -> Record:
    return Record().add("entries", "entry", peps.entries(torch.tensor(parameters)).numpy())


def _pairwise(peps: Peps, shots: Shots, rows: Rows, start: Any = None) -> Record:
    pairwise = Pairwise(shots.lattice, peps.boundary, peps.device)
    couplings = pairwise.fitted(shots, rows, start)
    record = Record().add("entries", "entry", pairwise.tensors(couplings, peps.bond))
    return record.add("couplings", "coupling", couplings)


def _errors(model: Record, peps: Peps, shots: Shots, rng: np.random.Generator) -> dict[str, Any]:
    """Of the contractions that training used."""
    exact = {"contraction": "exact", "truncation_error": 0.0, "sampling_error": 0.0}
    if isinstance(peps, ListedPeps):
        return exact
    machine, is_trained = PepsMachine(model, peps), model.attrs["learning"]["steps"]
    if not isinstance(way := peps.double if is_trained else machine.network, Boundary):
        return exact
    layers = peps.layers(machine.entries) if is_trained else machine.layers
    error = way.truncation_error([layer.sum(0, keepdim=True) for layer in layers])
    if is_trained and isinstance(peps.single, Boundary):
        state = machine.put(shots.resample(min(64, peps.rows_at_a_time), rng).T)
        error = max(error, peps.single.truncation_error(peps.tensors(machine.entries), state))
    facts = {"contraction": "boundary MPS", "boundary": way.limit, "truncation_error": error}
    return facts | {"sampling_error": machine.sampling_error(rng)}


def combine(shots: Shots, spec: PepsSpec, shared: Record, spins: Sequence[Record]) -> Record:
    return shared


def refit(
    shots: Shots, spec: PepsSpec, seed: int, device: str, model: Record, rows: Rows
) -> Record:
    peps, rng = _network(spec, shots.lattice, device), seeds.stream(seed, "peps", "refit")
    if "couplings" in model.arrays:
        return _pairwise(peps, shots, rows, model["couplings"])
    start = model["entries"] if spec.start == "gaussian" else np.log(model["entries"])
    return _entries(peps, training.retrain(start, training.Sample(peps, shots, rows), spec, rng))


def load(model: Record, device: str) -> network.NetworkMachine:
    peps = Peps.of(Lattice.from_record(model), **model.attrs["peps"], device=device)
    if not isinstance(peps, ListedPeps):
        return PepsMachine(model, peps)
    chances = peps.chances(torch.tensor(model["entries"], device=device))
    return network.Listed(model, device, chances, peps.order)
