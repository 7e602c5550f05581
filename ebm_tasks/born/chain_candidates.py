"""The chains that a search weighs, and which of them it keeps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebm_tasks.born.chain_scores import Scorer
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.learning.selection import clearly_positive

LOG_ODDS_OF_MIXED = 4.0

_PURE_BONDS, _MIXED_BONDS = (2, 4, 6, 8, 12, 16, 24, 32), (2, 3, 4, 6, 8, 12)
_LEAST_SITES_TO_TIE = 8
_LOG_ODDS_OF_GROWTH, _MANY_JUDGES, _LONG_SPECTRUM, _USUAL_MIXED_BOND = 1.0, 4000, 6, 4


class Shape(NamedTuple):
    bond: int
    ancilla: int
    tied: bool

    @property
    def kind(self) -> tuple[int, bool]:
        return self.ancilla, self.tied

    @property
    def is_cut(self) -> bool:
        """A pure state's Schmidt values that have not ended yet probably go on."""
        return self.ancilla == 1 and self.bond >= _LONG_SPECTRUM

    def holds(self, other: "Shape") -> bool:
        return self.bond >= other.bond and self.ancilla >= other.ancilla and self.tied <= other.tied

    def seconds_a_shot(self, scorer: Scorer) -> float:
        """Roughly, for a step of descent on one core."""
        products = 8 * self.bond**2 if scorer.has_amplitudes(self.ancilla) else 4 * self.bond**4
        a_site = 15 + products * (0.05 if self.tied else 0.07)
        return 1e-9 * (250 + a_site * scorer.outcomes.shape[1])


@dataclass(frozen=True)
class Fit:
    shape: Shape
    chain: Chain
    scores: np.ndarray
    """The log-probability of each judging row."""
    parent: "Fit | None" = None
    symmetric: bool = False
    polished: bool = False

    @property
    def score(self) -> float:
        return float(self.scores.mean())

    @property
    def size(self) -> int:
        bond, ancilla, tied = self.shape
        return bond**2 * ancilla * (2 if tied else len(self.chain.tensors))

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
        rungs = [*(lower for lower in bonds if lower < top), top]
        found += [[Shape(rung, size, tie) for rung in rungs] for tie in ties]
    return found


def best(fits: list[Fit]) -> Fit:
    return max(fits, key=lambda fit: fit.score)


def simplest(fits: list[Fit]) -> Fit:
    """The smallest, unless a larger one is clearly better."""
    kept, *others = sorted(fits, key=lambda fit: fit.size)
    for fit in others:
        kept = fit if _is_worth_it(fit, kept) else kept
    return kept


def _is_worth_it(larger: Fit, kept: Fit) -> bool:
    odds = (larger.scores - kept.scores).sum()
    if larger.shape.ancilla > kept.shape.ancilla:
        # A few shots that a pure state rules out are proof, yet barely a standard error.
        return odds > LOG_ODDS_OF_MIXED and larger.beats(kept, 0.5)
    if not larger.shape.tied or not kept.shape.tied:
        return larger.beats(kept)
    # A tied chain pools so many sites that it shows a bias below what the judges can see.
    is_short = larger.shape.bond <= _USUAL_MIXED_BOND and larger.shape.ancilla > 1
    goes_on = kept.shape.is_cut and larger.shape.ancilla == 1
    if (is_short or goes_on) and len(kept.scores) >= _MANY_JUDGES:
        return not kept.beats(larger, 2)
    return odds > _LOG_ODDS_OF_GROWTH
