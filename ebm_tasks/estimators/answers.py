"""The product's answer to any question: the model's estimate, as far as the shots bear it out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from ebm_tasks import pauli
from ebm_tasks.estimators.blend import Blend
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.estimators.table import COLUMNS
from ebm_tasks.observables import Quantity
from ebm_tasks.pooling import bias
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

_DOUBT_OF_A_SUM = 0.3
"""Biases too small to see in one row may add up in a sum of many, or in a fidelity."""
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
        is_string = isinstance(quantity, dict) and len(quantity) == 1
        if isinstance(quantity, dict) and is_string:
            ((string, weight),) = quantity.items()
            if (row := self.draws.table.rows.get(string)) is not None:
                factors = zip(COLUMNS, [weight, abs(weight)] * 3, strict=True)
                return {name: float(self.table[name][row] * factor) for name, factor in factors}
        direct, own = self.shots.direct(quantity), self.draws.expect(quantity)
        shot_variance = np.maximum(own.shot_variance, 0) if self._is_mixed else math.nan
        blend = Blend(direct.value - own.value, direct.error**2, shot_variance, own.chain_variance)
        doubt = bias.DOUBT_OF_A_ROW if is_string else _DOUBT_OF_A_SUM
        belief = bias.updated(self.table["belief"], doubt, bias.evidence(blend.z))
        # However large the direct error, no bias exceeds the range of the quantity.
        widest = _size(quantity) ** 2
        share = belief @ np.minimum(bias.SHARES, 1 / (1 + blend.noise / widest))
        weight = blend.weight(share) if self._is_borne_out(quantity) else 1
        answer = own.value + weight * blend.residual, np.sqrt(blend.variance(weight))
        answer = (direct.value, direct.error) if weight == 1 or math.isnan(weight) else answer
        model = own.value, np.sqrt(blend.model_variance(share))
        return dict(
            zip(COLUMNS, map(float, (*answer, *model, direct.value, direct.error)), strict=True)
        )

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
