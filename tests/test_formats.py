"""Every way to save shots, against the shots that were saved."""

import bz2
import gzip
import json
import lzma
import zipfile
from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import unitary_group

from ebm_tasks.errors import InputError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.exports import write_shots
from ebm_tasks.io.readers import read_shots, source, tables
from ebm_tasks.io.spec_files import load_spec
from ebm_tasks.shots import Shots

TOKENS, LETTERS = np.array(["Z+", "Z-", "X+", "X-", "Y+", "Y-"]), np.array(list("ZXY"))
SPELLINGS = {
    "bits": ["0", "1"],
    "from 1": ["1", "2"],
    "spins": ["+1", "-1"],
    "floats": ["1.000000000000000000e+00", "-1.000000000000000000e+00"],
}


def pauli_shots(sites, seed=0, n_settings=5, each=24):
    rng = np.random.default_rng(seed)
    bases = rng.integers(3, size=(n_settings, sites)).repeat(each, axis=0)
    return 2 * bases + rng.integers(2, size=bases.shape)


def strings(table, order="left"):
    return ["".join(map(str, row if order == "left" else row[::-1])) for row in table]


def same_rows(shots, table):
    return sorted(shots.outcomes.tolist()) == sorted(table.tolist())


def save(path, content, packing=""):
    content = content.encode()
    if packing == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("run/shots.txt", content)
            archive.writestr("__MACOSX/run/._shots.txt", b"\0")
    else:
        packer = {"gz": gzip, "bz2": bz2, "xz": lzma}.get(packing)
        path.write_bytes(packer.compress(content) if packer else content)
    return path


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_CELLS", 200)
    monkeypatch.setattr(tables, "_BLOCK_CHARACTERS", 500)


@settings(max_examples=150)
@given(
    sites=st.integers(1, 9),
    form=st.sampled_from(["tetrahedral", "tokens", "pairs", "beside", "second file", "strings"]),
    spelling=st.sampled_from(list(SPELLINGS)),
    separator=st.sampled_from([",", ";", "\t", " ", ", ", "   ", ",\t"]),
    title=st.sampled_from(["", "# made today\n", "Shots of the third run\n\n", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    packing=st.sampled_from(["", "", "gz", "bz2", "xz", "zip"]),
    order=st.sampled_from(["left", "right"]),
    header=st.booleans(),
    extra=st.sampled_from(["", "index", "count"]),
)
def test_text_round_trip(
    tmp_path_factory, sites, form, spelling, separator, title, ending, packing, order, header, extra
):
    folder, table, options = tmp_path_factory.mktemp("text"), pauli_shots(sites, sites), {}
    table = table % 4 if form == "tetrahedral" else table
    rows, counts = table, None
    if extra == "count":
        rows, counts = np.unique(table, axis=0, return_counts=True)
        options["counts"] = None if header else "last"
    bits, bases = np.array(SPELLINGS[spelling])[rows % 2], LETTERS[rows // 2]
    q, b = ([f"{prefix}{site}" for site in range(sites)] for prefix in ("Q", "basis"))
    names, cells = {
        "tetrahedral": (q, rows + (spelling == "from 1")),
        "tokens": (q, np.char.lower(TOKENS[rows])),
        "pairs": (np.ravel([b, q], "F"), np.stack([bases, bits], 2).reshape(len(rows), -1)),
        "beside": (q + b, np.hstack([bits, bases])),
        "second file": (q, bits),
        "strings": (["setting", "bits"], np.c_[strings(bases, order), strings(rows % 2, order)]),
    }[form]
    frame = pd.DataFrame(cells, columns=names)
    if extra:
        frame.insert(
            *((0, "shot", frame.index) if counts is None else (len(names), "count", counts))
        )

    def written(name, frame):
        lines = [list(frame)] * header + frame.astype(str).to_numpy().tolist()
        text = title + "".join(separator.join(line) + "\n" for line in lines)
        return save(folder / name, text.replace("\n", ending), packing)

    options["bases"] = (
        written("b", pd.DataFrame(bases, columns=b)) if form == "second file" else None
    )
    options["bit_order"] = order if form == "strings" else None
    povm = form if form == "tetrahedral" else "pauli"
    shots = read_shots(written("shots", frame), povm, **options)
    assert same_rows(shots, table) if extra == "count" else np.array_equal(shots.outcomes, table)


JSON_FORMS = {
    "by setting": lambda sets: dict(sets),
    "wrapped": lambda sets: {"backend": "x", "shots": 24, "meta": {"0": 1}, "counts": dict(sets)},
    "records": lambda sets: [{"basis": s, "shots": 24, "counts": counts} for s, counts in sets],
    "results": lambda sets: {
        "results": [{"header": {"name": s}, "data": {"counts": counts}} for s, counts in sets]
    },
    "rows": lambda sets: [
        {"setting": s, "bitstring": key, "count": n}
        for s, counts in sets
        for key, n in counts.items()
    ],
    "memory": lambda sets: {s: list(Counter(counts).elements()) for s, counts in sets},
    "pairs": lambda sets: {s: list(counts.items()) for s, counts in sets},
    "parallel": lambda sets: {"settings": list(dict(sets)), "counts": list(dict(sets).values())},
    "apart": lambda sets: [counts for _, counts in sets],
}


@settings(max_examples=100)
@given(
    sites=st.integers(1, 70),
    form=st.sampled_from(list(JSON_FORMS)),
    key=st.sampled_from(["plain", "registers", "hex"]),
    order=st.sampled_from(["left", "right"]),
    indent=st.sampled_from([None, 2]),
    packing=st.sampled_from(["", "gz", "zip"]),
)
def test_json_round_trip(tmp_path_factory, sites, form, key, order, indent, packing):
    folder, table, sets = tmp_path_factory.mktemp("json"), pauli_shots(sites, sites), {}
    spell = {
        "plain": str,
        "registers": lambda s: f"{s[:1]} {s[1:]}",
        "hex": lambda s: hex(int(s, 2)),
    }
    for setting, bits in zip(
        strings(LETTERS[table // 2], order), strings(table % 2, order), strict=True
    ):
        sets.setdefault(setting, Counter())[spell[key](bits)] += 1
    path = save(folder / "c", json.dumps(JSON_FORMS[form](sets.items()), indent=indent), packing)
    bases = save(folder / "b", "\n".join(sets)) if form == "apart" else None
    lattice = f"chain:{sites}" if form == "apart" else "chain"
    assert same_rows(read_shots(path, "pauli", lattice, bit_order=order, bases=bases), table)


def save_arrays(path, container, arrays):
    if container == "npz":
        with path.open("wb") as file:
            np.savez_compressed(file, **arrays)
    elif container == "hdf5":
        with h5py.File(path, "w") as file:
            for name, a in arrays.items():
                file[f"run/{name}"] = a.astype("S") if a.dtype.kind == "U" else a
    else:
        group = zarr.open_group(path, zarr_format=2)
        for name, array in arrays.items():
            group.create_array(name, data=array)
    return path


@settings(max_examples=60)
@given(
    sites=st.integers(1, 9),
    container=st.sampled_from(["npz", "npz", "hdf5", "zarr"]),
    form=st.sampled_from(["tokens", "letters", "recipes", "by setting", "strings", "counts"]),
    dtype=st.sampled_from(["?", "i1", ">i8", "f4"]),
    layout=st.sampled_from("CF"),
    transposed=st.booleans(),
)
def test_array_round_trip(tmp_path_factory, sites, container, form, dtype, layout, transposed):
    table = pauli_shots(sites, sites)
    rows, counts = np.unique(table, axis=0, return_counts=True)
    bits, bases = (table % 2).astype(dtype), LETTERS[table // 2]
    arrays = {
        "tokens": {"data": TOKENS[table]},
        "letters": {"bits": bits, "bases": bases},
        "recipes": {"bits": bits, "recipes": (table // 2 + 2) % 3},
        "by setting": {"bits": bits.reshape(5, -1, sites), "settings": bases[::24]},
        "strings": {"bits": np.array(strings(table % 2)), "bases": np.array(strings(bases))},
        "counts": {"outcomes": TOKENS[rows], "counts": counts},
    }[form]
    transposed &= form in ("tokens", "letters", "recipes")
    arrays = {k: np.asarray(a.T if transposed else a, order=layout) for k, a in arrays.items()}
    path = save_arrays(tmp_path_factory.mktemp("arrays") / "shots", container, arrays)
    shots = read_shots(path, "pauli", bit_order="left", transposed=transposed or None)
    assert same_rows(shots, table) if form == "counts" else np.array_equal(shots.outcomes, table)


@pytest.mark.parametrize("layout", "CF")
def test_npy_in_any_layout(tmp_path, layout):
    table = pauli_shots(7) % 4
    for name, saved in (("tall.npy", table), ("wide.npy", table.T)):
        np.save(tmp_path / name, np.asarray(saved, order=layout))
        assert np.array_equal(read_shots(tmp_path / name, "tetrahedral", "chain:7").outcomes, table)


BITS = [[0, 0, 1]] * 3 + [[0, 1, 1]] * 2 + [[1, 1, 0]]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("001,3\n011,2\n110,1\n", {}),
        ("3 001\n2 011\n1 110\n0 111", {}),
        ('"Outcome","Frequency"\n"0 01",3\n"0 11",2\n"1 10",1\n', {}),
        ("bitstring;probability;count\n001;0,5;3\n011;0,33;2\n110;0,17;1\n", {}),
        ("110,1\n011,2\n001,3\n", {}),
        ("3.0e+00 0 0 1\n2.0e+00 0 1 1\n1.0e+00 1 1 0\n", {}),
        ("001: 3\n011: 2\n110: 1\n", {}),
        ("|001>\t3\n|011>\t2\n|110>\t1\n", {}),
        (",0,1\n0,001,3\n1,011,2\n2,110,1\n", {}),
        ("state,shots\n1,3\n11,2\n110,1\n", {"lattice": "chain:3"}),
        ("0x1,3\n0x3,2\n0x6,1\n", {"lattice": "chain:3"}),
        ("1\n1\n1\n11\n11\n110\n", {"lattice": "chain:3"}),
        ("0 01\n0 01\n0 01\n0 11\n0 11\n1 10\n", {}),
        ("100\n100\n100\n110\n110\n011\n", {"bit_order": "right"}),
        ("3,1,1,-1\n2,1,-1,-1\n1,-1,-1,1\n", {}),
        ("a,seen,b,c\n0,3,0,1\n0,2,1,1\n1,1,1,0\n", {"counts": "Seen"}),
        (",0,1,2,energy,num_occurrences\n0,1,1,-1,-2.5,3\n1,1,-1,-1,0,2\n2,-1,-1,1,1,1\n", {}),
        ('{"001": 2, "011": 2.0, "110": 1, "001": 1}', {}),
        ('{"001": 3}\n{"011": 2, "110": 1}\n', {}),
        ('{"bitstrings": ["001", "011", "110"], "counts": [3, 2, 1]}', {}),
        ('{"header": {"memory_slots": 3}, "counts": {"0x1": 3, "0x3": 2, "0x6": 1}}', {}),
        ('{"t1": {"000": 9}, "t2": {"001": 3, "011": 2, "110": 1}}', {"array": "t2"}),
        (json.dumps(BITS), {}),
        (json.dumps(np.transpose(BITS).tolist()), {"transposed": True}),
        (json.dumps({"bits": BITS, "bases": ["ZZZ"] * 6}), {}),
    ],
)
def test_counts_as_people_save_them(tmp_path, text, options):
    path, options = save(tmp_path / "counts", text), {"bit_order": "left"} | options
    assert sorted(read_shots(path, "computational", **options).outcomes.tolist()) == BITS


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("0101\n1100\n011\n0000\n", {}, "line 3, column 1 holds '011', of 3 sites"),
        ("bits,count\n01,\n10,\n", {}, "line 2, column 2 holds '', which is not a count"),
        ("01,5\n10,6\n01,7\n", {}, "--counts 2"),
        ("01,5\n10,6\nTotal,11\n", {}, "line 3, column 1 holds 'Total'"),
        ("0101\n1100\n0121\n", {}, "line 3, column 1 holds 2"),
        ("1101\n1.1E+11\n101\n", {"lattice": "chain:12"}, "spreadsheet"),
        (f"{'1' * 15}00000\n{'1' * 15}0000\n", {"lattice": "chain:20"}, "first 15 digits"),
        ('{"01": 5, "11": -1}', {}, r'\["11"\] holds \'-1\''),
        ("q0,q1\n0,1\n1,1\n1,0\n", {"bit_order": "right"}, "header names the sites"),
    ],
)
def test_damaged_strings_are_refused(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read_shots(save(tmp_path / "s", text), "computational", **{"bit_order": "left"} | options)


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
