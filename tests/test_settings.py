"""Direct estimates and their errors under every way of choosing settings."""

import numpy as np
import pytest
import quimb.tensor as qtn
from lab_truth import (
    TURNS,
    all_bases,
    expectation,
    haar,
    measure,
    purity,
    random_state,
    reduced,
    shared,
    unitaries_of,
)
from numpy.testing import assert_allclose
from scipy.io import loadmat

import ebm_tasks as et
from ebm_tasks import pauli
from ebm_tasks.errors import InputError

XYZ = np.array(list("XYZ"))


def about_y(angles):
    cos, sin = np.cos(angles / 2), np.sin(angles / 2)
    return np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)], -2)


def tilted(rng, *shape):
    """Uniform Euler angles, which crowd the poles."""
    phases = np.exp(2j * np.pi * rng.random((*shape, 1, 2)))
    return about_y(np.pi * rng.random(shape)) * phases


DESIGNS = {
    "independent": ("independent", lambda rng: (rng.choice(XYZ, (1500, 3)), 1)),
    "biased": ("independent", lambda rng: (rng.choice(XYZ, (2500, 6), p=[0.2, 0.2, 0.6]), 1)),
    "complete": ("fixed", lambda _: (all_bases(3), 50)),
    "unequal": ("fixed", lambda rng: (all_bases(3), rng.integers(10, 200, 27))),
    "mostly Z": ("fixed", lambda _: (all_bases(3), [15] * 26 + [2000])),
    "repeated, few sites": ("fixed", lambda rng: (rng.choice(XYZ, (300, 3)), 8)),
    "repeated": ("random", lambda rng: (rng.choice(XYZ, (120, 6)), 20)),
    "haar": ("independent", lambda rng: (haar(rng, 1500, 3), 1)),
    "repeated haar": ("random", lambda rng: (haar(rng, 100, 3), 20)),
    "few haar": ("random", lambda rng: (haar(rng, 40, 3), 50)),
    "cliffords": ("independent", lambda rng: (unitaries_of(rng.choice(XYZ, (1500, 3))), 1)),
    "tilted": ("independent", lambda rng: (tilted(rng, 1500, 3), 1)),
    "few rotations": ("fixed", lambda rng: (unitaries_of(all_bases(3)) @ haar(rng, 3), 50)),
}


def measured(name, rng, flips=None, **keywords):
    chosen, repeats = DESIGNS[name][1](rng)
    psi, is_rotated = random_state(chosen.shape[1]), chosen.ndim > 2
    bits, setting = measure(psi, chosen if is_rotated else unitaries_of(chosen), repeats, rng)
    if flips is not None:
        bits ^= rng.random(bits.shape) < np.array(flips)[bits]
    make = et.Shots.from_unitaries if is_rotated else et.Shots.from_bases
    return psi, lambda rows=...: make(bits[rows], chosen[setting[rows]], **keywords)


@pytest.mark.parametrize("name", DESIGNS)
def test_estimates_are_unbiased_and_their_errors_honest(name):
    rng, misses = np.random.default_rng(0), []
    for _ in range(60):
        psi, make = measured(name, rng, (0.02, 0.08), readout=(0.02, 0.08))
        shots = make()
        assert shots.design.kind == DESIGNS[name][0]
        rest = "I" * (shots.n_sites - 3)
        terms = [expectation(psi, letters + rest) for letters in ("ZII", "XYI", "IZZ")]
        pairs = [
            (shots.expect("Z0"), terms[0]),
            (shots.expect("Z0 + 2 X0 Y1 - Z1 Z2 + 3"), np.dot(terms, [1, 2, -1]) + 3),
            (shots.purity([1]), purity(psi, [1])),
            (shots.purity([2, 0]), purity(psi, [2, 0])),
            (shots.fidelity(psi), 1),
        ]
        misses.append([(found.value - truth, found.error) for found, truth in pairs])
    deviations, errors = np.transpose(misses)
    sizes = np.sqrt(np.mean(errors**2, axis=1))
    assert (np.abs(deviations.mean(axis=1)) < 3.5 * sizes / np.sqrt(60)).all()
    assert_allclose(deviations.std(axis=1) / sizes, 1, atol=0.35)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_table_agrees_with_single_questions_in_any_row_order(name):
    rng = np.random.default_rng(1)
    psi, make = measured(name, rng, (0.02, 0.08), readout=(0.02, 0.08))
    shots = make()
    table, strings = shots.pair_table(), pauli.PairTable(shots.n_sites).strings
    singly = np.array([(e.value, e.error) for e in (shots.direct({s: 1}) for s in strings)])
    assert_allclose(np.transpose([table.values, table.errors]), singly, atol=1e-6)
    assert 0.8 < np.sqrt(np.mean(np.square(table.noise / table.errors).sum(axis=0))) < 1.2
    assert np.abs(shots.reduced_state([2, 0], False) - reduced(psi, [2, 0])).max() < 0.25
    for rows in rng.permutation(len(shots)), np.lexsort(shots.outcomes.T):
        other = et.Shots.from_record(make(rows).to_record())
        assert other.origin == shots.origin
        assert_allclose(other.pair_table().values, table.values, atol=1e-10)
        assert_allclose(other.pair_table().errors, table.errors, atol=1e-10)
        for asked in "purity 0 1", "X0 Z1 Y2":
            one, two = shots.expect(asked), other.expect(asked)
            assert_allclose([one.value, one.error], [two.value, two.error], atol=1e-10)


@pytest.mark.parametrize("name", ["mostly Z", "biased", "haar", "tilted"])
def test_an_mpo_is_its_sum_of_strings(name):
    shots = measured(name, np.random.default_rng(2))[1]()
    terms = [f"0.25 {a}{site} {a}{site + 1}" for a in "XYZ" for site in range(shots.n_sites - 1)]
    found, expected = shots.expect(qtn.MPO_ham_heis(shots.n_sites)), shots.expect(" + ".join(terms))
    assert_allclose(found.value, expected.value, atol=1e-6)
    assert_allclose(found.error, expected.error, rtol=1e-4)


def test_few_random_unitaries_are_as_good_as_their_shots():
    psi, make = measured("few haar", np.random.default_rng(5))
    found = make().expect("X0 Y1")
    assert found.error < 1.5 * 3 / np.sqrt(2000)  # 3 is the size of a two-site shadow
    assert abs(found.value - expectation(psi, "XYI")) < 3 * found.error


def test_shots_that_all_agree_allow_for_one_that_does_not():
    bits = np.zeros((20, 2), int)
    for shots in et.Shots(bits, "computational"), et.Shots.from_bases(bits, ["ZZ"]):
        assert shots.expect("Z0 Z1").error == pytest.approx(2 / 20)
        assert np.nanmin(shots.pair_table().errors) == pytest.approx(2 / 20)


def test_a_file_sorted_by_its_bits_shows_no_drift():
    shots = measured("independent", np.random.default_rng(6))[1]
    assert shots(np.lexsort(shots().outcomes.T & 1)).drift() is None


def test_ragged_shots_and_bit_strings_are_refused():
    with pytest.raises(InputError, match="number of sites"):
        et.Shots([[0, 1], [1]], "computational")
    with pytest.raises(InputError, match="bit_order"):
        et.Shots.from_bases(["01", "11"], ["XZ", "ZZ"])


def test_folds_follow_the_design():
    rng = np.random.default_rng(3)
    for name, count in (("repeated haar", 1), ("repeated", 1), ("complete", 10)):
        make = measured(name, rng)[1]
        shots = make(np.lexsort(make().outcomes.T))
        folds, labels = shots.folds(10, rng), shots.design.labels
        assert {len(set(folds[labels == label])) for label in set(labels)} == {count}
        assert shots.is_random_povm == (name == "complete")


def test_effects_give_the_chance_of_each_bit():
    unitaries, state = haar(np.random.default_rng(4), 5, 1), random_state(1)
    shots = et.Shots.from_unitaries(np.ones((5, 1)), unitaries, readout=(0.1, 0.2))
    coordinates, frames = shots.effects()
    chances = coordinates[frames, 0, 1] @ [expectation(state, letter) for letter in "IXYZ"]
    assert_allclose(chances, 0.1 + 0.7 * np.abs(unitaries[:, 0, 1] @ state) ** 2, atol=1e-6)


def test_rotations_about_one_axis_determine_their_plane_alone():
    rng, psi = np.random.default_rng(5), random_state(3)
    unitaries = about_y(2 * np.pi * rng.random((60, 3))).round(4)
    bits, _ = measure(psi, unitaries, 100, rng)
    shots = et.Shots.from_unitaries(bits.reshape(60, 100, 3), unitaries)
    found = shots.expect("X0 Z1 X2")
    assert abs(found.value - expectation(psi, "XZX")) < 3 * found.error < 0.2
    names = np.array(list(map(pauli.name_of, pauli.PairTable(3).strings)))
    assert (np.isnan(shots.pair_table().values) == ["Y" in name for name in names]).all()
    for ask in (lambda: shots.expect("Z0 + Y1"), lambda: shots.fidelity(psi)):
        with pytest.raises(InputError, match=r"Y.* do not determine it"):
            ask()


def test_parity_oscillations_give_a_ghz_fidelity():
    n, rng = 8, np.random.default_rng(6)
    turns = [TURNS["X"] * [1, np.exp(1j * np.pi * k / n)] for k in range(n)] + [TURNS["Z"]]
    unitaries = np.repeat(np.array(turns)[:, None], n, axis=1)
    psi = np.zeros(2**n)
    psi[[0, -1]] = 0.6, 0.8
    bits, setting = measure(psi, unitaries, 500, rng)
    found = et.Shots.from_unitaries(bits, unitaries[setting]).fidelity("ghz")
    assert abs(found.value - 0.98) < 3 * found.error < 0.01


def test_a_long_string_that_was_favoured_is_not_inflated():
    rng = np.random.default_rng(7)
    bases = rng.choice(XYZ, (3000, 12))
    bases[:40, :8] = "Z"
    shots = et.Shots.from_bases(np.zeros(bases.shape), bases)
    assert shots.expect(" ".join(f"Z{site}" for site in range(8))).value == pytest.approx(1)
    with pytest.raises(InputError, match="do not determine"):
        shots.expect(" ".join(f"X{site}" for site in range(12)))


def test_drift_is_found_in_time_order_alone():
    rng = np.random.default_rng(8)
    for name in DESIGNS:
        make = measured(name, rng)[1]
        assert not make().drift()["detected"]
        assert make(np.lexsort(make().outcomes.T)).drift() is None
    bits = rng.random((20_000, 30)) < np.linspace(0.49, 0.51, 20_000)[:, None]
    found = et.Shots(bits, "computational").drift()
    assert (found["detected"], found["observable"]) == (True, "mean Z")
    assert et.Shots(bits[np.lexsort(bits.T)], "computational").drift() is None
    rows, counts = np.unique(bits[:, :6], axis=0, return_counts=True)
    histogram = rows[counts.argsort()].repeat(np.sort(counts), axis=0)
    assert et.Shots(histogram, "computational").drift() is None


@pytest.mark.parametrize("row", range(3))
def test_innsbruck_purities_are_the_published_ones(row):
    published = np.loadtxt(
        shared("innsbruck_10_ions/published_purities.csv"), delimiter=",", skiprows=1
    )
    time, *purities = published[row]
    saved = loadmat(shared(f"innsbruck_10_ions/unitaries_10_T_{time:.0f}_flr_1.mat"))
    bits = saved[f"qstates{time:.0f}"].astype(int)[..., None] >> np.arange(10)[::-1] & 1
    shots = et.Shots.from_unitaries(bits, saved["unitaries"])
    assert "500 drawn at random" in shots.origin
    assert_allclose(
        [shots.purity(range(k)).value for k in range(1, 11)], purities, rtol=0, atol=1e-9
    )
    # Over Haar settings, 3 n_z (n . r) has the variance 0.6 r^2 + 0.2 z^2.
    found = shots.expect("Z0")
    variance = 0.6 * (2 * purities[0] - 1) + 0.2 * found.value**2 + 3 / 150
    assert_allclose(found.error, np.sqrt(variance / 500), rtol=0.15)


def test_the_ibm_fidelity():
    codes = np.load(shared("ibm_ghz3/3_2700.npy")).astype(int)
    shots = et.Shots(2 * (codes % 3) + codes // 3, "pauli")
    assert "27 in a fixed design" in shots.origin
    assert shots.drift() is None
    found = shots.fidelity("ghz")
    assert_allclose([found.value, found.error], [0.912, 0.013], atol=5e-4)


def test_incomplete_settings_refuse_what_they_miss():
    bases = np.loadtxt(shared("qucumber/qubits_train_bases.txt"), str)
    shots = et.Shots.from_bases(np.loadtxt(shared("qucumber/qubits_train.txt")), bases)
    psi = np.loadtxt(shared("qucumber/qubits_psi.txt")) @ [1, 1j]
    table, seen = shots.pair_table(), {"".join(row) for row in bases}
    for row, string in enumerate(pauli.PairTable(2).strings):
        letters = "".join("XYZI"[dict(string).get(site, 3)] for site in range(2))
        if len(string) == 1 or letters in seen:
            assert abs(table.values[row] - expectation(psi, letters)) < 3.5 * table.errors[row]
        else:
            assert np.isnan(table.values[row])
            with pytest.raises(InputError, match=pauli.name_of(string)):
                shots.require_determined({string: 1})
    for ask in (shots.purity, shots.reduced_state):
        with pytest.raises(InputError, match="do not determine"):
            ask([0, 1])


def test_repeats_of_few_settings_do_not_pass_for_independent_shots():
    rng = np.random.default_rng(9)
    bases = rng.choice(XYZ, (500, 2))
    by_shot = et.Shots.from_bases(np.zeros((1000, 2)), rng.permutation(bases.repeat(2, axis=0)))
    by_setting = et.Shots.from_bases(np.zeros((500, 2, 1)), bases[:, :1])
    assert by_shot.design.kind == by_setting.design.kind == "fixed"
