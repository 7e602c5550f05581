"""Direct estimates of all one- and two-site strings, and the test of the model against them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, ndtri, stdtrit

from ebm_tasks import seeds, shadows
from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.pauli import LETTERS, PairTable, PauliString
from ebm_tasks.shots import Shots

_FOLDS = 32
_FALSE_ALARMS = 0.01
"""For each of the three tests, over the whole table."""
_CLEAR_LINKS = 4.0
"""Links that noise chose would pool the rows that noise moved most, and fail a true model."""


@dataclass(frozen=True)
class DirectTable:
    values: np.ndarray
    errors: np.ndarray
    noise: np.ndarray
    """(fold, row): each random fold's share of the deviation. It shows how rows vary together."""

    @classmethod
    def of(cls, shots: Shots, table: PairTable) -> "DirectTable":
        duals, folds = shots.povm.duals[:, 1:], shots.folds(_FOLDS, seeds.stream(0, "check"))
        members = [folds == fold for fold in range(_FOLDS)]
        sums = [shadows.pair_sums(shots.outcomes[m], duals, shots.mass[m]) for m in members]
        totals, sizes = np.array(list(map(table.pick, sums))), np.array([s[-1, -1] for s in sums])
        values = totals.sum(axis=0) / len(shots)
        deviations = totals - np.outer(sizes, values)
        if shots.groups is None:
            second = table.pick(shadows.pair_sums(shots.outcomes, duals**2, shots.mass))
            squares = second - len(shots) * values**2
        else:
            squares = np.square(deviations).sum(axis=0) * _FOLDS / (_FOLDS - 1)
        largest = np.append(np.tile(np.abs(duals).max(axis=0), shots.n_sites), 1)
        errors = shots.standard_error(squares, largest[table.first] * largest[table.second])
        return cls(values, errors, deviations / shots.n_measured)


def kind_of(string: PauliString) -> str:
    return "".join(LETTERS[axis] for _, axis in string)


def failed_kinds(
    shots: Shots, table: PairTable, direct: DirectTable, model_groups: np.ndarray, z: np.ndarray
) -> list[str]:
    """The kinds of string, such as ``ZZ``, on which the shots reject the model.

    `z` is each row's misfit in combined errors. Rows are tested one by one, and those of one kind
    and distance also by their mean and by their mean square.
    """
    distances = working_lattice(shots, _CLEAR_LINKS).distances
    pools: dict[tuple[str, int], list[int]] = {}
    for row, string in enumerate(table.strings):
        pools.setdefault((kind_of(string), distances[string[0][0], string[-1][0]]), []).append(row)
    chain_noise = (model_groups - model_groups.mean(axis=0)) / len(model_groups)
    noise = np.vstack([direct.noise, chain_noise])
    noise /= np.linalg.norm(noise, axis=0).clip(1e-300)
    row_limit = -ndtri(_FALSE_ALARMS / 2 / len(z))
    failed = {
        kind
        for (kind, _), rows in pools.items()
        if np.abs(z[rows]).max() > row_limit
        or _pool_fails(z[rows], noise[:, rows], _FALSE_ALARMS / len(pools))
    }
    return sorted(failed, key=lambda kind: (len(kind), kind))


def _pool_fails(z: np.ndarray, noise: np.ndarray, level: float) -> bool:
    """`noise` has unit columns, whose products estimate the correlations of the rows."""
    # Rows that no fold moves, such as those of a frozen spin, may all be one and the same.
    still = np.count_nonzero(~noise.any(axis=0))
    spread = np.hypot(np.linalg.norm(noise.sum(axis=1)), still)
    if abs(z.sum()) > -stdtrit(_FOLDS - 1, level / 2) * max(spread, 1):
        return True
    # Satterthwaite: correlated squares are a chi-square with fewer degrees of freedom.
    overlaps = noise @ noise.T
    shared = np.square(overlaps).sum() - np.square(overlaps.diagonal()).sum() + still**2
    freedom = len(z) ** 2 / np.clip(shared, len(z), len(z) ** 2)
    return bool(np.mean(z**2) * freedom > chdtri(freedom, level))
