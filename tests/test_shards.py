"""Shots that fill many shards give the answers of one, in the memory of one."""

import tracemalloc

import dense_truth
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lab_truth import expectation, haar, measure, random_state
from numpy.testing import assert_allclose, assert_array_equal

import ebm_tasks as et
from ebm_tasks import paging, tasks
from ebm_tasks.designs import shards
from ebm_tasks.learning import selection
from ebm_tasks.record import Record

CHAIN = {"kind": "tim", "lattice": "chain:4", "J": -1.0, "g": 1.0, "beta": 0.7}
TERMS = {f"Z{i} Z{i + 1}": -1 for i in range(3)} | {f"X{i}": 1 for i in range(4)}
RHO = dense_truth.gibbs(TERMS, 4, 0.7)
SAMPLING = {"chains": 2, "walkers": 512, "sweeps": 64}


def shrink(patch, shots=3000):
    patch.setattr(shards, "SHARD_SHOTS", shots)
    patch.setattr(paging, "MAPPED_FROM_BYTES", 4096)
    patch.setattr(paging, "BLOCK_CELLS", 2**14)


def in_sorted_order(shots):
    return et.Shots(shots.outcomes[np.lexsort(shots.outcomes.T)], shots.povm, shots.lattice)


@given(st.integers(1, 400), st.integers(1, 60))
def test_a_shuffle_deals_every_part_of_a_file_evenly(count, size):
    numbers = np.arange(count)
    record = Record().add("outcomes", "shot site", numbers[:, None]).add("groups", "shot", -numbers)
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch, size)
        dealt, parts = shards.shuffled(record, np.random.default_rng(0)), shards.shards(count)
    assert_array_equal(np.sort(dealt["outcomes"][:, 0]), numbers)
    assert_array_equal(dealt["groups"], -dealt["outcomes"][:, 0])
    edges = [part.start for part in parts] + [count]
    hands = np.array([np.histogram(dealt["outcomes"][part], edges)[0] for part in parts])
    assert np.ptp(hands, axis=0).max() <= 1
    assert np.diff(edges).max() <= size


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=5), st.integers(0, 99))
def test_a_table_keeps_its_rows_in_memory_and_in_a_file(lengths, seed):
    rng = np.random.default_rng(seed)
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch)
        patch.setattr(paging, "_WINDOW_BYTES", 512)
        table, expected = paging.empty((0, 5)), np.empty((0, 5), np.uint8)
        for length in lengths:
            fresh = rng.integers(256, size=(max(length - len(expected), 0), 5), dtype=np.uint8)
            table = paging.resized(table, length)
            table[len(expected) :] = fresh
            expected = np.concatenate([expected[:length], fresh])
            paging.release(table)
            rows = rng.integers(length, size=50)
            assert_array_equal(paging.taken(table, rows), expected[rows])
            assert b"".join(paging.contents(table)) == expected.tobytes()


def test_a_callers_own_mapping_keeps_its_changes(tmp_path, monkeypatch):
    shrink(monkeypatch)
    np.save(tmp_path / "shots.npy", np.zeros((9000, 2), np.uint8))
    outcomes = np.load(tmp_path / "shots.npy", mmap_mode="c")
    outcomes[:] = 1
    assert et.Shots(outcomes, "computational").expect("Z0").value == pytest.approx(-1)
    assert outcomes.all()


@pytest.mark.parametrize("povm", ["tetrahedral", "pauli", "computational"])
def test_direct_estimates_do_not_depend_on_the_shards(povm, monkeypatch):
    def answers():
        shots = et.simulate(CHAIN, povm, 10_000)
        table, string = shots.pair_table(), shots.expect("Z0 Z1 Z2 Z3")
        parts = table.values, table.errors, [string.value, string.error], shots.frequencies().flat
        return np.concatenate(parts)

    whole = answers()
    shrink(monkeypatch)
    assert_allclose(answers(), whole, atol=1e-6)


@pytest.mark.parametrize("n_sites", [4, 14])  # with a histogram, and without
@pytest.mark.parametrize("options", [{}, {"objective": "likelihood", "penalty": 0.01}])
def test_couplings_do_not_depend_on_the_shards(n_sites, options, monkeypatch):
    state = CHAIN | {"lattice": f"chain:{n_sites}"}
    shots = in_sorted_order(et.simulate(state, "computational", 12_000))
    whole = et.learn(shots, family="polynomial", **options).couplings()
    shrink(monkeypatch)
    pooled = et.learn(shots, family="polynomial", **options).couplings()
    assert list(pooled.sites) == list(whole.sites)
    assert np.abs(pooled.value - whole.value).max() < 0.1 * whole.error.max()
    assert pooled.error.mean() == pytest.approx(whole.error.mean(), rel=0.12)


def test_class_frequencies_do_not_depend_on_the_shards(monkeypatch):
    shots = in_sorted_order(et.simulate({"kind": "ghz", "n": 4}, "tetrahedral", 10_000))
    whole = et.learn(shots, family="symmetric").probabilities()
    shrink(monkeypatch)
    assert_allclose(et.learn(shots, family="symmetric").probabilities(), whole, atol=1e-7)


@pytest.mark.parametrize(
    ("povm", "model"),
    [
        ("tetrahedral", {}),
        ("tetrahedral", {"family": "bloch", "depth": 2, "width": 16}),
        ("computational", {"family": "ttn", "bond": 4}),
    ],
)
def test_a_sorted_file_of_many_shards_is_learned(povm, model, monkeypatch):
    shrink(monkeypatch)
    shots = in_sorted_order(et.simulate(CHAIN, povm, 20_000))
    table = et.learn(shots, sampling=SAMPLING, **model).observables()
    truth = [dense_truth.expectation(RHO, name) for name in table.observable]
    z = ((table.model - truth) / table.direct_error).to_numpy()
    assert np.abs(z).max() < 4
    assert np.sqrt(np.mean(z**2)) < 1.5


def test_unitaries_follow_their_shots_into_the_shards(monkeypatch):
    shrink(monkeypatch)
    rng, psi = np.random.default_rng(0), random_state(3)
    unitaries = haar(rng, 500, 3)
    bits, _ = measure(psi, unitaries, 20, rng)
    shots = et.Shots.from_unitaries(bits.reshape(500, 20, 3), unitaries)
    model = et.learn(shots, family="mps", sampling=SAMPLING)
    table = model.observables().set_index("observable")
    for name, letters in ("X0 Y1", "XYI"), ("Z1 Z2", "IZZ"), ("Y2", "IIY"):
        assert table.model[name] == pytest.approx(expectation(psi, letters), abs=0.04)


def test_a_cluster_is_on_one_side_in_every_shard(monkeypatch):
    shrink(monkeypatch)
    groups = np.arange(10_000) % 500
    shots = et.Shots(np.zeros((10_000, 2), np.uint8), "computational", groups=groups)
    rows, held_out = selection.split(shots, 0)
    assert len(held_out)
    assert not np.isin(groups[np.concatenate([*rows])], groups[held_out]).any()
    assert set(np.bincount(groups[np.concatenate([*selection.half(shots, 0, 1)])])) == {0, 20}


@pytest.mark.parametrize(
    ("n_sites", "model"),
    [
        (14, {"family": "polynomial", "reach": 1}),
        (4, {"family": "bloch", "depth": 1, "width": 4, "epochs": 1}),
    ],
)
def test_more_shots_take_no_more_memory(n_sites, model, tmp_path, monkeypatch):
    shrink(monkeypatch, 8000)
    monkeypatch.setattr(tasks, "usable_cores", lambda: 1)

    def peak(count):
        bits = np.random.default_rng(0).integers(2, size=(count, n_sites), dtype=np.uint8)
        np.save(path := tmp_path / f"{count}.npy", bits)
        shots = et.read_shots(path, "computational", lattice="chain")
        tracemalloc.start()
        try:
            et.learn(shots, **model)
            shots.pair_table()
            shots.expect("Z0 Z1 Z2")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(16_000)  # loads the compiled code
    assert peak(140_000) - peak(40_000) < 100_000  # a byte for each further shot


def test_a_lone_epoch_does_not_average_its_random_start():
    shots = et.simulate(CHAIN, shots=300_000)
    model = et.learn(shots, family="bloch", depth=2, width=16, epochs=1, refine=False)
    exact = dense_truth.distribution(RHO, shots.povm.effects).ravel()
    noise = np.abs(shots.frequencies().ravel() - exact).sum()
    assert np.abs(model.probabilities().ravel() - exact).sum() < noise  # twice it, if it did
