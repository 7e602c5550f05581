"""The default model: what it chooses, how close it comes, and whether its errors are true."""

import dense_truth
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

import ebm_tasks as et
from ebm_tasks import seeds, steps
from ebm_tasks.energies import links
from ebm_tasks.io.workspaces import Memory
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.selection import half
from ebm_tasks.pauli import MATRICES, PairTable, name_of
from ebm_tasks.pooling.orbits import Orbits
from ebm_tasks.pooling.symmetries import survey


def ising(bonds, g=1.0, h=0.0, beta=1.0):
    n = len(bonds) + 1
    terms = {f"Z{i} Z{i + 1}": -bond for i, bond in enumerate(bonds)}
    terms |= {f"X{i}": g for i in range(n)} | {f"Z{i}": h for i in range(n)}
    return dense_truth.gibbs(terms, n, beta)


def scored(model, rho):
    table = model.observables()
    return table.assign(exact=[dense_truth.expectation(rho, name) for name in table.observable])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture(scope="module")
def chain():
    rho = ising([1] * 7)
    return et.learn(et.simulate(rho, shots=10_000, lattice="chain")), rho


def test_it_beats_the_direct_estimate_where_the_truth_is_not_zero(chain):
    table = scored(*chain).query("abs(exact) > 0.01")
    for column in ("model", "value"):
        assert rms(table[column] - table.exact) < 0.6 * rms(table.direct - table.exact)
    assert 0.4 < rms((table.value - table.exact) / table.error) < 1.6
    assert rms(table.error) < 0.6 * rms(table.direct_error)


def test_it_says_what_it_chose(chain):
    choice = chain[0].diagnostics["choice"]
    assert choice["chosen"].endswith(chain[0].family)
    assert set(choice["symmetries"]) == {"Z to -Z", "Y to -Y", "reflection"}


def test_later_questions(chain):
    model, rho = chain
    for name in ("X1 X2 X3 X4", "Z0 Z1 Z2 Z3", "Z2 X3 Z4"):
        row = model.row(name)
        assert abs(row["value"] - dense_truth.expectation(rho, name)) < 3.5 * row["error"]
        assert row["error"] < 0.5 * row["direct_error"]
    part = dense_truth.reduced(rho, [4, 1, 2])
    assert abs((found := model.purity([4, 1, 2])).value - np.vdot(part, part)) < 3.5 * found.error
    assert np.linalg.norm(model.reduced_state([4, 1, 2]) - part) < 0.04
    parts = [model.expect(name).value for name in ("Z0 Z1", "X3")]
    assert model.expect("2 Z0 Z1 - X3 + 1").value == pytest.approx(2 * parts[0] - parts[1] + 1)


def test_a_saved_choice_gives_the_same_answers(chain, tmp_path):
    chain[0].save(tmp_path / "model.zarr")
    assert et.load(tmp_path / "model.zarr").observables().equals(chain[0].observables())


@pytest.mark.parametrize("family", ["bloch", "polynomial", "symmetric", "mps"])
def test_errors_match_the_scatter_over_data_sets(family):
    """The chains' error alone would be five times smaller."""
    everywhere = {"Z0 Z1": -1, "Z1 Z2": -1, "Z0 Z2": -1, "X0": 1, "X1": 1, "X2": 1, "Z0": 0.2}
    rho, z = dense_truth.gibbs(everywhere | {"Z1": 0.2, "Z2": 0.2}, 3, 0.5), []
    for seed in range(8):
        shots = et.simulate(rho, "computational", 2000, seed, lattice="ring")
        table = scored(et.learn(shots, family=family, sampling={"sweeps": 16}), rho)
        z += [
            (table.value - table.exact) / table.error,
            (table.model - table.exact) / table.model_error,
        ]
    assert 0.55 < rms(z) < 1.4


def test_links_learn_the_disorder_of_a_plane():
    lattice, rng = et.Lattice.parse("torus:3x3"), np.random.default_rng(0)
    terms = {f"Z{i} Z{j}": rng.uniform(-1, 1) for i, j in lattice.edges}
    rho = dense_truth.gibbs(terms | {f"X{i}": 1 for i in range(9)}, 9, 0.6)
    shots = et.simulate(rho, "computational", 20_000, lattice="torus:3x3")
    shared = et.learn(shots, refine=False, width=16)
    assert not shared.diagnostics["check"]["passed"]

    record = shared._workspace.read(steps.MODEL).without("refit_weights")
    record |= links.fit(shots, 0, "cpu", record, Rows.all(shots))
    linked = et.Model(Memory(shared.spec, {steps.MODEL: record}))
    before, after = scored(shared, rho), scored(linked, rho)
    assert rms(after.model - after.exact) < 0.1 * rms(before.model - before.exact)
    for table in (before, after):
        assert rms(table.value - table.exact) < 1.1 * rms(table.direct - table.exact)


def test_a_short_sighted_model_fails_the_check():
    ring = np.zeros(2**8)
    ring[[0b01111110, 0b11111111, 0b00000000, 0b10000001]] = 0.5  # the two ends agree
    shots = et.simulate(ring, shots=5000, lattice="chain")
    model = et.learn(shots, reach=3, far=False, width=16, refine=False)
    assert "ZZ" in model.diagnostics["check"]["failed_kinds"]
    assert abs(model.row("Z0 Z7")["model"] - 1) > 0.5
    assert abs((found := model.expect("Z0 Z7")).value - 1) < 3.5 * found.error


def test_a_phase_that_the_shots_cannot_see_is_not_claimed():
    fidelity = et.learn(et.simulate({"kind": "ghz", "n": 24, "p": 0.5}, shots=2000)).fidelity("ghz")
    assert abs(fidelity.value - 0.5) < 2 * fidelity.error < 3


@pytest.mark.parametrize(
    ("rho", "expected"),
    [
        (ising([1, 1, 1]), {"Z to -Z", "Y to -Y", "reflection"}),
        (ising([1, 0.5, 1.3]), {"Z to -Z", "Y to -Y"}),
        (ising([1, 1, 1], h=0.05), {"Y to -Y", "reflection"}),
        (dense_truth.gibbs(dense_truth.random_terms(4, 1, 0), 4, 0.4), set()),
    ],
)
def test_the_symmetries_found_are_those_of_the_state(rho, expected):
    assert (
        set(survey(et.simulate(rho, shots=50_000, lattice="chain")).attrs["symmetries"]) == expected
    )


@given(st.permutations(range(3)), st.permutations(range(3)), st.integers(0, 7))
def test_orbits_average_over_the_powers_of_a_move(sites, axes, flips):
    table, rotation = PairTable(3), np.eye(3, dtype=np.int8)[list(axes)]
    rotation *= 1 - 2 * (flips >> np.arange(3) & 1).astype(np.int8)
    step = np.eye(10)
    step[:9, :9] = np.kron(np.eye(3)[:, list(sites)], rotation)
    moments = np.random.default_rng(flips).normal(size=(10, 10))
    moments += moments.T
    powers = [np.linalg.matrix_power(step, k) for k in range(12)]
    mean = np.mean([power @ moments @ power.T for power in powers], axis=0)
    found = Orbits.of(table, [(np.array(sites), rotation)]).mean(table.pick(moments))
    assert found == pytest.approx(table.pick(mean))


@given(st.integers(0, 2**16), st.integers(100, 400))
def test_halves_are_balanced_and_keep_groups_together(seed, count):
    groups = np.arange(count) // 3
    shots = et.Shots(np.zeros((count, 1), int), "computational", groups=groups)
    members = np.array([np.isin(np.arange(count), half(shots, seed, k).first) for k in range(8)])
    assert (members.sum(axis=0) == 4).all()
    assert (members == members[:, 3 * groups]).all()


@pytest.mark.parametrize("family", ["bloch", "mps"])
def test_readout_errors_are_corrected_site_by_site(family):
    rho, rates = ising([1, 1, 1]), [[0.02, 0.1], [0.01, 0.03], [0.08, 0.04], [0.0, 0.12]]
    shots = et.simulate(rho, "pauli", 40_000, lattice="chain", readout=rates)
    table = scored(et.learn(shots, family=family), rho)
    assert rms((table.model - table.exact) / table.direct_error) < 1.2
    raw = et.Shots(shots.outcomes, "pauli").expect("Z2 Z3")
    assert abs(raw.value - dense_truth.expectation(rho, "Z2 Z3")) > 4 * raw.error


@pytest.mark.parametrize("family", ["bloch", "mps"])
def test_learning_from_a_unitary_for_every_shot(family):
    rho, rng = dense_truth.gibbs(dense_truth.random_terms(2, 1, 3), 2, 0.7), seeds.stream(0, "u")
    turns = rng.normal(size=(20_000, 2, 4))
    unitaries = np.tensordot(
        turns / np.linalg.norm(turns, axis=2)[..., None] * [1, 1j, 1j, 1j], MATRICES, 1
    )
    both = np.einsum("kab,kcd->kacbd", unitaries[:, 0], unitaries[:, 1]).reshape(-1, 4, 4)
    chances = np.einsum("kab,bc,kac->ka", both, rho, both.conj()).real
    seen = (rng.random((len(both), 1)) > chances.cumsum(axis=1)).sum(axis=1)
    shots = et.Shots.from_unitaries(seen[:, None] >> [1, 0] & 1, unitaries)
    table = scored(et.learn(shots, family=family), rho)
    assert rms((table.model - table.exact) / table.direct_error) < 1.5
    with pytest.raises(et.InputError, match="how the settings were chosen"):
        et.learn(shots, family="polynomial")


def test_what_the_settings_leave_open_is_not_answered(shared_data):
    stem = shared_data / "qucumber/qubits_train"
    model = et.learn(et.read_shots(f"{stem}.txt", "pauli", bases=f"{stem}_bases.txt"))
    missing = set(map(name_of, PairTable(2).strings)) - set(model.observables().observable)
    assert missing == {"X0 X1", "X0 Y1", "Y0 X1", "Y0 Y1"}
    with pytest.raises(et.InputError, match="do not determine"):
        model.expect("X0 X1")


def test_fidelities_on_public_data(shared_data):
    pastaq = et.read_shots(shared_data / "pastaq/qst_circuit.h5", "pauli", transposed=True)
    row = et.learn(pastaq).row(f"fidelity {shared_data / 'pastaq/state.npy'}")
    assert [row["model"], row["value"]] == pytest.approx([1, 1], abs=0.02)
    ibm = et.read_shots(shared_data / "ibm_ghz3/3_2700.npy", "pauli", labels="Z+,X+,Y+,Z-,X-,Y-")
    assert 0.87 < et.learn(ibm).row("fidelity ghz")["model"] < 0.94


def test_purities_of_the_ions(shared_data):
    folder = shared_data / "innsbruck_10_ions"
    mat = loadmat(folder / "unitaries_10_T_1_flr_1.mat")
    bits = mat["qstates1"][..., None] >> np.arange(9, 5, -1) & 1  # the first four ions
    model = et.learn(et.Shots.from_unitaries(bits, mat["unitaries"][:, :4], "chain"))
    published = np.loadtxt(folder / "published_purities.csv", delimiter=",", skiprows=1)[0, 1:]
    for size in (1, 2, 3):
        row = model.row("purity " + " ".join(map(str, range(size))))
        assert abs(row["model"] - published[size - 1]) < 3 * np.hypot(
            row["model_error"], row["direct_error"]
        )
        assert abs(row["model"] - published[size - 1]) < 0.05


def test_a_small_shift_of_a_pool_is_mended_without_giving_up_the_model():
    shots = et.simulate({"lattice": "chain:30", "beta": 1.0}, "computational", 20_000)
    model = et.learn(shots, family="mps")
    before, workspace = model.observables(), model._workspace
    sites, moments = 3 * np.arange(29) + 2, workspace.read(steps.DRAWS)["moments"]
    moments[:, sites, sites + 3] += 0.85 * before.direct_error[30]
    del workspace.records[steps.ESTIMATES]
    shifted = et.Model(workspace)
    after = shifted.observables()
    assert shifted.diagnostics["check"]["only_shifted"] == ["ZZ"]
    is_moved = (after.model - before.model).abs() > 1e-4
    assert abs((after.value - after.direct)[is_moved].mean()) < 0.1 * before.direct_error[30]
    assert rms(after.error) < 0.7 * rms(after.direct_error)
