"""Which chain suits the shots: pure or mixed, tied or free, and of what bond.

Each kind of chain climbs a ladder of bonds. Cheap rungs go first, and each starts from the best
fit so far that it can hold. Costs are modelled, not timed, so that the seed fixes the outcome.
"""

import math
from dataclasses import replace

import numpy as np

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_candidates import LOG_ODDS_OF_MIXED, Fit, Shape, best, simplest
from ebm_tasks.born.chain_descent import Schedule, Trainer
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_passes import Polisher, unevenness
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.learning.rows import Rows

_EPOCHS, _LEAST_VISITS, _MOST_VISITS = 4, 64_000, 400_000
_FIRST_WHITE, _LEADERS_START = 0.01, 4
_MOST_UNEVENNESS, _MOST_UNEVENNESS_IF_CUT = 3.5, 9.0
"""Cutting a spectrum short is itself felt unevenly along a uniform chain."""
_CHEAP, _FOR_POLISH = 0.12, 0.08
"""Shares of the budget."""
_HOPELESS = 4
"""A ladder is left when it trails the best fit by so many times what its last rung gained."""


class Search:
    """Trains on `rows` under `moves`. If `noisy`, white noise may be admixed."""

    def __init__(
        self,
        trainer: Trainer,
        rows: Rows,
        judges: np.ndarray,
        moves: Moves,
        seconds: float,
        effort: int,
        noisy: bool,
    ) -> None:
        self.trainer, self.rows, self.judges, self.moves = trainer, rows, judges, moves
        self.seconds, self.effort, self.noisy = seconds, effort, noisy
        self.visits = min(effort * max(_EPOCHS * trainer.count(rows), _LEAST_VISITS), _MOST_VISITS)
        self.polisher = Polisher(trainer, rows)
        self.fits: list[Fit] = []

    def climb(self, ladders: list[list[Shape]], whole: bool = False) -> None:
        """While it pays and the budget lasts, or else the `whole` of every ladder."""
        waiting, seconds = [list(ladder) for ladder in ladders if ladder], self.seconds
        while waiting:
            ladder = min(waiting, key=lambda ladder: self._delay(ladder[0]))
            shape = ladder.pop(0)
            cost = self.visits * shape.seconds_a_shot(self.trainer.scorer)
            if whole or shape.bond <= 2 or (cost < seconds and self._may_pay(shape, cost)):
                self.fits.append(self._rung(shape))
                seconds -= cost
            else:
                ladder.clear()
            waiting = list(filter(None, waiting))

    def chosen(self, may_untie: bool) -> Fit:
        fit = simplest(self.fits)
        limit = (_MOST_UNEVENNESS_IF_CUT if fit.shape.is_cut else _MOST_UNEVENNESS) / math.sqrt(
            self.effort
        )
        if not fit.shape.tied:
            return self._with_room(fit)
        if not may_untie:
            return fit
        if unevenness(self.trainer, fit.chain, self.rows, self.trainer.scorer.still) < limit:
            return fit
        free = [fit for fit in self.fits if not fit.shape.tied]
        shape = fit.shape._replace(tied=False)
        if shape not in (other.shape for other in free):
            free.append(self.annealed(shape, fit.chain, fit, self.moves))
            self.fits.append(free[-1])
        return self._with_room(simplest(free))

    def below(self, shape: Shape) -> list[Fit]:
        """The rungs of its ladder that are done."""
        return [fit for fit in self.fits if fit.shape.kind == shape.kind]

    def annealed(self, shape: Shape, start: Chain, parent: Fit | None, moves: Moves) -> Fit:
        """White noise is kept only where the judges miss it, and polish unless they mind it."""
        schedule = Schedule.annealed(self.trainer.count(self.rows), self.visits, shape.tied)
        chain = self.trainer.descend(start, self.rows, schedule, shape.tied, moves)
        fit = self._with(Fit(shape, chain, self.judges, parent, moves.count > 1), chain)
        if chain.white:
            clean = self._with(fit, Chain(chain.tensors))
            fit = clean if (fit.scores - clean.scores).sum() < LOG_ODDS_OF_MIXED else fit
        passes = self.polisher.passes(shape, _FOR_POLISH * self.seconds)
        if passes and not fit.symmetric:
            exact = self._with(fit, self.polisher.polished(fit.chain, shape.tied, passes))
            fit = fit if fit.beats(exact) else replace(exact, polished=True)
        return fit

    def _with_room(self, fit: Fit) -> Fit:
        """One rung more, where the final fit will see far more shots than the search did."""
        above = [other for other in self.below(fit.shape) if other.shape.bond > fit.shape.bond]
        if not above or self.trainer.count(self.rows) < 2 * self.visits:
            return fit
        return min(above, key=lambda other: other.shape.bond)

    def _with(self, fit: Fit, chain: Chain) -> Fit:
        scores = self.trainer.scorer.log_probabilities(chain, self.judges)
        return replace(fit, chain=chain, scores=scores)

    def _delay(self, shape: Shape) -> float:
        """All first rungs go first, and a leader that still gains has a start on the others."""
        below, seconds = self.below(shape), shape.seconds_a_shot(self.trainer.scorer)
        if not below:
            return seconds - 1
        return seconds / (_LEADERS_START if below[-1] is best(self.fits) else 1)

    def _may_pay(self, shape: Shape, cost: float) -> bool:
        """A ladder ends after a rung that gains nothing; after two, where rungs are cheap."""
        below = self.below(shape)
        if len(below) < 2:
            return True
        gains = [below[k].beats(best(below[:k])) for k in range(1, len(below))]
        patience = self.effort + (cost < _CHEAP * self.seconds)
        leader, last, before = best(self.fits), below[-1], best(below[:-1])
        trails = leader.score - last.score > _HOPELESS * (last.score - before.score)
        is_lost = trails and leader.beats(best(below), 3)
        return not is_lost and (len(gains) < patience or any(gains[-patience:]))

    def _rung(self, shape: Shape) -> Fit:
        """The first rung also starts afresh, since another kind of chain may mislead it."""
        held = [fit for fit in self.fits if shape.holds(fit.shape)]
        parents: list[Fit | None] = [best(held)] if held else []
        blank = Chain(chain_tensors.blank(self.moves.site_maps.shape[1], shape.ancilla))
        is_first, tries = shape.bond <= 2, []
        for parent in parents + [None] * is_first:
            tensors, white = parent.chain if parent else blank
            tensors = chain_tensors.grown(tensors, *shape, self.trainer.rng)
            # Noise would take all the shots from tensors that know nothing yet.
            white = max(white, _FIRST_WHITE) if self.noisy and not is_first else 0.0
            tries.append(self.annealed(shape, Chain(tensors, white), parent, self.moves))
        return best(tries)
