"""Shots whose bases, unitaries, readout errors or other parts are in further files."""

import numpy as np
import pandas as pd
import pytest
from saved_shots import BITS, LETTERS, pauli_shots, save, save_arrays, strings
from scipy.stats import unitary_group

from ebm_tasks.errors import InputError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.exports import write_shots
from ebm_tasks.io.readers import read_shots
from ebm_tasks.io.spec_files import load_spec
from ebm_tasks.shots import Shots

pytestmark = pytest.mark.usefixtures("small_blocks")


def test_lost_shots_leave_with_their_bases(tmp_path):
    table = pauli_shots(4)
    bits = pd.DataFrame(table % 2, dtype=float)
    bits.iloc[[7, 100], 3] = bits.iloc[50, 0] = np.nan
    bits.to_csv(tmp_path / "bits.csv", header=False, index=False)
    np.save(tmp_path / "bits.npy", bits)
    bases = save(tmp_path / "bases", "\n".join(strings(LETTERS[table // 2])))
    np.save(tmp_path / "wide.npy", table.T % 2)
    wide = read_shots(tmp_path / "wide.npy", "pauli", bases=bases, transposed=True)
    assert np.array_equal(wide.outcomes, table)
    for name, place in (("bits.csv", "line 8, column 4"), ("bits.npy", r"element \[7, 3\]")):
        with pytest.raises(InputError, match=f"{place} has no value. --drop-lost"):
            read_shots(tmp_path / name, "pauli", bases=bases)
        shots = read_shots(tmp_path / name, "pauli", bases=bases, drop_lost=True)
        assert np.array_equal(shots.outcomes, np.delete(table, [7, 50, 100], axis=0))
        assert "3 shots with a lost site dropped" in shots.origin


def test_a_file_for_each_setting(tmp_path):
    table = pauli_shots(4)
    paths = [tmp_path / f"{index}.npy" for index in range(5)]
    for path, bits in zip(paths, np.split(table % 2, 5), strict=True):
        np.save(path, bits)
    paths[2] = save(tmp_path / "2.txt", "\n".join(map(" ".join, (table[48:72] % 2).astype(str))))
    rows = strings(LETTERS[table[::24] // 2])
    apart = [save(tmp_path / f"basis-{index}", row) for index, row in enumerate(rows)]
    for bases in (apart, save(tmp_path / "bases", "\n".join(rows))):
        assert np.array_equal(read_shots(paths, "pauli", bases=bases).outcomes, table)
    with pytest.raises(InputError, match="4 rows of settings for 120 rows"):
        read_shots(paths, "pauli", bases=apart[:4])
    with pytest.raises(InputError, match="each once"):
        read_shots([*paths, paths[0]], "computational")
    save(paths[2], "0 1 1 0\n" * 9 + "0 1 3 0\n")
    with pytest.raises(InputError, match=r"2\.txt: line 10, column 3 holds 3"):
        read_shots(paths, "computational")


def test_unitaries_and_readout_survive_files_and_stores(tmp_path):
    unitaries = unitary_group.rvs(2, 40 * 3, random_state=1).reshape(40, 3, 2, 2)
    bits = np.random.default_rng(0).integers(2, size=(40, 6, 3))
    truth = Shots.from_unitaries(bits, unitaries, readout=[0.01, 0.04]).to_record()
    np.save(tmp_path / "bits.npy", bits)
    np.save(tmp_path / "u.npy", unitaries)
    each = {"bits": bits.reshape(-1, 3), "unitaries": unitaries.repeat(6, axis=0)}
    indexed = each | {"unitaries": unitaries[::-1], "setting": np.arange(40)[::-1].repeat(6)}
    read = [
        read_shots(path, "pauli", bases=bases, readout="1%,0.04")
        for path, bases in [
            (tmp_path / "bits.npy", tmp_path / "u.npy"),
            (save_arrays(tmp_path / "a", "hdf5", {"bits": bits, "unitaries": unitaries}), None),
            (save_arrays(tmp_path / "b", "npz", each), None),
            (save_arrays(tmp_path / "c", "zarr", indexed), None),
        ]
    ]
    write_shots(tmp_path / "shots.zarr", read[0])
    for shots in (*read, read_shots(tmp_path / "shots.zarr", "pauli")):
        record = shots.to_record()
        assert record.attrs["settings"] == "random"
        assert len(set(zip(record["setting"], truth["setting"], strict=True))) == 40
        np.testing.assert_equal(record.without("setting").arrays, truth.without("setting").arrays)
    assert read_shots(tmp_path / "shots.zarr", "pauli", settings="fixed").design.kind == "fixed"


@pytest.mark.parametrize(
    "text",
    [
        "0.01 0.02\n0 0.05\n0.03 0.1\n",
        "Calibration\n\nqubit;p(1|0);p(0|1)\r\n1;0;0,05\r\n0;0,01;0,02\r\n2;0,03;0,1\r\n",
        "Qubit,Prob meas0 prep1,Prob meas1 prep0\nQ0,2%,1%\nQ1,5%,0%\nQ2,10%,3%\n",
        "1->0,0->1,site,note\n0.02,0.01,0.0,good\n0.05,0,1.0,\n0.1,0.03,2.0,poor\n",
        "[[0.01, 0.02], [0, 0.05], [0.03, 0.1]]",
    ],
)
def test_files_of_rates(tmp_path, text):
    np.save(tmp_path / "s.npy", BITS)
    shots = read_shots(tmp_path / "s.npy", "computational", readout=save(tmp_path / "r", text))
    errors = shots.povm.readout.confusion[:, [1, 0], [0, 1]]
    np.testing.assert_allclose(errors, [[0.01, 0.02], [0, 0.05], [0.03, 0.1]])


@pytest.mark.parametrize("text", ["qubit,note\n0,good\n1,poor\n", "0 1 1\n0 0 1\n", "[[0.1], 2]"])
def test_a_file_without_rates(tmp_path, text):
    np.save(tmp_path / "s.npy", BITS)
    with pytest.raises(InputError, match="expected readout errors"):
        read_shots(tmp_path / "s.npy", "computational", readout=save(tmp_path / "r", text))


def test_a_spec_finds_its_files_and_notices_every_change(tmp_path):
    files = {
        "a.json": '{"001": 60, "011": 40}',
        "b.json": '{"101": 100}',
        "bases.txt": "XZY\nZZZ",
        "zeros.json": '{"000": 98, "001": 2}',
        "ones.json": '{"111": 95, "011": 5}',
        "spec.toml": '[data]\npath = ["a.json", "b.json"]\npovm = "pauli"\nbases = "bases.txt"\n'
        'bit_order = "Right"\nreadout = "zeros.json, ones.json"',
    }

    def inputs(changes, *settings):
        for name, text in (files | changes).items():
            save(tmp_path / name, text)
        return Inputs.read(load_spec(tmp_path / "spec.toml", settings))

    shots = inputs({}).shots
    assert shots.outcomes[[0, -1]].tolist() == [[5, 0, 2], [1, 0, 1]]
    errors = shots.povm.readout.confusion[:, [1, 0], [0, 1]]
    np.testing.assert_allclose(errors, [[0.02, 0], [0, 0], [0, 0.05]])
    changed = [
        inputs({}),
        inputs({"bases.txt": "XZX\nZZZ"}),
        inputs({"ones.json": '{"111": 95, "101": 5}'}),
        inputs({}, "data.readout=0.02"),
        inputs({}, "data.settings=independent"),
    ]
    assert len({each.facts()["digest"] for each in changed}) == len(changed)
    assert inputs({}).facts() == changed[0].facts()
