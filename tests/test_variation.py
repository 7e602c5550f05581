import json

import numpy as np
import pytest
from dense_truth import gibbs

from ebm_tasks import pipeline, steps
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.spec_files import load_spec
from ebm_tasks.tasks import in_threads
from flows import presets


def test_a_small_run_reports_the_total_variation_of_its_draws(tmp_path):
    settings = ["state.lattice=chain:3", "measure.shots=1000", "sampling.sweeps=16"]
    spec = load_spec(presets.find("fig-2j"), [*settings, "track=none"])
    with pipeline.opened(tmp_path / "run", Inputs.read(spec)) as run:
        pipeline.complete(run, in_threads())
    found = json.loads((run.path / steps.SUMMARY).read_text())["total_variation"]
    terms = {"Z0 Z1": -1, "Z1 Z2": -1, "X0": 1, "X1": 1, "X2": 1}
    truth = gibbs(terms, 3, 2).diagonal().real
    codes = np.einsum("cksw,s", run.read(steps.DRAWS)["outcomes"], [4, 2, 1]).ravel()
    distance = np.abs(np.bincount(codes) / len(codes) - truth).sum() / 2
    assert (found["draws"], found["distance"]) == (len(codes), pytest.approx(distance))
    for point in found["curve"]:
        counts = np.random.default_rng(0).multinomial(point["draws"], truth, 4000)
        floor = np.abs(counts / point["draws"] - truth).sum(axis=1).mean() / 2
        assert point["floor"] == pytest.approx(floor, rel=0.03)
    assert 'alt="Total variation"' in (run.path / "report.html").read_text()
