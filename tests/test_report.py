import re

import numpy as np
import pandas as pd
import pytest

from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import LETTERS, PairTable, name_of
from ebm_tasks.report import render
from ebm_tasks.report.correlations import Correlations

pytestmark = pytest.mark.filterwarnings("error")


def made_up_run(lattice, axes=(0, 1, 2), exact=True):
    lattice, rng = Lattice.parse(lattice), np.random.default_rng(0)
    strings = PairTable(lattice.n_sites, axes).strings
    truth = np.array(
        [
            (s[0][1] == s[-1][1]) * (0.2 + 0.3 * s[0][1]) ** abs(s[-1][0] - s[0][0] or 1)
            for s in strings
        ]
    )
    model, direct = truth + rng.normal(size=(2, len(truth))) * [[0.002], [0.01]]
    table = pd.DataFrame(
        {"observable": map(name_of, strings), "value": model, "error": 0.002, "model": model}
        | {"model_error": 0.002, "direct": direct, "direct_error": 0.01}
        | {"exact": truth if exact else None}
    )
    losses = 1.3 + rng.random((lattice.n_sites, 1, 2)) / 50 + 0.1 / np.arange(1, 9)[:, None]
    losses[0, 5:] = np.nan
    record = lattice.to_record().add("spin_loss", "site epoch split", losses)
    record.add("shared_loss", "epoch split", losses[-1] * [1, np.nan])
    summary = {"family": "bloch", "n_sites": lattice.n_sites, "n_shots": 100_000, "povm": "pauli"}
    summary |= {"lattice": str(lattice), "origin": "Made up.", "seconds": {"learn": 3.2}}
    summary |= {"sampling": {"r_hat": 1.001, "mixed": True}, "check": {"passed": True}}
    return summary | {"state": None, "tracked": table[:2].to_dict("records")}, table, record


def titles(page):
    return re.findall(r'<img src="data:image/png;base64,[^"]{999,}"[^>]* alt="(.*?)"', page)


@pytest.mark.parametrize(
    ("lattice", "axes", "exact", "pictures"),
    [("chain:1", (2,), False, 3), ("complete:3", (0, 1, 2), True, 4), ("grid:3x4", (2,), True, 4)],
)
def test_the_page_is_self_contained(lattice, axes, exact, pictures):
    page = render(*made_up_run(lattice, axes, exact))
    assert len(titles(page)) == pictures
    assert not re.search(r"https?:|<script|<link|>nan<", page)
    assert ("rms error" in page) == exact


def test_figures_show_the_tables_numbers():
    _, table, record = made_up_run("chain:4")
    correlations = Correlations(table, Lattice.from_record(record))
    rows = table.set_index("observable")
    assert correlations.singles("direct", 1)[2] == rows.direct["Y2"]
    assert correlations.pairs("model", 2)[3, 1] == rows.model["Z1 Z3"]
    assert correlations.accuracy() == pytest.approx({"model": 0.002, "direct": 0.01}, rel=0.3)


def test_a_failed_check_a_graph_and_a_users_text():
    summary, table, record = made_up_run("ring:5", (2,))
    summary["origin"] = "Read from <b>$x_$</b>.csv"
    summary["check"] = {"passed": False, "failed_kinds": ["ZZ"], "from_direct": 10}
    record.add("term_sites", "term slot", np.array([[0, -1, -1], [0, 1, -1], [1, 2, 4]]))
    record.add("term_strength", "term", np.array([0.1, -0.5, 0.2]))
    page = render(summary, table, record)
    assert "Learned graph" in titles(page)
    assert "disagrees with the shots on ZZ" in page
    assert "&lt;b&gt;$x_$&lt;/b&gt;.csv" in page


@pytest.mark.parametrize(
    ("settings", "axes", "paired_axes"),
    [(["XXX", "ZZZ"], "XZ", "XZ"), (["XZZ"], "XZ", "Z"), (["XYZ"], "XYZ", "")],
)
def test_what_was_not_measured_gets_no_panel(settings, axes, paired_axes):
    summary, table, record = made_up_run("chain:3", exact=False)
    seen = [{f"{letter}{site}" for site, letter in enumerate(setting)} for setting in settings]
    is_measured = [any(set(name.split()) <= each for each in seen) for name in table.observable]
    table.loc[~np.array(is_measured), table.columns[1:]] = np.nan
    correlations = Correlations(table, Lattice.from_record(record))
    assert [LETTERS[axis] for axis in correlations.axes] == list(axes)
    assert [LETTERS[axis] for axis in correlations.paired_axes] == list(paired_axes)
    drawn = titles(render(summary, table, record))
    assert ("Connected correlations" in drawn) == bool(paired_axes)
