"""Random purified matrix product states, and their density matrices by plain contraction."""

import numpy as np


def random_tensors(n, bond, ancilla, rng):
    bonds = [1, *[bond] * (n - 1), 1]
    return [rng.normal(size=(bonds[i], 2, ancilla, bonds[i + 1], 2)) @ [1, 1j] for i in range(n)]


def density_matrix(tensors):
    root = np.ones((1, 1, 1))
    for tensor in tensors:
        root = np.einsum("pql,lsar->psqar", root, tensor)
        root = root.reshape(2 * len(root), -1, tensor.shape[3])
    rho = root[..., 0] @ root[..., 0].conj().T
    return rho / np.trace(rho).real
