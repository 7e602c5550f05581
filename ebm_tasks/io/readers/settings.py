"""The estimators take each site's basis as drawn anew for each shot; this checks that it was."""

import math

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.errors import InputError
from ebm_tasks.povm import POVM

FALSE_ALARMS = 1e-9
_MOST_SHOTS = 100_000
_CONSEQUENCE = (
    "Estimates would be wrong: each site's basis must be chosen at random for every shot, or "
    "every setting be measured equally often."
)


def require_random_bases(outcomes: np.ndarray, povm: POVM) -> None:
    """Does nothing unless the POVM is a choice between bases, as the Pauli POVM is."""
    directions = povm.coordinates[:, 1:]
    opposite = np.abs(directions[:, None] + directions).max(axis=2) < 1e-4
    if len(povm) == 2 or (opposite.sum(axis=1) != 1).any() or opposite.diagonal().any():
        return
    lower = np.minimum(np.arange(len(povm)), opposite.argmax(axis=1))
    firsts, basis_of = np.unique(lower, return_inverse=True)
    chances = np.bincount(basis_of, povm.coordinates[:, 0])
    if len(outcomes) > _MOST_SHOTS:
        rows = seeds.stream(0, "bases").choice(len(outcomes), _MOST_SHOTS, replace=False)
        outcomes = outcomes[rows]
    bases = basis_of.astype(np.uint8)[outcomes]
    _check_repeats(bases, chances)
    _check_counts(bases, chances, [povm.labels[first].rstrip("+") for first in firsts])


def _check_repeats(bases: np.ndarray, chances: np.ndarray) -> None:
    n_shots, n_sites = bases.shape
    distinct = len({row.tobytes() for row in bases})
    likeliest = float(chances.max()) ** n_sites
    expected = -math.expm1(n_shots * math.log1p(-likeliest)) / likeliest
    spread = math.sqrt(max(min(expected, n_shots - expected), 0))
    if distinct < expected - 7 * spread - 12:
        raise InputError(
            f"{n_shots:,} shots use only {distinct:,} different settings, where random bases "
            f"would give about {expected:,.0f}. {_CONSEQUENCE}"
        )


def _check_counts(bases: np.ndarray, chances: np.ndarray, names: list[str]) -> None:
    n_shots, n_sites = bases.shape
    used = (bases[:, :, None] == np.arange(len(chances))).reshape(n_shots, -1)
    blocks = (block.astype(np.float32) for block in np.array_split(used, n_shots // 8192 + 1))
    joint = np.sum([block.T @ block for block in blocks], axis=0, dtype=float)
    singles = joint.diagonal().reshape(n_sites, -1)
    if (site := _worst_misfit(singles, n_shots * chances)) is not None:
        shares = zip(names, singles[site] / n_shots, strict=True)
        raise InputError(
            f"the bases of site {site} are not used equally "
            f"({', '.join(f'{name} {share:.1%}' for name, share in shares)}). {_CONSEQUENCE}"
        )
    low, high = np.triu_indices(n_sites, 1)
    pairs = joint.reshape(n_sites, len(chances), n_sites, -1)[low, :, high]
    expected = n_shots * np.outer(chances, chances).ravel()
    if (pair := _worst_misfit(pairs.reshape(-1, expected.size), expected)) is not None:
        raise InputError(
            f"the bases of sites {low[pair]} and {high[pair]} are not independent. {_CONSEQUENCE}"
        )


def _worst_misfit(counts: np.ndarray, expected: np.ndarray) -> int | None:
    """The row that a chi-square test rejects most clearly, if it rejects any."""
    # The likelihood-ratio form keeps its tail at small counts; the bound is Laurent and Massart's.
    statistic = 2 * (counts * np.log(np.maximum(counts, 1) / expected)).sum(axis=1)
    freedom, rarity = len(expected) - 1, math.log(max(len(counts), 1) / FALSE_ALARMS)
    limit = freedom + 2 * math.sqrt(freedom * rarity) + 2 * rarity
    return int(statistic.argmax()) if (statistic > limit).any() else None
