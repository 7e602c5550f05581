"""Thermal states exp(-beta H) / Z, in full or as a purified MPS."""

import math

import numpy as np

from ebm_tasks.errors import TomographyError
from ebm_tasks.hamiltonians import mpo, sparse_matrix, strength
from ebm_tasks.pauli import PauliSum
from ebm_tasks.states.dense import DenseState
from ebm_tasks.states.mps import PurifiedMPS
from ebm_tasks.states.tensor_chains import Chain, bond_of, compressed, right_canonical, split

MAX_REACH = 2
MAX_COLDNESS = 1000
"""Beta times the largest weight."""
_FIRST_STEP = 2e-3  # times the norm of H; beta is then off by a sixth of its square at most
_CUTOFF = 3e-6


def diagonalised(terms: PauliSum, n_sites: int, beta: float) -> DenseState:
    energies, vectors = np.linalg.eigh(sparse_matrix(terms, n_sites).toarray())
    weights = np.exp(-beta * (energies - energies[0]))
    vectors *= np.sqrt(weights)
    state = DenseState.from_density_matrix(vectors @ vectors.conj().T)
    state.diagnostics.update(method="exact diagonalisation", energy=state.expect(terms))
    return state


def cooled(terms: PauliSum, n_sites: int, beta: float, max_bond: int) -> PurifiedMPS:
    """The MPO of exp(-beta H / 2), by squaring a very short step: there is no Trotter error."""
    norm = sum(abs(weight) for string, weight in terms.items() if string)
    squarings = math.ceil(math.log2(max(beta / 2 * norm / _FIRST_STEP, 1)))
    time = beta / 2 ** (squarings + 1)
    step = {string: -time * weight for string, weight in terms.items()} | {(): 1.0}
    chain, lost = compressed(_second_order(mpo(step, n_sites)), 1e-14)
    for _ in range(squarings):
        time *= 2
        # What is cut at an early time acts as a change of H by the cutoff over that time.
        chain, weight = _squared(chain, _CUTOFF * min(time * strength(terms), 1), max_bond)
        lost += weight
    state = PurifiedMPS(chain, {"method": "purified MPS", "bond": bond_of(chain)})
    state.diagnostics.update(truncation_error=lost, energy=state.expect(terms))
    return state


def _second_order(step: Chain) -> Chain:
    """1 + step^2, which for step = 1 - t H is twice the series of exp(-t H) up to t^2."""
    chain = []
    for tensor in step:
        square = np.einsum("lijr,mjks->lmikrs", tensor, tensor).reshape(len(tensor) ** 2, 2, 2, -1)
        chain.append(np.pad(square, [(0, 1), (0, 0), (0, 0), (0, 1)]))
        chain[-1][-1, :, :, -1] = np.eye(2)
    chain[0] = chain[0].sum(axis=0, keepdims=True)
    chain[-1] = chain[-1].sum(axis=3, keepdims=True)
    return chain


def _squared(chain: Chain, cutoff: float, max_bond: int) -> tuple[Chain, float]:
    """Multiply site by site with a cautious cut, then cut properly on the way back."""
    rest = np.ones((1, 1, 1))
    product, lost = [], 0.0
    for tensor in chain:
        half = np.tensordot(rest, tensor, (1, 0))  # new, second factor, row, inner, right
        both = np.tensordot(half, tensor, ((1, 3), (0, 1))).swapaxes(2, 3)
        left, rest, weight = split(both.reshape(4 * len(rest), -1), cutoff / 2)
        if len(rest) > max_bond:
            raise TomographyError(
                f"This thermal state needs a bond above max_bond = {max_bond}. Raise max_bond, "
                "lower beta, or leave beta out for the ground state."
            )
        product.append(left.reshape(-1, 2, 2, len(rest)))
        rest = rest.reshape(len(rest), tensor.shape[3], -1)
        lost += weight
    product, weight = right_canonical(product, cutoff)
    return product, lost + weight
