"""The product's answer to any question: the model's estimate, as far as the shots bear it out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from ebm_tasks import pauli
from ebm_tasks.direct import estimation
from ebm_tasks.energies.protocol import Machine
from ebm_tasks.estimators.blend import Blend
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.estimators.table import COLUMNS
from ebm_tasks.observables import Quantity
from ebm_tasks.pooling import bias
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

_DOUBT_OF_THE_WHOLE = 0.6
"""Biases too small to see in one row add up in a sum; a fidelity or purity holds more besides.
So does a long string for a Gibbs model, whose misfits compound from site to site."""
_AGREEMENT = 3.0
"""Direct errors within which a reduced state's long strings must meet the direct estimates."""


@dataclass(frozen=True)
class Answers:
    shots: Shots
    draws: Draws
    table: Record
    """From `pair_table`."""

    def row(self, quantity: Quantity) -> dict[str, float]:
        """`COLUMNS` for any quantity that the shots determine."""
        self.shots.require_determined(quantity)
        if not isinstance(quantity, dict):
            return self._blended(quantity, _DOUBT_OF_THE_WHOLE)
        rows, terms = self.draws.table.rows, {s: w for s, w in quantity.items() if s}
        doubt = _DOUBT_OF_THE_WHOLE if len(terms) > 1 else bias.DOUBT_OF_A_ROW
        if not all(string in rows for string in terms):
            is_machine = isinstance(self.draws.fitted.model, Machine)
            return self._blended(quantity, doubt if is_machine else _DOUBT_OF_THE_WHOLE)
        weights, where = np.array(list(terms.values())), [rows[string] for string in terms]
        if np.isnan(self.table["direct"][where]).any():  # only their sum is determined
            return self._blended(quantity, doubt)
        summed = {}
        for value, error in zip(COLUMNS[::2], COLUMNS[1::2], strict=True):
            summed[value] = float(weights @ self.table[value][where] + quantity.get((), 0.0))
            summed[error] = float(np.abs(weights) @ self.table[error][where])
        if len(terms) < 2:
            return summed
        # The sum of the rows' values stands, unless the sum as a whole speaks against it.
        whole = self._blended(quantity, doubt)
        if abs(shift := summed["value"] - whole["value"]) > whole["error"]:
            return whole
        return whole | {"value": summed["value"], "error": math.hypot(whole["error"], shift)}

    def _blended(self, quantity: Quantity, doubt: float) -> dict[str, float]:
        whole, own = self.shots.direct(quantity), self.draws.expect(quantity)
        sampled = estimation.sampled(self.shots, quantity) if self.shots.povm.readout else whole
        calibration = whole.error**2 - sampled.error**2
        # Eight refits may agree by chance, so the table's typical figure steadies theirs.
        typical = min(self.table["inheritance"].item() * sampled.error**2, _size(quantity) ** 2)
        shots = np.maximum(own.shot_variance, 0) if self._is_mixed else math.nan
        shots = np.maximum(shots, (shots + typical) / 2)
        blend = Blend(whole.value - own.value, sampled.error**2, shots, own.chain_variance)
        belief = bias.updated(self.table["belief"], doubt, bias.evidence(blend.z))
        # However large the direct error, no bias exceeds the range of the quantity.
        share = belief @ np.minimum(bias.SHARES, 1 / (1 + blend.noise / _size(quantity) ** 2))
        answer = whole.value, whole.error
        if self._is_borne_out(quantity):
            weight = blend.weight(share)
            answer = (
                own.value + weight * blend.residual,
                np.sqrt(blend.variance(weight) + calibration),
            )
        model_error = np.sqrt(blend.model_variance(share) + calibration)
        columns = *answer, own.value, model_error, whole.value, whole.error
        return dict(zip(COLUMNS, map(float, columns), strict=True))

    @property
    def _is_mixed(self) -> bool:
        return bool(self.table.attrs["sampling"]["mixed"])

    def _is_borne_out(self, quantity: Quantity | None) -> bool:
        """A sum of rows needs their kinds to have passed; anything else, the whole check."""
        failed = self.table.attrs["check"]["failed_kinds"]
        if isinstance(quantity, dict) and all(len(string) < 3 for string in quantity):
            kinds = {"".join(pauli.LETTERS[axis] for _, axis in string) for string in quantity}
            failed = kinds.intersection(failed)
        return self._is_mixed and not failed

    def reduced_state(self, sites: Sequence[int], physical: bool) -> np.ndarray:
        expectations = self.shots.pauli_expectations(sites)
        if len(sites) > 2 and self._is_borne_out(None):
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


def _size(quantity: Quantity) -> float:
    if isinstance(quantity, dict):
        return sum(map(abs, quantity.values())) or 1.0
    return 1.0 if getattr(quantity, "target", None) else math.inf
