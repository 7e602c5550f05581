"""From shots to a trained chain: the search and the final fit."""

import math
from dataclasses import replace

import numpy as np

from ebm_tasks.born.chain_candidates import Fit, ladders
from ebm_tasks.born.chain_descent import Schedule, Trainer
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_passes import Polisher, rewhitened
from ebm_tasks.born.chain_search import Search
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import split
from ebm_tasks.shots import Shots
from ebm_tasks.specs.mps import MpsSpec

MOST_DENSITY_BOND = 16
"""Where a shot carries a matrix, and a site costs the fourth power of the bond."""

_JUDGES, _MOST_JUDGES_SHARE = 25_000, 0.2
_SECONDS, _USUAL_CELLS, _SIZE_POWER = 12.0, 5e6, 0.65
_WIDEST_CUT, _SHARE_IF_WIDER = 5, 0.2
_LEAST_EPOCHS, _MOST_EPOCHS, _LEAST_VISITS, _MANY_SHOTS = 5, 12, 60_000, 250_000
_MOST_TO_COOL = 8_000_000
_USUAL, _LONGEST = 1.2, 40.0
"""Seconds to settle: on 50,000 shots, and on any number."""
_MOST_NOISY_SITES, _TO_POLISH, _FEW_SHOTS, _TO_CONTINUE = 24, 1.0, 10_000, 14.0


def searched(
    trainer: Trainer,
    shots: Shots,
    spec: MpsSpec,
    seed: int,
    moves: Moves,
    effort: int,
    start: Fit | None,
    is_final: bool,
) -> Fit:
    """The `moves` are imposed if the spec names symmetries, and otherwise only tried.

    From a `start`, only larger chains are tried, and they are preferred. A tied chain has too
    few numbers to gain on held-out shots from settling, which it skips unless it `is_final`.
    """
    n, still, is_classical = shots.n_sites, trainer.scorer.still, trainer.is_classical
    noisy = not is_classical and not spec.ancilla and n <= _MOST_NOISY_SITES
    problem = trainer, *_search_split(trainer, shots, seed), moves if spec.symmetries else still
    search = Search(*problem, _budget(shots, effort), effort, noisy)
    ancilla = spec.ancilla or (1 if is_classical or (spec.bond or 0) > MOST_DENSITY_BOND else None)
    waiting = ladders(
        n, spec.bond, ancilla, spec.tied if len(shots.lattice.shape) < 2 else bool(spec.tied)
    )
    if start:
        # It was trained on some of the judges, and must forget them.
        search.fits.append(first := search.annealed(start.shape, start.chain, None, search.moves))
        waiting = [
            [s for s in each if s.holds(start.shape) and s != start.shape] for each in waiting
        ]
    search.climb(waiting)
    if start and any(not first.beats(other, 2) for other in search.fits[1:]):
        del search.fits[0]
    fit = search.chosen(may_untie=spec.tied is None)
    if spec.bond:
        (ladder,) = ladders(n, spec.bond, *fit.shape.kind)
        reached = max(other.shape.bond for other in search.below(fit.shape))
        search.climb([[shape for shape in ladder if shape.bond > reached]], whole=True)
        fit = max(search.below(fit.shape), key=lambda other: other.shape.bond)
    if moves.count > 1 and not spec.symmetries:
        moved = search.annealed(fit.shape, fit.chain, fit, moves)
        fit = fit if fit.beats(moved) else moved
    rows, moves = split(shots, seed)[0], moves if fit.symmetric else still
    if trainer.count(rows) > search.visits and not fit.polished:
        affordable = _LONGEST / 2 / fit.shape.seconds_a_shot(trainer.scorer)
        schedule = Schedule.cooled(
            max(min(2 * trainer.count(rows), affordable, _MOST_TO_COOL), _MANY_SHOTS)
        )
        chain = trainer.descend(fit.chain, rows, schedule, fit.shape.tied, moves)
        fit = replace(fit, chain=chain, parent=fit)
    elif fit.shape.tied and not is_final:
        return fit
    return replace(fit, chain=settled(trainer, fit, rows, moves), parent=fit)


def settled(trainer: Trainer, fit: Fit, rows: Rows, moves: Moves) -> Chain:
    """Some epochs from near the minimum; of very many shots, one or a part of one."""
    count = trainer.count(rows)
    pace = 1 / fit.shape.seconds_a_shot(trainer.scorer)
    chain = fit.chain
    polisher = Polisher(trainer, rows) if fit.polished else None
    if polisher and (passes := polisher.passes(fit.shape, _TO_POLISH)):
        chain = polisher.polished(chain, fit.shape.tied, passes)
    else:
        some = min(count, _MANY_SHOTS)
        usual = np.clip(_USUAL * pace * some / 50_000, _LEAST_EPOCHS * some, _MOST_EPOCHS * some)
        visits = min(
            max(float(usual), 1.25 * count if some < count < math.inf else 0), _LONGEST * pace
        )
        schedule = Schedule.settled(count, max(visits, _LEAST_VISITS))
        chain = trainer.descend(chain, rows, schedule, fit.shape.tied, moves)
    return rewhitened(trainer, chain.tensors, rows) if chain.white else chain


def _search_split(trainer: Trainer, shots: Shots, seed: int) -> tuple[Rows, np.ndarray]:
    """Rows to train on, and judges: the held-out rows and more, since close fits need many."""
    rows, held_out = split(shots, seed)
    if shots.probabilities is not None:
        return rows, next(trainer.batches(rows, 4 * _JUDGES, 1))
    others, judges = split(shots, seed, min(_MOST_JUDGES_SHARE, _JUDGES / shots.shards[0].stop))
    if len(others.first) and len(judges) > len(held_out):
        return others, judges
    return rows, held_out if len(held_out) else rows.first


def _budget(shots: Shots, effort: int) -> float:
    """Seconds for the ladders. No affordable bond spans a wide lattice, so there it is small."""
    size = shots.n_sites * np.clip(shots.n_measured, _FEW_SHOTS, 150_000) / _USUAL_CELLS
    seconds = _SECONDS * max(size**_SIZE_POWER, size)
    seconds = max(seconds, min(seconds * effort**2, _TO_CONTINUE))
    return seconds * (_SHARE_IF_WIDER if _widest_cut(shots.lattice) > _WIDEST_CUT else 1)


def _widest_cut(lattice: Lattice) -> int:
    edges = () if lattice.kind == "complete" else lattice.edges
    return max(sum(low <= cut < high for low, high in edges) for cut in range(lattice.n_sites))
