"""The three ways to a trained chain: a search, one descent as a spec has it, and a warm start."""

import math

import numpy as np
from scipy.optimize import minimize_scalar

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_descent import Natural, Plain, Schedule, Trainer
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_search import Fit, Search, Shape, ladders
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.selection import split
from ebm_tasks.shots import Shots
from ebm_tasks.specs.mps import MpsSpec

MOST_DENSITY_BOND = 16
"""Where a shot carries a matrix, and a site costs the fourth power of the bond."""

_JUDGES, _MOST_JUDGES_SHARE = 25_000, 0.2
_SECONDS, _USUAL_CELLS, _SIZE_POWER = 12.0, 5e6, 0.65
_WIDEST_CUT, _SHARE_IF_WIDER = 5, 0.2
_LEAST_EPOCHS, _MOST_EPOCHS, _LEAST_VISITS, _MANY_SHOTS = 5, 12, 60_000, 250_000
_USUAL, _LONGEST = 1.2, 40.0
"""Seconds to settle: on 50,000 shots, and on any number."""
_MOST_NOISY_SITES = 24
_RATES = {"natural": 0.1, "adam": 0.03}


def searched(
    trainer: Trainer, shots: Shots, spec: MpsSpec, seed: int, moves: Moves, effort: int
) -> Fit:
    """The `moves` are imposed if the spec names symmetries, and otherwise only tried."""
    rows, judges = _search_split(trainer, shots, seed)
    imposed = moves if spec.symmetries else trainer.scorer.still
    is_classical = len(shots.povm.visible_axes) == 1
    noisy = not is_classical and not spec.ancilla and shots.n_sites <= _MOST_NOISY_SITES
    search = Search(trainer, rows, judges, effort, noisy)
    ancilla = spec.ancilla or (1 if is_classical or (spec.bond or 0) > MOST_DENSITY_BOND else None)
    tied = spec.tied if len(shots.lattice.shape) < 2 else bool(spec.tied)
    waiting = ladders(shots.n_sites, spec.bond, ancilla, tied)
    search.climb(waiting, _budget(shots, effort), imposed)
    fit = search.chosen()
    if spec.bond:
        (ladder,) = ladders(shots.n_sites, spec.bond, *fit.shape[1:])
        search.climb([ladder[len(search.below(fit.shape)) :]], math.inf, imposed)
        fit = search.below(fit.shape)[-1]
    if moves.count > 1 and not spec.symmetries:
        fit = search.with_symmetry(fit, moves)
    moves = moves if fit.symmetric else trainer.scorer.still
    chain = settled(trainer, fit.chain, fit.shape, split(shots, seed)[0], moves, effort)
    return Fit(fit.shape, chain, np.empty(0), fit, fit.symmetric)


def settled(
    trainer: Trainer, chain: Chain, shape: Shape, rows: np.ndarray, moves: Moves, effort: int
) -> Chain:
    """Some epochs from near the minimum; of very many shots, one or a part of one."""
    count, pace = trainer.count(rows), 1 / shape.seconds_a_shot(trainer)
    some = min(count, _MANY_SHOTS)
    usual = np.clip(_USUAL * pace * some / 50_000, _LEAST_EPOCHS * some, _MOST_EPOCHS * some)
    visits = min(float(usual), _LONGEST * pace)
    if math.isfinite(count):
        visits = max(visits, min(1.25 * count, _LONGEST * pace))
    schedule = Schedule.settled(count, effort * max(visits, _LEAST_VISITS))
    chain = trainer.descend(chain, rows, schedule, shape.tied, moves)
    return _rewhitened(trainer, chain.tensors, rows) if chain.white else chain


def _rewhitened(trainer: Trainer, tensors: np.ndarray, rows: np.ndarray) -> Chain:
    """During a descent, white noise also stands in for the jitter that averaging removes."""
    rows = next(trainer.batches(rows, int(min(trainer.count(rows), _MANY_SHOTS)), 1))
    clean, even = (trainer.scorer.log_probabilities(Chain(tensors, w), rows) for w in (0, 0.5))
    shares = np.exp(clean - even).clip(0, 2) / 2
    best = minimize_scalar(
        lambda white: -np.log(shares + white * (1 - 2 * shares)).sum(), bounds=(0, 1)
    )
    return Chain(tensors, float(best.x))


def as_specified(trainer: Trainer, shots: Shots, spec: MpsSpec, seed: int, moves: Moves) -> Fit:
    """From a random start with a falling rate, until held-out shots stop gaining."""
    rows, held_out = split(shots, seed)
    shape = Shape(spec.bond or 1, spec.ancilla or 1, bool(spec.tied))
    is_real, size = len(shots.povm.visible_axes) == 1, (shape.bond, 2, shape.ancilla, shape.bond)
    tensors = chain_tensors.random((shots.n_sites, *size), shape.tied, is_real, trainer.rng)
    if spec.start == "positive":
        tensors = (abs(tensors) if is_real else abs(tensors) + 0.1 * tensors).astype(np.complex64)
    chain, name = Chain(chain_tensors.closed(tensors)), spec.optimiser or "natural"
    optimiser = Natural(shape.tied) if name == "natural" else Plain()
    batch, epochs = spec.batch or 256, spec.epochs or 20
    steps = max(1, round(len(rows) / batch)) if len(held_out) else 400
    fits: list[Fit] = []
    for rates in np.linspace(spec.rate or _RATES[name], 0, epochs * steps, False).reshape(
        epochs, -1
    ):
        schedule = Schedule(batch, rates, 1)
        chain = trainer.descend(chain, rows, schedule, shape.tied, moves, optimiser)
        scores = trainer.scorer.log_probabilities(chain, held_out)
        fits.append(Fit(shape, chain, scores, fits[-1] if fits else None, moves.count > 1))
        best = int(np.argmax([fit.score for fit in fits])) if len(held_out) else len(fits) - 1
        if len(fits) - best > (spec.patience or epochs):
            break
    return fits[best]


def _search_split(trainer: Trainer, shots: Shots, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, and judges: the held-out rows and more, since close fits need many."""
    rows, held_out = split(shots, seed)
    if shots.probabilities is not None:
        return rows, next(trainer.batches(rows, 4 * _JUDGES, 1))
    is_judge = np.zeros(len(shots), bool)
    is_judge[split(shots, seed, min(_MOST_JUDGES_SHARE, _JUDGES / len(shots)))[1]] = True
    is_judge[held_out] = True
    if is_judge.all() or not is_judge.any():
        return rows, held_out if len(held_out) else rows
    return np.flatnonzero(~is_judge), np.flatnonzero(is_judge)


def _budget(shots: Shots, effort: int) -> float:
    """Seconds for the ladders. No affordable bond spans a wide lattice, so there it is small."""
    cells = shots.n_sites * min(shots.n_measured, 200_000)
    seconds = _SECONDS * max((cells / _USUAL_CELLS) ** _SIZE_POWER, cells / _USUAL_CELLS)
    return (
        seconds * effort**2 * (_SHARE_IF_WIDER if _widest_cut(shots.lattice) > _WIDEST_CUT else 1)
    )


def _widest_cut(lattice: Lattice) -> int:
    edges = () if lattice.kind == "complete" else lattice.edges
    return max(sum(low <= cut < high for low, high in edges) for cut in range(lattice.n_sites))
