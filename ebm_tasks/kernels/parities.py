"""`fields` and `moments` of `monomials` for ±1 spins, where a monomial is the parity of some bytes.

No spin becomes a number, so a pass moves an eighth of the memory.
"""

import numpy as np

from ebm_tasks.kernels.vector_math import bare_kernel, kernel

_BLOCK = 2048


@bare_kernel
def _parity(factors: np.ndarray, state: np.ndarray, start: int, bits: np.ndarray) -> None:
    for w in range(len(bits)):
        bits[w] = 0
    for site in factors:
        if site >= 0:
            row = state[site, start:]
            for w in range(len(bits)):
                bits[w] ^= row[w]


@kernel
def fields(
    _: np.ndarray, factors: np.ndarray, state: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    result, scratch = np.zeros((1, state.shape[1])), np.empty(_BLOCK, np.uint8)
    for start in range(0, state.shape[1], _BLOCK):
        block = result[0, start : start + _BLOCK]
        bits = scratch[: len(block)]
        for k, weight in enumerate(coefficients[0]):
            _parity(factors[k], state, start, bits)
            for w in range(len(bits)):
                block[w] += -weight if bits[w] else weight
    return result


@kernel
def moments(
    _: np.ndarray, factors: np.ndarray, state: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    result, scratch = np.zeros((1, len(factors))), np.empty(_BLOCK, np.uint8)
    for start in range(0, state.shape[1], _BLOCK):
        block = weights[0, start : start + _BLOCK]
        bits, whole = scratch[: len(block)], block.sum()
        for k in range(len(factors)):
            _parity(factors[k], state, start, bits)
            odd = 0.0
            for w in range(len(bits)):
                odd += block[w] * bits[w]
            result[0, k] += whole - 2 * odd
    return result
