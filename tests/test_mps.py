"""The MPS Born machine, against enumeration and known states."""

from functools import reduce

import numpy as np
import pytest
from mps_truth import density_matrix, random_tensors
from scipy.stats import chisquare

import ebm_tasks as et
from ebm_tasks.born import chain_tensors, mps
from ebm_tasks.born.chain_machine import ChainMachine
from ebm_tasks.born.chain_moves import Moves
from ebm_tasks.born.chain_scores import Scorer
from ebm_tasks.born.chain_tensors import Chain, Metric
from ebm_tasks.energies.protocol import Conditionals, Machine
from ebm_tasks.errors import InputError
from ebm_tasks.invariance import Invariance
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import split
from ebm_tasks.pauli import MATRICES
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots
from ebm_tasks.specs import validate
from ebm_tasks.specs.mps import MpsSpec
from ebm_tasks.states import PurifiedMPS

TETRAHEDRAL = POVM.named("tetrahedral")
CASES = [
    (POVM.named("computational"), 1, 0),
    (TETRAHEDRAL, 1, 0),
    (TETRAHEDRAL, 1, 0.3),
    (TETRAHEDRAL, 3, 0.1),
    (POVM.named("pauli").with_readout([0.02, 0.1]), 1, 0.2),
]


def random_chain(n, ancilla, white=0, seed=0, tied=False):
    shape, rng = (n, 3, 2, ancilla, 3), np.random.default_rng(seed)
    return Chain(chain_tensors.closed(chain_tensors.random(shape, tied, False, rng)), white)


def distribution(chain, povm):
    chain, white = chain
    rho = density_matrix([chain[0, :1], *chain[1:-1], chain[-1, ..., :1]])
    rho = (1 - white) * rho + white * np.eye(len(rho)) / len(rho)
    effects = np.tensordot(povm.site_coordinates(1)[0], MATRICES, 1)
    shape = (len(povm),) * len(chain)
    chances = [np.vdot(reduce(np.kron, effects[list(a)]), rho).real for a in np.ndindex(shape)]
    return np.reshape(chances, shape)


def searched(shots, invariance=None):
    return mps.search(shots, 0, "cpu", invariance or Invariance.trivial(shots.n_sites))


def state_of(model):
    return mps.load(model, "cpu").state


@pytest.mark.parametrize(("povm", "ancilla", "white"), CASES)
def test_probabilities_and_conditionals_are_those_of_the_density_matrix(povm, ancilla, white):
    chain = random_chain(4, ancilla, white)
    machine, truth = ChainMachine(chain, povm, "cpu"), distribution(chain, povm)
    assert isinstance(machine, Machine)
    assert isinstance(machine, Conditionals)
    everything = np.indices(truth.shape, np.uint8).reshape(4, -1)
    chances = np.exp(machine.log_probabilities(everything))
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    np.testing.assert_allclose(chances, truth.ravel(), rtol=1e-3)
    for site in range(4):
        given = truth / truth.sum(site, keepdims=True)
        own = np.take_along_axis(machine.energies(site, everything), everything[None, site], 0)
        np.testing.assert_allclose(np.exp(own[0]), given.ravel(), atol=1e-4)


@pytest.mark.parametrize("fixed", [{}, {1: 1, 3: 0}])
@pytest.mark.parametrize(("povm", "ancilla", "white"), CASES)
def test_draws_pass_a_chi_square_test(povm, ancilla, white, fixed):
    chain = random_chain(4, ancilla, white, seed=1)
    truth = distribution(chain, povm)
    draws = ChainMachine(chain, povm, "cpu").draw(200_000, np.random.default_rng(0), fixed)
    counts = np.bincount(np.ravel_multi_index(draws, truth.shape), minlength=truth.size)
    where = tuple(fixed.get(site, slice(None)) for site in range(4))
    counts, truth = counts.reshape(truth.shape)[where].ravel(), truth[where].ravel()
    assert counts.sum() == 200_000
    assert chisquare(counts, truth / truth.sum() * 200_000).pvalue > 1e-3


@pytest.mark.parametrize(
    ("ancilla", "white", "tied"), [(1, 0, 0), (1, 0.3, 1), (2, 0, 1), (2, 0.3, 0)]
)
def test_the_compiled_kernel_equals_torch(ancilla, white, tied):
    chain, rows, found = random_chain(5, ancilla, white, tied=tied), np.arange(100), []
    shots = Shots(np.random.default_rng(0).integers(4, size=(100, 5)), TETRAHEDRAL)
    for device in "cpu", "cpu:0":
        scorer, rng = Scorer(*shots.effects(), shots.outcomes, device), np.random.default_rng(0)
        mass, metric = rng.random(100, np.float32) / 50, Metric.of(chain.tensors)
        gradient = scorer.slope(chain, metric, rows, mass, bool(tied), scorer.still, rng).gradient
        found.append(
            [gradient, scorer.log_probabilities(chain, rows), *scorer.conditionals(chain, rows)]
        )
    for compiled, by_torch in zip(*found, strict=True):
        np.testing.assert_allclose(compiled, by_torch, rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_a_move_turns_bras_as_it_turns_bloch_vectors(seed):
    rng = np.random.default_rng(seed)
    rotation = rng.permutation(np.eye(3)) * rng.choice([-1, 1], 3)
    moves = Moves(Invariance(rng.permutation(4)[None], rotation[None]))
    shots, pure = Shots(rng.integers(4, size=(64, 4)), TETRAHEDRAL), random_chain(4, 1).tensors
    scorer = Scorer(*shots.effects(), shots.outcomes, "cpu")
    batch = np.arange(64), np.full(64, 1 / 64, np.float32), False, moves, rng
    by_bras, by_vectors = (
        scorer.slope(Chain(chain), Metric.of(chain), *batch).gradient[:, :, :, :1]
        for chain in (pure, np.concatenate([pure, 0 * pure], axis=3))
    )
    np.testing.assert_allclose(by_bras, by_vectors, atol=1e-3)


@pytest.mark.parametrize("design", ["pauli", "unitaries", "readout", "exact"])
def test_a_complex_state_without_symmetry_is_learned(design):
    rng = np.random.default_rng(3)
    psi = rng.normal(size=(16, 2)) @ [1, 1j]
    truth, povm = PurifiedMPS.from_vector(psi), POVM.named("pauli")
    if design == "unitaries":
        unitaries = np.linalg.qr(rng.normal(size=(200, 4, 2, 2, 2)) @ [1, 1j]).Q
        chances = [abs(reduce(np.kron, each) @ psi) ** 2 for each in unitaries]
        codes = np.array([rng.choice(16, 100, p=p / p.sum()) for p in chances])
        shots = Shots.from_unitaries(codes[..., None] >> np.arange(3, -1, -1) & 1, unitaries)
    elif design == "exact":
        shots = et.simulate(psi / np.linalg.norm(psi), shots=np.inf)
    else:
        povm = povm.with_readout(0.05 if design == "readout" else None)
        shots = Shots(povm.misread(truth.measure(povm, 20_000, rng), rng), povm)
    assert state_of(searched(shots)).overlap(truth) > 0.99


@pytest.mark.parametrize(("n", "p", "error"), [(4, 0, 0.01), (4, 0.5, 0.03), (6, 0.3, 0.07)])
def test_a_ghz_mixture_has_its_coherence(n, p, error):
    outcomes = PurifiedMPS.ghz(n, p).measure(TETRAHEDRAL, 40_000, np.random.default_rng(0))
    state = state_of(searched(Shots(outcomes, TETRAHEDRAL)))
    assert state.overlap(PurifiedMPS.ghz(n)) == pytest.approx(1 - p, abs=error)


def test_white_noise_on_an_entangled_state_is_found():
    psi = np.random.default_rng(0).normal(size=(64, 2)) @ [1, 1j]
    rho = 0.8 * np.outer(psi, psi.conj()) / np.vdot(psi, psi).real + 0.2 * np.eye(64) / 64
    state = state_of(searched(et.simulate(rho, "pauli", 30_000)))
    assert state.overlap(PurifiedMPS.from_vector(psi)) == pytest.approx(0.803, abs=0.03)
    assert state.purity(range(6)) == pytest.approx(np.vdot(rho, rho).real, abs=0.05)


@pytest.mark.parametrize(("middle_bond", "tied", "gain"), [(-1, True, 2.5), (-0.6, False, 1.5)])
def test_only_a_uniform_chain_is_tied(middle_bond, tied, gain):
    table = {"lattice": "chain:14", "beta": 1.0, "J": [-1] * 6 + [middle_bond] + [-1] * 6}
    truth = et.states.prepare(validate(et.specs.RunSpec, {"state": table}).state, TETRAHEDRAL)
    shots = Shots(truth.measure(TETRAHEDRAL, 20_000, np.random.default_rng(0)), TETRAHEDRAL)
    model = searched(shots)
    assert model.attrs["learning"]["tied"] == tied
    assert model.attrs["learning"]["ancilla"] > 1
    misses = state_of(model).pair_moments() - truth.pair_moments()
    assert np.sqrt(np.mean(misses**2)) < 3 / np.sqrt(20_000) / gain


def test_a_second_search_grows_the_first():
    truth = PurifiedMPS.from_tensors(random_tensors(6, 4, 1, np.random.default_rng(0)), "random")
    shots = Shots(truth.measure(TETRAHEDRAL, 10_000, np.random.default_rng(0)), TETRAHEDRAL)
    first = mps.fit_shared(shots, MpsSpec(family="mps", bond=2, ancilla=1), 0, "cpu", "")
    second = mps.search(shots, 0, "cpu", Invariance.trivial(6), 2, first)
    assert state_of(first).overlap(truth) < 0.9 < 0.98 < state_of(second).overlap(truth)


def test_a_false_invariance_is_dropped():
    truth = PurifiedMPS.from_tensors(random_tensors(4, 2, 1, np.random.default_rng(0)), "random")
    shots = Shots(truth.measure(TETRAHEDRAL, 10_000, np.random.default_rng(0)), TETRAHEDRAL)
    mirror = Invariance(np.array([[0, 1, 2, 3], [3, 2, 1, 0]]), np.eye(3, dtype=np.int8)[None])
    assert state_of(searched(shots, mirror)).overlap(truth) > 0.99


def test_held_out_losses_are_conditional_and_the_seed_repeats_them():
    shots = et.simulate(
        density_matrix(random_tensors(3, 2, 2, np.random.default_rng(0))), shots=2000
    )
    model, state = searched(shots), shots.outcomes[split(shots, 0)[1]].T
    chances = distribution(Chain.from_record(model), TETRAHEDRAL)
    losses = [-np.log(chances / chances.sum(site, keepdims=True))[*state] for site in range(3)]
    np.testing.assert_allclose(model["held_out_losses"], np.mean(losses, axis=0), atol=1e-4)
    np.testing.assert_array_equal(searched(shots)["chain"], model["chain"])


def test_refits_on_halves_scatter_as_far_as_the_fit_misses():
    rng = np.random.default_rng(0)
    truth = PurifiedMPS.from_tensors(random_tensors(6, 2, 1, rng), "random")
    shots = Shots(truth.measure(TETRAHEDRAL, 20_000, rng), TETRAHEDRAL)
    model = searched(shots)
    halves = (Rows.given(shots, np.flatnonzero(shots.folds(2, rng))) for _ in range(8))
    refits = [model | mps.refit(shots, None, 0, "cpu", model, rows) for rows in halves]
    noise = np.var([state_of(each).pair_moments() for each in refits], axis=0, ddof=1).mean()
    miss = np.mean((state_of(model).pair_moments() - truth.pair_moments()) ** 2)
    assert 1 / 1.5 < np.sqrt(noise / miss) < 1.5


@pytest.mark.parametrize("keys", [{}, {"start": "gaussian", "optimiser": "adam", "patience": 3}])
def test_two_outcome_data_is_learned_at_a_stated_bond(keys):
    shots = et.simulate(
        {"kind": "ising", "lattice": "chain:6", "temperature": 2.0}, "computational", 20_000
    )
    model = mps.fit_shared(shots, MpsSpec(family="mps", bond=3, **keys), 0, "cpu", "")
    assert model["chain"].shape == (6, 3, 2, 1, 3)
    if keys.get("start") == "gaussian":
        assert model["shared_loss"][-1, 1] < model["shared_loss"][0, 1]
    else:
        neighbours = state_of(model).expect({((2, 2), (3, 2)): 1.0})
        assert neighbours == pytest.approx(np.tanh(0.5), abs=0.02)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bond": 32, "ancilla": 2}, "at most 16"),
        ({"symmetries": "permutation"}, "cannot impose"),
        ({"epochs": 3}, "sets its own epochs"),
        ({"start": "gaussian"}, "needs a bond"),
    ],
)
def test_what_cannot_be_learned_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        mps.check(
            validate(MpsSpec, {"family": "mps", **keys}), TETRAHEDRAL, Lattice.parse("chain:4")
        )
