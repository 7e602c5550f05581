"""Readout errors are added and corrected for."""

import numpy as np
import pytest
from lab_truth import expectation, purity, random_state
from numpy.testing import assert_allclose

import ebm_tasks as et
from ebm_tasks import states
from ebm_tasks.designs.readout import Readout
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import PairTable
from ebm_tasks.povm import POVM
from ebm_tasks.specs import RunSpec, validate


@pytest.mark.parametrize("name", ["pauli", "tetrahedral"])
def test_a_chain_of_twenty_with_three_percent_errors(name):
    spec = validate(RunSpec, {"state": {"kind": "tim", "lattice": "chain:20", "J": -1, "g": 1}})
    povm, rng = POVM.named(name).with_readout(0.03), np.random.default_rng(0)
    state = states.prepare(spec.state, povm)
    outcomes = povm.misread(state.measure(povm, 100_000, rng), rng)
    truth = PairTable(20).pick(state.pair_moments())
    corrected, plain = (et.Shots(outcomes, each).pair_table() for each in (povm, name))
    sizes = [np.sqrt(np.mean(((t.values - truth) / t.errors) ** 2)) for t in (corrected, plain)]
    assert sizes[0] <= 1.3 < sizes[1]


@pytest.mark.parametrize("seed", range(6))
def test_any_confusion_is_undone_exactly(seed):
    rng, psi = np.random.default_rng(seed), random_state(3, seed)
    name, size = [("pauli", 2), ("tetrahedral", 4)][seed % 2]
    confusion = 0.8 * np.eye(size) + 0.2 * rng.dirichlet(np.ones(size), (3, size)).swapaxes(1, 2)
    povm = POVM.named(name).with_readout(confusion)
    noisy = povm.misread_distribution(states.given(psi).probabilities(povm))
    shots = et.Shots.from_record(et.Shots.exact(noisy, povm, Lattice.parse("chain:3")).to_record())
    assert_allclose(shots.expect("X0 Y1 Z2").value, expectation(psi, "XYZ"), atol=1e-9)
    assert_allclose(shots.fidelity(psi).value, 1)
    assert_allclose(shots.purity([0, 2]).value, purity(psi, [0, 2]))
    assert_allclose(shots.reduced_state([0, 1, 2], False), np.outer(psi, psi.conj()), atol=1e-9)
    bloch = [expectation(psi, f"I{letter}I") for letter in "IXYZ"]
    assert_allclose(povm.site_coordinates(3)[1] @ bloch, noisy.sum(axis=(0, 2)))


def test_rates_are_those_of_zero_then_one():
    povm = POVM.named("computational").with_readout([[0.1, 0.2], [0.0, 0.3]])
    bits = povm.misread(np.repeat([[0, 0], [1, 1]], 50_000, axis=0), np.random.default_rng(0))
    assert_allclose(bits.reshape(2, -1, 2).mean(axis=1), [[0.1, 0], [0.8, 0.7]], atol=0.01)


def test_a_small_calibration_enters_the_errors():
    rng, rates, scores = np.random.default_rng(1), np.array([0.03, 0.08]), []

    def read(bits):
        return bits ^ (rng.random(bits.shape) < rates[bits])

    for _ in range(60):
        readout = Readout.calibrated(read(np.zeros((500, 2), int)), read(np.ones((500, 2), int)))
        bits = read((rng.random((10_000, 2)) < 0.3).astype(int))
        shots = et.Shots.from_record(et.Shots(bits, "computational", readout=readout).to_record())
        table = shots.pair_table()
        scores.append((table.values - [0.4, 0.4, 0.16]) / table.errors)
    assert_allclose(np.std(scores), 1, atol=0.2)
    assert_allclose(shots.expect("Z0 Z1").error, table.errors[2])
    assert "1,000 calibration shots" in shots.origin


@pytest.mark.parametrize(
    ("povm", "rates", "message"),
    [
        ("pauli", 3, "from 0 to 1"),
        ("pauli", 0.97, "hardly better than chance"),
        ("pauli", [[0.01, 0.02]] * 2, "of 2 sites, the shots of 3"),
        ("pauli", [[0.99, 0.01], [0.05, 0.95]], "Transpose"),
        ("pauli", "high", "one rate"),
        ("tetrahedral", [[0.01, 0.02]] * 3, "4 x 4"),
    ],
)
def test_bad_rates(povm, rates, message):
    with pytest.raises(InputError, match=message):
        et.Shots(np.zeros((9, 3), int), povm, readout=rates)
