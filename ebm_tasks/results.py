"""A finished run's answers, beside the exact ones where its state was simulated."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ebm_tasks import observables, states, steps
from ebm_tasks.estimators.answers import COLUMNS, Answers
from ebm_tasks.estimators.metrics import MAX_OUTCOMES
from ebm_tasks.pauli import name_of
from ebm_tasks.shots import Shots
from ebm_tasks.specs import RunSpec
from ebm_tasks.tasks import Workspace

if TYPE_CHECKING:
    import pandas as pd


class Results:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.answers = Answers(*steps.drawn(workspace), workspace.read(steps.ESTIMATES))
        self.shots = self.answers.shots

    @cached_property
    def state(self) -> states.State | None:
        is_simulated = self.workspace.has(steps.STATE)
        return states.from_record(self.workspace.read(steps.STATE)) if is_simulated else None

    def row(self, asked: Any) -> dict[str, Any]:
        spec = self.workspace.spec
        hamiltonian = (
            states.hamiltonian(spec.state) if isinstance(spec, RunSpec) and spec.state else None
        )
        quantity = observables.resolve(asked, self.shots.n_sites, self.shots.povm, hamiltonian)
        name = asked.strip() if isinstance(asked, str) else "operator"
        if isinstance(quantity, dict) and list(quantity.values()) == [1] and () not in quantity:
            name = name_of(*quantity)
        return {"observable": name, **self.answers.row(quantity), "exact": self._exact(quantity)}

    def _exact(self, quantity: observables.Quantity) -> float | None:
        povm, lattice = self.shots.povm, self.shots.lattice
        if self.state is None:
            return None
        if isinstance(quantity, dict):
            return self.state.expect(quantity)
        if len(povm) ** lattice.n_sites > MAX_OUTCOMES or len(povm.visible_axes) < 3:
            return None
        return Shots.exact(self.state.probabilities(povm), povm, lattice).expect(quantity).value

    def table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = self.answers.draws.table
        exact = rows.pick(self.state.pair_moments()) if self.state else np.nan
        columns = {name: self.answers.table[name] for name in COLUMNS}
        return pd.DataFrame(
            {"observable": list(map(name_of, rows.strings)), **columns, "exact": exact}
        )

    def diagnostics(self) -> dict[str, Any]:
        learning = self.workspace.read(steps.MODEL).attrs["learning"]
        return {"learning": learning, **self.answers.table.attrs}
