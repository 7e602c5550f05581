import numpy as np
import pytest
from dense_truth import operator
from hypothesis import given
from hypothesis import strategies as st

from ebm_tasks import hamiltonians, pauli, states
from ebm_tasks.lattice import Lattice
from ebm_tasks.specs.states import HeisenbergSpec, TimSpec

N = 4
NAMES = st.dictionaries(st.integers(0, N - 1), st.sampled_from("XYZ"), min_size=1).map(
    lambda letters: " ".join(f"{letter}{site}" for site, letter in sorted(letters.items()))
)
SUMS = st.dictionaries(NAMES, st.floats(-3, 3), min_size=1, max_size=12)


@given(SUMS)
def test_matrix_and_mpo_equal_the_kronecker_products(named):
    terms, truth = pauli.parse(named, N), operator(named, N).toarray()
    np.testing.assert_allclose(hamiltonians.sparse_matrix(terms, N).toarray(), truth, atol=1e-11)
    joined = np.einsum("aijb,bklc,cmnd,dope->ikmojlnp", *hamiltonians.mpo(terms, N))
    np.testing.assert_allclose(joined.reshape(truth.shape), truth, atol=1e-11)


def test_a_real_hamiltonian_has_a_real_mpo_of_the_least_bond():
    tensors = hamiltonians.mpo(hamiltonians.heisenberg(Lattice.parse("grid:5x5"), 1, 0), 25)
    assert max(map(len, tensors)) == 3 * 5 + 2
    assert not any(map(np.iscomplexobj, tensors))


def test_heisenberg_counts_each_bond_once_in_pauli_operators():
    spec = HeisenbergSpec(kind="heisenberg", lattice="ring:2", J=2, h=(0.5, 0))
    assert states.hamiltonian(spec) == pauli.parse("2 X0 X1 + 2 Y0 Y1 + 2 Z0 Z1 + 0.5 Z0", 2)


@pytest.mark.parametrize(
    ("lattice", "expected"),
    [
        ("ring:4", "Z0 Z1 + 2 Z1 Z2 + 3 Z2 Z3 + 4 Z3 Z0"),
        ("grid:2x2", "Z0 Z1 + 2 Z0 Z2 + 3 Z1 Z3 + 4 Z2 Z3"),
        ("edges:bonds.txt", "Z2 Z3 + 2 Z0 Z1 + 3 Z0 Z3 + 4 Z1 Z2"),
    ],
)
def test_couplings_follow_the_order_in_which_people_list_bonds(
    lattice, expected, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bonds.txt").write_text("3 2\n0 1\n3 0\n1 2\n")
    spec = TimSpec(lattice=lattice, J=(1, 2, 3, 4), g=0)
    assert states.hamiltonian(spec) == pauli.parse(expected, 4)
