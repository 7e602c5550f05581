"""Which chain suits the shots: pure or mixed, tied or free, and of what bond.

Each kind of chain climbs a ladder of bonds. Cheap rungs go first, and each starts from the best
fit so far that it can hold. Costs are modelled, not timed, so that the seed fixes the outcome.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_descent import Schedule, Trainer
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.learning.selection import clearly_positive

_PURE_BONDS, _MIXED_BONDS = (2, 4, 6, 8, 12, 16, 24, 32), (2, 3, 4, 6, 8, 12)
_LEAST_SITES_TO_TIE = 8
_EPOCHS, _LEAST_VISITS, _MOST_VISITS = 4, 64_000, 500_000
_LOG_ODDS_OF_MIXED, _LOG_ODDS_OF_GROWTH = 4.0, 1.0
_FIRST_WHITE, _LEADERS_START, _CHEAP, _LONG_SPECTRUM = 0.01, 4, 0.12, 6
_HOPELESS = 4
"""A ladder is left when it trails the best fit by so many times what its last rung gained."""


class Shape(NamedTuple):
    bond: int
    ancilla: int
    tied: bool

    def holds(self, other: "Shape") -> bool:
        return self.bond >= other.bond and self.ancilla >= other.ancilla and self.tied <= other.tied

    def size(self, n_sites: int) -> int:
        return self.bond**2 * self.ancilla * (2 if self.tied else n_sites)

    def seconds_a_shot(self, trainer: Trainer) -> float:
        """Roughly, for a step of descent on one core."""
        n_sites = trainer.scorer.outcomes.shape[1]
        is_pure = trainer.scorer.has_amplitudes(self.ancilla)
        products = 8 * self.bond**2 if is_pure else 4 * self.bond**4
        return 1e-9 * (250 + n_sites * (15 + products * (0.05 if self.tied else 0.07)))


@dataclass(frozen=True)
class Fit:
    shape: Shape
    chain: Chain
    scores: np.ndarray
    """The log-probability of each judging row."""
    parent: "Fit | None" = None
    symmetric: bool = False

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    def beats(self, other: "Fit", errors: float = 1.0) -> bool:
        return bool(clearly_positive(self.scores - other.scores, errors))


def _best(fits: list[Fit]) -> Fit:
    return max(fits, key=lambda fit: fit.score)


def ladders(
    n_sites: int, bond: int | None, ancilla: int | None, tied: bool | None
) -> list[list[Shape]]:
    """For each kind of chain that the given values leave open, up to `bond` if there is one."""
    ties = [True, False][n_sites < _LEAST_SITES_TO_TIE :] if tied is None else [tied]
    found = []
    for size in [ancilla] if ancilla else [1, 2]:
        bonds, full = _PURE_BONDS if size == 1 else _MIXED_BONDS, (2 * size) ** (n_sites // 2)
        top = bond or min(full, bonds[-1])
        found += [
            [Shape(b, size, tie) for b in (*(b for b in bonds if b < top), top)] for tie in ties
        ]
    return found


@dataclass
class Search:
    trainer: Trainer
    rows: np.ndarray
    judges: np.ndarray
    effort: int
    noisy: bool
    """Whether white noise may be admixed."""
    fits: list[Fit] = field(default_factory=list)

    @property
    def visits(self) -> float:
        usual = _EPOCHS * self.trainer.count(self.rows)
        return self.effort * min(max(usual, _LEAST_VISITS), _MOST_VISITS)

    def climb(self, ladders: list[list[Shape]], seconds: float, moves: Moves) -> None:
        """While it pays and `seconds` last; if they are infinite, to the top of every ladder."""
        waiting, allowed = [list(ladder) for ladder in ladders if ladder], seconds
        while waiting:
            ladder = min(waiting, key=lambda ladder: self._delay(ladder[0]))
            shape = ladder.pop(0)
            cost = self.visits * shape.seconds_a_shot(self.trainer)
            is_due = math.isinf(seconds) or shape.bond <= 2
            if is_due or (cost < seconds and self._may_pay(shape, cost / allowed)):
                self.fits.append(self._rung(shape, moves))
                seconds -= cost
            else:
                ladder.clear()
            waiting = list(filter(None, waiting))

    def chosen(self) -> Fit:
        """The smallest, unless a larger one is clearly better. Tied chains grow at little risk."""
        chosen, *others = sorted(self.fits, key=lambda fit: fit.shape.size(len(fit.chain.tensors)))
        for fit in others:
            odds = (fit.scores - chosen.scores).sum()
            if fit.shape.ancilla > chosen.shape.ancilla:
                # A few shots that a pure state rules out are proof, yet barely a standard error.
                is_better = odds > _LOG_ODDS_OF_MIXED and fit.beats(chosen, 0.5)
            elif fit.shape.tied and chosen.shape.tied:
                # Schmidt values that have not ended yet go on, below what the judges can see.
                goes_on = fit.shape.ancilla == 1 and chosen.shape.bond >= _LONG_SPECTRUM
                is_better = not chosen.beats(fit, 2) if goes_on else odds > _LOG_ODDS_OF_GROWTH
            else:
                is_better = fit.beats(chosen)
            chosen = fit if is_better else chosen
        return chosen

    def with_symmetry(self, fit: Fit, moves: Moves) -> Fit:
        """The fit trained on moved shots, if the judges like it no less."""
        moved = self._annealed(fit.shape, fit.chain, fit, moves)
        self.fits.append(moved)
        return fit if fit.beats(moved, 0.5) else moved

    def below(self, shape: Shape) -> list[Fit]:
        """The rungs of its ladder that are done."""
        return [fit for fit in self.fits if fit.shape[1:] == shape[1:]]

    def _delay(self, shape: Shape) -> float:
        """All first rungs go first, and a leader that still gains has a start on the others."""
        below, seconds = self.below(shape), shape.seconds_a_shot(self.trainer)
        if not below:
            return seconds - 1
        return seconds / (_LEADERS_START if below[-1] is _best(self.fits) else 1)

    def _may_pay(self, shape: Shape, share_of_budget: float) -> bool:
        """A ladder ends after a rung that gains nothing; after two, where rungs are cheap."""
        below, best = self.below(shape), _best(self.fits)
        if len(below) < 2:
            return True
        gains = [below[k].beats(_best(below[:k])) for k in range(1, len(below))]
        patience = self.effort + (share_of_budget < _CHEAP)
        last, before = below[-1], _best(below[:-1])
        trails = best.score - last.score > _HOPELESS * (last.score - before.score)
        is_lost = trails and best.beats(_best(below), 3)
        return not is_lost and (len(gains) < patience or any(gains[-patience:]))

    def _rung(self, shape: Shape, moves: Moves) -> Fit:
        """The first rung also starts afresh, since another kind of chain may mislead it."""
        held = [fit for fit in self.fits if shape.holds(fit.shape)]
        parents = [_best(held)] if held else []
        is_first, n, tries = shape.bond <= 2, len(moves.site_maps[0]), []
        for parent in [*parents, *[None] * is_first]:
            tensors, white = (
                parent.chain if parent else Chain(chain_tensors.blank(n, shape.ancilla))
            )
            tensors = chain_tensors.grown(tensors, *shape, self.trainer.rng)
            # Noise would take all the shots from tensors that know nothing yet.
            white = max(white, _FIRST_WHITE) if self.noisy and not is_first else 0.0
            tries.append(self._annealed(shape, Chain(tensors, white), parent, moves))
        return _best(tries)

    def _annealed(self, shape: Shape, start: Chain, parent: Fit | None, moves: Moves) -> Fit:
        """White noise is kept only where the judges miss it."""
        schedule = Schedule.annealed(self.trainer.count(self.rows), self.visits)
        chain = self.trainer.descend(start, self.rows, schedule, shape.tied, moves)
        scores = self.trainer.scorer.log_probabilities(chain, self.judges)
        if chain.white:
            clean = self.trainer.scorer.log_probabilities(Chain(chain.tensors), self.judges)
            if (scores - clean).sum() < _LOG_ODDS_OF_MIXED:
                chain, scores = Chain(chain.tensors), clean
        return Fit(shape, chain, scores, parent, moves.count > 1)
