"""Born machines on the classical Ising model, from 100,000 shots, on one core.

python benchmarks/born.py small [FAMILY...]   4 x 4 across the transition, three seeds
python benchmarks/born.py large [LATTICE...]  a PEPS at the critical point, 8 x 8 and 12 x 12
python benchmarks/born.py boundary            draws through the boundary MPS, 12 x 12
python benchmarks/born.py paper               the paper's start beside the other two
python benchmarks/born.py coupling            what the quadratic energy-based model recovers
python benchmarks/born.py speed               a training step and a draw, beside quimb
"""

import sys
import time
from itertools import product

import numpy as np
import quimb.tensor as qtn
import torch
from threadpoolctl import threadpool_limits

import ebm_tasks as et
from ebm_tasks import states
from ebm_tasks.born import peps, training, ttn
from ebm_tasks.born.pairwise import Pairwise
from ebm_tasks.born.peps_network import Peps
from ebm_tasks.born.tree import Tree
from ebm_tasks.record import Record
from ebm_tasks.specs.states import IsingSpec

CRITICAL = 2.269
TEMPERATURES = 1.0, 1.5, 2.0, CRITICAL, 2.5, 3.0, 3.5
NAMES = "magnetisation", "energy per site"
BONDS = {"peps": 2, "ttn": 8, "mps": 8}
BATCH, BITS = 256, et.POVM.named("computational")


def learned(lattice, temperature, seed=0, **model):
    """The state, the model and the seconds that its training took."""
    spec = IsingSpec(kind="ising", lattice=lattice, temperature=temperature)
    shots = et.simulate(spec.model_dump(), "computational", seed=seed)
    started = time.process_time()
    model = et.learn(shots, seed, sampling={"refit": False}, **model)
    return states.prepare(spec, shots.povm), model, time.process_time() - started


def misses(state, shots):
    return (
        np.array([shots.expect(name).value for name in NAMES]) - state.moments[:, 0] / shots.n_sites
    )


def scores(state, model):
    """KL from the exact distribution and the misses in NAMES, by enumeration."""
    exact, own = state.probabilities(model.povm), model.probabilities()
    listed = et.Shots.exact(own, model.povm, model.lattice)
    return np.sum(exact * np.log(exact / own)), *misses(state, listed)


def small(*families):
    cases = [("grid:4x4", family) for family in BONDS] + [("torus:4x4", "peps")]
    for lattice, family in (case for case in cases if case[1] in (families or BONDS)):
        rows = []
        for temperature, seed in product(TEMPERATURES, range(3)):
            *pair, seconds = learned(lattice, temperature, seed, family=family, bond=BONDS[family])
            rows.append([*scores(*pair), seconds])
        kl, order, energy, _ = np.abs(rows).max(axis=0)
        print(
            f"{family}, bond {BONDS[family]}, {lattice}, worst of {len(rows)}: KL {kl:.4f}, |M| "
            f"{order:.4f}, energy {energy:.4f}; median {np.median(rows, axis=0)[3]:.1f} s"
        )


def large(*lattices):
    for lattice in lattices or ("grid:8x8", "grid:12x12"):
        state, model, seconds = learned(lattice, CRITICAL, family="peps")
        started = time.process_time()
        draws = model.sample(500_000)
        each = 1e6 * (time.process_time() - started) / len(draws)
        print(f"{lattice}: trained in {seconds:.0f} s, {each:.1f} us a draw")
        print(f"  {model.diagnostics['learning']}")
        for name, miss in zip(NAMES, misses(state, draws), strict=True):
            both = f"model {draws.expect(name)}, Monte Carlo {model.shots.expect(name)}"
            print(f"  {name}: {both}, model minus {state.diagnostics['reference']} {miss:.4f}")


def boundary():
    """The Ising weight as a general PEPS, so that its draws go through the boundary MPS."""
    spec = IsingSpec(kind="ising", lattice="grid:12x12", temperature=CRITICAL)
    state, rng = states.prepare(spec, BITS), np.random.default_rng(0)
    couplings = np.repeat([0, 1 / CRITICAL], [state.n_sites, len(state.lattice.edges)])
    model = BITS.to_record() | state.lattice.to_record()
    model.add("entries", "entry", Pairwise(state.lattice, None, "cpu").tensors(couplings, 2))
    machine = peps.load(model | Record({"peps": {"bond": 2, "boundary": None}}), "cpu")
    started = time.process_time()
    draws = et.Shots(machine.draw(50_000, rng, {}).T, BITS, state.lattice)
    each = 1e6 * (time.process_time() - started) / len(draws)
    print(f"{each:.0f} us a draw, sampling error {machine.sampling_error(rng):.1e}")
    for name, miss in zip(NAMES, misses(state, draws), strict=True):
        print(f"{name}: {draws.expect(name)}, minus exact {miss:.4f}")


def paper():
    for start, optimiser in ("gaussian", "adam"), ("positive", None), ("data", None):
        *pair, seconds = learned(
            "grid:4x4", CRITICAL, family="peps", start=start, optimiser=optimiser
        )
        print(
            "{}: KL {:.4f}, |M| {:.4f}, energy {:.4f}, {:.1f} s".format(
                start, *scores(*pair), seconds
            )
        )


def coupling():
    for lattice in "grid:4x4", "torus:4x4", "grid:8x8":
        _, model, _ = learned(lattice, CRITICAL, family="polynomial", order=2)
        table = model.couplings().set_index("sites")["value"]
        errors = table[[f"{a} {b}" for a, b in model.lattice.edges]] * CRITICAL - 1
        print(
            f"{lattice}: the mean over bonds is off 1/T by {errors.mean():+.2%}, a bond by "
            f"{errors.std():.1%} typically and {errors.abs().max():.1%} at most"
        )


def in_quimb(network, parameters):
    """psi, with the index sN on site N."""
    if isinstance(network, Peps):
        parts = zip(network.tensors(network.entries(parameters)), network.legs, strict=True)
        return qtn.TensorNetwork(
            qtn.Tensor(tensor.view([2] * (1 + len(legs))), [f"s{site}", *map(str, legs)])
            for site, (tensor, legs) in enumerate(parts)
        )
    tensors = []
    for node, tensor in network.tensors(parameters).items():
        below = [str(child.sites) for child in node.children] or [f"s{s}" for s in node.sites]
        shape = node.shape if node.children else [2] * len(below) + [-1]
        tensors.append(qtn.Tensor(tensor.view(shape), [*below, str(node.sites)]))
    return qtn.TensorNetwork(tensors).squeeze()


def contracted(network, *kept):
    """The order of a contraction is found once, and kept."""
    return network.contract(output_inds=kept, optimize="random-greedy")


def doubled(psi):
    return psi & psi.reindex({bond: f"{bond}'" for bond in psi.inner_inds()})


def plain_step(network, parameters, outcomes):
    psi = in_quimb(network, torch.tensor(parameters, requires_grad=True))
    picked = (psi.isel({f"s{s}": int(o) for s, o in enumerate(shot)}) for shot in outcomes)
    logs = sum(contracted(each).abs().log() for each in picked)
    (contracted(doubled(psi)).log() - 2 * logs / len(outcomes)).backward()


def plain_draw(psi, n_sites, rng):
    """The paper's way: each site from its marginal, given those before it."""
    both = doubled(psi)
    for site in range(n_sites):
        weights = contracted(both, f"s{site}").data
        both = both.isel({f"s{site}": int(rng.random() * weights.sum() > weights[0])})


def seconds(work, *arguments):
    work(*arguments)
    times = []
    while sum(times) < 1:
        started = time.process_time()
        work(*arguments)
        times.append(time.process_time() - started)
    return np.median(times)


def speed():
    """On random positive tensors, so that nothing is gained from a pairwise PEPS."""
    rng = np.random.default_rng(0)
    for family, name in product((peps, ttn), ("grid:4x4", "grid:8x8")):
        state = {"kind": "ising", "lattice": name, "temperature": CRITICAL}
        shots = et.simulate(state, "computational", BATCH)
        model = shots.to_record() | Record(
            {"peps": {"bond": 2, "boundary": None}, "ttn": {"bond": 8}}
        )
        if family is peps:
            network = Peps.of(shots.lattice, 2, None, "cpu")
            parameters = rng.normal(-1, 0.3, sum(network.lengths))
            entries = np.exp(parameters)
        else:
            network = Tree(shots.lattice, 8, "cpu")
            tensors = network.canonical(
                network.tensors(torch.tensor(rng.random(sum(network.lengths))))
            )
            entries = parameters = np.concatenate([t.flatten() for t in tensors.values()])
        machine = family.load(model.add("entries", "entry", entries), "cpu")
        sample, single = training.Sample(network, shots, np.arange(BATCH)), np.float32(parameters)
        psi = in_quimb(network, torch.tensor(parameters))
        psi.apply_to_arrays(torch.Tensor.numpy)
        steps = (
            seconds(sample.gradient, single, sample.inverse),
            seconds(plain_step, network, single, shots.outcomes),
        )
        draws = (
            seconds(machine.draw, 50_000, rng, {}) / 50_000,
            seconds(plain_draw, psi, shots.n_sites, rng),
        )
        print(
            f"{family.__name__.split('.')[-1]} {name}: a step {1e3 * steps[0]:.1f} ms against "
            f"{1e3 * steps[1]:.0f} ms ({steps[1] / steps[0]:.0f} times), a draw "
            f"{1e6 * draws[0]:.2f} us against {1e3 * draws[1]:.1f} ms "
            f"({draws[1] / draws[0]:,.0f} times)",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, large, boundary, paper, coupling, speed)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with threadpool_limits(1):
        parts[sys.argv[1]](*sys.argv[2:])
