import math

import numpy as np
import pytest

import ebm_tasks as et

STATE = {"lattice": "chain:3", "beta": 1.0}
BELL = np.array([1, 0, 0, 1j]) / np.sqrt(2)
LABELS = np.random.default_rng(0).integers(4, size=(200, 3))
SHOTS = et.Shots(LABELS, "tetrahedral")


@pytest.fixture(scope="module")
def model():
    return et.learn(SHOTS, epochs=1, width=4, sampling={"chains": 1, "walkers": 64, "sweeps": 8})


@pytest.mark.parametrize("state", [STATE, BELL], ids=["table", "vector"])
@pytest.mark.parametrize("povm", ["pauli", et.POVM.named("pauli")], ids=["name", "object"])
def test_simulate_follows_its_arguments(state, povm):
    first, again, other = (et.simulate(state, povm, 1e3, seed) for seed in (1, np.int64(1), 2))
    assert (len(first), first.povm.name) == (1000, "pauli")
    assert (first.outcomes == again.outcomes).all()
    assert (first.outcomes != other.outcomes).any()
    exact, measured = et.simulate(state, povm, math.inf).expect("X0 Y1"), first.expect("X0 Y1")
    assert exact.value == pytest.approx(float(state is BELL))
    assert abs(measured.value - exact.value) < 4 * measured.error


def test_a_lattice_given_beside_a_table_is_what_the_shots_carry():
    assert repr(et.simulate(STATE, shots=10).lattice) == "chain:3"
    assert repr(et.simulate({"kind": "ghz", "n": 4}, shots=10, lattice="ring").lattice) == "ring:4"


def test_sample_gives_as_many_shots_as_asked(model):
    assert [len(model.sample(count)) for count in (2, 65, 1e3)] == [2, 65, 1000]


BAD_CALLS = [
    (lambda _: et.simulate({"lattice": "chain:3", "bta": 1}), "bta: unknown key"),
    (lambda _: et.simulate(STATE, "tetra"), "Unknown POVM"),
    (lambda _: et.simulate(STATE, shots=0), "shots"),
    (lambda _: et.simulate(BELL, shots=10.5), "shots"),
    (lambda _: et.simulate(BELL, shots=1e12), "limit"),
    (lambda _: et.simulate(BELL, seed=-1), "seed"),
    (lambda _: et.simulate(BELL, seed=0.5), "seed"),
    (lambda _: et.simulate(BELL, lattice="chain:3"), "has 3 sites"),
    (lambda _: et.simulate(2 * BELL), "Normalise"),
    (lambda _: et.simulate(None), "A state is"),
    (lambda _: et.Shots(LABELS, "computational"), "outcomes are 0 to 1"),
    (lambda _: et.Shots(LABELS + 0.5, "tetrahedral"), "Shot 0, site 0"),
    (lambda _: et.Shots(LABELS[0], "tetrahedral"), "shots x sites"),
    (lambda _: et.Shots(LABELS, "rotated-tetrahedral"), "which rotation"),
    (lambda _: et.learn(LABELS), "takes Shots"),
    (lambda _: et.learn(et.Shots(LABELS[:5], "tetrahedral")), "at least"),
    (lambda _: et.learn(SHOTS, family="blch"), "is one of"),
    (lambda _: et.learn(SHOTS, epoch=3), "epoch: unknown key"),
    (lambda _: et.learn(SHOTS, seed=-1), "seed"),
    (lambda _: et.learn(SHOTS, sampling={"walkers": 100}), "multiple of 64"),
    (lambda _: et.learn(SHOTS, sampling={"sweeps": 10**9}), "limit"),
    (lambda _: et.load("no such folder"), "neither a run folder nor a saved model"),
    (lambda model: model.expect("Z3"), "sites are 0 to 2"),
    (lambda model: model.expect("energy"), "no Hamiltonian"),
    (lambda model: model.expect(["Z0", "Z1"]), "not a list"),
    (lambda model: model.reduced_state([]), "covers 1 to"),
    (lambda model: model.reduced_state([0, 0]), "twice"),
    (lambda model: model.reduced_state([-1]), "sites are 0 to 2"),
    (lambda model: model.reduced_state([0.5]), "list of sites"),
    (lambda model: model.reduced_state("0,1"), "list of sites"),
    (lambda model: model.reduced_state(0), "list of sites"),
    (lambda model: model.sample(0), "at least 2"),
    (lambda model: model.sample(math.inf), "whole number"),
    (lambda model: model.sample(10**12), "limit"),
    (lambda model: model.couplings(), "Only polynomial"),
]


@pytest.mark.parametrize(("call", "cause"), BAD_CALLS, ids=[cause for _, cause in BAD_CALLS])
def test_bad_input_names_its_cause(model, call, cause):
    with pytest.raises(et.InputError, match=cause):
        call(model)
