"""Fidelity, MPOs, energy and the figures of merit, against dense matrices."""

import math
from itertools import combinations

import numpy as np
import pytest
import quimb.tensor as qtn
from dense_truth import distribution, expectation, gibbs, operator, random_terms
from hypothesis import given, settings
from hypothesis import strategies as st

import ebm_tasks as et
from ebm_tasks.estimators import metrics
from ebm_tasks.pauli import PairTable, name_of

RHO = gibbs(random_terms(4, 3, 0), 4, 0.3)


def exact_shots(rho, name):
    povm = et.POVM.named(name, 0)
    return et.Shots.exact(distribution(rho, povm.effects), povm, "chain")


@pytest.fixture(scope="module", params=["tetrahedral", "rotated-tetrahedral", "pauli"])
def exact(request):
    return exact_shots(RHO, request.param)


@settings(max_examples=10)
@given(seed=st.integers(0, 2**16))
def test_fidelity_with_any_vector(exact, seed):
    vector = np.random.default_rng(seed).normal(size=(16, 2)) @ [1, 1j]
    vector /= np.linalg.norm(vector)
    assert exact.fidelity(vector).value == pytest.approx(np.vdot(vector, RHO @ vector).real)


def test_fidelity_with_an_mps_a_file_and_ghz(exact, tmp_path):
    mps = qtn.MPS_rand_state(4, 3, dtype=complex, seed=1)
    np.save(tmp_path / "a state.npy", vector := np.ravel(mps.to_dense()))
    truth = np.vdot(vector, RHO @ vector).real
    assert exact.fidelity(3 * mps).value == pytest.approx(truth)
    assert exact.expect(f"fidelity {tmp_path / 'a state.npy'}").value == pytest.approx(truth)
    for name, sign in (("GHZ", 1), ("ghz-", -1)):
        truth = (RHO[0, 0] + RHO[-1, -1]).real / 2 + sign * RHO[0, -1].real
        assert exact.fidelity(name).value == pytest.approx(truth)


@pytest.mark.parametrize("hermitian", [True, False])
def test_complex_mpos(exact, hermitian):
    mpo = 7 * qtn.MPO_rand(4, 3, dtype=complex, herm=hermitian, seed=2)
    before = np.array(mpo.to_dense())
    assert exact.expect(mpo).value == pytest.approx(np.trace(before @ RHO).real)
    assert np.array(mpo.to_dense()) == pytest.approx(before)


def test_an_mpo_that_z_shots_determine():
    shots = exact_shots(RHO, "computational")
    mpo = qtn.MPO_ham_ising(4, j=4.0)
    truth = sum(expectation(RHO, f"Z{i} Z{i + 1}") for i in range(3))
    assert shots.expect(mpo).value == pytest.approx(truth)
    with pytest.raises(et.InputError, match="do not determine"):
        shots.expect(qtn.MPO_ham_ising(4, j=4.0, bx=1.0))
    with pytest.raises(et.InputError, match="do not determine a fidelity"):
        shots.fidelity("ghz")


@pytest.mark.parametrize(
    "ask",
    [
        lambda shots: shots.fidelity(np.eye(8)[0]),
        lambda shots: shots.fidelity(np.eye(16) / 16),
        lambda shots: shots.fidelity("no such state"),
        lambda shots: shots.expect(qtn.MPO_identity(5)),
        lambda shots: shots.expect(qtn.MPO_identity(4, cyclic=True)),
        lambda shots: shots.expect(qtn.MPS_rand_state(4, 2)),
        lambda shots: shots.expect(np.eye(16)),
        lambda shots: shots.expect("energy"),
    ],
)
def test_bad_questions(ask):
    with pytest.raises(et.InputError):
        ask(et.Shots(np.zeros((9, 4), int), "tetrahedral"))


def test_a_model_answers_fidelities_and_mpos():
    mps = qtn.MPS_rand_state(3, 2, dtype=complex, seed=3)
    mpo = qtn.MPO_rand_herm(3, 2, dtype=complex, seed=4)
    vector = np.ravel(mps.to_dense())
    rho = 0.7 * np.outer(vector, vector.conj()) + 0.3 * np.eye(8) / 8
    model = et.learn(et.simulate(rho, shots=50_000), family="polynomial", order=3)
    row, fidelity = model.row(mpo), model.fidelity(mps)
    assert abs(row["model"] - np.trace(mpo.to_dense() @ rho).real) < 4 * row["model_error"] < 0.05
    assert abs(fidelity.value - (0.7 + 0.3 / 8)) < 4 * fidelity.error < 0.05


def target(name, n):
    if name == "product":
        return qtn.MPS_product_state(np.random.default_rng(n).normal(size=(n, 2, 2)) @ [1, 1j])
    return {"ghz": qtn.MPS_ghz_state, "w": qtn.MPS_w_state}[name](n)


@pytest.mark.parametrize("povm", ["tetrahedral", "rotated-tetrahedral", "pauli"])
@pytest.mark.parametrize("name", ["ghz", "w", "product"])
def test_error_bars_cover_the_truth_as_the_variance_explodes(name, povm):
    for n in (10, 16, 24, 40, 60):
        state = target(name, n)
        found = et.simulate(state, povm, 2000, seed=n).fidelity(state)
        assert abs(found.value - 1) < 3.5 * found.error, n


def test_the_floor_is_the_mean_distance_of_independent_draws():
    rng = np.random.default_rng(0)
    chances = np.append(rng.dirichlet([0.3] * 200), 0)
    distances = np.abs(rng.multinomial(300, chances, 4000) / 300 - chances).sum(axis=1) / 2
    floor = metrics.total_variation(chances, chances, 300).floor
    assert floor == pytest.approx(distances.mean(), abs=4 * distances.std() / 4000**0.5)


def test_a_reference_from_another_povm_is_refused():
    model = et.learn(exact_shots(RHO, "tetrahedral"), family="symmetric")
    with pytest.raises(et.InputError, match="same sites and POVM"):
        model.total_variation(exact_shots(RHO, "rotated-tetrahedral"))


def test_the_papers_error_metrics():
    difference = RHO - gibbs(random_terms(4, 3, 1), 4, 0.3)

    def found(axes):
        table = PairTable(4, axes)
        misses = [expectation(difference, name_of(string)) for string in table.strings]
        return metrics.paper_errors(table, np.array(misses))

    def trace_distance(sites):
        columns = [4 + site if site in sites else site for site in range(4)]
        kept = [*sites, *(4 + site for site in sites)]
        part = np.einsum(difference.reshape((2,) * 8), [*range(4), *columns], kept)
        return np.linalg.norm(part.reshape(2 ** len(sites), -1), "nuc") / 2

    def z_miss(sites):
        return abs(np.trace(operator({" ".join(f"Z{s}" for s in sites): 1}, 4) @ difference))

    for axes, miss in (((0, 1, 2), trace_distance), ((2,), z_miss)):
        means = [np.mean([miss(sites) for sites in combinations(range(4), k)]) for k in (1, 2)]
        assert found(axes) == pytest.approx(means)


def temperature(povm="computational", **state):
    exact = et.simulate({"lattice": "chain:4"} | state, povm, math.inf)
    return et.learn(exact, family="polynomial").effective_temperature


def test_the_effective_temperature_of_a_classical_pair_is_its_temperature():
    assert temperature(lattice="chain:2", g=0, beta=0.4) == pytest.approx(2.5, rel=0.01)
    assert temperature(J=0, beta=1, povm="tetrahedral") > 1e6


@pytest.mark.parametrize("povm", ["computational", "tetrahedral"])
def test_the_effective_temperature_rises_with_the_field_and_falls_with_beta(povm):
    assert (np.diff([temperature(povm, g=g, beta=1) for g in (0.25, 1, 3.5)]) > 0).all()
    assert (np.diff([temperature(povm, beta=beta) for beta in (0.25, 0.5, 1)]) < 0).all()
