import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import read_povm, read_shots
from ebm_tasks.io.zarr_store import write_record
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots

PAULI = ["Z+", "Z-", "X+", "X-", "Y+", "Y-"]


def outcomes(shots=200, sites=5, kinds=4, seed=0):
    return np.random.default_rng(seed).integers(kinds, size=(shots, sites))


def text_of(table, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in table)


def savetxt(table, **options):
    np.savetxt(text := io.StringIO(), table, **options)
    return text.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, povm="tetrahedral", **options):
        path = tmp_path / "shots"
        with path.open("wb") as file:
            if isinstance(content, dict):
                np.savez(file, **content)
            elif isinstance(content, np.ndarray):
                np.save(file, content)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
        return read_shots(path, povm, **options)

    return read


def frame(table):
    return pd.DataFrame(table).add_prefix("q")


SAVINGS = {
    "numpy floats": savetxt,
    "numpy header": lambda t: savetxt(t, fmt="%d", header="q0 q1 q2 q3 q4"),
    "a comment with a word a column": lambda t: savetxt(t, header="index of time and shot"),
    "pandas": lambda t: pd.DataFrame(t).to_csv(),
    "pandas without index": lambda t: pd.DataFrame(t).to_csv(index=False),
    "pandas without header": lambda t: pd.DataFrame(t).to_csv(header=False),
    "pandas twice": lambda t: pd.read_csv(io.StringIO(frame(t).to_csv())).to_csv(),
    "pandas printed": lambda t: pd.DataFrame(t).to_string(),
    "shuffled index": lambda t: frame(t).set_axis(np.arange(len(t)) * 7 % 200).to_csv(),
    "R": lambda t: frame(t).to_csv(sep=" ", index_label=False, quoting=1),
    "decimal commas": lambda t: frame(t * 1.0).to_csv(sep=";", decimal=",", index=False),
    "quoted decimal commas": lambda t: frame(t * 1.0).to_csv(decimal=",", index=False),
    "columns in reverse": lambda t: frame(t).iloc[:, ::-1].to_csv(index=False),
    "notes": lambda t: frame(t).assign(note=["a, b"] + [""] * 199).to_csv(index=False),
    "joined files": lambda t: "".join(frame(half).to_csv() for half in np.split(t, 2)),
    "counted from 1": lambda t: text_of(t + 1),
    "lists": lambda t: "\n".join(map(str, t.tolist())),
    "latin-1 title": lambda t: ("Gerät 2,,,,\n,,,,\n" + text_of(t)).encode("latin-1"),
    "npy": lambda t: t,
    "npy of floats by column": lambda t: np.asfortranarray(t, dtype=">f4"),
    "npz": lambda t: {"anything": t, "beta": np.array(1.0)},
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_ordinary_savings_give_the_same_shots(read, saving):
    table = outcomes()
    np.testing.assert_array_equal(read(SAVINGS[saving](table)).outcomes, table)


@given(
    sites=st.integers(1, 9),
    separator=st.sampled_from([",", ";", "\t", " ", ", ", "   ", ",\t"]),
    coding=st.sampled_from(["labels", "floats", "spins", "tokens"]),
    title=st.sampled_from(["", "# made today\n", "Shots of the third run\n\n", "\ufeff"]),
    ending=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    header=st.booleans(),
    index=st.booleans(),
)
def test_round_trip(tmp_path_factory, sites, separator, coding, title, ending, header, index):
    povm, spelling = {
        "labels": ("tetrahedral", "0123"),
        "floats": ("tetrahedral", [f"{label:.3e}" for label in range(1, 5)]),
        "spins": ("computational", ["+1", "-1"]),
        "tokens": ("pauli", [token.lower() for token in PAULI]),
    }[coding]
    table = outcomes(60, sites, len(spelling), seed=sites)
    rows = [[i] * index + [spelling[x] for x in row] for i, row in enumerate(table)]
    names = [["shot"] * index + [f"Q{site}" for site in range(sites)]] * header
    path = tmp_path_factory.mktemp("table") / "shots.csv"
    path.write_bytes((title + text_of(names + rows, separator)).replace("\n", ending).encode())
    np.testing.assert_array_equal(read_shots(path, povm).outcomes, table)


@pytest.mark.parametrize("cell", ["x", "", "nan", "1.5", "7", "-1", "#N/A", "X+", "1e9"])
@pytest.mark.parametrize(("row", "column"), [(0, 0), (0, 4), (399, 2)])
def test_a_bad_cell_is_located(read, cell, row, column):
    table = outcomes(400).astype(object)
    table[row, column] = cell
    with pytest.raises(InputError, match=f"line {row + 3}, column {column + 1} "):
        read("My shots\n\n" + text_of(table))


def with_counts(counts, sites=30, kinds=2):
    return np.column_stack([counts, outcomes(len(counts), sites, kinds)])


@pytest.mark.parametrize(
    ("content", "povm", "cause"),
    [
        ("0101\n1100\n0011\n", "computational", "bit string"),
        ("00\n01\n00\n", "computational", "bit string"),
        ("0\n1\n10\n11\n", "computational", "Bit strings"),
        ("count,a,b\n1,0,1\n1,1,1\n1,0,0\n", "computational", "holds counts"),
        ("211725,-1,-1\n77620,-1,1\n5,1,1\n", "computational", "count"),
        (text_of(with_counts([1] * 50)), "computational", "may hold counts"),
        (with_counts([1] * 48 + [2, 3], kinds=4), "tetrahedral", "may hold counts"),
        ("q0,q1,batch\n0,1,0\n1,1,0\n0,0,1\n", "computational", "not named like the sites"),
        ("Z 1 X -1\nY 1 Z 1\nZ 1 Z 1\nX 1 X 1\n", "pauli", "basis"),
        (outcomes(kinds=3) + 1, "tetrahedral", "from 0 or from 1"),
        (outcomes(kinds=2), "tetrahedral", "--povm computational"),
        (outcomes(kinds=6), "pauli", "--labels"),
        (outcomes().T, "tetrahedral", "transposed"),
        (outcomes()[:, 0], "tetrahedral", "shots x sites"),
        (np.array({"00": 3}), "computational", "pickled"),
        (np.array([[0, 1], [1, np.nan]]), "computational", r"\[1, 1\] has no value"),
        (np.array([[0, 1], [1, 257]]), "computational", r"\[1, 1\] holds 257"),
        ({"shots": outcomes(kinds=2), "bases": outcomes()}, "computational", "--array"),
        ('{"00": 5, "11": 7}', "computational", "JSON"),
        ("0,1\n1,0\n".encode("utf-16"), "computational", "UTF-8"),
        ("0,1\n1,0\n0,0\n1,0,1\n", "computational", "line 4 has 3 cells"),
        ("", "computational", "no table"),
        (b"\x93NUMPY\x01", "computational", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_what_could_be_misread_is_refused_by_name(read, content, povm, cause):
    with pytest.raises(InputError, match=cause):
        read(content, povm)


def test_each_question_has_an_answer(read):
    table, three = outcomes(), outcomes(kinds=3) + 1
    np.testing.assert_array_equal(read(table.T, lattice="chain:5").outcomes, table)
    np.testing.assert_array_equal(read(three, labels="1,2,3").outcomes, three)
    np.testing.assert_array_equal(read(three, labels=[0, 1, 2]).outcomes, three - 1)
    np.testing.assert_array_equal(read({"a": three, "b": table}, array="b").outcomes, table)
    assert read(with_counts([1] * 50), "computational", lattice="complete:31").n_sites == 31


def test_size_is_refused_from_the_header(read):
    header = {"descr": "<i8", "fortran_order": False, "shape": (10**9, 60)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    with pytest.raises(InputError, match="past the limit"):
        read(file.getvalue())


def test_pauli_bases_must_be_random_or_complete(read):
    def shots_in(bases):
        return read(2 * bases + outcomes(*bases.shape, 2, seed=9), "pauli", labels=PAULI)

    for shots, sites in [(40, 1), (30, 30), (100, 4), (3000, 7), (3000, 60)]:
        assert len(shots_in(outcomes(shots, sites, 3))) == shots
    lopsided, copied = outcomes(3000, 20, 3), outcomes(3000, 20, 3)
    lopsided[:600, 4] = 0
    copied[:, 9] = copied[:, 2]
    for bases, cause in [
        (lopsided, "site 4 are not used equally"),
        (copied, "sites 2 and 9 are not independent"),
        (np.repeat(outcomes(1500, 20, 3), 2, axis=0), "only 1,500 different settings"),
        (np.repeat(outcomes(999, 1, 3), 2, axis=1), "not independent"),
    ]:
        with pytest.raises(InputError, match=cause):
            shots_in(bases)


def test_a_store_keeps_its_povm(tmp_path):
    rotated = POVM.named("rotated-tetrahedral", seed=3)
    write_record(path := tmp_path / "shots.zarr", Shots(outcomes(), rotated).to_record())
    for povm in ("rotated-tetrahedral", path):
        shots = read_shots(tmp_path, povm, "chain")
        np.testing.assert_array_equal(shots.outcomes, outcomes())
        np.testing.assert_array_equal(shots.povm.effects, rotated.effects)
    with pytest.raises(InputError, match="another POVM"):
        read_shots(path, "tetrahedral")


def test_effects_from_a_file(tmp_path):
    effects = POVM.named("tetrahedral").effects[::-1]
    np.save(tmp_path / "povm.npy", effects)
    np.testing.assert_array_equal(read_povm(tmp_path / "povm.npy").effects, effects)
    np.save(tmp_path / "povm.npy", effects[:3])
    with pytest.raises(InputError, match=r"povm\.npy: The effects sum"):
        read_povm(tmp_path / "povm.npy")


def test_public_data(shared_data):
    ghz = read_shots(shared_data / "ibm_ghz3/3_2700.npy", "pauli", labels="Z+,X+,Y+,Z-,X-,Y-")
    stabilisers = "1 + Z0 Z1 + Z1 Z2 + Z0 Z2 + X0 X1 X2 - X0 Y1 Y2 - Y0 X1 Y2 - Y0 Y1 X2"
    assert ghz.expect(stabilisers).value / 8 == pytest.approx(0.912, abs=0.001)
    tfim = read_shots(shared_data / "qucumber/tfim1d_data.txt", "computational")
    bonds = tfim.expect({f"Z{site} Z{site + 1}": 1 / 9 for site in range(9)})
    assert abs(bonds.value - 0.5621) < 3 * bonds.error
    singlet = shared_data / "heisenberg_4x5/heisenberg_4x5_id1_samples.txt"
    assert read_shots(singlet, "pauli", "grid:4x5", PAULI).outcomes.shape == (1000, 20)
    with pytest.raises(InputError, match="Histograms"):
        read_shots(shared_data / "screening_reference/mvt_samples.csv", "computational")
