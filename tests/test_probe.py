"""The probe, and the convex families through the command line."""

import json
import math
import shlex

import numpy as np
import pandas as pd
import pytest
from dense_truth import expectation, gibbs
from test_cli import tomo  # noqa: F401
from typer.testing import CliRunner

import ebm_tasks as et
from ebm_tasks.errors import InputError
from flows.cli import app


def command(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).stdout


def probed(line):
    rows = json.loads(command(f"probe {line} --json"))
    return rows, np.array([list(row["strengths"].values()) for row in rows])


def test_tetrahedral_shots_of_a_thermal_state_need_all_orders():
    rows, strengths = probed("fig-2b --over state.beta=1,2,5")
    assert (strengths[:, :3].min(axis=1) > strengths[:, :3].max(axis=1) / 3).all()
    assert (np.diff(strengths, axis=0) > 0).all()
    line = "--set model.family=bloch --set model.symmetries=reflection,conjugation"
    assert [(row["beta"], row["set"]) for row in rows] == [(1, line), (2, line), (5, line)]


def test_z_shots_of_a_thermal_state_are_quadratic():
    rows, strengths = probed("fig-2g --over state.beta=0.5,2,inf")
    assert (np.delete(strengths, 1, axis=1).max(axis=1) < 0.06 * strengths[:, 1]).all()
    model = {"family": "polynomial", "order": 2, "objective": "likelihood"}
    assert [row["model"] for row in rows] == [model | {"symmetries": ["reflection", "flip"]}] * 3


def test_a_ground_state_cools_as_the_field_falls():
    rows, strengths = probed("fig-3b --over state.g=0.1,0.5,1,2,4")
    assert (np.diff([row["effective_temperature"] for row in rows]) > 0).all()
    assert (np.diff(strengths[:, 1]) < 0).all()
    assert (strengths[:2, 1:].min(axis=1) > strengths[:2, 0] / 2).all()
    assert (strengths[3:].argmax(axis=1) == 0).all()


def test_a_classical_hamiltonian_is_its_own_energy():
    terms = {"Z0": 0.1} | {f"Z{i} Z{(i + 1) % 40} Z{(i + 2) % 40}": 0.5 for i in range(40)}
    state = {"kind": "pauli", "terms": terms, "lattice": "ring:40", "beta": 2}
    found = et.probe(state, "computational", sites=7)
    assert found.strengths == pytest.approx({1: 0.2, 2: 0, 3: 1, 4: 0, 5: 0, 6: 0, 7: 0}, abs=1e-9)
    assert found.model == {"family": "polynomial", "order": 3, "objective": "likelihood"}


def test_classical_spins_are_probed_at_the_temperatures_that_their_preset_names():
    rows, strengths = probed("ising-transition --over model.family=peps --sites 6")
    assert len(rows) == 7
    assert strengths[:, 1] == pytest.approx([1 / row["temperature"] for row in rows])
    assert np.delete(strengths, 1, axis=1).max() < 1e-6


@pytest.mark.parametrize(
    ("large", "small"),
    [
        ("ring:30", "ring:6"),
        ("chain:51", "chain:5"),
        ("torus:5x7", "torus:3x3"),
        ("grid:4x6", "grid:2x4"),
    ],
)
def test_the_copy_is_the_same_model_on_a_small_lattice(large, small):
    found = et.probe({"lattice": large, "beta": 0.5}, "computational")
    exact = et.simulate({"lattice": small, "beta": 0.5}, "computational", math.inf)
    spins = 1 - 2.0 * exact.outcomes
    pairs = (spins.T * np.log(exact.probabilities)) @ spins / len(spins)
    assert found.copy == small
    assert found.strengths[2] == pytest.approx(np.abs(np.triu(pairs, 1)).max())


@pytest.mark.parametrize(
    ("state", "povm", "sites", "symmetries"),
    [
        ({"lattice": "torus:8x8", "beta": 1}, "computational", None, "translation reflection flip"),
        ({"lattice": "ring:30", "beta": 1}, "pauli", 4, "translation reflection flip conjugation"),
        ({"lattice": "ring:30", "beta": 1}, "rotated-tetrahedral", 4, "translation reflection"),
        # The copy does not reach the odd site.
        ({"lattice": "ring:30", "g": [1] * 20 + [2] * 10}, "computational", None, "flip"),
        # A doublet at its full size, though six sites have a singlet.
        ({"kind": "heisenberg", "lattice": "chain:51"}, "computational", 6, "reflection"),
        ({"kind": "heisenberg", "lattice": "chain:50"}, "computational", 5, "reflection flip"),
        ({"kind": "pauli", "terms": "Z0 Z1 + Z1 Z2 + Y0 + Y1 + Y2"}, "pauli", None, "reflection"),
        ({"lattice": "complete:20", "beta": 0.1}, "computational", 2, "flip permutation"),
        ({"kind": "ghz", "n": 60}, "tetrahedral", None, "conjugation permutation"),
    ],
)
def test_symmetries_are_those_of_the_full_state(state, povm, sites, symmetries):
    found = et.probe(state, povm, sites)
    assert found.symmetries == tuple(symmetries.split())
    assert (found.model["family"] == "symmetric") == ("permutation" in symmetries)


def test_states_from_files(tmp_path):
    (tmp_path / "tree.txt").write_text("".join(f"{(i - 1) // 2} {i}\n" for i in range(1, 20)))
    found = et.probe(
        {"lattice": f"edges:{tmp_path / 'tree.txt'}", "g": 0, "beta": 0.3}, "computational"
    )
    assert (found.copy, found.strengths[2]) == ("edges:6", pytest.approx(0.3))
    np.save(tmp_path / "w.npy", np.eye(8)[[1, 2, 4]].sum(axis=0) / 3**0.5)
    state = {"kind": "file", "path": str(tmp_path / "w.npy")}
    found = et.probe(state, "computational")
    assert (found.has_zeros, found.symmetries) == (True, ("permutation",))
    with pytest.raises(InputError, match="no smaller copy"):
        et.probe(state, sites=2)


def test_the_picture_and_the_refusals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = command("probe quick --over state.beta=0,1,inf --out orders.png")
    assert "At beta=1, beta=inf" in printed
    assert (tmp_path / "orders.png").read_bytes().startswith(b"\x89PNG")
    (tmp_path / "data.toml").write_text('data = {path = "shots.npy", povm = "pauli"}')
    refusals = {
        "quick --out orders.png": "new .png",
        "quick --sites 30": "2 to 9",
        "data.toml": "no ",
    }
    for line, message in refusals.items():
        with pytest.raises(InputError, match=message):
            command(f"probe {line}")


def test_the_recommendation_runs_on_the_exact_distribution(desk):
    spec = "tim-ring-30 --set state.lattice=ring:4 --set state.beta=0.5 --set measure.shots=inf"
    line = (
        f"run {spec} {probed(spec)[0][0]['set']} --set sampling.chains=2 --set sampling.sweeps=64"
    )
    desk.start(*line.split(), "--out", desk.out).succeeds()
    couplings = pd.read_csv(desk.out / "couplings.csv", index_col="sites")["value"]
    assert couplings["0 1"] == pytest.approx(couplings["0 3"])
    assert couplings["0 1"] == pytest.approx(probed(spec)[1][0, 1], abs=0.005)
    assert "Learned graph" in (desk.out / "report.html").read_text()
    terms = {f"Z{i} Z{(i + 1) % 4}": -1 for i in range(4)} | {f"X{i}": 1 for i in range(4)}
    table = pd.read_csv(desk.out / "observables.csv", index_col="observable")
    assert table["value"]["Z0 Z2"] == pytest.approx(expectation(gibbs(terms, 4, 0.5), "Z0 Z2"))


def test_a_symmetric_run_and_its_fidelities(tomo):  # noqa: F811
    tomo("run fig-4d --set state.n=3 --set state.p=0.25 --set sampling.sweeps=16 --out ghz")
    np.save("zeros.npy", np.eye(8)[0])
    rows = json.loads(tomo("estimate ghz --fidelity ghz --fidelity zeros.npy --json"))
    for row, truth in zip(rows, (0.75, 0.5), strict=True):
        assert row["exact"] == pytest.approx(truth)
        assert abs(row["model"] - truth) < 4 * row["model_error"] < 0.05
