"""Counts and bit strings, as people save them."""

import json

import numpy as np
import pytest
from saved_shots import BITS, save

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import read_shots

pytestmark = pytest.mark.usefixtures("small_blocks")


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
