"""Preparing and measuring states on one core: `chains`, `lattices`, and a Monte Carlo `ring`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks import states
from ebm_tasks.povm import POVM
from ebm_tasks.specs import RunSpec, validate
from timing.clocks import Table, cpu

SHOTS = 50_000
TETRAHEDRAL, Z_BASIS = POVM.named("tetrahedral"), POVM.named("computational")
STATES: dict[str, list[tuple[POVM, dict[str, Any]]]] = {
    "chains": [
        (TETRAHEDRAL, {"lattice": "chain:50", "beta": 1}),
        (TETRAHEDRAL, {"lattice": "chain:50", "beta": 20}),
        (TETRAHEDRAL, {"lattice": "chain:200", "beta": 1}),
        (TETRAHEDRAL, {"lattice": "chain:50", "J": 1}),
        (TETRAHEDRAL, {"lattice": "chain:200", "J": 1}),
    ],
    "lattices": [
        (TETRAHEDRAL, {"kind": "heisenberg", "lattice": "grid:5x5"}),
        (TETRAHEDRAL, {"lattice": "grid:3x4", "beta": 1}),
        (Z_BASIS, {"lattice": "grid:8x8", "g": 1, "beta": 1}),
        (Z_BASIS, {"lattice": "grid:8x8", "g": 3.5, "beta": 1}),
    ],
    "ring": [(Z_BASIS, {"lattice": "ring:30", "beta": 2})],
}


def prepare(povm: POVM, keys: dict[str, Any]) -> states.State:
    return states.prepare(validate(RunSpec, {"state": keys}).state, povm)


def timed(povm: POVM, keys: dict[str, Any]) -> dict[str, Any]:
    preparing, state = cpu(lambda: prepare(povm, keys))
    state.measure(povm, 2, rng := np.random.default_rng(0))
    return {
        "State": ", ".join(f"{key} = {value}" for key, value in keys.items()),
        **{key.capitalize(): state.diagnostics.get(key, "") for key in ("method", "bond")},
        "Preparing, CPU s": preparing,
        "Shots a second": SHOTS / cpu(lambda: state.measure(povm, SHOTS, rng))[0],
    }


def rows(scratch: Path, options: Namespace) -> Table:
    prepare(Z_BASIS, {"lattice": "chain:4", "method": "mps"})  # for its imports
    for name in options.only or STATES:
        yield from (timed(*case) for case in STATES[name])
    if "ring" in (options.only or STATES):
        state = prepare(*STATES["ring"][0])
        spins = 1 - 2 * state.measure(Z_BASIS, 10**6, np.random.default_rng(0)).astype(np.int8)
        energy, order = (spins * np.roll(spins, 1, axis=1)).sum(axis=1), spins.sum(axis=1) ** 2
        for name, series in ("Ising energy", energy), ("Squared magnetisation", order):
            effective = 10_000 * series.var() / series.reshape(-1, 100).mean(axis=1).var()
            yield {"Of a million shots of the ring": name, "Effective, by blocks of 100": effective}
