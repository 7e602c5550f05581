"""The classical Ising model and its thermodynamic observables, against enumeration."""

import numpy as np
import pytest
from scipy.stats import chisquare

from ebm_tasks import magnetism, states
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots
from ebm_tasks.specs.states import GhzSpec, IsingSpec, TimSpec
from ebm_tasks.states.transfer import Transfer

BITS = POVM.named("computational")
NAMES = ["magnetisation", "energy per site", "susceptibility", "specific heat"]


def ising(lattice, temperature):
    spec = IsingSpec(kind="ising", lattice=lattice, temperature=temperature)
    return spec, states.from_record(states.prepare(spec, BITS).to_record())


def enumerated(lattice, temperature):
    """Every configuration's spins and chance, and the value of each of NAMES."""
    n = lattice.n_sites
    spins = 1 - 2 * (np.arange(2**n)[:, None] >> np.arange(n)[::-1] & 1)
    energy = -sum((spins[:, a] * spins[:, b] for a, b in lattice.edges), np.zeros(2**n))
    chances = np.exp((energy.min() - energy) / temperature)
    chances /= chances.sum()
    size = np.abs(spins.sum(axis=1))
    spreads = [np.cov(x, aweights=chances, ddof=0) for x in (size, energy)]
    totals = [chances @ size, chances @ energy, *np.divide(spreads, [temperature, temperature**2])]
    return spins, chances, np.divide(totals, n)


def exact(quantity, state):
    return state.expect(quantity) if isinstance(quantity, dict) else quantity.exact(state)


def direct(quantity, shots):
    return shots.direct(quantity) if isinstance(quantity, dict) else quantity.of(shots)


@pytest.mark.parametrize(
    ("lattice", "temperature"),
    [("grid:3x4", 2.269), ("torus:4x4", 1), ("ring:7", 0.01), ("complete:6", 9), ("chain:1", 1)],
)
def test_exact_answers(lattice, temperature):
    spec, state = ising(lattice, temperature)
    spins, chances, values = enumerated(state.lattice, temperature)
    assert state.probabilities(BITS).ravel() == pytest.approx(chances)
    assert state.correlations == pytest.approx(spins.T * chances @ spins)
    found = [exact(magnetism.resolve(name, state.lattice, spec), state) for name in NAMES]
    assert found == pytest.approx(values, abs=1e-9)
    if state.n_sites > 3:
        four = tuple((site, 2) for site in range(4))
        assert state.expect({four: 1}) == pytest.approx(chances @ spins[:, :4].prod(axis=1))


@pytest.mark.parametrize(("lattice", "povm"), [("torus:3x3", "computational"), ("ring:3", "pauli")])
def test_shots_follow_the_boltzmann_weights(lattice, povm):
    (_, state), povm = ising(lattice, 4.0), POVM.named(povm)
    outcomes = state.measure(povm, 200_000, np.random.default_rng(0))
    chances = state.probabilities(povm)
    seen = np.bincount(np.ravel_multi_index(outcomes.T, chances.shape), minlength=chances.size)
    assert chisquare(seen, chances.ravel() * len(outcomes)).pvalue > 1e-3


def test_the_monte_carlo_reference_meets_the_exact_one(monkeypatch):
    _, known = ising("torus:4x4", 2.269)
    monkeypatch.setattr(Transfer, "fits", lambda lattice: False)
    _, sampled = ising("torus:4x4", 2.269)
    assert sampled.diagnostics["reference"] == "Monte Carlo"
    assert sampled.moments == pytest.approx(known.moments, rel=3e-3)
    assert sampled.correlations == pytest.approx(known.correlations, abs=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_errors_match_the_scatter_of_estimates(name):
    spec, state = ising("grid:4x4", 2.269)
    quantity = magnetism.resolve(name, state.lattice, spec)
    z = []
    for part in np.split(state.measure(BITS, 100_000, np.random.default_rng(1)), 100):
        # Copies of a shot, in one group, tell nothing new.
        shots = Shots(part.repeat(2, 0), BITS, state.lattice, groups=np.arange(2000) // 2)
        estimate = direct(quantity, shots)
        z.append((estimate.value - exact(quantity, state)) / estimate.error)
    assert abs(np.mean(z)) < 0.35
    assert 0.8 < np.std(z) < 1.2


@pytest.mark.parametrize("name", NAMES)
def test_readout_errors_are_undone(name):
    spec, state = ising("grid:2x3", 2.0)
    noisy = POVM([np.diag([0.97, 0.08]), np.diag([0.03, 0.92])])
    quantity = magnetism.resolve(name, state.lattice, spec)
    shots = Shots.exact(state.probabilities(noisy), noisy, state.lattice)
    assert direct(quantity, shots).value == pytest.approx(exact(quantity, state), abs=1e-5)


def test_names_and_refusals():
    chain, ghz = Lattice.parse("chain:4"), GhzSpec(kind="ghz", n=4)
    assert magnetism.resolve("Z0 Z1", chain, None) is None
    order = magnetism.resolve(" Magnetization", chain, ghz)
    assert order.exact(states.prepare(ghz, BITS)) == pytest.approx(1)
    assert magnetism.resolve("Specific_heat at T=2.5", chain, None).temperature == 2.5
    for asked, lattice, spec, message in [
        ("susceptibility", chain, None, "temperature"),
        ("energy per site", Lattice.parse("complete:4"), None, "needs bonds"),
        ("specific heat at 1", chain, TimSpec(lattice="chain:4"), "classical"),
    ]:
        with pytest.raises(InputError, match=message):
            magnetism.resolve(asked, lattice, spec)
    with pytest.raises(InputError, match="computational basis"):
        order.of(Shots(np.zeros((2, 4), int), "tetrahedral"))
