"""The product's answer: the model's estimate where the shots bear it out, else the direct one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from ebm_tasks import pauli
from ebm_tasks.estimators.check import DirectTable, failed_kinds, kind_of
from ebm_tasks.estimators.draws import Draws, scatter_error
from ebm_tasks.observables import Quantity
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

COLUMNS = ("value", "error", "model", "model_error", "direct", "direct_error")
_AGREEMENT = 3.0
"""Combined errors within which the model must meet the direct estimate of a later question."""


def pair_table(shots: Shots, draws: Draws) -> Record:
    """`COLUMNS` for every one- and two-site string, and the verdict of the check."""
    table, direct = draws.table, DirectTable.of(shots, draws.table)
    model, chain_error = draws.pair_means.mean(axis=0), scatter_error(draws.pair_means)
    z = _misfit(model, chain_error, direct.values, direct.errors)
    failed = failed_kinds(shots, table, direct, draws.pair_means, z)
    passed = np.array([kind_of(string) not in failed for string in table.strings])
    columns = _columns(model, chain_error, direct.values, direct.errors, passed)
    check = {
        "passed": not failed,
        "failed_kinds": failed,
        "largest_z": round(float(np.abs(z).max()), 2),
        "from_direct": int(np.count_nonzero(columns["value"] != model)),
    }
    return Record({"check": check}, columns, dict.fromkeys(columns, ("observable",)))


def _misfit(model: Any, chain_error: Any, direct: Any, direct_error: Any) -> Any:
    # Conditionals are computed in single precision, which even infinitely many shots do not lift.
    return (model - direct) / np.hypot(np.hypot(chain_error, direct_error), 1e-5)


def _columns(
    model: Any, chain_error: Any, direct: Any, direct_error: Any, is_borne_out: Any
) -> dict[str, Any]:
    # Fitting a model pools the shots, so the direct error bounds the noise that they leave in it.
    model_error = np.hypot(chain_error, direct_error)
    use_model = is_borne_out & (chain_error <= direct_error)
    value, error = np.where(use_model, [model, model_error], [direct, direct_error])
    return dict(zip(COLUMNS, (value, error, model, model_error, direct, direct_error), strict=True))


@dataclass(frozen=True)
class Answers:
    shots: Shots
    draws: Draws
    table: Record
    """From `pair_table`."""

    def row(self, quantity: Quantity) -> dict[str, float]:
        """`COLUMNS` for any quantity. Beyond two sites, the whole check must have passed."""
        check, rows = self.table.attrs["check"], self.draws.table.rows
        is_checked = check["passed"]
        if isinstance(quantity, dict):
            if list(quantity.values()) == [1] and (row := rows.get(*quantity)) is not None:
                return {name: float(self.table[name][row]) for name in COLUMNS}
            is_checked |= all(
                len(s) < 3 and kind_of(s) not in check["failed_kinds"] for s in quantity
            )
        direct, model = self.shots.direct(quantity), self.draws.expect(quantity)
        estimates = (model.value, model.error, direct.value, direct.error)
        columns = _columns(*estimates, is_checked and abs(_misfit(*estimates)) < _AGREEMENT)
        return {name: float(value) for name, value in columns.items()}

    def reduced_state(self, sites: Sequence[int], physical: bool) -> np.ndarray:
        expectations = self.shots.pauli_expectations(sites)
        if len(sites) > 2 and self.table.attrs["check"]["passed"]:
            model = self.draws.pauli_expectations(sites)
            # Each string's variance is at most the mean square of its duals.
            errors = np.sqrt(self.shots.pauli_expectations(sites, power=2) / self.shots.n_measured)
            if (np.abs(model - expectations) <= (_AGREEMENT + len(sites) / 3) * errors).all():
                expectations = model
        for count in (1, 2):
            for places, axes in product(
                combinations(range(len(sites)), count), product(range(3), repeat=count)
            ):
                index = np.zeros(len(sites), int)
                index[list(places)] = np.add(axes, 1)
                string = tuple(sorted((sites[p], a) for p, a in zip(places, axes, strict=True)))
                expectations[tuple(index)] = self.table["value"][self.draws.table.rows[string]]
        return pauli.density_matrix(expectations, physical)
