"""A finished run's answers, beside the exact ones where its state was simulated."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ebm_tasks import magnetism, observables, states, steps
from ebm_tasks.estimators.answers import Answers
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.estimators.metrics import MAX_OUTCOMES
from ebm_tasks.estimators.table import COLUMNS
from ebm_tasks.families import Fitted
from ebm_tasks.pauli import PairTable, name_of
from ebm_tasks.shots import Shots
from ebm_tasks.specs import LearnSpec, RunSpec
from ebm_tasks.statistic import Statistic
from ebm_tasks.tasks import Workspace

if TYPE_CHECKING:
    import pandas as pd


def resolve(asked: Any, shots: Shots, spec: LearnSpec) -> observables.Quantity:
    state = spec.state if isinstance(spec, RunSpec) else None
    named = magnetism.resolve(asked, shots.lattice, state) if isinstance(asked, str) else None
    if isinstance(named, dict):
        shots.povm.require_visible(named)
    hamiltonian = states.hamiltonian(state) if state else None
    return named or observables.resolve(asked, shots.n_sites, shots.povm, hamiltonian)


class Results:
    """The draws are read only for a question that the stored table does not answer."""

    def __init__(self, workspace: Workspace, fitted: Fitted | None = None) -> None:
        self.workspace = workspace
        self.fitted = fitted or Fitted(workspace.read(steps.MODEL))
        self.shots = self.fitted.shots
        self.estimates = workspace.read(steps.ESTIMATES)
        self.pairs = PairTable(self.shots.n_sites, self.shots.povm.visible_axes)

    @cached_property
    def answers(self) -> Answers:
        draws = Draws(self.workspace.read(steps.DRAWS), self.fitted)
        return Answers(self.shots, draws, self.estimates)

    @cached_property
    def state(self) -> states.State | None:
        is_simulated = self.workspace.has(steps.STATE)
        return states.from_record(self.workspace.read(steps.STATE)) if is_simulated else None

    def row(self, asked: Any) -> dict[str, Any]:
        quantity = resolve(asked, self.shots, self.workspace.spec)
        name = asked.strip() if isinstance(asked, str) else "operator"
        row = None
        if isinstance(quantity, dict) and list(quantity.values()) == [1] and () not in quantity:
            (string,) = quantity
            name, row = name_of(string), self.pairs.rows.get(string)
        if row is None or np.isnan(self.estimates["direct"][row]):
            columns = self.answers.row(quantity)
        else:
            columns = {column: float(self.estimates[column][row]) for column in COLUMNS}
        return {"observable": name, **columns, "exact": self._exact(quantity)}

    def _exact(self, quantity: observables.Quantity) -> float | None:
        povm, lattice = self.shots.povm, self.shots.lattice
        if self.state is None:
            return None
        if isinstance(quantity, dict):
            return self.state.expect(quantity)
        if isinstance(quantity, Statistic):
            return quantity.exact(self.state)
        if quantity.target and isinstance(self.state, states.PurifiedMPS):
            return self.state.overlap(quantity.target)
        if len(povm) ** lattice.n_sites > MAX_OUTCOMES or len(povm.visible_axes) < 3:
            return None
        distribution = povm.misread_distribution(self.state.probabilities(povm))
        return Shots.exact(distribution, povm, lattice).expect(quantity).value

    def table(self) -> "pd.DataFrame":
        """Every row of the `PairTable`; NaN in those that the shots do not determine."""
        import pandas as pd

        rows = self.pairs
        exact = rows.pick(self.state.pair_moments()) if self.state else np.nan
        columns = {name: self.estimates[name] for name in COLUMNS}
        return pd.DataFrame(
            {"observable": list(map(name_of, rows.strings)), **columns, "exact": exact}
        )

    def diagnostics(self) -> dict[str, Any]:
        facts = self.fitted.record.attrs
        return {
            "choice": facts.get("choice"),
            "learning": facts["learning"],
            **self.estimates.attrs,
        }
