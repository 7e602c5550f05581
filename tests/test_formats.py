"""Every way to save shots, against the shots that were saved."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saved_shots import LETTERS, TOKENS, pauli_shots, same_rows, save, save_arrays, strings

from ebm_tasks.io.readers import read_shots

pytestmark = pytest.mark.usefixtures("small_blocks")

SPELLINGS = {
    "bits": ["0", "1"],
    "from 1": ["1", "2"],
    "spins": ["+1", "-1"],
    "floats": ["1.000000000000000000e+00", "-1.000000000000000000e+00"],
}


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
