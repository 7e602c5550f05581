"""Which chain suits the shots: pure or mixed, tied or free, and of what bond.

Each kind of chain climbs a ladder of bonds. The cheapest next rung of any ladder goes first, and
starts from the best fit so far that it can hold. Costs are modelled, so the outcome is the seed's.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_descent import Schedule, Trainer
from ebm_tasks.born.chain_scores import Moves
from ebm_tasks.learning.selection import clearly_positive

_PURE_BONDS, _MIXED_BONDS = (2, 4, 6, 8, 12, 16, 24, 32), (2, 3, 4, 6, 8, 12)
_LEAST_SITES_TO_TIE = 8
_EPOCHS, _LEAST_VISITS, _MOST_VISITS = 4, 64_000, 500_000
_LOG_ODDS_OF_MIXED = 4.0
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
    tensors: np.ndarray
    scores: np.ndarray
    """The log-probability of each judging row."""
    parent: "Fit | None" = None
    symmetric: bool = False

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    def beats(self, other: "Fit", errors: float = 1.0) -> bool:
        return bool(clearly_positive(self.scores - other.scores, errors))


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
    fits: list[Fit] = field(default_factory=list)

    @property
    def visits(self) -> float:
        usual = _EPOCHS * self.trainer.count(self.rows)
        return self.effort * min(max(usual, _LEAST_VISITS), _MOST_VISITS)

    def climb(self, waiting: list[list[Shape]], seconds: float, moves: Moves, whole: bool) -> None:
        """With `whole`, to the top of every ladder; otherwise while it pays and `seconds` last."""
        misses = [0] * len(waiting)
        while open_ladders := [k for k, ladder in enumerate(waiting) if ladder]:
            which = min(open_ladders, key=lambda k: waiting[k][0].seconds_a_shot(self.trainer))
            shape = waiting[which].pop(0)
            seconds -= self.visits * shape.seconds_a_shot(self.trainer)
            if seconds < 0 and shape.bond > 2 and not whole:
                waiting[which] = []
                continue
            below = [fit for fit in self.fits if fit.shape[1:] == shape[1:]]
            self.fits.append(fit := self._rung(shape, moves))
            if below and not whole:
                last, best = (max(fits, key=lambda f: f.score) for fits in (below, self.fits))
                misses[which] = 0 if fit.beats(last) else misses[which] + 1
                trails = best.score - fit.score > _HOPELESS * (fit.score - last.score)
                is_lost = trails and best is not last and best.beats(fit, 3) and best.beats(last, 3)
                if is_lost or misses[which] > self.effort:
                    waiting[which] = []

    def chosen(self) -> Fit:
        """The smallest, unless a larger one is clearly better. Tied chains grow at little risk."""
        chosen, *others = sorted(self.fits, key=lambda fit: fit.shape.size(len(fit.tensors)))
        for fit in others:
            if fit.shape.ancilla > chosen.shape.ancilla:
                # A few shots that a pure state rules out are proof, yet barely a standard error.
                odds = (fit.scores - chosen.scores).sum()
                is_better = odds > _LOG_ODDS_OF_MIXED and fit.beats(chosen, 0.5)
            else:
                is_better = fit.beats(chosen, 0 if fit.shape.tied and chosen.shape.tied else 1)
            chosen = fit if is_better else chosen
        return chosen

    def with_symmetry(self, fit: Fit, moves: Moves) -> Fit:
        """The fit trained on moved shots, if the judges like it no less."""
        schedule = Schedule.annealed(self.trainer.count(self.rows), self.visits)
        tensors = self.trainer.descend(fit.tensors, self.rows, schedule, fit.shape.tied, moves)
        moved = Fit(fit.shape, tensors, self.scores(tensors), fit, True)
        self.fits.append(moved)
        return fit if fit.beats(moved, 0.5) else moved

    def scores(self, tensors: np.ndarray) -> np.ndarray:
        return self.trainer.scorer.log_probabilities(tensors, self.judges)

    def _rung(self, shape: Shape, moves: Moves) -> Fit:
        held = [fit for fit in self.fits if shape.holds(fit.shape)]
        parent, n = max(held, key=lambda f: f.score, default=None), len(moves.site_maps[0])
        start = parent.tensors if parent else chain_tensors.blank(n, shape.ancilla)
        tensors = chain_tensors.grown(start, *shape, self.trainer.rng)
        schedule = Schedule.annealed(self.trainer.count(self.rows), self.visits)
        tensors = self.trainer.descend(tensors, self.rows, schedule, shape.tied, moves)
        return Fit(shape, tensors, self.scores(tensors), parent, moves.count > 1)
