"""Shots, moments and distributions of every form of state, against Kronecker products."""

import json
import subprocess
import sys

import numpy as np
import pytest
from dense_truth import chi_square_p, distribution, expectation, gibbs, random_terms
from hypothesis import given
from hypothesis import strategies as st

from ebm_tasks import pauli, states
from ebm_tasks.errors import InputError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.zarr_store import read_record, write_record
from ebm_tasks.povm import NAMES, POVM
from ebm_tasks.specs import RunSpec, validate

TETRAHEDRAL = POVM.named("tetrahedral")
TERMS = random_terms(4, reach=2, seed=1)


def spec_of(**state):
    return validate(RunSpec, {"state": state}).state


def full_rank_povm():
    rng = np.random.default_rng(2)
    roots = rng.normal(size=(5, 2, 2)) + 1j * rng.normal(size=(5, 2, 2))
    squares = roots @ roots.conj().swapaxes(1, 2)
    whiten = np.linalg.inv(np.linalg.cholesky(squares.sum(axis=0)))
    return POVM(whiten @ squares @ whiten.conj().T)


POVMS = [*(POVM.named(name, seed=3) for name in NAMES), full_rank_povm()]


@pytest.fixture(
    scope="module",
    params=[(np.inf, "exact"), (np.inf, "mps"), (0.4, "exact"), (0.4, "mps")],
    ids=str,
)
def case(request):
    """A complex state without symmetry by each method, and its density matrix."""
    beta, method = request.param
    spec = spec_of(kind="pauli", terms=TERMS, beta=beta, method=method)
    return states.prepare(spec, TETRAHEDRAL), gibbs(TERMS, 4, beta)


@pytest.mark.parametrize("povm", POVMS, ids=lambda povm: povm.name)
def test_shots_and_distribution_agree_with_exact_diagonalisation(case, povm):
    state, rho = case
    truth = distribution(rho, povm.effects)
    np.testing.assert_allclose(state.probabilities(povm), truth, atol=2e-6)
    shots = state.measure(povm, 200_001, np.random.default_rng(4))
    assert (shots.shape, shots.dtype) == ((200_001, 4), np.uint8)
    assert chi_square_p(shots, truth) > 1e-4
    assert chi_square_p(shots[:, ::-1], truth) < 1e-9


def test_expectations_agree_with_exact_diagonalisation(case):
    state, rho = case
    table = pauli.PairTable(4)
    truth = [expectation(rho, pauli.name_of(string)) for string in table.strings]
    np.testing.assert_allclose(table.pick(state.pair_moments()), truth, atol=2e-5)
    value = state.expect(pauli.parse("2 + 3 Y0 X1 Z3", 4))
    assert value == pytest.approx(2 + 3 * expectation(rho, "Y0 X1 Z3"), abs=6e-5)
    energy = sum(weight * expectation(rho, name) for name, weight in TERMS.items())
    assert state.diagnostics["energy"] == pytest.approx(energy, rel=1e-5)


def test_a_stored_state_gives_the_same_shots(case, tmp_path):
    state, _ = case
    write_record(tmp_path / "state.zarr", state.to_record())
    loaded = states.from_record(read_record(tmp_path / "state.zarr"))
    first, second = (s.measure(TETRAHEDRAL, 700, np.random.default_rng(0)) for s in (state, loaded))
    np.testing.assert_array_equal(first, second)
    assert loaded.diagnostics == json.loads(json.dumps(state.diagnostics, allow_nan=False))


def test_a_dense_state_is_measured_in_stages_and_in_random_order():
    rho = gibbs(random_terms(6, reach=5, seed=5), 6, 0.3)
    state, povm = states.given(rho), POVM.named("pauli")
    shots = state.measure(povm, 600_000, np.random.default_rng(6))
    assert chi_square_p(shots, state.probabilities(povm)) > 1e-4
    assert chi_square_p(shots[:5000, :2], state.probabilities(povm).sum(axis=(2, 3, 4, 5))) > 1e-4


@given(st.integers(1, 5), st.integers(0, 2**32), st.booleans())
def test_a_vector_and_its_density_matrix_are_the_same_state(n, seed, is_complex):
    vector = np.random.default_rng(seed).normal(size=(2**n, 2)) @ [1, 1j * is_complex]
    vector /= np.linalg.norm(vector)
    pure, dense = states.given(vector), states.given(np.outer(vector, vector.conj()))
    np.testing.assert_allclose(pure.pair_moments(), dense.pair_moments(), atol=1e-9)
    chances = pure.probabilities(POVM.named("computational"))
    np.testing.assert_allclose(chances.ravel(), abs(vector) ** 2, atol=1e-9)
    both = [state.probabilities(TETRAHEDRAL) for state in (pure, dense)]
    np.testing.assert_allclose(*both, atol=1e-9)


@given(st.integers(1, 4), st.sampled_from([0, 0.3, 0.5, 1]), st.sampled_from([1, -1]))
def test_ghz_mixtures(n, p, sign):
    rho = np.zeros((2**n, 2**n))
    rho[0, 0] = rho[-1, -1] = 0.5
    rho[0, -1] = rho[-1, 0] = sign * (0.5 - p)
    state = states.prepare(spec_of(kind="ghz", n=n, p=p, sign=sign), TETRAHEDRAL)
    truth = distribution(rho, TETRAHEDRAL.effects)
    np.testing.assert_allclose(state.probabilities(TETRAHEDRAL), truth, atol=1e-12)
    assert chi_square_p(state.measure(TETRAHEDRAL, 5000, np.random.default_rng(7)), truth) > 1e-5


def test_ghz_keeps_its_coherence_at_the_largest_size():
    state = states.prepare(spec_of(kind="GHZ", n=256, p=0.2), TETRAHEDRAL)
    z_basis, rng = POVM.named("computational"), np.random.default_rng(8)
    assert set(state.measure(z_basis, 500, rng).sum(axis=1, dtype=int)) == {0, 256}
    odd = state.measure(POVM(POVM.named("pauli").effects[2:4] * 3), 5000, rng).sum(axis=1) % 2
    assert odd.mean() == pytest.approx(0.2, abs=4 * 0.4 / np.sqrt(5000))
    with pytest.raises(InputError, match="limit"):
        state.probabilities(z_basis)


def test_a_quimb_mps_is_read_in_any_gauge_and_left_alone():
    import quimb.tensor as qtn

    mps = 3 * qtn.MPS_rand_state(5, 3, dtype="complex128", seed=9)
    mps.permute_arrays("prl")
    before = [array.copy() for array in mps.arrays]
    truth = states.given(np.asarray(mps.to_dense()) / 3).pair_moments()
    np.testing.assert_allclose(states.given(mps).pair_moments(), truth, atol=1e-10)
    assert all(map(np.array_equal, before, mps.arrays))
    others = qtn.MPS_rand_state(4, 2, cyclic=True), qtn.MPS_rand_state(4, 2, 3), qtn.MPO_rand(4, 2)
    for other in others:
        with pytest.raises(InputError, match="open ends"):
            states.given(other)
    for entry in 0.0, np.nan:
        with pytest.raises(InputError, match="zero, or"):
            states.given(qtn.MPS_product_state([np.ones(2), np.full(2, entry), np.ones(2)]))


def test_other_peoples_state_files(shared_data):
    for name, n in ("pastaq/state.npy", 4), ("ibm_ghz3/3_2700_dm-ibmq.npy", 3):
        spec, array = (
            spec_of(kind="file", path=str(shared_data / name)),
            np.load(shared_data / name),
        )
        assert states.check(spec, TETRAHEDRAL).n_sites == n
        rho = np.outer(array, array.conj()) if array.ndim == 1 else array
        chances = states.prepare(spec, TETRAHEDRAL).probabilities(TETRAHEDRAL)
        np.testing.assert_allclose(chances, distribution(rho, TETRAHEDRAL.effects), atol=1e-6)


def test_a_changed_state_file_changes_the_digest(tmp_path):
    spec = validate(RunSpec, {"state": {"kind": "file", "path": str(tmp_path / "psi.npy")}})
    digests = []
    for vector in [0.707, 0.707], [0.707, -0.707], [0.707, 0.707]:
        np.save(tmp_path / "psi.npy", vector)
        digests.append(Inputs.read(spec).facts()["digest"])
    assert digests[0] == digests[2] != digests[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.ones(3), "shape"),
        (np.ones((4, 2)), "shape"),
        (np.zeros(0), "shape"),
        (np.ones(4), "norm is 4"),
        (np.eye(2), "trace is 2"),
        (np.array([np.nan, 1]), "finite"),
        (np.array(["0", "1"]), "finite numbers"),
        (np.array([[0.5, 0.5j], [0.5j, 0.5]]), "Hermitian"),
        (np.diag([1.2, -0.2]), "negative"),
        (np.zeros(2**21, np.int8), "at most 20"),
        (np.array([{}, {}]), "Cannot read"),
        ("0.6\n0.8\n", r"\.npy"),
        ("", "Cannot read"),
        (None, "Cannot read"),
    ],
)
def test_bad_state_files_are_refused_up_front(content, message, tmp_path):
    path = tmp_path / "state.npy"
    if isinstance(content, str):
        path.write_text(content)
    elif content is not None:
        np.save(path, content)
    with pytest.raises(InputError, match=message):
        states.check(spec_of(kind="file", path=str(path)), TETRAHEDRAL)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"lattice": "ring:30", "beta": 2}, 'povm = "computational".*ground state'),
        ({"kind": "heisenberg", "lattice": "grid:4x4", "beta": 1}, "up to 12 sites"),
        ({"lattice": "chain:30", "beta": 1e6}, "beta left out"),
        ({"lattice": "chain:13", "beta": 1, "method": "exact"}, "by the method exact"),
        ({"lattice": "chain:21", "method": "exact"}, "at most 18 sites"),
        ({"lattice": "chain:5", "method": "monte-carlo"}, "finite beta"),
        ({"lattice": "grid:4x20"}, "shorter side"),
        ({"lattice": "chain:5", "J": [1, 2]}, "J has 2 values.*4 bonds"),
        ({"lattice": "chain:5", "g": [1]}, "g has 1 values.*5 sites"),
        ({"lattice": "chain:5", "beta": -1}, "state.beta"),
        ({"lattice": "chain:5", "beta": float("nan")}, "state.beta"),
        ({"kind": "potts"}, "one of 'tim'"),
        ({"kind": "ghz", "n": 300}, "256 sites"),
        ({"kind": "ghz", "n": 3, "p": 1.5}, "state.p"),
        ({"kind": "ghz", "n": 3, "lattice": "chain:4"}, "the state has 3"),
        ({"kind": "pauli", "terms": "ZZ"}, "its site"),
        ({"kind": "pauli", "terms": "2"}, "no Pauli string"),
        ({"kind": "pauli", "terms": "Z0 Z7", "lattice": "chain:4"}, "site 7"),
    ],
)
def test_what_cannot_be_simulated_is_refused_with_the_alternatives(state, message):
    with pytest.raises(InputError, match=message):
        states.check(spec_of(**state), TETRAHEDRAL)


def test_pauli_terms_give_their_own_lattice():
    spec = spec_of(kind="pauli", terms="Z0 Z1 + Z1 Z2 + X2 Y3 + X3 Z0")
    assert repr(states.check(spec, TETRAHEDRAL)) == "ring:4"


def test_checking_a_spec_loads_no_heavy_library():
    code = (
        "import sys; from ebm_tasks import states, povm;"
        "from ebm_tasks.specs.states import TimSpec;"
        "states.check(TimSpec(lattice='chain:50'), povm.POVM.named('pauli'));"
        "print(sorted({'quimb', 'numba', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
