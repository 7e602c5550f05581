"""The sampler and its estimates against enumeration, on conditionals that contradict each other."""

from functools import reduce
from itertools import combinations, product

import net_truth
import numpy as np
import pytest
from dense_truth import chi_square_p
from scipy import stats

import ebm_tasks as et
from ebm_tasks.energies.nets import NetEnergy
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.families import Fitted
from ebm_tasks.record import Record
from ebm_tasks.sampling import chains
from ebm_tasks.sampling.diagnostics import mixing
from ebm_tasks.specs.models import SamplingSpec

CASES = [("tetrahedral", True, 4), ("pauli", False, 4), ("computational", False, 7)]


def contradictory(povm_name, born, n):
    """The energy, shots far from it to start from, and its distribution in both sweep orders."""
    rng, povm = np.random.default_rng(n), et.POVM.named(povm_name)
    net, weights = net_truth.random_net(rng, n, povm, born, slots=3)
    weights *= 1.5
    energy = NetEnergy(Record({}, net._asdict() | {"weights": weights}), "cpu")
    start = et.Shots(rng.integers(len(povm), size=(1000, n)), povm)
    orders = range(n), range(n)[::-1]
    return energy, start, *(net_truth.stationary(net, weights, order) for order in orders)


def draws_of(records, energy, shots):
    fitted = Fitted(shots.to_record() | Record({"family": {"family": "neural"}}))
    fitted.model = energy
    return Draws(chains.join(records), fitted)


def strings_of(size, shots):
    axes = shots.povm.visible_axes
    for sites in combinations(range(shots.n_sites), size):
        yield from (tuple(zip(sites, a, strict=True)) for a in product(axes, repeat=size))


def mean_under(chances, povm, string):
    factors = [povm.duals[:, dict(string).get(site, -1) + 1] for site in range(chances.ndim)]
    return float((chances * reduce(np.multiply.outer, factors)).sum())


@pytest.mark.parametrize("case", CASES)
def test_draws_pass_a_chi_square_test(case):
    energy, start, truth, backwards = contradictory(*case)
    spec = SamplingSpec(walkers=65_536, burn_in=20)
    (independent,) = chains.draw_shots(energy, start, spec, np.random.default_rng(1), 1)
    assert chi_square_p(independent, truth) > 1e-3
    assert chi_square_p(independent, backwards) < 1e-9


@pytest.mark.parametrize("case", CASES)
def test_estimates_are_unbiased_and_their_errors_true(case):
    energy, start, truth, backwards = contradictory(*case)
    spec = SamplingSpec(walkers=256, sweeps=16, burn_in=20)
    records = [chains.run_chain(energy, start, spec, np.random.default_rng(s)) for s in range(12)]
    draws = draws_of(records, energy, start)
    for size in (1, 2, 3):
        strings = list(strings_of(size, start))
        found = [draws.expect({string: 1.0}) for string in strings]
        values, errors = np.array([(e.value, e.chain_variance**0.5) for e in found]).T
        z, z_backwards = (
            (values - [mean_under(chances, start.povm, s) for s in strings]) / errors
            for chances in (truth, backwards)
        )
        # Strings share their draws, so they are given a third of their degrees of freedom.
        low, high = stats.chi2.interval(0.998, len(z) / 3)
        assert low < np.square(z).sum() / 3 < high
        assert np.abs(z).max() < 4
        assert size == 1 or np.abs(z_backwards).max() > 8


def test_a_sum_is_the_sum_of_its_strings():
    energy, start, *_ = contradictory(*CASES[0])
    record = chains.run_chain(energy, start, SamplingSpec(sweeps=8), np.random.default_rng(0))
    draws = draws_of([record], energy, start)
    strings = [s for size in (1, 2, 3, 4) for s in list(strings_of(size, start))[::11]]
    terms = dict(zip(strings, np.linspace(-1, 2, len(strings)), strict=True))
    parts = sum(weight * draws.expect({s: 1.0}).value for s, weight in terms.items())
    assert draws.expect(terms | {(): 3.0}).value == pytest.approx(3 + parts)


def test_expect_agrees_with_sample():
    # Separate nets fitted to few shots disagree with each other, and with the state.
    shots = et.simulate({"lattice": "chain:4", "g": 0.8}, shots=500)
    model = et.learn(shots, family="neural", held_out=0, epochs=30, sampling={"sweeps": 48})
    drawn, z = model.sample(200_000, seed=1), []
    for size in (1, 2, 3):
        for string in list(strings_of(size, shots))[::2]:
            own = model._answers.draws.expect({string: 1.0})
            sampled = drawn.direct({string: 1.0})
            z.append((own.value - sampled.value) / np.hypot(own.chain_variance**0.5, sampled.error))
    assert 0.6 < np.mean(np.square(z)) < 1.5
    assert np.abs(z).max() < 4
    assert model.row("X0 Y1 Z3")["model"] == pytest.approx(drawn.expect("X0 Y1 Z3").value, abs=0.05)


def flipping(chance, rng, sweeps=64):
    """(chain, sweep, site, walker) draws of six aligned spins that turn over with this chance."""
    flips = rng.random((4, sweeps, 1, 64)) < chance
    flips[:, 0] = rng.random((4, 1, 64)) < 0.5
    return ((flips.cumsum(axis=1) + (rng.random((4, sweeps, 6, 64)) < 0.05)) % 2).astype(np.uint8)


def test_diagnostics_flag_stuck_chains():
    rng = np.random.default_rng(0)
    shots = et.Shots(flipping(0.5, rng).swapaxes(2, 3).reshape(-1, 6), "computational")
    free = mixing(flipping(0.5, rng), shots)
    assert free["mixed"]
    assert free["effective_sample_size"] > 0.8 * free["draws"]
    frozen = flipping(0, rng)[:, :1].repeat(64, axis=1)
    for draws in (flipping(0, rng), flipping(0.005, rng), frozen):
        stuck = mixing(draws, shots)
        assert not stuck["mixed"]
        assert stuck["effective_sample_size"] < 0.05 * stuck["draws"]
    # A two-state chain that turns over with chance p has p / (1 - p) effective draws a draw.
    slow = mixing(flipping(0.1, rng, 512), shots)
    assert slow["effective_sample_size"] / slow["draws"] == pytest.approx(1 / 9, rel=0.2)
