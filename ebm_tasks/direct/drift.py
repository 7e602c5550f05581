"""Whether early and late shots describe the same state."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtri, stdtr

from ebm_tasks import paging, seeds
from ebm_tasks.designs.rows import row_keys
from ebm_tasks.direct.pair_table import FOLDS
from ebm_tasks.pauli import LETTERS, PairTable, name_of

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots

_FALSE_ALARMS = 1e-3
_FEWEST_SHOTS = 200
_FEWEST_SETTINGS = 30
_ENOUGH_SHOTS = 200_000
"""To tell a sorted file by."""


def between_halves(shots: "Shots") -> dict[str, Any] | None:
    """None where the rows are sorted, too few, or not measured."""
    is_few = shots.clusters is not None and shots.clusters.max() < _FEWEST_SETTINGS - 1
    is_measured = shots.groups is None and shots.probabilities is None
    if not is_measured or is_few or len(shots) < _FEWEST_SHOTS or is_sorted(shots):
        return None
    if shots.povm.readout:
        shots = shots.changed(povm=shots.povm.with_readout(None))
    tests = [_changes(shots, slice(middle := (len(shots) + 1) // 2), slice(middle, None))]
    if shots.design.kind == "fixed" and (labels := shots.design.labels) is not None:
        order, counts = labels.argsort(kind="stable"), np.bincount(labels)
        is_late = np.arange(len(shots)) >= (counts.cumsum() - counts / 2).repeat(counts)
        if is_late.sum() > 1:
            tests.append(_changes(shots, np.sort(order[~is_late]), np.sort(order[is_late])))
    if not (count := sum(count for count, _ in tests)):
        return None
    z, name, change = max(found for _, each in tests for found in each)
    limit = float(-ndtri(_FALSE_ALARMS / 2 / count))
    figures = {"z": round(z, 2), "limit": round(limit, 2), "change": round(change, 4)}
    return {"detected": z > limit, "observable": name, **figures}


def _changes(
    shots: "Shots", *halves: np.ndarray | slice
) -> tuple[int, list[tuple[float, str, float]]]:
    """How many were tested, and (z-score, name, change) of the worst row and of some means."""
    early, late = (shots.changed(rows).pair_table() for rows in halves)
    table, changes = PairTable(shots.n_sites, shots.povm.visible_axes), late.values - early.values
    # Were there no drift, all the shots would give the error, and more surely than a few do.
    errors = np.maximum(np.hypot(early.errors, late.errors), 2 * shots.pair_table().errors)
    is_known = np.isfinite(changes)
    if not is_known.any():
        return 0, []
    worst = np.nanargmax(np.abs(changes) / errors)
    operators = table.first[worst], table.second[worst]
    string = tuple(divmod(int(each), 3) for each in operators if each != table.identity)
    found = [(abs(changes[worst]) / errors[worst], name_of(string), changes[worst])]
    noise, is_single = np.vstack([early.noise, late.noise]), table.first == table.identity
    for axis in shots.povm.visible_axes:
        pools = {
            f"mean {LETTERS[axis]}": is_single,
            f"mean {2 * LETTERS[axis]} of neighbours": ~is_single
            & (table.second - table.first == 3),
        }
        for name, rows in pools.items():
            if (rows := rows & is_known & (table.second % 3 == axis)).sum() > 1:
                error = max(
                    np.linalg.norm(noise[:, rows].sum(axis=1)), np.linalg.norm(errors[rows])
                )
                chance = stdtr(FOLDS - 2, -abs(changes[rows].sum()) / error)
                found.append((-ndtri(max(chance, 1e-300)), name, changes[rows].mean()))
    count = int(is_known.sum()) + len(found) - 1
    return count, [(float(z), name, float(change)) for z, name, change in found]


def is_sorted(shots: "Shots") -> bool:
    """Whether equal rows, or a site's equal outcomes, stand together within each setting."""
    size = min(len(shots), _ENOUGH_SHOTS)
    rng, labels = seeds.stream(0, "sorted"), shots.design.labels
    if labels is None:
        rows, strata = np.arange(size) * len(shots) // size, np.zeros(size, "u8")
    else:
        rows = labels.argsort(kind="stable")[:size]
        strata = labels[rows].astype("u8")
    table = np.asfortranarray(paging.taken(shots.outcomes, rows))
    columns = [*table.T]
    if shots.has_settings and labels is None:
        columns += [*table.T >> 1, *table.T & 1]  # sorted by basis, or by bit
    shuffle = (strata + rng.random(size)).argsort()

    def is_grouped(keys: np.ndarray, share: float) -> bool:
        runs, shuffled = (np.count_nonzero(np.diff(each)) for each in (keys, keys[shuffle]))
        if runs > 0.9 * shuffled:
            return False
        fewest = len(np.unique(keys.astype(np.uint64) + (strata << 8))) - 1
        return bool(shuffled - runs > 10 and runs - fewest < share * (shuffled - fewest))

    keys = row_keys(table) + strata
    return is_grouped(keys, 0.2) or any(is_grouped(column, 0.01) for column in columns)
