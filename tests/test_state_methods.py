"""DMRG, thermal MPS and Monte Carlo, against free fermions and exact diagonalisation."""

import json

import numpy as np
import pytest
from dense_truth import chi_square_p, expectation, gibbs, operator
from free_fermions import exact_observables
from scipy.sparse.linalg import eigsh

from ebm_tasks import pauli, states
from ebm_tasks.errors import InputError, TomographyError
from ebm_tasks.io.zarr_store import read_record, write_record
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.specs import RunSpec, validate

TETRAHEDRAL, Z_BASIS = POVM.named("tetrahedral"), POVM.named("computational")
RNG = np.random.default_rng(0)


def prepare(povm=TETRAHEDRAL, **state):
    return states.prepare(validate(RunSpec, {"state": state}).state, povm)


def free_fermion_rows(n, *parameters):
    exact = exact_observables(n, *parameters)
    return np.array([exact[pauli.name_of(string)] for string in pauli.PairTable(n).strings])


def tim_terms(lattice, J, g):
    lattice = Lattice.parse(lattice)
    couplings, fields = np.broadcast_to(J, len(lattice.edges)), np.broadcast_to(g, lattice.n_sites)
    bonds = {f"Z{i} Z{j}": weight for (i, j), weight in zip(lattice.edges, couplings, strict=True)}
    return bonds | {f"X{site}": weight for site, weight in enumerate(fields)}


@pytest.mark.parametrize("beta", [0.7, np.inf])
def test_the_free_fermion_solver_agrees_with_exact_diagonalisation(beta):
    J, g = [0.9, -1.3, 0.4, 1.1], [0.5, -0.8, 1.2, 0.3, 0.7]
    rho = gibbs(tim_terms("chain:5", J, g), 5, beta)
    for name, value in exact_observables(5, J, g, beta).items():
        assert value == pytest.approx(expectation(rho, name), abs=1e-10)


@pytest.mark.parametrize(("n", "J", "g"), [(60, 1, 0.5), (51, -1, 0.2)])
def test_a_long_ordered_chain_keeps_both_branches_of_its_cat_state(n, J, g):
    moments = prepare(lattice=f"chain:{n}", J=J, g=g).pair_moments()
    truth = free_fermion_rows(n, J, g, np.inf)
    np.testing.assert_allclose(pauli.PairTable(n).pick(moments), truth, atol=1e-5)


@pytest.mark.parametrize(("J", "beta"), [(-1, 1), (1, np.inf)])
def test_50_sites_agree_with_free_fermions(J, beta):
    state = prepare(lattice="chain:50", J=J, g=1, beta=beta)
    table, truth = pauli.PairTable(50), free_fermion_rows(50, J, 1, beta)
    np.testing.assert_allclose(table.pick(state.pair_moments()), truth, atol=1e-5)
    count = 100_000
    shots = state.measure(TETRAHEDRAL, count, np.random.default_rng(1))
    duals = np.c_[TETRAHEDRAL.duals[shots, 1:].reshape(count, -1), np.ones(count)]
    means, squares = table.pick(duals.T @ duals) / count, table.pick(duals.T**2 @ duals**2) / count
    z = (means - truth) / np.sqrt((squares - means**2) / count)
    assert np.abs(z).max() < 5
    assert z.std() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("n", "J", "g", "beta"),
    [
        (20, -1, 1, 0),
        (20, 1e3, -7e2, 2e-3),
        (20, -1, 1, 12),
        (20, -1, 0.7, 1000),
        (200, 1, 1.5, 0.3),
        (15, RNG.normal(size=14).tolist(), RNG.normal(size=15).tolist(), 3),
        (21, RNG.normal(size=20).tolist(), RNG.normal(size=21).tolist(), np.inf),
        (18, 1e-6, 2e-6, np.inf),
    ],
)
def test_chains_at_any_temperature_scale_and_disorder(n, J, g, beta):
    state = prepare(lattice=f"chain:{n}", J=J, g=g, beta=beta)
    rows = pauli.PairTable(n).pick(state.pair_moments())
    np.testing.assert_allclose(rows, free_fermion_rows(n, J, g, beta), atol=5e-5)


@pytest.mark.parametrize(
    ("n", "J", "g", "parity"),
    [(31, -1, 0.3, -1), (31, 1, -0.3, 1), (30, 1, 0.3, 1), (31, -1, 0, -1), (13, -1, 0.01, -1)],
)
def test_ordered_ground_states_keep_the_spin_flip_symmetry(n, J, g, parity):
    state = prepare(lattice=f"chain:{n}", J=J, g=g)
    assert state.diagnostics["sector"] == f"product X = {parity:+}"
    assert state.expect({tuple((site, 0) for site in range(n)): 1}) == pytest.approx(parity)
    rows = pauli.PairTable(n).pick(state.pair_moments())
    np.testing.assert_allclose(rows, free_fermion_rows(n, J, g or 1e-6), atol=1e-5)


def test_uncoupled_parts_are_uncorrelated():
    state = prepare(lattice="chain:40", J=[-1] * 19 + [0] + [-1] * 19, g=0.1)
    assert state.expect(pauli.parse("Z19 Z20", 40)) == pytest.approx(0, abs=1e-6)
    assert state.expect(pauli.parse("Z0 Z19", 40)) > 0.98


def test_pauli_terms_find_the_symmetric_ground_state_too():
    state = prepare(kind="pauli", terms=tim_terms("chain:17", -1, 0.5))
    rows = pauli.PairTable(17).pick(state.pair_moments())
    np.testing.assert_allclose(rows, free_fermion_rows(17, -1, 0.5), atol=1e-5)
    assert state.diagnostics["sector"] == "product X = -1"


def test_dmrg_finds_the_filling_of_an_xx_chain_in_a_field():
    n, field = 18, 1.3
    terms = {f"{a}{i} {a}{i + 1}": 1 for i in range(n - 1) for a in "XY"}
    state = prepare(kind="pauli", terms=terms | {f"Z{site}": field for site in range(n)})
    modes = 2 * np.cos(np.pi * np.arange(1, n + 1) / (n + 1)) + field
    assert state.diagnostics["energy"] == pytest.approx(-np.abs(modes).sum(), abs=1e-8)


@pytest.mark.parametrize(("lattice", "J"), [("grid:4x3", -1), ("ring:11", 1), ("torus:3x3", 1)])
def test_dmrg_on_other_lattices_agrees_with_lanczos(lattice, J):
    state = prepare(lattice=lattice, J=J, g=1.2, method="mps")
    n = state.n_sites
    energy, vector = eigsh(operator(tim_terms(lattice, J, 1.2), n), 1, which="SA", rng=0)
    assert state.diagnostics["energy"] == pytest.approx(energy[0], abs=1e-7)
    truth = states.given(vector).pair_moments()
    np.testing.assert_allclose(state.pair_moments(), truth, atol=1e-5)


@pytest.mark.parametrize(
    ("lattice", "J", "total", "degenerate"),
    [
        ("grid:3x3", 1, 1, False),
        ("chain:6", 1, 0, False),
        ("ring:9", 1, 1, True),
        ("ring:5", -1, 5, False),
    ],
)
def test_the_member_of_a_heisenberg_multiplet_is_chosen_and_recorded(lattice, J, total, degenerate):
    state = prepare(kind="heisenberg", lattice=lattice, J=J)
    terms = {f"{a}{i} {a}{j}": J for i, j in Lattice.parse(lattice).edges for a in "XYZ"}
    lowest = np.linalg.eigvalsh(operator(terms, state.n_sites).toarray())[0]
    assert state.diagnostics["energy"] == pytest.approx(lowest)
    assert int(state.diagnostics["sector"].removeprefix("sum Z = ")) == total
    assert state.diagnostics["degenerate"] == degenerate
    spins = 1 - 2 * state.measure(Z_BASIS, 1000, np.random.default_rng(2)).astype(int)
    assert set(spins.sum(axis=1)) == {total}


def test_5x5_heisenberg_agrees_with_exact_diagonalisation(shared_data):
    exact = json.loads((shared_data / "heisenberg_5x5" / "exact.json").read_text())
    state = prepare(kind="heisenberg", lattice="grid:5x5")
    error = 1 - state.diagnostics["energy"] / exact["energy"]
    assert 0 < error < 5e-4
    assert state.diagnostics["relative_energy_error"] == pytest.approx(error, rel=0.5)
    moments = state.pair_moments()
    assert moments[-1, 2::3].sum() == pytest.approx(1, abs=1e-4)
    assert np.abs(moments[2::3, 2::3] - exact["ZZ"]).max() < 0.01
    assert np.abs(moments[:-1:3, :-1:3] - exact["XX"]).max() < 0.01


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"kind": "heisenberg", "lattice": "grid:5x4", "max_bond": 8}, "Raise max_bond"),
        ({"lattice": "chain:30", "beta": 5, "max_bond": 8}, "Raise max_bond"),
        ({"lattice": "chain:30", "J": [-1] * 14 + [1e-13] + [-1] * 14, "g": 0.1}, "cannot tell"),
    ],
)
def test_a_state_that_is_not_good_enough_is_an_error(state, message):
    with pytest.raises(TomographyError, match=message):
        prepare(**state)


def test_preparing_twice_gives_the_same_state():
    first, second = (prepare(lattice="ring:17", J=1, g=0).pair_moments() for _ in range(2))
    np.testing.assert_allclose(first, second, atol=1e-9)


def z_basis_distribution(terms, n, beta):
    """Diagonalised in the two spin-flip sectors, which is four times as quick."""
    matrix, half = operator(terms, n).toarray().real, 2 ** (n - 1)
    chances = np.zeros(half)
    for sign in 1, -1:
        energies, vectors = np.linalg.eigh(
            matrix[:half, :half] + sign * matrix[:half, : half - 1 : -1]
        )
        chances += vectors**2 @ np.exp(-beta * energies)
    return np.r_[chances, chances[::-1]] / (2 * chances.sum())


@pytest.mark.parametrize(
    ("lattice", "J", "g", "beta"),
    [
        ("ring:12", -1, 1, 2),
        ("grid:3x4", -1, 2, 1),
        ("grid:2x3", [1, -0.5, -1.2, -0.7, 0, 0.9, 0.6], [0.5, -1, 0, 0.8, 1.5, 0.3], 1.2),
        ("complete:4", 1, 0.8, 0.8),
        ("chain:3", -1, 1, 0),
    ],
)
def test_monte_carlo_agrees_with_exact_diagonalisation(lattice, J, g, beta):
    state = prepare(Z_BASIS, lattice=lattice, J=J, g=g, beta=beta, method="monte-carlo")
    n = state.n_sites
    chances = z_basis_distribution(tim_terms(lattice, J, g), n, beta)
    shots = state.measure(Z_BASIS, 100_000, np.random.default_rng(3))
    assert chi_square_p(shots, chances.reshape((2,) * n)) > 1e-4

    spins = 1 - 2 * np.indices((2,) * n).reshape(n, -1)
    miss = np.abs(state.pair_moments()[2::3, 2::3] - spins * chances @ spins.T).max()
    assert miss < 4 * state.diagnostics["reference_error"] + 1e-12 < 4e-3

    measured = 1 - 2.0 * shots
    for series in measured.sum(axis=1) ** 2, (measured[:, 1:] * measured[:, :-1]).sum(axis=1):
        assert np.corrcoef(series[1:], series[:-1])[0, 1] < 0.035


def test_a_monte_carlo_state_knows_only_the_z_basis(tmp_path):
    state = prepare(Z_BASIS, lattice="ring:13", beta=0.3)
    write_record(tmp_path / "state.zarr", state.to_record())
    state = states.from_record(read_record(tmp_path / "state.zarr"))
    known = ~np.isnan(pauli.PairTable(13).pick(state.pair_moments()))
    assert known.tolist() == [all(a == 2 for _, a in s) for s in pauli.PairTable(13).strings]
    assert state.expect(pauli.parse("Z0 Z1 + X0", 13)) is None
    with pytest.raises(InputError, match="computational basis only"):
        state.measure(TETRAHEDRAL, 10, np.random.default_rng(0))

    noisy = POVM([np.diag([0.9, 0.2]), np.diag([0.1, 0.8])])
    spins = 1 - 2.0 * state.measure(noisy, 50_000, np.random.default_rng(4))
    expected = 0.1**2 + 0.7**2 * (state.expect(pauli.parse("1 + Z0 Z1 + Z5", 13)) - 1)
    assert spins.mean() == pytest.approx(0.1, abs=0.01)
    assert np.mean(spins * np.roll(spins, 1, axis=1)) == pytest.approx(expected, abs=0.01)


def test_monte_carlo_that_does_not_mix_is_an_error():
    with pytest.raises(TomographyError, match="still correlated"):
        prepare(Z_BASIS, lattice="torus:3x3", J=1, g=0, beta=3, method="monte-carlo")
