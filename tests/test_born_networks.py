"""The tree and the PEPS with random tensors, against enumeration and quimb."""

import numpy as np
import pytest
import quimb.tensor as qtn
import torch
from scipy.stats import chisquare

from ebm_tasks.born import peps, ttn
from ebm_tasks.born.boundary import Boundary
from ebm_tasks.born.boundary_draws import CorrectedDraws
from ebm_tasks.born.exact import Exact
from ebm_tasks.born.pairwise import Pairwise
from ebm_tasks.born.peps_machine import PepsMachine
from ebm_tasks.born.peps_network import Peps
from ebm_tasks.born.tree import Tree
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import PairTable
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record

NOISY = POVM.named("computational").with_readout([0.02, 0.05])
STAR = Lattice.from_edges([(0, 3), (1, 3), (2, 3), (3, 5), (0, 5)], 7)
CASES = [
    *(("ttn", name, bond) for name, bond in [("grid:3x3", 4), ("chain:7", 2), ("torus:2x5", 8)]),
    *(("listed", name, bond) for name, bond in [("torus:3x3", 2), ("grid:2x4", 3)]),
    *(("exact", name, 2) for name in ["grid:3x3", "torus:3x3", "ring:7", "torus:2x4", STAR]),
    *(("boundary", name, 2) for name in ["grid:3x3", "torus:2x4"]),
    ("wired", "torus:3x3", 2),
    ("pairwise", "grid:3x3", 3),
    ("ttn", "chain:1", 2),
    ("listed", "chain:1", 2),
]


def configurations(n):
    return np.indices([2] * n, np.uint8).reshape(n, -1)


def amplitudes(network, entries):
    """quimb's contraction of a PEPS or a tree, with one axis a site."""
    if isinstance(network, Peps):
        parts = zip(network.tensors(torch.tensor(entries)), network.legs, strict=True)
        tensors = [
            (t.reshape(2, *[network.bond] * len(legs)), [f"s{site}", *map(str, legs)])
            for site, (t, legs) in enumerate(parts)
        ]
        n_sites = len(tensors)
    else:
        tensors, n_sites = [], len(network.root.sites)
        for node, t in network.tensors(torch.tensor(entries)).items():
            below = [str(id(c)) for c in node.children] or [f"s{site}" for site in node.sites]
            shape = node.shape if node.children else [2] * len(below) + [-1]
            tensors.append((t.reshape(shape), [*below, str(id(node))]))
    whole = qtn.TensorNetwork(qtn.Tensor(t.numpy(), inds) for t, inds in tensors)
    return whole.contract(output_inds=[f"s{s}" for s in range(n_sites)], optimize="greedy").data


def machine_and_chances(kind, lattice, bond):
    lattice, rng = Lattice.parse(lattice) if isinstance(lattice, str) else lattice, rng_of(0)
    model = NOISY.to_record() | lattice.to_record()
    model |= Record({"ttn": {"bond": bond}, "peps": {"bond": bond, "boundary": None}})
    if kind == "ttn":
        network = Tree(lattice, bond, "cpu")
        tensors = network.isometries(torch.tensor(rng.normal(size=sum(network.lengths))))
        entries = torch.cat([tensor.flatten() for tensor in tensors.values()]).numpy()
    else:
        network = Peps(lattice, bond, None, "cpu")
        entries = rng.normal(size=sum(network.lengths))
        entries = entries if kind == "listed" else np.exp(1.5 * entries)
    if kind in ("pairwise", "wired"):
        model.add("couplings", "coupling", rng.normal(0, 0.3, lattice.n_sites + len(lattice.edges)))
        entries = Pairwise(lattice, None, "cpu").tensors(model["couplings"], bond)
    if kind == "boundary":
        network.single, network.double = Boundary(lattice, 2, 16), Boundary(lattice, 4, 32)
    model.add("entries", "entry", entries)
    family = {"ttn": ttn, "listed": peps}.get(kind)
    weights = amplitudes(network, entries).ravel() ** 2
    machine = family.load(model, "cpu") if family else PepsMachine(model, network)
    if kind == "wired":
        machine.network, machine.means_at_a_time = Boundary(lattice, 2, None), 0
    return machine, weights / weights.sum()


rng_of = np.random.default_rng


def p_value(draws, chances):
    seen = np.bincount(np.ravel_multi_index(draws, [2] * len(draws)), minlength=len(chances))
    assert not seen[chances == 0].any()
    expected = chances / chances.sum() * draws.shape[1]
    cells = np.where(expected < 5, expected.argmax(), np.arange(len(seen)))  # pools the rare ones
    seen, expected = (np.bincount(cells, counts) for counts in (seen, expected))
    return chisquare(seen[expected > 0], expected[expected > 0]).pvalue


@pytest.mark.parametrize(("kind", "lattice", "bond"), CASES, ids=str)
def test_probabilities_draws_and_means(kind, lattice, bond):
    machine, chances = machine_and_chances(kind, lattice, bond)
    n, state = machine.n_sites, configurations(machine.n_sites)
    found = np.exp(machine.log_probabilities(state))
    # A boundary drops directions of amplitude 1e-6, whatever its limit.
    assert found.sum() == pytest.approx(1, abs=1e-6 if kind in ("boundary", "wired") else 1e-12)
    assert found == pytest.approx(chances, rel=1e-4)
    assert np.exp(machine.log_probabilities(state[:, 1:2])) == pytest.approx(chances[1], rel=1e-4)
    assert p_value(machine.draw(20_000, rng_of(1), {}), chances) > 1e-3
    if n == 1:
        return
    given = (state[1] == 1) & (state[n - 2] == 0)
    assert p_value(machine.draw(10_000, rng_of(2), {1: 1, n - 2: 0}), chances * given) > 1e-3
    if kind in ("boundary", "wired"):
        assert machine.pair_moments() is None
        return
    duals, table = NOISY.site_duals(n)[np.arange(n)[:, None], state, 3], PairTable(n, [2])
    means = [duals[[site for site, _ in string]].prod(axis=0) @ chances for string in table.strings]
    assert table.pick(machine.pair_moments()) == pytest.approx(means, abs=1e-9)
    terms = {(): 2, ((1, 2),): 3, ((0, 2), (2, 2), (5, 2)): -1}
    expected = 2 + (3 * duals[1] - duals[0] * duals[2] * duals[5]) @ chances
    assert machine.expect(terms) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["grid:6x5", "torus:3x5"])
def test_the_boundary_converges_to_the_exact_value_and_gradient(name):
    lattice = Lattice.parse(name)
    network = Peps(lattice, 2, None, "cpu")
    entries = torch.tensor(np.exp(rng_of(0).normal(size=sum(network.lengths))), requires_grad=True)
    state = torch.tensor(rng_of(1).integers(2, size=(lattice.n_sites, 5)))

    def results(way):
        totals = way.log_totals(network.tensors(entries), state)
        return totals.detach().numpy(), torch.autograd.grad(totals.sum(), entries)[0].numpy()

    exact, misses, errors = results(Exact(lattice, 2)), [], []
    for limit in 1, 2, 16:
        found = results(way := Boundary(lattice, 2, limit))
        misses.append(max(np.abs(a - b).max() for a, b in zip(found, exact, strict=True)))
        errors.append(way.truncation_error(network.tensors(entries), state))
    assert misses[0] > misses[1] > 1e-5 > misses[2]
    assert errors[0] > errors[1] > 1e-10 > errors[2]


def test_rejection_corrects_a_crude_boundary():
    machine, chances = machine_and_chances("boundary", "grid:3x3", 2)
    machine.network = Boundary(machine.lattice, 4, 1)
    assert p_value(machine.draw(40_000, rng_of(0), {}), chances) > 1e-3
    tensors = machine.summed(torch.ones(1, 9, 2, dtype=float))
    draws = CorrectedDraws(machine.network, tensors, rng_of(0))
    assert draws.error() < 1e-3
    draws.ceiling -= 3
    assert draws.error() > 0.1


def test_the_largest_lattice_stays_in_range():
    lattice = Lattice.parse("chain:256")
    tree = Tree(lattice, 2, "cpu")
    parameters = torch.tensor(rng_of(0).normal(size=sum(tree.lengths)), dtype=torch.float32)
    state = torch.tensor(rng_of(1).integers(2, size=(256, 8)))
    assert tree.log_weights(parameters, state).isfinite().all()
    network = Peps(lattice, 2, None, "cpu")
    parameters = torch.full((sum(network.lengths),), 3.0)
    found = network.log_weights(parameters, state) - network.log_norm(parameters)
    assert found.numpy() == pytest.approx(-256 * np.log(2), abs=1e-3)
