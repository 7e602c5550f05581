"""The open transverse-field Ising chain, solved by the Jordan-Wigner transformation.

With Majorana operators a_i = X_0 .. X_(i-1) Z_i and b_i = X_0 .. X_(i-1) Y_i, we have
X_i = i a_i b_i and Z_i Z_(i+1) = i b_i a_(i+1), so that H = sum of K_jk i a_j b_k.
"""

from itertools import combinations, product

import numpy as np
from scipy.linalg import svd


def exact_observables(n, J, g, beta=np.inf):
    """Every one- and two-site Pauli string by name; J is per bond or one number, g per site."""
    matrix = np.diag(np.broadcast_to(g, n)) - np.diag(np.broadcast_to(J, n - 1), -1)
    # gesvd keeps the relative accuracy of an upper bidiagonal matrix, and so the edge mode's sign.
    right, energies, left = svd(matrix.T, lapack_driver="gesvd")
    filling = np.ones(n) if np.isinf(beta) else np.tanh(beta * energies)
    ab = -(left.T * filling) @ right.T  # <i a_j b_k>
    values = {f"{letter}{site}": 0.0 for site in range(n) for letter in "XYZ"}
    values |= {f"X{site}": ab[site, site] for site in range(n)}
    for i, j in combinations(range(n), 2):
        values |= {f"{p}{i} {q}{j}": 0.0 for p, q in product("XYZ", repeat=2)}
        values[f"X{i} X{j}"] = ab[i, i] * ab[j, j] - ab[i, j] * ab[j, i]
        values[f"Y{i} Y{j}"] = np.linalg.det(-ab[i:j, i + 1 : j + 1])
        values[f"Z{i} Z{j}"] = np.linalg.det(-ab[i + 1 : j + 1, i:j])
    return {name: float(value) for name, value in values.items()}
