"""Preparing and measuring states on one core: `chains`, `lattices`, and a Monte Carlo `ring`."""

import math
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
}


def prepare(povm: POVM, keys: dict[str, Any]) -> states.State:
    return states.prepare(validate(RunSpec, {"state": keys}).state, povm)


def timed(povm: POVM, keys: dict[str, Any]) -> dict[str, Any]:
    preparing, state = cpu(lambda: prepare(povm, keys))
    rng = np.random.default_rng(0)
    state.measure(povm, 2, rng)  # compiles the sampler
    measuring, _ = cpu(lambda: state.measure(povm, SHOTS, rng))
    energy = state.diagnostics.get("energy")
    return {
        "State": ", ".join(f"{key} = {value}" for key, value in keys.items()),
        "Method": state.diagnostics["method"],
        "Bond": state.diagnostics.get("bond", ""),
        "Energy": "" if energy is None else f"{energy:.4f}",
        "Preparing, CPU s": preparing,
        "Shots a second": SHOTS / measuring,
    }


def effective_shots() -> Table:
    state = prepare(Z_BASIS, {"lattice": "ring:30", "beta": 2})
    spins = 1 - 2 * state.measure(Z_BASIS, 10**6, np.random.default_rng(0)).astype(np.int8)
    series = {
        "Ising energy": (spins * np.roll(spins, 1, axis=1)).sum(axis=1),
        "Squared magnetisation": spins.sum(axis=1) ** 2,
    }
    for name, values in series.items():
        blocks = values.reshape(-1, 100).mean(axis=1)
        effective = len(blocks) * values.var() / blocks.var()
        yield {"Of a million shots of the ring": name, "Effective, by blocks of 100": effective}


def rows(scratch: Path, options: Namespace) -> Table:
    for method, beta in ("mps", math.inf), ("monte-carlo", 1):  # imports and compiles
        prepare(Z_BASIS, {"lattice": "chain:4", "method": method, "beta": beta})
    for name in options.only or (*STATES, "ring"):
        if name == "ring":
            yield from effective_shots()
        else:
            yield from (timed(povm, keys) for povm, keys in STATES[name])
