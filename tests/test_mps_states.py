"""Purities and overlaps of purified matrix product states, against their density matrices."""

from itertools import combinations

import numpy as np
import pytest
from mps_truth import density_matrix, random_tensors

from ebm_tasks.pauli import MATRICES
from ebm_tasks.states import PurifiedMPS


@pytest.mark.parametrize("ancilla", [1, 2])
def test_purities_and_overlaps_are_those_of_the_density_matrix(ancilla):
    n, rng = 6, np.random.default_rng(ancilla)
    tensors = random_tensors(n, 3, ancilla, rng)
    state, rho = PurifiedMPS.from_tensors(tensors, "random"), density_matrix(tensors)
    for sites in (sites for size in range(n + 1) for sites in combinations(range(n), size)):
        columns = [n + site if site in sites else site for site in range(n)]
        kept = [*sites, *(n + site for site in sites)]
        reduced = np.einsum(rho.reshape((2,) * 2 * n), [*range(n), *columns], kept)
        assert state.purity(sites) == pytest.approx(np.sum(abs(reduced) ** 2))
    psi = rng.normal(size=(2**n, 2)) @ [1, 1j]
    psi /= np.linalg.norm(psi)
    assert state.overlap(PurifiedMPS.from_vector(psi)) == pytest.approx(psi.conj() @ rho @ psi)


def test_pauli_expectations_follow_the_order_of_the_sites():
    tensors = random_tensors(5, 3, 2, np.random.default_rng(0))
    rho = density_matrix(tensors).reshape((2,) * 10)
    truth = np.einsum("abcdefbhdj,pfa,qje,rhc->qpr", rho, *[MATRICES] * 3)
    state = PurifiedMPS.from_tensors(tensors, "random")
    np.testing.assert_allclose(state.pauli_expectations([4, 0, 2]), truth.real, atol=1e-12)
