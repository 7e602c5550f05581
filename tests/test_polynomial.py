"""The polynomial family against others' fits, planted models and enumeration."""

import math
from itertools import combinations, product

import numpy as np
import pytest
from dense_truth import distribution, gibbs, random_terms
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import softmax

import ebm_tasks as et
from ebm_tasks.kernels import monomials, parities
from ebm_tasks.report import words

PLANTED = {(0,): 0.3, (0, 1): -0.4, (2, 3): 0.5, (0, 2, 4): 0.35, (1, 3, 5): -0.25}
FEW = {"chains": 2, "walkers": 64, "sweeps": 16}


def planted(terms, n, shots=None, seed=0, lattice="complete"):
    bits = np.array(list(product((0, 1), repeat=n)))
    chances = softmax(sum(w * (1 - 2 * bits[:, s]).prod(axis=1) for s, w in terms.items()))
    if shots is None:
        return et.Shots(bits, "computational", lattice, probabilities=chances)
    # Sorted, as histograms are when they are written out.
    counts = np.random.default_rng(seed).multinomial(shots, chances)
    return et.Shots(bits.repeat(counts, axis=0), "computational", lattice)


def fit(shots, **keys):
    return et.learn(shots, family="polynomial", sampling=FEW, **keys)


def column(model, name="value"):
    table = model.couplings()
    sites = (tuple(map(int, text.split())) for text in table["sites"])
    return dict(zip(sites, table[name], strict=True))


def matrix(model):
    """Each spin's own quadratic fit, read off its local energies, with fields on the diagonal."""
    n = model.shots.n_sites
    state = np.ascontiguousarray(np.hstack([np.zeros((n, 1)), np.eye(n)]), np.uint8)
    fields = np.array([np.subtract(*model.energy.energies(site, state)) / 2 for site in range(n)])
    couplings = (fields[:, :1] - fields[:, 1:]) / 2
    return couplings + np.diag(fields[:, 0] - couplings.sum(axis=1))


@pytest.mark.parametrize(("objective", "method"), [("screening", "RISE"), ("likelihood", "RPLE")])
@pytest.mark.parametrize("name", ["a", "b", "c", "mvt"])
def test_reference_matrices(shared_data, name, objective, method):
    folder = shared_data / "screening_reference"
    counts, *spins = np.loadtxt(folder / f"{name}_samples.csv", delimiter=",").T
    shots = et.Shots(np.transpose(spins) < 0, "computational", probabilities=counts)
    scale = math.sqrt(math.log(len(spins) ** 2 / 0.05) / counts.sum())
    penalty = (0.2 if name == "mvt" else 0.4) * scale
    model = fit(shots, objective=objective, penalty=penalty, symmetrise=name != "mvt")
    expected = np.loadtxt(folder / f"{name}_{method}_learned.csv", delimiter=",")
    assert np.abs(matrix(model) - expected).max() < 1e-3


@pytest.mark.parametrize("objective", ["screening", "likelihood"])
def test_planted_three_body_terms_are_recovered(objective):
    model = fit(planted(PLANTED, 6, 100_000), order=3, objective=objective)
    values, errors = column(model), column(model, "error")
    assert list(values) == [s for k in (1, 2, 3) for s in combinations(range(6), k)]
    for sites, value in values.items():
        assert abs(value - PLANTED.get(sites, 0)) < 4 * errors[sites] < 0.03


@settings(max_examples=10)
@given(st.lists(st.floats(-1, 1), min_size=7, max_size=7), st.booleans())
def test_any_energy_is_recovered_from_its_distribution(weights, screening):
    sets = [s for k in (1, 2, 3) for s in combinations(range(3), k)]
    terms = dict(zip(sets, weights, strict=True))
    model = fit(planted(terms, 3), order=9, objective="screening" if screening else "likelihood")
    assert column(model) == pytest.approx(terms, abs=1e-6)
    assert not model.couplings()["error"].any()


def test_all_orders_reproduce_a_thermal_state():
    terms = {f"Z{i} Z{i + 1}": -1 for i in range(4)} | {f"X{i}": 1 for i in range(5)}
    exact = et.simulate({"lattice": "chain:5", "beta": 1}, shots=math.inf)
    truth = distribution(gibbs(terms, 5, 1), exact.povm.effects)
    model = fit(exact, order=5)
    assert np.abs(model.probabilities() - truth).sum() / 2 < 1e-6
    # The probe's closed form is what the solver finds.
    found = column(model)
    strongest = {k: max(v for s, v in found.items() if len(s) == k) for k in range(1, 6)}
    assert et.probe({"lattice": "chain:5", "beta": 1}).strengths == pytest.approx(strongest)


def trine():
    kets = np.array([[math.cos(a), math.sin(a)] for a in np.arange(3) * math.pi / 3])
    return et.POVM(2 / 3 * kets[:, :, None] * kets[:, None])


@pytest.mark.parametrize("objective", ["screening", "likelihood"])
@pytest.mark.parametrize("name", ["computational", "trine", "rotated-tetrahedral", "pauli"])
def test_every_alphabet(name, objective):
    povm = trine() if name == "trine" else et.POVM.named(name, 0)
    truth = distribution(gibbs(random_terms(3, 2, 1), 3, 0.3), povm.effects)
    model = fit(et.Shots.exact(truth, povm, "complete"), order=3, objective=objective)
    state = np.indices(truth.shape, np.uint8).reshape(3, -1)
    conditional = softmax(model.energy.energies(0, state), axis=0)[state[0], range(truth.size)]
    assert conditional == pytest.approx((truth / truth.sum(axis=0)).ravel(), abs=1e-8)
    drawn = model.total_variation(model.shots, draws=20_000)
    assert drawn.distance < max(2 * drawn.floor, 0.02)


@pytest.mark.parametrize("keys", [{"penalty": 0.05}, {"radius": 0.6}, {}])
def test_the_minimum_is_that_of_a_general_solver(keys):
    """On more distinct shots than the solver's sample for the curvature."""
    rng = np.random.default_rng(0)
    spins = rng.choice([1, -1], (30_000, 16))
    spins[:, 0] = np.where(rng.normal(0.3 + spins[:, 1] - spins[:, 2] / 2) > 0, 1, -1)
    products = np.column_stack([spins[:, 0], spins[:, :1] * spins[:, 1:]]).astype(float)
    weights = np.tile(keys.get("penalty", 0) * (np.arange(16) > 0), 2)

    def loss(parts):
        each = np.exp(-products @ (parts[:16] - parts[16:]))
        slope = -each @ products / len(each)
        return each.mean() + weights @ parts, np.r_[slope, -slope] + weights

    ball = {"type": "ineq", "fun": lambda parts: keys.get("radius", 99) - parts.sum()}
    options = {"bounds": [(0, None)] * 32, "constraints": ball, "jac": True, "tol": 1e-13}
    parts = minimize(loss, np.zeros(32), **options).x
    found = matrix(fit(et.Shots(spins < 0, "computational"), symmetrise=False, **keys))[0]
    assert found == pytest.approx(parts[:16] - parts[16:], abs=1e-4)
    assert not keys or np.abs(found[3:]).max() < 1e-12


@pytest.mark.parametrize("radius", [0.5, 3])
def test_entropic_descent_meets_newton(radius):
    shots = planted(PLANTED, 6, 20_000)
    slow, quick = (fit(shots, order=3, radius=radius, solver=s) for s in ("entropic", "newton"))
    assert column(slow) == pytest.approx(column(quick), abs=1e-3)


def test_reach_keeps_the_terms_of_a_neighbourhood():
    terms = {(0, 5): 0.4, (0, 1, 5): 0.3, (2, 4): -0.2}
    found = column(fit(planted(terms, 6, lattice="ring"), order=3, reach=2))
    sets = (s for k in (1, 2, 3) for s in combinations(range(6), k))
    near = [s for s in sets if all(b - a != 3 for a, b in combinations(s, 2))]
    assert found == pytest.approx({s: terms.get(s, 0) for s in near}, abs=1e-7)


@pytest.mark.parametrize("objective", ["screening", "likelihood"])
@pytest.mark.parametrize(
    ("state", "povm", "shots", "zz"),
    [
        ({"kind": "ghz", "n": 16}, "computational", 20_000, 1),
        ({"kind": "ghz", "n": 4}, "computational", math.inf, 1),
        ({"kind": "heisenberg", "lattice": "chain:2"}, "tetrahedral", 20_000, -1),
        ({"kind": "heisenberg", "lattice": "chain:2"}, "pauli", math.inf, -1),
    ],
)
def test_outcomes_that_never_occur(state, povm, shots, zz, objective):
    model = fit(et.simulate(state, povm, shots), objective=objective)
    row = model.row("Z0 Z1")
    assert model.diagnostics["learning"]["converged"]
    assert np.isfinite(model.couplings()[["value", "error"]]).all(axis=None)
    assert abs(row["model"] - zz) < 4 * row["model_error"] + 1e-4


def test_errors_are_the_scatter_of_repeated_experiments():
    terms = {(0,): 0.3, (0, 1): -0.8, (1, 2): 0.5}
    tables = [fit(planted(terms, 3, 3000, seed), seed=seed).couplings() for seed in range(60)]
    scatter = np.std([table["value"] for table in tables], axis=0, ddof=1)
    ratios = scatter / np.mean([table["error"] for table in tables], axis=0)
    assert ratios == pytest.approx(1, abs=0.3)
    assert ratios.mean() == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"order": 3}, f"{3 + 9 * 49 + 27 * math.comb(49, 2):,} coefficients"),
        ({"order": 40, "reach": 30}, r"over [\d,]+ coefficients"),
        ({"solver": "entropic"}, "give model.radius"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(et.InputError, match=message):
        fit(et.Shots(np.zeros((100, 50), int), "tetrahedral", "chain"), **keys)


@pytest.mark.parametrize("keys", [{}, {"solver": "entropic", "radius": 3}])
def test_a_fit_that_stops_early_says_so(keys):
    with pytest.warns(RuntimeWarning, match="did not converge"):
        model = fit(planted(PLANTED, 6, 1000), iterations=1, **keys)
    assert "did not converge" in " ".join(words.warnings(model.diagnostics))


@pytest.mark.parametrize("flips", [0, 2])
def test_a_frozen_spin_does_not_spoil_its_neighbours(flips):
    bits = planted({(0,): 0.8, (0, 1): -0.4, (1, 2): 0.5}, 3, 3000).outcomes
    frozen = np.isin(np.arange(len(bits)), [5, 2990][:flips])
    shots = et.Shots(np.column_stack([bits, frozen]), "computational")
    model = fit(shots)
    seen = np.bincount(shots.outcomes @ [8, 4, 2, 1], minlength=16) / len(shots)
    assert np.abs(model.probabilities().ravel() - seen).sum() / 2 < 0.015
    assert (column(model, "error")[0, 3] == math.inf) == (not flips)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(1, 5000), st.integers(0, 99))
def test_parities_are_the_monomials_of_spins(count, seed):
    rng, basis = np.random.default_rng(seed), np.array([[1.0, -1.0]])
    state = rng.integers(2, size=(6, count), dtype=np.uint8)
    factors = np.array([[-1, -1, -1], [4, -1, -1], [0, 5, -1], [1, 2, 3]])
    for name, size in ("fields", len(factors)), ("moments", count):
        given = basis, factors, state, rng.normal(size=(1, size))
        found, expected = (getattr(module, name)(*given) for module in (parities, monomials))
        np.testing.assert_allclose(found, expected, atol=1e-10)
