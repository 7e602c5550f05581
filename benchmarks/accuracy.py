"""The default model's accuracy and error bars against exact answers, as Markdown tables.

python benchmarks/accuracy.py [gains] [coverage] [fidelity] [check] [--seed N]
"""

import argparse

import cases
import numpy as np

import ebm_tasks as et
from ebm_tasks.estimators.metrics import paper_errors
from ebm_tasks.observables import projector
from ebm_tasks.pauli import PairTable

SHOTS, SEEDS = 100_000, 3
PAIRS = ("model", "model_error"), ("value", "error"), ("direct", "direct_error")
GAINS = {
    "Thermal chain, 50": (cases.thermal, "tetrahedral"),
    "Critical chain, 50": (lambda _: cases.chain(50), "tetrahedral"),
    "Thermal chain with random bonds, 50": (cases.random_bonds, "tetrahedral"),
    "TIM, 6 x 6, beta = 1, g = 3.5": (
        lambda _: {"lattice": "grid:6x6", "beta": 1.0, "g": 3.5},
        "computational",
    ),
    "Heisenberg, 5 x 5": (lambda _: {"kind": "heisenberg", "lattice": "grid:5x5"}, "tetrahedral"),
}
MIXTURE = {
    "thermal, 20": lambda rng: cases.thermal(rng, 20),
    "critical, 20": lambda _: cases.chain(20),
    "ordered, 16": lambda rng: cases.chain(16, g=rng.uniform(0.3, 0.6)),
    "random bonds, 20": lambda rng: cases.random_bonds(rng, 20),
    "GHZ, 8": lambda rng: {"kind": "ghz", "n": 8, "p": rng.uniform(0, 0.2)},
    "singlets, 10": lambda _: cases.singlets(10),
    "random circuit, 8": lambda rng: cases.circuit(rng, 8, 4),
    "thermal, 3 x 3": lambda rng: {"lattice": "grid:3x3", "beta": 0.5, "g": rng.uniform(2, 3)},
}


def row(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def learned(make, povm, n_shots, seed, **model):
    rng = np.random.default_rng([*seed, n_shots])
    shots, state = cases.measured(make(rng), povm, n_shots, rng)
    return et.learn(shots, seed=seed[0], **model), state


def gains_of(model, table, column):
    """In the paper's two-site metric, and in the rms miss where the truth exceeds 0.01."""
    rows = PairTable(model.shots.n_sites, model.povm.visible_axes)
    misses = [(table[name] - table.exact).to_numpy() for name in ("direct", column)]
    direct, ours = ([paper_errors(rows, m)[-1], rms(m[table.exact.abs() > 0.01])] for m in misses)
    return np.divide(direct, ours)


def string_gains(model, state):
    """On contiguous XXXXXX and ZZZZZZ, for the model and for the value."""
    found = []
    for axis, letter in ((0, "X"), (2, "Z")):
        misses = []
        for start in range(state.n_sites - 5):
            answer = model.row(" ".join(f"{letter}{start + k}" for k in range(6)))
            exact = state.expect({tuple((start + k, axis) for k in range(6)): 1.0})
            misses.append([answer[name] - exact for name in ("direct", "model", "value")])
        direct, *ours = map(rms, np.transpose(misses))
        found += [direct / each for each in ours]
    return found


def gains(seed):
    header("State", "Chosen", "Model", "Model, non-zero", "Value", "Value, non-zero", "Rms z")
    strings = []
    for case, (name, (make, povm)) in enumerate(GAINS.items()):
        figures, chosen = [], set()
        for turn in range(SEEDS):
            model, state = learned(make, povm, SHOTS, (seed + turn, case))
            table = cases.with_truth(model, state)
            z = ((table.value - table.exact) / table.error)[table.exact.abs() > 0.01]
            figures.append(
                [*gains_of(model, table, "model"), *gains_of(model, table, "value"), rms(z)]
            )
            chosen.add(model.family)
            if make is cases.thermal:
                strings.append(string_gains(model, state))
        row(name, ", ".join(sorted(chosen)), *np.mean(figures, axis=0))
    header("XXXXXX, model", "value", "ZZZZZZ, model", "value")
    row(*np.mean(strings, axis=0))


def coverage(seed):
    header("State", "Shots", "POVM", "Chosen", "Covered", "Non-zero", "Rms z", "Gain", "Non-zero")
    runs = []
    for case, (name, make) in enumerate(MIXTURE.items()):
        for turn, n_shots in enumerate((1000, 10_000, 100_000)):
            povm = ("tetrahedral", "pauli")[(case + turn) % 2]
            model, state = learned(make, povm, n_shots, (seed, case))
            table = cases.with_truth(model, state)
            z = ((table.value - table.exact) / table.error).abs()
            runs.append((z, z[table.exact.abs() > 0.01]))
            figures = *(np.mean(each < 1.96) for each in runs[-1]), rms(runs[-1][1])
            row(
                name, f"{n_shots:,}", povm, model.family, *figures, *gains_of(model, table, "value")
            )
    every, nonzero = map(np.concatenate, zip(*runs, strict=True))
    row("All", "", "", "", np.mean(every < 1.96), np.mean(nonzero < 1.96), rms(nonzero), "", "")


def fidelity(seed):
    header("State", "Model", "Value", "Direct")
    for name, make in (
        ("W", lambda _: cases.w_state(6)),
        ("Circuit", lambda r: cases.circuit(r, 6, 6)),
    ):
        for turn in range(SEEDS):
            rng = np.random.default_rng(seed + turn)
            shots, _ = cases.measured(vector := make(rng), "pauli", 50_000, rng)
            answer = (model := et.learn(shots)).row(projector(vector, 6, model.povm))
            row(name, *(et.Estimate(answer[v], answer[e]) for v, e in PAIRS))


def check(seed):
    def halved(_):
        return cases.chain(50, beta=1.0, J=[-1.0] * 20 + [-0.5] + [-1.0] * 28)

    header("Model", "Fails on", "Model's largest miss, in direct errors", "Value's", "Value's gain")
    for name, make, keys in (
        ("Three neighbours, critical", lambda _: cases.chain(50), {"reach": 3, "far": False}),
        ("Shared, random bonds", cases.random_bonds, {"refine": False}),
        ("Shared, one halved bond", halved, {"refine": False}),
    ):
        model, state = learned(make, "tetrahedral", SHOTS, (seed,), **keys)
        table = cases.with_truth(model, state)
        misses = (
            ((table[c] - table.exact) / table.direct_error).abs().max() for c in ("model", "value")
        )
        failed = ", ".join(model.diagnostics["check"]["failed_kinds"])
        row(name, failed, *misses, gains_of(model, table, "value")[1])
    right = (
        learned(
            lambda r: cases.thermal(r, 12), "tetrahedral", 10_000, (seed + turn,), family="mps"
        )[0]
        for turn in range(20)
    )
    print(f"\nA right model passes {sum(m.diagnostics['check']['passed'] for m in right)} of 20.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gains, coverage, fidelity, check)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments.seed)
