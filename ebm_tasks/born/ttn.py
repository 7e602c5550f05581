"""The tree tensor network Born machine."""

from collections.abc import Sequence

import numpy as np
import torch

from ebm_tasks import seeds
from ebm_tasks.born import network, training
from ebm_tasks.born.tree import Tensors, Tree
from ebm_tasks.born.tree_machine import TreeMachine
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning import selection
from ebm_tasks.learning.rows import Rows
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.born import TtnSpec

_MOST_PARAMETERS = 2**22


def check(spec: TtnSpec, povm: POVM, lattice: Lattice) -> None:
    network.check(spec, povm)
    if (count := sum(Tree(lattice, spec.bond, "cpu").lengths)) > _MOST_PARAMETERS:
        raise InputError(
            f"A tree with bond {spec.bond} on {lattice} is too large for memory: it has {count:,} "
            f"parameters, and the limit is {_MOST_PARAMETERS:,}. Lower model.bond."
        )


def fit_shared(shots: Shots, spec: TtnSpec, seed: int, device: str, candidate: str) -> Record:
    tree, rng = _tree(shots, spec, device), seeds.stream(seed, "ttn")
    rows, held_rows = selection.split(shots, seed, spec.held_out)
    held = training.held_sample(tree, shots, held_rows)
    entries = (rng.random if tree.is_positive else rng.standard_normal)(sum(tree.lengths))
    start = _flat(tree.canonical(tree.tensors(torch.tensor(entries))))
    fit = training.train(start, training.Sample(tree, shots, rows), held, spec, rng)
    model = _entries(tree, fit.parameters) | fit.to_record() | Record({"ttn": {"bond": spec.bond}})
    model.attrs["learning"] |= {"bond": spec.bond, "parameters": len(start), "contraction": "exact"}
    return model | shots.povm.to_record() | shots.lattice.to_record()


def _tree(shots: Shots, spec: TtnSpec, device: str) -> Tree:
    return Tree(shots.lattice, spec.bond, device, is_positive=spec.start == "positive")


def _flat(tensors: Tensors) -> np.ndarray:
    return torch.cat([tensor.flatten() for tensor in tensors.values()]).numpy()


def _entries(tree: Tree, parameters: np.ndarray) -> Record:
    return Record().add("entries", "entry", _flat(tree.isometries(torch.tensor(parameters))))


def combine(shots: Shots, spec: TtnSpec, shared: Record, spins: Sequence[Record]) -> Record:
    return shared


def refit(shots: Shots, spec: TtnSpec, seed: int, device: str, model: Record, rows: Rows) -> Record:
    tree, rng = _tree(shots, spec, device), seeds.stream(seed, "ttn", "refit")
    sample = training.Sample(tree, shots, rows)
    return _entries(tree, training.retrain(model["entries"], sample, spec, rng))


def load(model: Record, device: str) -> TreeMachine:
    return TreeMachine(model, Tree(Lattice.from_record(model), **model.attrs["ttn"], device=device))
