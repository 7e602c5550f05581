"""Learning with the tree and the PEPS, through the Python interface."""

import math

import numpy as np
import pytest
import torch

import ebm_tasks as et
from ebm_tasks import families
from ebm_tasks.born import peps
from ebm_tasks.errors import InputError
from ebm_tasks.io.workspaces import Memory
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.specs import LearnSpec, validate
from ebm_tasks.tasks import Task, in_threads

QUICK = {"refit": False}


def ising(lattice, temperature=2.269):
    return {"kind": "ising", "lattice": lattice, "temperature": temperature}


def divergence(state, shots, **model):
    exact = et.simulate(state, "computational", math.inf).probabilities
    model = et.learn(et.simulate(state, "computational", shots), sampling=QUICK, **model)
    own = model.probabilities().ravel()
    assert own.sum() == pytest.approx(1)
    return exact[exact > 0] @ np.log(exact[exact > 0] / own[exact > 0])


@pytest.mark.parametrize(
    ("state", "shots", "model", "most"),
    [
        (ising("torus:3x4"), 100_000, {"family": "peps"}, 5e-4),
        (ising("grid:3x3", 0.2), 1000, {"family": "peps", "bond": 3}, 0.01),
        (ising("grid:3x3"), math.inf, {"family": "peps"}, 1e-6),
        (ising("grid:3x3"), 100_000, {"family": "peps", "start": "positive"}, 2e-3),
        (ising("grid:3x3"), 100_000, {"family": "ttn"}, 5e-3),
        (ising("ring:6"), math.inf, {"family": "ttn", "optimiser": "adam", "steps": 300}, 0.01),
        ({"kind": "ghz", "n": 6}, 2000, {"family": "ttn"}, 0.01),
        ({"kind": "ghz", "n": 6, "lattice": "chain"}, 2000, {"family": "peps"}, 0.01),
    ],
    ids=str,
)
def test_the_distribution_is_learned(state, shots, model, most):
    assert divergence(state, shots, **model) < most


def test_training_goes_beyond_the_pairwise_start_on_quantum_shots():
    state = {"kind": "tim", "lattice": "grid:3x3", "g": 2.5}
    trained = divergence(state, 100_000, family="peps")
    assert trained < 0.2 * divergence(state, 100_000, family="peps", steps=1)


def test_the_papers_settings_train():
    paper = {"family": "peps", "start": "gaussian", "optimiser": "adam", "rate": 0.03}
    before, after = (divergence(ising("grid:2x3"), 5000, **paper, steps=n) for n in (1, 200))
    assert after < before / 2


def test_a_large_lattice_reports_its_truncation_and_survives_a_file(tmp_path):
    shots = et.simulate(ising("grid:9x9"), "computational", 4000)
    model = et.learn(shots, family="peps", steps=2, boundary=4, sampling=QUICK)
    model.save(tmp_path / "m.zarr")
    draws = et.load(tmp_path / "m.zarr").sample(4000, seed=1)
    assert np.array_equal(draws.outcomes, model.sample(4000, seed=1).outcomes)
    # The likelihood is greatest where the model has the energy of the shots.
    own, measured = draws.expect("energy per site"), shots.expect("energy per site")
    assert abs(own.value - measured.value) < 4 * own.error
    spec = validate(LearnSpec, {"model": {"family": "peps", "steps": 1, "boundary": 2}}).model
    facts = peps.fit_shared(shots, spec, 0, "cpu", "").attrs["learning"]
    assert facts["contraction"] == "boundary MPS"
    assert 1e-8 < facts["truncation_error"] < 0.1


def test_a_large_torus_keeps_its_closing_bonds():
    model = et.learn(et.simulate(ising("torus:5x5"), "computational", 5000), family="peps")
    # The likelihood is greatest where each bond has the correlation of the shots.
    for bond in "Z0 Z4", "Z2 Z22", "Z6 Z7":
        row = model.row(bond)
        assert row["model"] == pytest.approx(row["direct"], abs=1e-3)


@pytest.mark.parametrize("family", ["ttn", "peps"])
def test_error_bars_are_those_that_the_shots_leave(family):
    shots = et.simulate(ising("grid:3x3"), "computational", 20_000)
    truth = et.simulate(ising("grid:3x3"), "computational", math.inf).expect("energy per site")
    row = et.learn(shots, family=family).row("energy per site")
    assert 0.4 < row["model_error"] / row["direct_error"] < 2.5
    assert abs(row["model"] - truth.value) < 4 * row["model_error"]


@pytest.mark.parametrize(
    ("model", "povm", "lattice", "message"),
    [
        ({"family": "peps"}, "tetrahedral", "grid:3x3", "two outcomes"),
        ({"family": "ttn", "symmetries": "flip"}, "computational", "chain:4", "no symmetries"),
        ({"family": "peps"}, "computational", "complete:200", "Give a lattice"),
        ({"family": "peps", "bond": 9}, "computational", "grid:8x8", "too large for memory"),
        ({"family": "peps", "bond": 10**6}, "computational", "grid:2x2", "too large for memory"),
        ({"family": "peps", "bond": 3}, "computational", "torus:6x6", "too large for memory"),
        ({"family": "ttn", "bond": 500}, "computational", "grid:8x8", "too large for memory"),
        ({"family": "peps", "start": "gaussian"}, "computational", "grid:5x5", "positive"),
    ],
    ids=str,
)
def test_refusals(model, povm, lattice, message):
    spec = validate(LearnSpec, {"model": model})
    with pytest.raises(InputError, match=message):
        families.check(spec, POVM.named(povm), Lattice.parse(lattice), 1000)


@pytest.mark.parametrize("family", ["ttn", "peps"])
def test_a_missing_device_is_a_clear_error(family):
    with pytest.raises(InputError, match="not available"):
        et.learn(
            et.simulate(ising("chain:3"), "computational", 200), family=family, device="cuda:99"
        )


def test_tasks_get_one_torch_thread_and_the_callers_setting_returns():
    before, seen = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        task = Task("look", "nothing", lambda _: seen.append(torch.get_num_threads()))
        in_threads()(Memory(LearnSpec()), "learn", [task])
        assert (seen, torch.get_num_threads()) == ([1], 3)
    finally:
        torch.set_num_threads(before)
