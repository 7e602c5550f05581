import subprocess
import sys

import net_truth
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

import ebm_tasks as et
from ebm_tasks.kernels import products, vector_math
from ebm_tasks.kernels.engines import engine_for
from ebm_tasks.kernels.exponentials import swish
from ebm_tasks.kernels.lanes import BLOCK, LANES
from ebm_tasks.kernels.transposing import take_rows

DEVICES = ["cpu", "cpu:0", *["cuda"] * torch.cuda.is_available()]
SEEDS = st.integers(0, 2**32)
f32 = np.float32


def normal(rng, *shape):
    return rng.normal(size=shape).astype(f32)


def test_exp_and_log_are_accurate_to_single_precision():
    for x in np.linspace(-59, 59, 1001, dtype=f32):
        assert vector_math.exp(x) == pytest.approx(
            np.exp(float(x)), rel=4e-7 + 1.5e-7 * abs(float(x))
        )
    for x in np.append(np.geomspace(1e-30, 1e30, 501), np.linspace(0.5, 2, 501)).astype(f32):
        assert vector_math.log(x) == pytest.approx(np.log(float(x)), rel=3e-7, abs=2e-7)
    assert 0 < vector_math.exp(f32(-1e30)) < 1e-25
    assert 1e25 < vector_math.exp(f32(1e30)) < np.inf


@pytest.mark.parametrize("rows", [1, 2, 25])
@pytest.mark.parametrize("scale", [1e-3, 1, 10, 1e3, 1e7])
def test_swish_and_its_slope(rows, scale):
    z = normal(np.random.default_rng(rows), rows, BLOCK) * f32(scale)
    alone, values, slopes, gate = z.copy(), z.copy(), np.empty_like(z), expit(z.astype(float))
    swish(alone, slopes[:0])
    swish(values, slopes)
    assert_allclose([alone, values], [z * gate] * 2, rtol=2e-6, atol=1e-9)
    assert_allclose(slopes, gate * (1 + z * (1 - gate)), atol=5e-6)


@given(SEEDS, st.integers(2, 32), st.integers(1, 150), st.sampled_from([1, 300]))
def test_draw_inverts_the_cumulative_distribution(seed, outcomes, walkers, scale):
    rng = np.random.default_rng(seed)
    energies, uniforms = normal(rng, outcomes, walkers) * f32(scale), rng.random(walkers, f32)
    energies[0, 0] = -np.inf
    probabilities, drawn = np.empty_like(energies), np.empty(walkers, np.uint8)
    vector_math.draw(energies, uniforms, probabilities, drawn)
    truth = softmax(energies.astype(float), axis=0)
    assert_allclose(probabilities, truth, atol=1e-6)
    assert (drawn == (uniforms >= truth.cumsum(axis=0)).sum(axis=0)).all()


@given(SEEDS, st.integers(1, 70), st.integers(1, 200))
def test_a_block_of_shots_is_taken_site_by_site(seed, n_sites, count):
    rng = np.random.default_rng(seed)
    outcomes, rows = rng.integers(256, size=(90, n_sites), dtype="u1"), rng.integers(90, size=count)
    out = np.full((n_sites + 1, BLOCK), 7, np.uint8)
    take_rows(outcomes, rows, out[:-1])
    assert (out[:-1] == outcomes[rows.take(range(BLOCK), mode="clip")].T).all()
    assert (out[-1] == 7).all()


@given(SEEDS, st.integers(1, 40), st.integers(0, 40), st.integers(1, 3))
def test_products_of_any_size(seed, rows, inner, blocks):
    rng, block = np.random.default_rng(seed), BLOCK
    a, b, bias = normal(rng, rows, inner), normal(rng, inner, blocks * block), normal(rng, rows)
    out = np.full((rows + 1, b.shape[1]), 7, f32)
    picks = rng.permutation(inner)
    products.multiply(a, b, out[:-1], bias, picks)
    assert_allclose(out[:-1], a @ b[picks] + bias[:, None], atol=2e-5)
    products.multiply(np.asfortranarray(a), b, out[:-1], None, None)
    assert_allclose(out[:-1], a @ b, atol=2e-5)
    assert (out[-1] == 7).all()
    left, right = normal(rng, rows, block), normal(rng, inner, block)
    sums = np.ones((rows, inner * LANES), f32)
    products.add_outer_sums(left, right, sums, picks)
    totals = sums.reshape(rows, inner, LANES).sum(axis=2)
    assert_allclose(totals, left @ right[picks].T + LANES, atol=5e-5)


@st.composite
def nets(draw):
    """A net, its weights, a (site, walker) state and a source of random numbers."""
    rng, sites = np.random.default_rng(draw(SEEDS)), draw(st.integers(1, 6))
    povm = et.POVM.named(draw(st.sampled_from(["computational", "tetrahedral", "pauli"])))
    inputs = [draw(st.integers(0, most)) for most in (4, 3, 2)]
    hidden = draw(st.lists(st.integers(1, 26), min_size=1, max_size=3))
    net, weights = net_truth.random_net(rng, sites, povm, draw(st.booleans()), *inputs, hidden)
    walkers = draw(st.sampled_from([1, 3, 63, 64, 65, 150]))
    return net, weights, rng.integers(len(povm), size=(sites, walkers), dtype=np.uint8), rng


def assert_same_energies(found, truth):
    """Small probabilities of the Bloch head are differences, and so exact in absolute terms."""
    assert_allclose(np.exp(found), np.exp(truth), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@given(nets())
def test_energies_and_sweeps(device, case):
    net, weights, state, rng = case
    engine = engine_for(net, device)
    placed = engine.put(weights)
    for _ in range(2):  # The second sweep of a GPU replays the first.
        before, uniforms = state.copy(), rng.random(state.shape, f32)
        probabilities = engine.sweep(placed, state, uniforms)
        for site, own in enumerate(weights):
            truth = net_truth.energies(net, own, site, before)
            assert_same_energies(engine.energies(placed, site, before), truth)
            chances = softmax(truth, axis=0)
            assert_allclose(probabilities[site], chances, atol=1e-5)
            upper, chosen = chances.cumsum(axis=0), (state[site], np.arange(state.shape[1]))
            assert (uniforms[site] <= upper[chosen] + 1e-5).all()
            assert (uniforms[site] >= (upper - chances)[chosen] - 1e-5).all()
            before[site] = state[site]


def true_losses(net, weights, sites, state, screening):
    total = 0
    for site in sites:
        energies = net_truth.energies(net, weights, site, state)
        own = energies[state[site], np.arange(state.shape[1])]
        total += np.exp(energies.mean(0) - own) if screening else logsumexp(energies, 0) - own
    return total


@pytest.mark.parametrize("screening", [False, True])
@settings(max_examples=25)
@given(nets())
def test_losses_and_gradients_agree_with_differences_and_across_engines(screening, case):
    net, weights, state, rng = case
    weights, (n, count) = weights[:2] / 2, state.shape
    sites = np.array([rng.permutation(n)[: n // 2 + 1] for _ in weights])
    mass, rows = rng.random(count, f32), rng.permutation(count)[: count - count // 9]

    def truth(weights):
        fits = zip(weights, sites, strict=True)
        return np.array([true_losses(net, *fit, state[:, rows], screening) for fit in fits])

    step = rng.normal(size=weights.shape) * 1e-6
    slope = (truth(weights + step) - truth(weights - step)) @ mass[rows] / 2
    gradients = []
    for device in DEVICES:
        engine = engine_for(net, device)
        problem = [engine.put(a) for a in (weights, sites, state.T.copy(), rows, mass[rows])]
        losses, gradient = map(engine.get, engine.gradient(*problem, screening))
        assert_allclose(losses, truth(weights), rtol=1e-4)
        assert_allclose(engine.get(engine.losses(*problem[:-1], screening)), losses, rtol=1e-5)
        size = np.abs(gradient).max()
        assert_allclose((gradient * step).sum(axis=1), slope, rtol=1e-3, atol=1e-9 * size)
        gradients.append(gradient)
        assert_allclose(gradient, gradients[0], atol=2e-4 * size)


def test_a_missing_gpu_is_a_clear_error():
    shots = et.Shots(np.random.default_rng(0).integers(4, size=(200, 2)), "tetrahedral")
    for device in ("cuda:99", "gpu"):
        with pytest.raises(et.InputError, match=f"device '{device}' is not available"):
            et.learn(shots, device=device)


def test_kernels_run_on_a_bare_node():
    script = """
import importlib, pkgutil, sys
import numba, numpy, scipy.linalg, torch
before = set(sys.modules)
import ebm_tasks.kernels as kernels
for module in pkgutil.iter_modules(kernels.__path__):
    importlib.import_module(f"ebm_tasks.kernels.{module.name}")
print(*set(sys.modules) - before)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    allowed = {*sys.stdlib_module_names, "numba", "llvmlite", "numpy", "scipy", "torch"}
    others = {m for m in loaded if m.split(".")[0] not in allowed and ".kernels" not in m}
    assert "ebm_tasks.kernels.net_torch" in loaded
    assert others == {"ebm_tasks", "ebm_tasks.errors"}
