"""Polynomials of outcomes on a CPU, in double precision.

`basis` is (component, outcome), and variable ``site * components + component`` is that function of
the site's outcome. `factors` is (monomial, factor): each monomial's variables, padded with -1.
Monomials are built anew for each block of walkers, which is faster than reading them from memory.
"""

import numpy as np

from ebm_tasks.kernels.vector_math import copy, draw, f32, kernel

_BLOCK = 256


@kernel
def _embed(basis: np.ndarray, outcomes: np.ndarray, site: int, variables: np.ndarray) -> None:
    for c in range(len(basis)):
        row = variables[site * len(basis) + c]
        first, second = basis[c, 0], basis[c, 1]
        for w in range(len(outcomes)):
            row[w] = second if outcomes[w] else first
        for a in range(2, basis.shape[1]):
            value, label = basis[c, a], np.uint8(a)
            for w in range(len(outcomes)):
                row[w] = value if outcomes[w] == label else row[w]


@kernel
def _embed_block(basis: np.ndarray, state: np.ndarray, start: int, variables: np.ndarray) -> int:
    for site in range(len(state)):
        _embed(basis, state[site, start : start + _BLOCK], site, variables)
    return min(_BLOCK, state.shape[1] - start)


@kernel
def _monomial(factors: np.ndarray, variables: np.ndarray, product: np.ndarray) -> np.ndarray:
    """The last row of `variables` holds ones, so that the padding means a factor of one."""
    if len(factors) < 2 or factors[1] < 0:
        return variables[factors[0]]
    copy(variables[factors[0]], product)
    for factor in factors[1:]:
        if factor >= 0:
            for w in range(_BLOCK):
                product[w] *= variables[factor, w]
    return product


@kernel
def _evaluate(coefficients: np.ndarray, factors: np.ndarray, variables: np.ndarray) -> np.ndarray:
    fields, product = np.zeros((len(coefficients), _BLOCK)), np.empty(_BLOCK)
    for k in range(coefficients.shape[1]):
        monomial = _monomial(factors[k], variables, product)
        for c in range(len(fields)):
            weight = coefficients[c, k]
            for w in range(_BLOCK):
                fields[c, w] += weight * monomial[w]
    return fields


@kernel
def _variables(basis: np.ndarray, state: np.ndarray) -> np.ndarray:
    return np.ones((len(state) * len(basis) + 1, _BLOCK))


@kernel
def fields(
    basis: np.ndarray, factors: np.ndarray, state: np.ndarray, coefficients: np.ndarray
) -> np.ndarray:
    """coefficients @ monomials: (component, walker) for a (site, walker) state."""
    result, variables = np.empty((len(coefficients), state.shape[1])), _variables(basis, state)
    for start in range(0, state.shape[1], _BLOCK):
        _embed_block(basis, state, start, variables)
        block = _evaluate(coefficients, factors, variables)
        for c in range(len(block)):
            copy(block[c], result[c, start : start + _BLOCK])
    return result


@kernel
def moments(
    basis: np.ndarray, factors: np.ndarray, state: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """weights @ monomials.T: (component, monomial) for (component, walker) weights."""
    result, variables = np.zeros((len(weights), len(factors))), _variables(basis, state)
    product = np.empty(_BLOCK)
    for start in range(0, state.shape[1], _BLOCK):
        width = _embed_block(basis, state, start, variables)
        for k in range(len(factors)):
            monomial = _monomial(factors[k], variables, product)
            for c in range(len(weights)):
                total, row = 0.0, weights[c, start:]
                for w in range(width):
                    total += row[w] * monomial[w]
                result[c, k] += total
    return result


@kernel
def table(basis: np.ndarray, factors: np.ndarray, state: np.ndarray) -> np.ndarray:
    """The (monomial, walker) values themselves."""
    result, variables = np.empty((len(factors), state.shape[1])), _variables(basis, state)
    product = np.empty(_BLOCK)
    for start in range(0, state.shape[1], _BLOCK):
        _embed_block(basis, state, start, variables)
        for k in range(len(factors)):
            copy(_monomial(factors[k], variables, product), result[k, start : start + _BLOCK])
    return result


@kernel
def sweep(
    basis: np.ndarray,
    factors: np.ndarray,
    coefficients: np.ndarray,
    state: np.ndarray,
    uniforms: np.ndarray,
) -> np.ndarray:
    """A Gibbs sweep; `factors` and `coefficients` have a first axis of sites."""
    result = np.empty((len(state), basis.shape[1], state.shape[1]), f32)
    variables, probabilities = _variables(basis, state), np.empty((basis.shape[1], _BLOCK), f32)
    for start in range(0, state.shape[1], _BLOCK):
        _embed_block(basis, state, start, variables)
        for site in range(len(state)):
            block = _evaluate(coefficients[site], factors[site], variables)
            energies = np.zeros((basis.shape[1], _BLOCK), f32)
            for a, c in np.ndindex(len(energies), len(block)):
                for w in range(_BLOCK):
                    energies[a, w] += basis[c, a] * block[c, w]
            outcomes = state[site, start : start + _BLOCK]
            draw(energies, uniforms[site, start : start + _BLOCK], probabilities, outcomes)
            _embed(basis, outcomes, site, variables)
            for a in range(len(probabilities)):
                copy(probabilities[a], result[site, a, start : start + _BLOCK])
    return result
