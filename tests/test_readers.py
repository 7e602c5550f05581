import io

import numpy as np
import pandas as pd
import pytest

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import read_povm, read_shots
from ebm_tasks.io.zarr_store import write_record
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots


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
    "a title with the word qubit": lambda t: savetxt(t, header="data of a qubit chain"),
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
        ("0101\n1100\n0011\n", "computational", "--bit-order"),
        ("00\n01\n00\n", "computational", "--bit-order"),
        ("0\n1\n10\n11\n", "computational", "leading zeros"),
        ("0101\n1100\n011\n0000\n", "computational", "--bit-order"),
        ("a,b,probability\n0,1,0.5\n1,1,0.25\n0,0,0.25\n", "computational", "not probabilities"),
        ("a;b;count\n0;1;1.000\n1;1;25\n", "computational", "thousands or decimals"),
        (text_of(with_counts(np.arange(50) * 2 + 3)), "computational", "counts or an index"),
        (text_of(with_counts(np.arange(50) // 9 + 3)), "computational", "counts or an index"),
        ("Count of shots\n0 1 1\n1 0 0\n1 1 0\n0 0 0\n", "computational", "looks like a site"),
        (savetxt(outcomes(), header="shots of the second day"), "tetrahedral", "looks like a site"),
        ("Shots on Monday\n" + text_of(outcomes(sites=3) + 1, " "), "tetrahedral", "like a site"),
        ("999999999999,1,-1\n999999999998,1,1\n", "computational", "past the limit"),
        ("3\nZ 1 X -1\nY 1 Z 1\nZ 1 Z 1\n", "pauli", "announces 3 sites"),
        ("Z 1 X -1\nY 1 Z 1\nZ 1 Z 1\n", "computational", "--povm pauli"),
        ("Z 1 X -1\nY 1 Q 1\nZ 1 Z 1\n", "pauli", "line 2, column 3 holds 'Q'"),
        ("Z 1 X -1\nY 1 Z 5\nZ 1 Z 1\n", "pauli", "line 2, column 4 holds 5"),
        ("basis0,q0\n0,1\n2,0\n1,1\n", "pauli", "--labels X,Y,Z"),
        (outcomes(kinds=2), "pauli", "--bases"),
        (outcomes(kinds=2).reshape(2, -1, 5), "pauli", "three axes"),
        ({"shots": outcomes(kinds=2), "bases": outcomes(kinds=3)}, "pauli", "--labels X,Y,Z"),
        ({"shots": outcomes(kinds=2), "weights": np.ones(200)}, "computational", "--array"),
        ('{"0x0": 5, "0x3": 7}', "computational", "how many sites"),
        ("{'00': 5, '11': 7}", "computational", "line 1, column 2 is not JSON"),
        ('{"0": 0.5, "1": 0.5}', "computational", "not probabilities"),
        ('{"t1": {"0": 5}, "t2": {"1": 7}}', "computational", "--array"),
        ('{"X": {"0": 5}, "Q": {"1": 7}}', "pauli", "'Q'"),
        ('[{"basis": "X", "counts": {"0": 5}}, {"counts": {"1": 7}}]', "pauli", "no setting"),
        (b"MATLAB 5.0", "computational", "loadmat"),
        (b"\x1f\x8b\x08\x00", "computational", "damaged"),
        (text_of(with_counts([1] * 50)), "computational", "may hold counts"),
        (with_counts([1] * 48 + [2, 3], kinds=4), "tetrahedral", "may hold counts"),
        ("q0,q1,batch\n0,1,0\n1,1,0\n0,0,1\n", "computational", "not named like the sites"),
        ("shot,qubit,outcome\n0,0,1\n0,1,1\n1,0,0\n1,1,1\n", "computational", "pivot"),
        ("site,basis,bit\n1,X,1\n2,Z,1\n3,Z,0\n1,Y,0\n", "pauli", "pivot"),
        ("u d u\nd d u\n", "computational", "Outcomes are numbers"),
        (outcomes(kinds=3) + 1, "tetrahedral", "from 0 or from 1"),
        (outcomes(kinds=2), "tetrahedral", "--povm computational"),
        (outcomes(kinds=6), "pauli", "--labels"),
        (outcomes().T, "tetrahedral", "transposed"),
        (outcomes()[:, 0], "tetrahedral", "shots x sites"),
        (np.array({"00": 3}), "computational", "pickled"),
        (np.array([[0, 1], [1, np.nan]]), "computational", r"\[1, 1\] has no value"),
        (np.array([[0, 1], [1, 257], [1, 0]]), "computational", r"\[1, 1\] holds 257"),
        ('{"00": 5, "11": 7}', "computational", "--bit-order"),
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
    for saved in (table.T, text_of(table.T), pd.DataFrame(table.T).to_csv()):
        np.testing.assert_array_equal(read(saved, transposed=True).outcomes, table)
    np.testing.assert_array_equal(read(table.T, transposed=False).outcomes, table.T)
    for saved in (ones := with_counts([1] * 50), text_of(ones)):
        assert read(saved, "computational", counts="no").n_sites == 31
        assert read(saved, "computational", counts="first").n_sites == 30
    flipped = read("Z 1 X 0\nY 1 Z 1\nZ 0 Z 1\n", "pauli", labels="1,0")
    assert flipped.outcomes.tolist() == [[0, 3], [4, 0], [1, 0]]


def test_an_array_of_nothing_but_counts(read):
    with pytest.raises(InputError, match="none of its columns"):
        read(outcomes(sites=1), counts="first")


def test_size_is_refused_from_the_header(read):
    header = {"descr": "<i8", "fortran_order": False, "shape": (10**9, 60)}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    with pytest.raises(InputError, match="past the limit"):
        read(file.getvalue())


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


def test_python_objects_in_place_of_names(read):
    effects = POVM.named("tetrahedral").effects[::-1]
    np.testing.assert_array_equal(read(outcomes(), effects).povm.effects, effects)
    with pytest.raises(InputError, match=r"Shots\(outcomes, povm\)"):
        read_shots(outcomes(), "tetrahedral")
    with pytest.raises(InputError, match="from_bases"):
        read(outcomes(kinds=2), "pauli", bases=np.full((200, 5), "X"))
    with pytest.raises(InputError, match="from_qiskit"):
        read_shots({"01": 3}, "computational")
    assert (read(outcomes(), labels=np.arange(4)[::-1]).outcomes == 3 - outcomes()).all()
    with pytest.raises(InputError, match="A lattice is a name"):
        read(outcomes(), lattice=[(0, 1)])


def test_shots_laid_out_like_their_grid(read):
    bits = outcomes(sites=6, kinds=2)
    spins = 1 - 2 * bits.reshape(-1, 2, 3)
    assert (read(spins, "computational", lattice="grid:2x3").outcomes == bits).all()
    with pytest.raises(InputError, match="--lattice of that shape"):
        read(spins, "computational", lattice="grid:3x2")


def test_counts_with_decimal_keys(read):
    counts = '{"1": 1, "12": 2, "10": 1}'
    shots = read(counts, "computational", lattice="chain:4", bit_order="left")
    assert shots.outcomes.tolist() == [[0, 0, 0, 1], [1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 1, 0]]
    with pytest.raises(InputError, match="how many sites"):
        read(counts, "computational", bit_order="left")
    with pytest.raises(InputError, match="in place of 3"):
        read(counts, "computational", lattice="chain:3", bit_order="left")
