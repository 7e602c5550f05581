"""Shots from Qiskit and PennyLane, against those libraries, and from plain arrays."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
from lab_truth import all_bases, expectation, random_state
from numpy.testing import assert_allclose, assert_array_equal

import ebm_tasks as et
from ebm_tasks.errors import InputError

PSI = random_state(3, seed=1)


@pytest.fixture(scope="module")
def qiskit_results():
    """Labels, BitArrays and the state, all in Qiskit's order."""
    qiskit = pytest.importorskip("qiskit")
    labels, circuits = ["".join(row) for row in all_bases(3)], []
    for label in labels:
        circuit = qiskit.QuantumCircuit(3)
        circuit.prepare_state(PSI)
        for qubit, letter in enumerate(reversed(label)):
            if letter == "Y":
                circuit.sdg(qubit)
            if letter != "Z":
                circuit.h(qubit)
        circuits.append(circuit.measure_all(inplace=False))
    sampler = qiskit.primitives.StatevectorSampler(seed=np.random.default_rng(0))
    arrays = [result.data.meas for result in sampler.run(circuits, shots=400).result()]
    return labels, arrays, qiskit.quantum_info.Statevector(PSI)


def test_qiskit_results_by_setting(qiskit_results):
    from qiskit.primitives import BitArray
    from qiskit.quantum_info import Pauli

    labels, arrays, state = qiskit_results
    stacked = BitArray(np.stack([array.array for array in arrays]), 3)
    forms = [
        et.Shots.from_qiskit(arrays, labels),
        et.Shots.from_qiskit(stacked, labels),
        et.Shots.from_qiskit({k: a.get_counts() for k, a in zip(labels, arrays, strict=True)}),
        et.Shots.from_qiskit([array.get_int_counts() for array in arrays], labels),
    ]
    for shots in forms:
        assert_allclose(shots.pair_table().values, forms[0].pair_table().values, atol=1e-12)
    for asked, label in ("Y0", "IIY"), ("Z0 Y2", "YIZ"), ("X0 Y1 Z2", "ZYX"):
        found = forms[0].expect(asked)
        assert abs(found.value - state.expectation_value(Pauli(label)).real) < 3.5 * found.error
    found = forms[0].fidelity(state.reverse_qargs().data)
    assert abs(found.value - 1) < 3.5 * found.error < 0.05


def test_qiskit_keys_of_every_kind():
    qiskit = pytest.importorskip("qiskit")
    expected = np.zeros((3, 11))
    expected[:2, [0, 9]] = expected[2, 1] = 1
    counts = {"0x201": 2, "0x2": 1}
    spaced = qiskit.result.Counts(counts, creg_sizes=[["a", 4], ["b", 7]], memory_slots=11)
    for data in spaced, dict(spaced), qiskit.primitives.BitArray.from_counts(counts, 11):
        assert_array_equal(et.Shots.from_qiskit(data).outcomes, expected)
    assert_array_equal(et.Shots.from_qiskit(counts, n_sites=11).outcomes, expected)


@pytest.fixture
def pennylane(monkeypatch):
    """PennyLane pins an autoray that quimb refuses, for the sake of this one class."""
    import autoray

    class NumpyMimic:
        def __init__(self, submodule=None):
            self.prefix = f"{submodule}." if submodule else ""

        def __getattr__(self, name):
            if name.startswith("__"):
                raise AttributeError(name)
            return functools.partial(autoray.do, self.prefix + name)

    monkeypatch.setattr(autoray.autoray, "NumpyMimic", NumpyMimic, raising=False)
    return pytest.importorskip("pennylane")


@pytest.mark.filterwarnings("ignore")
def test_pennylane_shadows(pennylane):
    @pennylane.qnode(pennylane.device("default.qubit", wires=3, shots=4000, seed=0))
    def circuit():
        pennylane.StatePrep(PSI, wires=range(3))
        return pennylane.classical_shadow(wires=range(3), seed=0)

    bits, recipes = circuit()
    shots, theirs = et.Shots.from_pennylane(bits, recipes), pennylane.ClassicalShadow(bits, recipes)
    for asked, letters in ("Y0", "YII"), ("Z0 Y2", "ZIY"), ("X0 Y1 Z2", "XYZ"):
        found = shots.expect(asked)
        assert_allclose(found.value, theirs.expval(pennylane.pauli.string_to_pauli_word(letters)))
        assert abs(found.value - expectation(PSI, letters)) < 3.5 * found.error


@pytest.mark.parametrize(
    "bases", [["XZ", "YY"], ["x z", "y y"], [["X", "Z"], ["Y", "Y"]], np.array([b"XZ", b"YY"])]
)
def test_bases_as_they_are_typed(bases):
    assert_array_equal(et.Shots.from_bases([[0, 1], [1, 0]], bases).outcomes, [[2, 1], [5, 4]])


BITS = np.zeros((4, 2), int)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: et.Shots.from_bases(1 - 2 * np.eye(2), "XZ"), "spins < 0"),
        (lambda: et.Shots.from_bases(BITS, BITS), "number them differently"),
        (lambda: et.Shots.from_bases(BITS, ["XZ", "ZZ"]), "2 rows of bases for 4 shots"),
        (lambda: et.Shots.from_bases(BITS, "XI"), "site 1 of the bases is 'I'"),
        (lambda: et.Shots.from_bases(BITS, ["XZ", "X"] * 2), "differ in length"),
        (lambda: et.Shots.from_bases(BITS.T, "XZ"), "shots x 2"),
        (lambda: et.Shots.from_bases(BITS, "XZ", settings="often"), "Unknown settings"),
        (lambda: et.Shots.from_bases(BITS, "ZZ").expect("X0"), "X0 cannot be estimated"),
        (lambda: et.Shots.from_unitaries(BITS, np.ones((4, 2, 2, 2))), "not unitary"),
        (lambda: et.Shots.from_unitaries(BITS, np.eye(2)), r"site, 2, 2\)"),
        (lambda: et.Shots.from_qiskit({"0x3": 5}), "leading zeros"),
        (lambda: et.Shots.from_qiskit({"01": 5, "1": 5}), "not 2 bits"),
        (lambda: et.Shots.from_qiskit({"01": 0.5, "10": 0.5}), "not probabilities"),
        (lambda: et.Shots.from_qiskit({"01": 10**12}), "past the limit"),
        (lambda: et.Shots.from_qiskit([{"01": 5}, {"10": 5}]), "each one's `bases`"),
        (lambda: et.Shots.from_pennylane(BITS, BITS + 3), "0, 1 and 2"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_page_runs_as_written(capsys):
    page = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], {})
    assert "readout errors of 2%" in capsys.readouterr().out
