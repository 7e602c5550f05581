"""Learned nets against exact states. A model is judged by its own column, never by `value`."""

import dense_truth
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import ebm_tasks as et
from ebm_tasks import families, steps
from ebm_tasks.energies import nets, neural
from ebm_tasks.io.workspaces import Memory
from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.specs import LearnSpec, validate
from ebm_tasks.specs.models import NeuralSpec

TORCH_DEVICES = ["cpu:0", *["cuda"] * torch.cuda.is_available()]
SAMPLING = {"chains": 2, "walkers": 512, "sweeps": 64}
SMALL = {"width": 16, "depth": 2, "sampling": SAMPLING}
ASYMMETRIC = dense_truth.gibbs(dense_truth.random_terms(3, 1, 0), 3, 0.4)
NOISY = et.POVM(0.8 * et.POVM.named("pauli").effects + 0.2 * np.eye(2) / 6)


def misses(model, rho, column="model"):
    """Of each one- and two-site string, in errors of its direct estimate."""
    table = model.observables()
    truth = [dense_truth.expectation(rho, name) for name in table.observable]
    return ((table[column] - truth) / table.direct_error).to_numpy()


def assert_right(model, rho):
    z = misses(model, rho)
    assert np.abs(z).max() < 4.5
    assert np.sqrt(np.mean(z**2)) < 1.7


def ising(lattice, beta=0.5):
    terms = {f"Z{i} Z{j}": -1 for i, j in lattice.edges}
    fields = {f"X{site}": 1 for site in range(lattice.n_sites)}
    return dense_truth.gibbs(terms | fields, lattice.n_sites, beta)


@pytest.mark.parametrize(
    "povm", ["computational", "tetrahedral", "pauli", "rotated-tetrahedral", NOISY], ids=str
)
def test_every_povm(povm):
    model = et.learn(et.simulate(ASYMMETRIC, povm, 5000), **SMALL)
    assert_right(model, ASYMMETRIC)
    assert model.diagnostics["check"]["passed"]
    assert model.diagnostics["sampling"]["mixed"]


@pytest.mark.parametrize(
    ("family", "objective"),
    [("bloch", "screening"), ("neural", "screening"), ("neural", "likelihood")],
)
def test_both_objectives(family, objective):
    shots = et.simulate(ASYMMETRIC, shots=5000)
    assert_right(et.learn(shots, family=family, objective=objective, **SMALL), ASYMMETRIC)


STAR = et.Lattice.from_edges([(0, 3), (1, 3), (2, 3), (3, 4)], 6)  # and a lone site


@pytest.mark.parametrize("name", ["ring:5", "grid:2x3", "torus:2x3", "complete:4", STAR], ids=str)
def test_every_kind_of_lattice(name):
    lattice = et.Lattice.parse(name) if isinstance(name, str) else name
    rho = ising(lattice, beta=0.3)
    shots = et.Shots(et.simulate(rho, shots=4000).outcomes, "tetrahedral", lattice)
    assert_right(et.learn(shots, reach=1, **SMALL), rho)


@pytest.mark.parametrize(
    ("n", "lattice", "family"),
    [(1, "chain", "bloch"), (1, "complete", "bloch"), (1, "ring", "neural"), (2, "ring", "bloch")],
)
def test_one_and_two_qubits(n, lattice, family):
    rho = dense_truth.gibbs(dense_truth.random_terms(n, 1, 4), n, 0.5)
    shots = et.simulate(rho, shots=3000, lattice=lattice)
    assert_right(et.learn(shots, family=family, **SMALL), rho)


@pytest.mark.parametrize("family", ["bloch", "neural"])
@pytest.mark.parametrize("amplitudes", [{5: 1}, {0: 0.6, 15: 0.8}], ids=["frozen", "ghz"])
def test_exact_zeros_in_the_z_basis(family, amplitudes):
    vector = np.zeros(16)
    vector[list(amplitudes)] = list(amplitudes.values())
    model = et.learn(et.simulate(vector, "computational", 2000), family=family, **SMALL)
    rho, table = np.outer(vector, vector), model.observables()
    assert np.abs(misses(model, rho, "value")).max() < 4.5
    truth = [dense_truth.expectation(rho, name) for name in table.observable]
    assert np.abs(table.model - truth).max() < 0.08


def test_a_hundred_shots_with_the_default_model():
    model = et.learn(et.simulate(ASYMMETRIC, shots=100), sampling=SAMPLING)
    assert_right(model, ASYMMETRIC)


def test_the_default_model_beats_the_direct_estimate():
    rho = ising(et.Lattice.parse("chain:8"), beta=1)
    model = et.learn(et.simulate(rho, shots=5000, lattice="chain"), sampling=SAMPLING)
    ours, direct = (np.abs(misses(model, rho, column)).mean() for column in ("value", "direct"))
    assert ours < 0.7 * direct


def test_reduced_states_in_any_site_order():
    rho = dense_truth.gibbs(dense_truth.random_terms(4, 1, 5), 4, 0.4)
    shots = et.simulate(rho, shots=20_000, lattice="chain")
    model = et.learn(shots, width=16, sampling=SAMPLING | {"sweeps": 256})
    for sites in ([2], [0, 1], [2, 1], [3, 0], [1, 2, 3], [2, 0, 1], np.array([3, 2, 1, 0])):
        truth, found = dense_truth.reduced(rho, sites), model.reduced_state(sites, physical=False)
        # Each of the 4^k strings has a direct variance of about 3^weight / shots.
        assert np.linalg.norm(found - truth) < 1.5 * np.sqrt(5 ** len(sites) / len(shots))
        assert not np.allclose(found, shots.reduced_state(sites, physical=False))


@pytest.mark.parametrize("kept", [0, 0.85])
def test_a_wrong_model_fails_the_check_and_the_answers_stay_right(kept):
    rho = ising(et.Lattice.parse("chain:5"), beta=1)
    learned = et.learn(et.simulate(rho, shots=10_000, lattice="chain"), refine=False, **SMALL)
    record = learned._workspace.read(steps.MODEL)
    record["weights"][:] *= kept
    model = et.Model(Memory(learned.spec, {steps.MODEL: record}))
    assert "ZZ" in model.diagnostics["check"]["failed_kinds"]
    assert np.abs(misses(model, rho)).max() > 6
    assert np.abs(misses(model, rho, "value")).max() < 4.5
    for terms in ({"X0 Z1 Z2": 1}, {"Z0 Z1": 1, "X3": -2}):
        truth = sum(weight * dense_truth.expectation(rho, name) for name, weight in terms.items())
        assert abs(model.expect(terms).value - truth) < 4 * model.expect(terms).error
    assert (
        np.linalg.norm(model.reduced_state([2, 1, 3]) - dense_truth.reduced(rho, [2, 1, 3])) < 0.15
    )


@pytest.mark.parametrize("device", TORCH_DEVICES)
def test_learning_through_torch(device):
    shots = et.simulate(ASYMMETRIC, shots=3000)
    assert_right(et.learn(shots, device=device, epochs=8, **SMALL), ASYMMETRIC)


@pytest.mark.parametrize("device", ["cpu", *TORCH_DEVICES])
@pytest.mark.parametrize("family", ["bloch", "neural"])
def test_a_batch_of_spins_equals_single_ones(family, device):
    keys = {"family": family, "epochs": 1, "width": 8, "optimiser": "adam"}
    spec, shots = validate(LearnSpec, {"model": keys}).model, et.simulate(ASYMMETRIC, shots=2000)
    module = families.family(spec)
    shared = module.fit_shared(shots, spec, 0, "cpu", "")
    batch = module.fit_spins(shots, spec, 0, device, shared, [0, 2])
    for site, together in zip([0, 2], batch, strict=True):
        (alone,) = module.fit_spins(shots, spec, 0, "cpu", shared, [site])
        assert_allclose(
            together["weights"], alone["weights"], atol=1e-6 if device == "cpu" else 1e-3
        )
    assert not np.allclose(batch[0]["weights"], batch[1]["weights"])


@pytest.mark.parametrize(
    ("name", "povm", "beta"),
    [
        ("chain:9", "tetrahedral", 1),
        ("ring:8", "pauli", 1),
        ("grid:3x3", "tetrahedral", 0.4),
        ("grid:3x3", "computational", 0.4),
    ],
)
def test_shuffled_sites_find_their_neighbours(name, povm, beta):
    lattice = et.Lattice.parse(name)
    shots = et.simulate(ising(lattice, beta), povm, 30_000)
    assert working_lattice(shots) == lattice
    order = np.random.default_rng(0).permutation(lattice.n_sites)
    found = working_lattice(et.Shots(shots.outcomes[:, order], povm))
    assert sorted(tuple(sorted(order[list(edge)])) for edge in found.edges) == list(lattice.edges)


def test_a_net_of_very_many_inputs_finds_the_few_that_matter():
    outcomes = np.random.default_rng(0).integers(4, size=(60_000, 100), dtype=np.uint8)
    outcomes[::2, 0] = outcomes[::2, 70]
    shots, spec = et.Shots(outcomes, "tetrahedral"), NeuralSpec(family="neural", epochs=4)
    wiring = neural.fit_shared(shots, spec, 0, "cpu", "")
    fit = nets.fit_from_scratch(shots, 0, "cpu", wiring, np.array([[0]]))
    best = 4 * (5 / 8 * (1 / 8) ** 3) ** 0.25  # the screening loss of the true conditional
    assert fit.held_out_losses.mean() < best + 0.04
