"""What it costs to prepare and to measure states, with compiled code cached.

python benchmarks/simulation.py chains     50 and 200 sites on one core, beside quimb's sampler
python benchmarks/simulation.py lattices   two-dimensional lattices on one core
python benchmarks/simulation.py ring       a million Monte Carlo shots on two cores
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import quimb.tensor as qtn
from threadpoolctl import threadpool_limits

from ebm_tasks import seeds, states
from ebm_tasks.povm import POVM
from ebm_tasks.specs import RunSpec, validate

SHARD = 25_000
TETRAHEDRAL, Z_BASIS = POVM.named("tetrahedral"), POVM.named("computational")
SHOWN = ("method", "bond", "energy", "sweeps_between_shots", "reference_error")


def prepare(povm: POVM, **keys: object) -> states.State:
    return states.prepare(validate(RunSpec, {"state": keys}).state, povm)


def timed(povm: POVM, **keys: object) -> tuple[states.State, float]:
    """Print the state's line; the state, and its shots a second."""
    started = time.perf_counter()
    state = prepare(povm, **keys)
    prepared = time.perf_counter()
    state.measure(povm, 2 * SHARD, np.random.default_rng(0))
    rate = 2 * SHARD / (time.perf_counter() - prepared)
    facts = {key: state.diagnostics[key] for key in SHOWN if key in state.diagnostics}
    print(f"{keys}: {prepared - started:.1f} s, {rate:,.0f} shots/s, {facts}", flush=True)
    return state, rate


def chains() -> None:
    timed(TETRAHEDRAL, lattice="chain:50", beta=1)
    timed(TETRAHEDRAL, lattice="chain:50", beta=20)
    timed(TETRAHEDRAL, lattice="chain:200", beta=1)
    state, rate = timed(TETRAHEDRAL, lattice="chain:50", J=1)
    timed(TETRAHEDRAL, lattice="chain:200", J=1)
    first, *middle, last = (tensor[:, :, 0] for tensor in state.tensors)
    peer = qtn.MatrixProductState([first[0], *middle, last[..., 0]], shape="lpr")
    list(peer.sample(5, seed=0))
    started = time.perf_counter()
    peer_rate = len(list(peer.sample(300, seed=0))) / (time.perf_counter() - started)
    print(f"quimb, 50-site ground state: {peer_rate:.0f} shots/s; ours {rate / peer_rate:,.0f} x")


def lattices() -> None:
    timed(TETRAHEDRAL, kind="heisenberg", lattice="grid:5x5")
    timed(TETRAHEDRAL, lattice="grid:3x4", beta=1)
    for g in 1, 3.5:
        timed(Z_BASIS, lattice="grid:8x8", g=g, beta=1)


def ring() -> None:
    started = time.perf_counter()
    state = prepare(Z_BASIS, lattice="ring:30", beta=2)
    prepared = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:  # the kernel releases the interpreter's lock
        streams = (seeds.stream(0, "shard", index) for index in range(1_000_000 // SHARD))
        shots = np.array(list(pool.map(lambda rng: state.measure(Z_BASIS, SHARD, rng), streams)))
    measured = time.perf_counter()
    print(f"prepared in {prepared - started:.1f} s, measured in {measured - prepared:.1f} s")
    spins = 1 - 2 * shots.reshape(-1, 30).astype(np.int8)
    energy, order = (spins * np.roll(spins, 1, axis=1)).sum(axis=1), spins.sum(axis=1) ** 2
    for name, series in ("Ising energy", energy), ("squared magnetisation", order):
        effective = 10_000 * series.var() / series.reshape(-1, 100).mean(axis=1).var()
        print(f"{name}: {effective:,.0f} effective shots, from the means of blocks of 100")
    print(state.diagnostics)


if __name__ == "__main__":
    parts = {"chains": chains, "lattices": lattices, "ring": ring}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    prepare(Z_BASIS, lattice="chain:4", method="mps").measure(Z_BASIS, 2, np.random.default_rng(0))
    with threadpool_limits(1):
        part()
