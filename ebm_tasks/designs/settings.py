"""Finding the design from the settings themselves. Where in doubt it is fixed, which is safe."""

import math

import numpy as np
from scipy.special import chdtrc, pdtrc

from ebm_tasks.designs.balance import FALSE_ALARMS, basis_rates, is_balanced, shape_sums
from ebm_tasks.designs.design import Design
from ebm_tasks.designs.rows import axis_keys, numbered_rows, row_keys
from ebm_tasks.paging import blocks, taken

_FEWEST_RANDOM = 30
_MOST_UNEQUAL = 4
"""Random settings' shots, over the median. A setting with more than that was chosen."""


def of_bases(outcomes: np.ndarray, choice: str) -> Design:
    """The design behind (shot, site) Pauli outcomes. Row order plays no part."""
    n_sites = outcomes.shape[1]
    if choice in ("auto", "independent") and (design := _independent(outcomes, choice != "auto")):
        return design
    labels, examples = numbered_rows(outcomes, 1)
    if (draws := _draws(labels, choice, 3.0**-n_sites)) is None:
        is_even = len(examples) == 3**n_sites and not np.ptp(np.bincount(labels))
        return _chosen(choice, labels, is_even)
    sums = shape_sums(taken(outcomes, examples), draws)
    return _repeated(choice, labels, is_balanced(sums, n_sites))


def _independent(outcomes: np.ndarray, is_known: bool) -> Design | None:
    (n_shots, n_sites), repeats = outcomes.shape, _repeats(row_keys(outcomes, 1))
    sums = shape_sums(outcomes)
    rates = basis_rates(sums)
    is_drawn = rates.min() * n_shots > 0.5 and _are_draws(repeats, n_shots, 3.0**-n_sites)
    if (is_known or is_drawn) and is_balanced(sums, n_sites):
        return Design()
    sums[:-1] -= np.outer(sums[:-1, -1], sums[-1]) / n_shots
    sums[-1, :-1] = 0
    is_product = rates.min() * n_shots > _FEWEST_RANDOM and is_balanced(sums, n_sites)
    # Uneven rates make the count of equal pairs less sure. Without rare settings, they are moot.
    chance = 1.05 * np.square(rates).sum(axis=1).prod()
    is_drawn = repeats.sum() < n_shots and _are_draws(repeats, n_shots, chance)
    if is_known or (is_product and is_drawn):
        return Design("independent", False, rates=rates if is_product else None)
    return None


def of_axes(axes: np.ndarray, frames: np.ndarray, choice: str) -> Design:
    """The design behind (setting, site, 3) measured axes and each shot's index into them."""
    counts = np.bincount(frames)
    few = [len(np.unique(axis_keys(site))) for site in axes[:4096].swapaxes(0, 1)]
    chance = math.prod(1 / count if 2 * count < min(len(axes), 4096) else 0 for count in few)
    if choice == "auto" and _are_draws(counts[counts > 1], len(frames), chance):
        choice = "independent"
    draws = counts if choice == "independent" else _draws(frames, choice, chance)
    if draws is None:
        return _chosen(choice, frames, False)
    spans = sum(axes[rows].transpose(1, 2, 0) @ axes[rows].swapaxes(0, 1) for rows in blocks(axes))
    is_spread = len(axes) > 2 and np.linalg.eigvalsh(spans).min() > 0.05 * len(axes)
    is_uniform = bool(is_spread) and is_balanced(shape_sums(axes, draws), axes.shape[1])
    if choice == "independent":
        return Design(choice, is_uniform)
    return _repeated(choice, frames, is_uniform)


def _chosen(choice: str, labels: np.ndarray, is_uniform: bool) -> Design:
    return Design(
        "fixed" if choice == "auto" else choice, is_uniform and choice != "random", labels
    )


def _repeated(choice: str, labels: np.ndarray, is_uniform: bool) -> Design:
    return Design("random", True, labels) if is_uniform else _chosen(choice, labels, False)


def _draws(labels: np.ndarray, choice: str, chance: float) -> np.ndarray | None:
    """How often each setting was drawn, or None if they cannot be taken for random draws."""
    counts = np.bincount(labels)
    if choice == "fixed" or len(counts) < (_FEWEST_RANDOM if choice == "auto" else 10):
        return None
    if choice == "auto" and len(counts) * chance > 1 - 1e-9:
        return None
    draws = counts // np.gcd.reduce(counts)
    if not _too_many(draws, int(draws.sum()), chance):
        return draws
    is_even = counts.max() <= _MOST_UNEQUAL * np.median(counts)
    return np.ones_like(counts) if is_even and len(counts) * chance < 0.2 else None


def _repeats(keys: np.ndarray) -> np.ndarray:
    """How often each key occurs, of those that occur more than once. Sorts them in place."""
    keys.sort()
    is_same = keys[1:] == keys[:-1]
    return 1 + np.diff(np.flatnonzero(np.diff(is_same, prepend=False, append=False)))[::2]


def _are_draws(repeats: np.ndarray, n_shots: int, chance: float) -> bool:
    """Whether settings that repeat so often may have been drawn shot by shot."""
    # Chance hardly ever gives all the counts a common factor.
    factor = np.gcd.reduce(repeats) if repeats.sum() == n_shots else 1
    is_planned = (len(repeats) - 1) * math.log10(factor) > 2
    return not is_planned and not _too_many(repeats, n_shots, chance)


def _too_many(counts: np.ndarray, draws: int, chance: float) -> bool:
    """Whether more pairs of draws have the same setting than the chance of that explains."""
    pairs = float(counts @ (counts - 1) / 2)
    expected = chance * draws * (draws - 1) / 2
    if pairs <= expected or pdtrc(pairs - 1, expected) > FALSE_ALARMS:
        return False
    # Pearson's statistic has the longer tail where the settings are few.
    pearson = (2 * pairs + draws) / (chance * draws) - draws if chance > 1e-6 else math.inf
    return bool(math.isinf(pearson) or not chdtrc(1 / chance - 1, pearson) > FALSE_ALARMS)
