"""POVMs, Pauli strings, lattices and direct estimates."""

from itertools import product

import dense_truth
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import shortest_path

import ebm_tasks as et
from ebm_tasks import pauli

SEEDS = st.integers(0, 2**32)
PAULIS = np.array(list(dense_truth.PAULIS.values()))
TETRAHEDRAL = et.POVM.named("tetrahedral")


def random_effects(rng, count):
    roots = rng.normal(size=(count, 2, 2)) + 1j * rng.normal(size=(count, 2, 2))
    parts = roots @ roots.conj().mT
    whiten = np.linalg.inv(np.linalg.cholesky(parts.sum(axis=0)))
    return whiten @ parts @ whiten.conj().T


def exact_shots(rho, povm):
    chances = dense_truth.distribution(rho, povm.effects)
    return et.Shots.exact(chances, povm, et.Lattice.parse("chain", chances.ndim))


def test_named_povms_are_the_papers():
    phases = np.sqrt(2) * np.exp(2j * np.pi * np.arange(3) / 3)
    tripod = [np.array([[1, phase.conjugate()], [phase, 2]]) / 6 for phase in phases]
    assert_allclose(TETRAHEDRAL.effects, [np.diag([0.5, 0]), *tripod], atol=1e-15)
    assert_allclose(et.POVM.named(" Computational").effects, [np.diag([1, 0]), np.diag([0, 1])])
    six = et.POVM.named("pauli")
    for (letter, sign), effect in zip(six.labels, six.effects, strict=True):
        assert_allclose(
            6 * effect, np.eye(2) + int(f"{sign}1") * np.array(dense_truth.PAULIS[letter])
        )
    for povm, scale in (TETRAHEDRAL, 6), (six, 9):
        duals = scale * povm.effects - np.eye(2)
        assert_allclose(povm.duals, np.einsum("aij,pji->ap", duals, PAULIS), atol=1e-12)


def test_the_rotation_follows_the_seed_and_keeps_the_tetrahedron():
    first, again, other = (et.POVM.named("rotated-tetrahedral", seed) for seed in (1, 1, 2))
    assert (first.effects == again.effects).all()
    assert not np.allclose(first.effects, other.effects)
    assert_allclose(first.directions @ first.directions.T, (4 * np.eye(4) - 1) / 3)


@given(SEEDS, st.integers(4, 32))
def test_the_duals_of_any_effects_recover_any_state(seed, count):
    povm = et.POVM(random_effects(np.random.default_rng(seed), count))
    rho = dense_truth.gibbs(dense_truth.random_terms(2, 1, seed), 2, 0.5)
    assert_allclose(exact_shots(rho, povm).reduced_state([0, 1], physical=False), rho, atol=1e-8)


def test_what_a_povm_cannot_see_is_refused():
    z_shots = et.Shots([[0, 1], [0, 0]], "computational")
    assert z_shots.expect("Z0 - 2 Z1").value == pytest.approx(1)
    for question in ("X0", "Z0 Y1", "Z0 + X1"):
        with pytest.raises(et.InputError, match=r"do not determine [XY], only Z"):
            z_shots.expect(question)
    with pytest.raises(et.InputError, match="need X, Y and Z"):
        z_shots.reduced_state([0])
    flat = et.POVM(et.POVM.named("pauli").effects[:4] * 1.5)
    rho = dense_truth.gibbs(dense_truth.random_terms(2, 1, 0), 2, 0.5)
    truth = dense_truth.expectation(rho, "X0 Z1")
    assert exact_shots(rho, flat).expect("X0 Z1").value == pytest.approx(truth)
    with pytest.raises(et.InputError, match="only X and Z"):
        exact_shots(rho, flat).expect("Y0")


@pytest.mark.parametrize(
    ("effects", "cause"),
    [
        (TETRAHEDRAL.effects[:3], "not to the identity"),
        (np.eye(2), "shape"),
        ([np.diag([2, 0]), np.diag([-1, 1])], "Effect 1"),
        ([[[0.5, 0.1], [0, 0.5]], [[0.5, -0.1], [0, 0.5]]], "Hermitian"),
        ([np.eye(2), np.zeros((2, 2))], "not zero"),
        (np.full((2, 2, 2), np.nan), "finite"),
    ],
)
def test_bad_effects(effects, cause):
    with pytest.raises(et.InputError, match=cause):
        et.POVM(effects)


STRINGS = st.dictionaries(st.integers(0, 11), st.integers(0, 2), max_size=4).map(
    lambda factors: tuple(sorted(factors.items()))
)


@given(
    st.dictionaries(STRINGS, st.floats(-1e9, 1e9), min_size=1, max_size=4),
    st.sampled_from([" ", "", "*", " * "]),
    st.sampled_from([str.upper, str.lower]),
)
def test_a_written_sum_reads_back(terms, gap, case):
    written = (
        gap.join([f"{weight:+}", *(f"{'XYZ'[axis]}{site}" for site, axis in string[::-1])])
        for string, weight in terms.items()
    )
    assert pauli.parse(case(" ".join(written)), 12) == terms


def test_other_ways_to_write_a_sum():
    truth = {((0, 2), (1, 2)): -1.0, ((2, 0),): 0.5}
    for text in ("0.5X2 \N{MINUS SIGN} Z_0 Z_1", " -z1z0+.25 X2+.25 X2\n", {"Z0 Z1 - .5 X2": -1}):
        assert pauli.parse(text, 3) == truth


@pytest.mark.parametrize(
    ("observable", "cause"),
    [
        *((text, "Cannot read") for text in ("", "ZZ", "Z0 +", "Q1", "Z-1", "Z0 2 Z1", "2j X0")),
        ("Z3", "sites are 0 to 2"),
        ("X1 Z1", "twice"),
        ("1e999 Z0", "finite"),
        *(({"Z0": weight}, "finite real") for weight in (1j, np.nan, "1", None, [1, 2])),
        ({0: 1.0}, "Cannot read"),
    ],
)
def test_bad_observables(observable, cause):
    with pytest.raises(et.InputError, match=cause):
        pauli.parse(observable, 3)


@given(st.integers(1, 6), st.integers(1, 6), st.booleans())
def test_bonds_and_distances_of_planes(rows, columns, periodic):
    lattice = et.Lattice.parse(f"{'Torus' if periodic else 'grid'}: {rows}x{columns}")
    places = np.array(list(product(range(rows), range(columns))))
    gaps = np.abs(places[:, None] - places)
    distances = (np.minimum(gaps, (rows, columns) - gaps) if periodic else gaps).sum(axis=2)
    assert (lattice.distances == distances).all()
    assert np.argwhere(np.triu(distances == 1)).tolist() == list(map(list, lattice.edges))
    assert et.Lattice.from_record(lattice.to_record()) == lattice


@given(st.lists(st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True), min_size=1))
def test_distances_on_any_graph(edges):
    bonds = np.zeros((9, 9))
    bonds[tuple(np.transpose(edges))] = 1
    truth = shortest_path(bonds, directed=False).clip(max=9)
    assert (et.Lattice.from_edges(edges, 9).distances == truth).all()


@pytest.mark.parametrize("name", ["chain:6", "ring:6", "grid:2x3", "torus:3x4"])
def test_a_file_of_edges_is_recognised(name, tmp_path):
    lattice = et.Lattice.parse(name)
    lines = [f"{high};{low}  # a bond" for low, high in lattice.edges[::-1]]
    (tmp_path / "Bonds.csv").write_text("\r\n".join(["from;to", "", *lines]), encoding="utf-8-sig")
    assert et.Lattice.parse(f"edges:{tmp_path / 'Bonds.csv'}") == lattice


def test_bad_lattices(tmp_path):
    for name, n_sites, cause in [
        ("hexagon", 6, "Unknown lattice"),
        ("chain", None, "needs a size"),
        ("grid:2x3", 5, "has 6 sites"),
        ("chain:0", None, "1 to 256"),
        ("complete:99999999", None, "1 to 256"),
        (f"edges:{tmp_path / 'absent'}", 3, "Cannot read"),
    ]:
        with pytest.raises(et.InputError, match=cause):
            et.Lattice.parse(name, n_sites)
    for text, cause in [("0 1\n1 1", "line 2"), ("0 1\n1 3", "0 to 2"), ("\n", "no edges")]:
        (tmp_path / "edges").write_text(text)
        with pytest.raises(et.InputError, match=cause):
            et.Lattice.parse(f"edges:{tmp_path / 'edges'}", 3)


def test_the_table_holds_each_direct_estimate_in_order():
    assert list(map(pauli.name_of, pauli.PairTable(3, [2]).strings)) == [
        *("Z0", "Z1", "Z2", "Z0 Z1", "Z0 Z2", "Z1 Z2")
    ]
    rho, table = dense_truth.gibbs(dense_truth.random_terms(3, 2, 1), 3, 0.5), pauli.PairTable(3)
    names = list(map(pauli.name_of, table.strings))
    assert len(set(names)) == 9 + 27
    exact = exact_shots(rho, TETRAHEDRAL).pair_table()
    assert_allclose(exact.values, [dense_truth.expectation(rho, name) for name in names])
    assert not exact.errors.any()
    shots = et.simulate(rho, shots=500)
    direct, singly = shots.pair_table(), list(map(shots.expect, names))
    assert_allclose(direct.values, [estimate.value for estimate in singly], atol=1e-12)
    assert_allclose(direct.errors, [estimate.error for estimate in singly])


@pytest.mark.parametrize("copies", [1, 5])
def test_errors_match_the_scatter_of_repeated_experiments(copies):
    rho = dense_truth.gibbs(dense_truth.random_terms(3, 2, 2), 3, 0.5)
    source, rng = exact_shots(rho, TETRAHEDRAL), np.random.default_rng(0)
    terms, table = {"X0 Y1 Z2": 0.5, "Z0": -2, "Y1 Y2": 1}, pauli.PairTable(3)
    truth = sum(weight * dense_truth.expectation(rho, name) for name, weight in terms.items())
    rows = [dense_truth.expectation(rho, pauli.name_of(string)) for string in table.strings]
    groups, z, table_z = None if copies == 1 else np.arange(400).repeat(copies), [], []
    for experiment in range(400):
        shots = et.Shots(source.resample(400, rng).repeat(copies, 0), TETRAHEDRAL, groups=groups)
        estimate = shots.expect(terms)
        z.append((estimate.value - truth) / estimate.error)
        if experiment < 40:
            direct = shots.pair_table()
            table_z.append((direct.values - rows) / direct.errors)
    for scores in (z, table_z):
        assert abs(np.mean(scores)) < 0.15
        assert np.std(scores) == pytest.approx(1, abs=0.12)


@settings(max_examples=12)
@given(SEEDS, st.permutations(range(4)), st.integers(1, 4))
def test_direct_reduced_states_in_any_site_order(seed, order, size):
    rho = dense_truth.gibbs(dense_truth.random_terms(4, 1, seed), 4, 0.5)
    found = exact_shots(rho, TETRAHEDRAL).reduced_state(order[:size])
    assert_allclose(found, dense_truth.reduced(rho, order[:size]), atol=1e-10)


def test_the_physical_state_is_a_state_and_no_farther_from_the_truth():
    rho = dense_truth.gibbs(dense_truth.random_terms(3, 2, 3), 3, np.inf)
    shots = et.simulate(rho, shots=200)
    raw, physical = (shots.reduced_state([0, 1, 2], flag) for flag in (False, True))
    assert np.linalg.eigvalsh(raw).min() < -0.01
    assert np.linalg.eigvalsh(physical).min() > -1e-12
    assert np.trace(physical) == pytest.approx(1)
    assert np.linalg.norm(physical - rho) < np.linalg.norm(raw - rho)
