"""Symmetries in each family, and the symmetric family."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax

import ebm_tasks as et
from ebm_tasks import pipeline

FEW = {"chains": 2, "walkers": 64, "sweeps": 16}
NET = {"epochs": 2, "width": 8}
KEYS = {"bloch": NET, "neural": NET, "polynomial": {"order": 3}, "symmetric": {}}
GRID = np.arange(9).reshape(3, 3)
# A symmetry, its lattice and POVM, and one of its moves on the sites and on the outcomes.
MOVES = [
    ("translation", "ring:9", "computational", np.roll(GRID.ravel(), 2), [0, 1]),
    ("translation", "torus:3x3", "computational", np.roll(GRID, 1, 1).ravel(), [0, 1]),
    ("reflection", "chain:4", "tetrahedral", [3, 2, 1, 0], [0, 1, 2, 3]),
    ("reflection", "grid:3x3", "computational", GRID[::-1].ravel(), [0, 1]),
    ("flip", "chain:4", "computational", [0, 1, 2, 3], [1, 0]),
    ("flip", "chain:3", "pauli", [0, 1, 2], [1, 0, 2, 3, 5, 4]),
    ("conjugation", "chain:3", "tetrahedral", [0, 1, 2], [0, 1, 3, 2]),
    ("translation,reflection,conjugation", "ring:4", "tetrahedral", [1, 0, 3, 2], [0, 1, 3, 2]),
    ("permutation", "complete:4", "tetrahedral", [2, 0, 1, 3], [0, 1, 2, 3]),
]


def lopsided(lattice, povm):
    """Shots with no symmetry at all."""
    rng, n, q = (
        np.random.default_rng(0),
        et.Lattice.parse(lattice).n_sites,
        len(et.POVM.named(povm)),
    )
    steps = [rng.choice(q, 600, p=rng.dirichlet([2] * q)) for _ in range(n)]
    return et.Shots(np.cumsum(steps, axis=0).T % q, povm, lattice, groups=np.arange(600))


@pytest.mark.parametrize(
    ("family", "names", "lattice", "povm", "sites", "outcomes"),
    [(f, *m) for f in KEYS for m in MOVES if m[0] != "permutation" or KEYS[f] is not NET],
)
def test_conditionals_are_invariant(family, names, lattice, povm, sites, outcomes):
    shots, outcomes = lopsided(lattice, povm), np.array(outcomes, np.uint8)
    energy = et.learn(shots, family=family, symmetries=names, **KEYS[family]).energy
    state = shots.outcomes[:64].T.copy()
    image = outcomes[state[sites]]
    for site, source in enumerate(sites):
        before = softmax(energy.energies(source, state), axis=0)
        after = softmax(energy.energies(site, image), axis=0)
        assert after[outcomes] == pytest.approx(before, abs=1e-5)
        assert before.std(axis=1).max() > 1e-4
    # A sweep draws its last site from that site's conditional.
    drawn_from = energy.sweep(state, np.random.default_rng(0).random(state.shape, np.float32))
    last = softmax(energy.energies(len(state) - 1, state), axis=0)
    assert drawn_from[-1] == pytest.approx(last, abs=1e-5)


@pytest.mark.parametrize("family", ["neural", "polynomial"])
def test_symmetries_of_the_state_keep_the_answers_with_one_fit(family):
    state, names = {"lattice": "ring:5", "beta": 1}, "translation,reflection,flip"
    shots, exact = (et.simulate(state, "computational", n) for n in (10_000, math.inf))
    model = et.learn(shots, family=family, symmetries=names)
    assert model.total_variation(exact).distance < 0.015
    tasks = [task.name for wave in pipeline.learning(model.spec, (1000, 5)).waves for task in wave]
    assert [name for name in tasks if "fit " in name and "refit" not in name] == []
    assert tasks[0] == "shared fit"


@pytest.mark.parametrize(
    ("family", "name", "lattice", "povm", "message"),
    [
        *((family, "translation", "chain:4", "pauli", "ring or a torus") for family in KEYS),
        *((family, "flip", "chain:4", "tetrahedral", "does not permute") for family in KEYS),
        ("polynomial", "reflection", "complete:4", "pauli", "needs a chain"),
        ("neural", "permutation", "chain:4", "pauli", "symmetric or polynomial"),
        ("bloch", "permutation", "chain:4", "pauli", "symmetric or polynomial"),
    ],
)
def test_a_symmetry_that_does_not_apply_is_refused(family, name, lattice, povm, message):
    with pytest.raises(et.InputError, match=message):
        et.learn(lopsided(lattice, povm), family=family, symmetries=name)


def test_the_symmetric_table_is_the_pooled_empirical_conditional():
    shots, seen = lopsided("chain:4", "tetrahedral"), Counter()
    for row in shots.outcomes.tolist():
        seen.update((row[site], *sorted(row[:site] + row[site + 1 :])) for site in range(4))
    counts = np.array([[seen[a, *sorted(row[1:])] for row in shots.outcomes] for a in range(4)])
    energy = et.learn(shots, family="symmetric", prior=1e-9).energy
    found = softmax(energy.energies(0, shots.outcomes.T.copy()), axis=0)
    assert found == pytest.approx(counts / counts.sum(axis=0), abs=1e-8)


@pytest.mark.parametrize("povm", ["computational", "tetrahedral"])
def test_ghz_of_sixty_qubits(povm):
    model = et.learn(
        et.simulate({"kind": "ghz", "n": 60}, povm, 5000), family="symmetric", sampling=FEW
    )
    for name, truth in {"Z0 Z59": 1, "Z7": 0, "Z1 Z2 Z3 Z30": 1}.items():
        row = model.row(name)
        assert abs(row["model"] - truth) < 4 * row["model_error"] < 1.5
    assert model.diagnostics["check"]["passed"]


def test_the_symmetric_model_is_near_the_sampling_floor():
    shots, exact = (et.simulate({"kind": "ghz", "n": 6}, shots=n) for n in (100_000, math.inf))
    found = et.learn(shots, family="symmetric").total_variation(exact, draws=200_000)
    assert found.distance / found.floor == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("p", [0, 0.4, 1])
def test_fidelity_of_ghz_mixtures(p):
    shots = et.simulate({"kind": "ghz", "n": 5, "p": p}, "rotated-tetrahedral", 60_000)
    row = et.learn(shots, family="symmetric", sampling={"sweeps": 64}).row("fidelity ghz")
    assert [row["value"], row["model"]] == pytest.approx([1 - p] * 2, abs=0.04)
