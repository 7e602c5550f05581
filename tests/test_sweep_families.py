"""Sweeps that a spec names itself, and the picture that compares families."""

import pandas as pd

from ebm_tasks.report import sweep_figures
from ebm_tasks.sweeps import Plan


def test_a_spec_names_its_own_sweep():
    base = {"state.lattice": "chain:3", "over": ["state.g=1,2", "seed=0..2"]}
    assert len(Plan.of(base).points) == 6
    plan = Plan.of(base, ["state.g=5", "state.beta=1"])
    assert [p.parameters for p in plan.points] == [{"seed": s, "g": 5, "beta": 1} for s in range(3)]
    assert plan.fixed == {"state.lattice": "chain:3"}


def test_families_are_drawn_by_their_own_estimates(monkeypatch):
    monkeypatch.setattr(sweep_figures.Picture, "of", lambda figure, *texts: figure)
    table = pd.DataFrame({"t": [1, 1, 2, 2], "family": ["mps", "peps"] * 2, "m": 9.0})
    table = table.assign(m_model=[1.0, 2, 3, 4], m_direct=[5.0, 5, 6, 6], m_exact=0.0)
    table = table.assign(m_model_error=0.1, m_direct_error=0.1)
    (figure,) = sweep_figures.families(table, ["t", "family"], ["m"])
    drawn = {c.get_label(): list(c.lines[0].get_ydata()) for c in figure.axes[0].containers}
    assert drawn == {"shots": [5, 6], "mps": [1, 3], "peps": [2, 4]}
    assert not sweep_figures.families(table[table["family"] == "mps"], ["t", "family"], ["m"])
