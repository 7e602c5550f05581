"""Purities of independent shots and of groups of draws. Designs are in test_settings."""

from itertools import permutations

import numpy as np
import pytest
from lab_truth import purity, random_state
from numpy.testing import assert_allclose

import ebm_tasks as et
from ebm_tasks import observables, states
from ebm_tasks.direct import subsystems
from ebm_tasks.direct.purity import Purity, Renyi2
from ebm_tasks.errors import InputError

PSI = random_state(4, seed=2)


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("groups", [None, np.arange(30) % 5])
def test_it_is_the_mean_overlap_of_distinct_shadows(groups, is_listed, monkeypatch):
    monkeypatch.setattr(subsystems, "_MAX_CELLS", 2**24 if is_listed else 100)
    outcomes = et.simulate(PSI, "pauli", 30).outcomes
    shots = et.Shots(outcomes, "pauli", groups=groups, settings="independent")
    kernel, units = (
        shots.povm.duals @ shots.povm.duals.T / 2,
        range(30) if groups is None else groups,
    )
    overlaps = [
        kernel[outcomes[one, 1:], outcomes[other, 1:]].prod()
        for one, other in permutations(range(30), 2)
        if units[one] != units[other]
    ]
    assert_allclose(shots.purity([1, 2, 3]).value, np.mean(overlaps))


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("is_mixed", [False, True])
def test_errors_are_honest(copies, is_mixed):
    rng = np.random.default_rng(0)
    source = et.simulate(np.eye(16) / 16 if is_mixed else PSI, shots=np.inf)
    groups = None if copies == 1 else np.arange(1000).repeat(copies)
    found = [
        et.Shots(source.resample(1000, rng).repeat(copies, 0), source.povm, groups=groups).purity(
            [0, 1, 3]
        )
        for _ in range(150)
    ]
    values, size = np.array([f.value for f in found]), np.sqrt(np.mean([f.error**2 for f in found]))
    assert abs(values.mean() - (1 / 8 if is_mixed else purity(PSI, [0, 1, 3]))) < 0.3 * size
    assert_allclose(values.std() / size, 1, atol=0.25)


def test_texts_and_exact_values():
    shots = et.simulate(PSI, shots=1000)
    for text in "purity 1 2 3", "Purity 1,2,3", "purity 1-3", "purity [1, 2, 3]":
        assert observables.resolve(text, 4, shots.povm) == Purity((1, 2, 3))
    assert shots.expect("renyi2 0 2") == shots.renyi2([0, 2])
    assert_allclose(2 ** -shots.renyi2([0, 2]).value, shots.purity([0, 2]).value)
    for state in states.given(PSI), states.given(np.outer(PSI, PSI.conj())):
        assert_allclose(Renyi2((2, 0)).exact(state), -np.log2(purity(PSI, [2, 0])))


@pytest.mark.parametrize(
    ("povm", "text", "message"),
    [
        ("pauli", "purity", "sites such as"),
        ("pauli", "purity 0 a", "sites such as"),
        ("pauli", "purity 0-99999999999", "sites are 0 to 3"),
        ("pauli", "renyi2 1 1", "twice"),
        ("computational", "purity 0", "do not determine a purity"),
    ],
)
def test_bad_subsystems(povm, text, message):
    with pytest.raises(InputError, match=message):
        et.simulate(PSI, povm, 200).expect(text)
