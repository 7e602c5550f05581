"""Quantum mechanics by Kronecker products, sharing no code with the product."""

from functools import partial, reduce
from itertools import product

import numpy as np
from scipy import sparse, stats

PAULIS = {
    "I": [[1, 0], [0, 1]],
    "X": [[0, 1], [1, 0]],
    "Y": [[0, -1j], [1j, 0]],
    "Z": [[1, 0], [0, -1]],
}


def operator(terms, n):
    """The sparse matrix of a mapping such as {"X0 Z2": 0.5}."""
    total = sparse.csr_array((2**n, 2**n))
    for name, weight in terms.items():
        letters = {int(factor[1:]): factor[0] for factor in name.split()}
        factors = [sparse.csr_array(PAULIS[letters.get(site, "I")]) for site in range(n)]
        total = total + weight * reduce(partial(sparse.kron, format="csr"), factors)
    return sparse.csr_array(total)


def gibbs(terms, n, beta):
    """The thermal state, or at infinite beta a ground state."""
    energies, vectors = np.linalg.eigh(operator(terms, n).toarray())
    weights = np.eye(2**n)[0] if np.isinf(beta) else np.exp(-beta * (energies - energies[0]))
    return (vectors * weights) @ vectors.conj().T / weights.sum()


def expectation(rho, name):
    return np.trace(operator({name: 1}, len(rho).bit_length() - 1) @ rho).real


def distribution(rho, effects):
    n = len(rho).bit_length() - 1
    chances = [np.vdot(reduce(np.kron, chosen), rho).real for chosen in product(effects, repeat=n)]
    return np.reshape(chances, (len(effects),) * n)


def chi_square_p(outcomes, chances):
    """Outcomes that are expected fewer than five times are pooled; impossible ones fail."""
    index = np.ravel_multi_index(outcomes.T, chances.shape)
    seen, expected = np.bincount(index, minlength=chances.size), len(outcomes) * chances.ravel()
    if seen[expected < 1e-6].any():
        return 0.0
    rare = expected < 5
    seen = np.append(seen[~rare], seen[rare].sum())
    expected = np.append(expected[~rare], max(expected[rare].sum(), 1e-6))
    return stats.chisquare(seen, expected, sum_check=False).pvalue


def random_terms(n, reach, seed):
    """A complex Hamiltonian with no symmetry."""
    rng = np.random.default_rng(seed)
    names = [f"{a}{i}" for i in range(n) for a in "XYZ"]
    for i, j in product(range(n), repeat=2):
        names += [f"{a}{i} {b}{j}" for a, b in product("XYZ", repeat=2) if 0 < j - i <= reach]
    return {name: float(rng.normal()) for name in names}


def reduced(rho, sites):
    """The state of `sites`, of which the first is the most significant bit."""
    n = len(rho).bit_length() - 1
    order = [*sites, *(site for site in range(n) if site not in sites)]
    tensor = rho.reshape((2,) * 2 * n).transpose(*order, *np.add(order, n))
    return np.einsum("arbr->ab", tensor.reshape((2 ** len(sites), 2 ** (n - len(sites))) * 2))
