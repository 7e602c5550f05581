"""Other people's files, against the answers that they published."""

import json
from collections import Counter

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.linalg import expm

from ebm_tasks.io.readers import read_shots
from ebm_tasks.pauli import MATRICES
from ebm_tasks.shots import Shots


def agrees(estimate, truth, errors=3):
    return abs(estimate.value - truth) < errors * estimate.error


def test_ibm(shared_data):
    shots = read_shots(shared_data / "ibm_ghz3/3_2700.npy", "pauli", labels="Z+,X+,Y+,Z-,X-,Y-")
    assert shots.design.kind == "fixed"
    assert shots.fidelity("ghz").value == pytest.approx(0.912, abs=0.001)


def test_dwave(shared_data):
    shots = read_shots(shared_data / "dwave/dwave_samples.zip", "computational")
    assert shots.outcomes.shape == (500_000, 62)
    means = [shots.expect(f"Z{site}").value for site in range(4)]
    assert means == pytest.approx([0.402, 0.819, 0.612, -0.856], abs=5e-4)


@pytest.mark.parametrize("name", "abc")
def test_screening_histograms(shared_data, name):
    path = shared_data / f"screening_reference/{name}_samples.csv"
    shots, table = read_shots(path, "computational"), np.loadtxt(path, delimiter=",")
    assert len(shots) == table[:, 0].sum()
    truth = np.average(table[:, 1] * table[:, -1], weights=table[:, 0])
    assert shots.expect(f"Z0 Z{shots.n_sites - 1}").value == pytest.approx(truth, abs=1e-6)


def test_heisenberg(shared_data):
    stem = str(shared_data / "heisenberg_4x5/heisenberg_4x5_id1")
    shots = read_shots(f"{stem}_samples.txt", "pauli", "grid:4x5", "Z+,Z-,X+,X-,Y+,Y-")
    truth = np.mean([np.loadtxt(f"{stem}_{p}{p}.txt") for p in "XYZ"], axis=0)
    misses = [
        shots.expect({f"{p}{i} {p}{j}": 1 / 3 for p in "XYZ"}).value - truth[i, j]
        for i, j in zip(*np.triu_indices(20, 1), strict=True)
    ]
    assert np.sqrt(np.mean(np.square(misses))) == pytest.approx(0.053, abs=0.003)


def test_pastaq_as_it_is_and_as_qiskit_would_save_it(shared_data, tmp_path):
    state = np.load(shared_data / "pastaq/state.npy")
    shots = read_shots(shared_data / "pastaq/qst_circuit.h5", "pauli", transposed=True)
    assert shots.fidelity(state).value == pytest.approx(1.035, abs=0.001)
    assert shots.fidelity(state.conj()).value == pytest.approx(0.04, abs=0.01)
    counts = {}
    for row in shots.outcomes[:, ::-1]:
        setting = "".join("ZXY"[outcome // 2] for outcome in row)
        counts.setdefault(setting, Counter())["".join(map(str, row % 2))] += 1
    (path := tmp_path / "counts.json").write_text(json.dumps(counts))
    right, wrong = (read_shots(path, "pauli", bit_order=end) for end in ("right", "left"))
    assert right.fidelity(state).value == pytest.approx(1.035, abs=0.001)
    assert wrong.fidelity(state).value < 0.6


def test_qucumber(shared_data):
    folder = shared_data / "qucumber"
    tfim = read_shots(folder / "tfim1d_data.txt", "computational")
    assert agrees(tfim.expect({f"Z{site} Z{site + 1}": 1 / 9 for site in range(9)}), 0.5621)
    stem = str(folder / "N2_W_state_1000_samples")
    w = read_shots(f"{stem}_data.txt", "pauli", bases=f"{stem}_bases.txt")
    assert all(map(agrees, map(w.expect, ["X0 X1", "Y0 Y1", "Z0 Z1"]), [0.5, 0.5, -0.5]))
    shots = read_shots(
        folder / "qubits_train.txt", "pauli", bases=folder / "qubits_train_bases.txt"
    )
    state = np.loadtxt(folder / "qubits_psi.txt") @ [1, 1j]
    for a, b in ["ZZ", "XZ", "ZX", "YZ", "ZY"]:
        matrix = np.kron(*(MATRICES["IXYZ".index(letter)] for letter in (a, b)))
        assert agrees(shots.expect(f"{a}0 {b}1"), (state.conj() @ matrix @ state).real)


def test_innsbruck_from_matlab_and_from_npz(shared_data, tmp_path):
    folder = shared_data / "innsbruck_10_ions"
    mat = loadmat(folder / "unitaries_10_T_1_flr_1.mat")
    bits = mat["qstates1"][..., None] >> np.arange(9, -1, -1) & 1
    np.savez(tmp_path / "ions.npz", bits=bits, unitaries=np.array(mat["unitaries"].tolist()))
    published = np.loadtxt(folder / "published_purities.csv", delimiter=",", skiprows=1)[0, 1:]
    couplings = next(v for k, v in loadmat(folder / "Jij_10.mat").items() if k[0] != "_")
    states = [s for s in range(1024) if s.bit_count() == 5]
    hopping = np.zeros((len(states), len(states)))
    for row, s in enumerate(states):
        for i, j in zip(*np.triu_indices(10, 1), strict=True):
            if (t := s ^ 512 >> i ^ 512 >> j).bit_count() == 5:
                hopping[row, states.index(t)] = 2 * couplings[i, j]
    evolved = np.zeros(1024, complex)
    evolved[states] = expm(-1e-3j * hopping)[:, states.index(0b1010101010)]
    for shots in (
        Shots.from_unitaries(bits, mat["unitaries"]),
        read_shots(tmp_path / "ions.npz", "pauli"),
    ):
        purities = [shots.purity(range(size)).value for size in (1, 2, 5)]
        assert purities == pytest.approx(published[[0, 1, 4]], abs=1e-9)
        assert shots.expect("Z0").error == pytest.approx(0.04, abs=0.015)
    assert shots.fidelity(evolved).value == pytest.approx(0.74, abs=0.01)
