"""The MPS Born machine: a pure or purified state, learned from the outcomes of any POVM."""

from collections.abc import Collection, Sequence

import numpy as np

from ebm_tasks import seeds, symmetry
from ebm_tasks.born import chain_fits, chain_recipe
from ebm_tasks.born.chain_candidates import Fit, Shape
from ebm_tasks.born.chain_descent import Trainer
from ebm_tasks.born.chain_machine import ChainMachine
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_scores import is_rank_one
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.errors import InputError
from ebm_tasks.invariance import Invariance
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import split
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.mps import MpsSpec

_MOST_NUMBERS = 2**28  # carried along the chain by one batch
_ROWS_FOR_CURVE = 2048


def check(spec: MpsSpec, povm: POVM, lattice: Lattice) -> None:
    if "permutation" in spec.symmetries:
        raise InputError("The mps family cannot impose the permutation symmetry.")
    if spec.tied and lattice.n_sites < 3:
        raise InputError("model.tied needs at least three sites, since the ends are never tied.")
    bond = spec.bond or 1
    is_pure = (spec.ancilla or 1) == 1 and is_rank_one(povm.site_coordinates(lattice.n_sites))
    if not is_pure and bond > chain_fits.MOST_DENSITY_BOND:
        raise InputError(
            f"With an ancilla, readout errors or effects of rank two, model.bond is at most "
            f"{chain_fits.MOST_DENSITY_BOND}, not {bond}."
        )
    if lattice.n_sites * (spec.batch or 1) * (2 * bond if is_pure else bond**2) > _MOST_NUMBERS:
        raise InputError("A batch of this size needs over 1 GB at this bond. Lower model.batch.")


def search(
    shots: Shots,
    seed: int,
    device: str,
    invariance: Invariance,
    effort: int = 1,
    start: Record | None = None,
) -> Record:
    """The chain that held-out shots prefer. They also decide whether it keeps the `invariance`.

    `start` is an earlier result that fell short, from which larger chains are grown.
    """
    trainer, spec = Trainer(shots, device, seeds.stream(seed, "mps", effort)), MpsSpec(family="mps")
    earlier = _fit_of(start) if start else None
    fit = chain_fits.searched(trainer, shots, spec, seed, Moves(invariance), effort, earlier, False)
    return _record(trainer, shots, seed, fit, invariance)


def fit_shared(shots: Shots, spec: MpsSpec, seed: int, device: str, candidate: str) -> Record:
    trainer = Trainer(shots, device, seeds.stream(seed, "mps", 1))
    invariance = _named(spec.symmetries, shots)
    if spec.start == "grown":
        fit = chain_fits.searched(trainer, shots, spec, seed, Moves(invariance), 1, None, True)
    else:
        fit = chain_recipe.as_specified(trainer, shots, spec, seed, Moves(invariance))
    return _record(trainer, shots, seed, fit, invariance)


def combine(shots: Shots, spec: object, shared: Record, spins: Sequence[Record]) -> Record:
    return shared.without("held_out_losses")


def refit(shots: Shots, spec: object, seed: int, device: str, model: Record, rows: Rows) -> Record:
    trainer = Trainer(shots, device, seeds.stream(seed, "mps", "refit", rows.name))
    moves = Moves(Invariance.from_record(model))
    return chain_fits.settled(trainer, _fit_of(model), rows, moves).to_record()


def load(model: Record, device: str) -> ChainMachine:
    return ChainMachine(Chain.from_record(model), POVM.from_record(model), device)


def _fit_of(model: Record) -> Fit:
    facts = model.attrs["learning"]
    shape = Shape(*(facts[name] for name in Shape._fields))
    return Fit(shape, Chain.from_record(model), np.empty(0), polished=facts["polished"])


def _record(trainer: Trainer, shots: Shots, seed: int, fit: Fit, invariance: Invariance) -> Record:
    rows, held_out = split(shots, seed)
    facts = fit.shape._asdict() | {"white_noise": fit.chain.white}
    facts |= {"symmetric": fit.symmetric, "polished": fit.polished}
    record = Record({"learning": facts}) | fit.chain.to_record() | shots.povm.to_record()
    record |= (invariance if fit.symmetric else Invariance.trivial(shots.n_sites)).to_record()
    parts = trainer.scorer.conditionals(fit.chain, held_out)
    losses = np.concatenate([np.empty(0), *(np.log(p[:, 0].clip(1)).mean(axis=0) for p in parts)])
    record.add("held_out_losses", "held_out_shot", losses.astype(np.float32))
    return record.add("shared_loss", "shared_epoch split", _curve(trainer, fit, rows, held_out))


def _curve(trainer: Trainer, fit: Fit | None, rows: Rows, held_out: np.ndarray) -> np.ndarray:
    """The loss a site of each fit on the way to this one."""
    splits = (
        next(trainer.batches(rows, _ROWS_FOR_CURVE, 1)),
        held_out[:: 1 + len(held_out) // 10_000],
    )
    curve = []
    while fit:
        logs = (trainer.scorer.log_probabilities(fit.chain, part) for part in splits)
        curve.append(
            [-part.mean() / len(fit.chain.tensors) if len(part) else np.nan for part in logs]
        )
        fit = fit.parent
    return np.array(curve[::-1])


def _named(names: Collection[str], shots: Shots) -> Invariance:
    spatial = symmetry.group(set(names) - set(symmetry.SIGNS), shots.povm, shots.lattice)
    signs = [np.ones(3, np.int8)]
    for name in sorted(set(names) & set(symmetry.SIGNS)):
        signs += [each * np.array(symmetry.SIGNS[name][1:], np.int8) for each in signs]
    return Invariance(
        np.array([move.sites for move in spatial]), np.array(list(map(np.diag, signs)))
    )
