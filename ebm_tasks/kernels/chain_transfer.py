"""A chain's tensors (site, left, spin, ancilla, right) as real matrices, and their environments.

Every bond has the same size; the two outer ones use only their first index. A shot carries a real
vector along the chain. For amplitudes it holds a ket's real and imaginary parts. Otherwise it holds
a Hermitian matrix, as the sum of its real and imaginary parts.
"""

import numpy as np

from ebm_tasks.kernels.vector_math import bare_kernel, kernel

_I = np.complex64(1j)


@bare_kernel
def fill_matrix(tensor: np.ndarray, amplitudes: bool, matrix: np.ndarray) -> None:
    """Turn zeros into the matrix from a site's expanded vector to the next vector."""
    if amplitudes:
        _fill_amplitude_matrix(tensor, matrix)
    else:
        _fill_density_matrix(tensor, matrix)


@bare_kernel
def pull_slopes(slopes: np.ndarray, tensor: np.ndarray, amplitudes: bool, out: np.ndarray) -> None:
    """From slopes along that matrix to those along the tensor's real and imaginary parts."""
    if amplitudes:
        _pull_amplitude_slopes(slopes, out)
    else:
        _pull_density_slopes(slopes, tensor, out)


@bare_kernel
def _fill_amplitude_matrix(tensor: np.ndarray, matrix: np.ndarray) -> None:
    """`matrix` is (part and right, spin and part and left)."""
    bond = len(tensor)
    for left in range(bond):
        for spin in range(2):
            column = 2 * spin * bond + left
            for right in range(bond):
                entry = tensor[left, spin, 0, right]
                matrix[right, column] = matrix[bond + right, bond + column] = entry.real
                matrix[bond + right, column], matrix[right, bond + column] = entry.imag, -entry.imag


@bare_kernel
def _pull_amplitude_slopes(slopes: np.ndarray, gradient: np.ndarray) -> None:
    bond = len(gradient)
    for left in range(bond):
        for spin in range(2):
            column = 2 * spin * bond + left
            for right in range(bond):
                real = slopes[right, column] + slopes[bond + right, bond + column]
                imag = slopes[bond + right, column] - slopes[right, bond + column]
                gradient[left, spin, 0, right] = real + _I * imag


@bare_kernel
def _fill_density_matrix(tensor: np.ndarray, matrix: np.ndarray) -> None:
    """Add to `matrix`, which is (right ket and bra, Pauli and left ket and bra)."""
    bond, width = len(tensor), len(matrix)
    for r, q, k, m in np.ndindex(bond, bond, bond, bond):
        up = down = rise = fall = np.complex64(0)
        for a in range(tensor.shape[2]):
            bra_up, bra_down = tensor[m, 0, a, q].conjugate(), tensor[m, 1, a, q].conjugate()
            up += tensor[k, 0, a, r] * bra_up
            rise += tensor[k, 0, a, r] * bra_down
            fall += tensor[k, 1, a, r] * bra_up
            down += tensor[k, 1, a, r] * bra_down
        for pauli, entry in enumerate((up + down, rise + fall, _I * (rise - fall), up - down)):
            matrix[r * bond + q, pauli * width + k * bond + m] += entry.real
            matrix[r * bond + q, pauli * width + m * bond + k] += entry.imag


@bare_kernel
def _pull_density_slopes(slopes: np.ndarray, tensor: np.ndarray, gradient: np.ndarray) -> None:
    bond = len(tensor)
    for r, q, k, m in np.ndindex(bond, bond, bond, bond):
        one, x = _hermitian(slopes, bond, 0, r, q, k, m), _hermitian(slopes, bond, 1, r, q, k, m)
        y, z = _hermitian(slopes, bond, 2, r, q, k, m), _hermitian(slopes, bond, 3, r, q, k, m)
        for a in range(tensor.shape[2]):
            up, down = tensor[k, 0, a, r], tensor[k, 1, a, r]
            gradient[m, 0, a, q] += (one + z) * up + (x - _I * y) * down
            gradient[m, 1, a, q] += (x + _I * y) * up + (one - z) * down


@bare_kernel
def _hermitian(
    slopes: np.ndarray, bond: int, pauli: int, r: int, q: int, k: int, m: int
) -> complex:
    """The slope along one product of a ket's and a bra's entry, with that of its conjugate."""
    row, mirror = r * bond + q, q * bond + r
    column, turned = (pauli * bond + k) * bond + m, (pauli * bond + m) * bond + k
    real = slopes[row, column] + slopes[mirror, turned]
    return real + _I * (slopes[mirror, column] - slopes[row, turned])


@kernel
def environments(tensors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Each site's left (bra, ket) and right (ket, bra) environment, of trace one; each tensor
    between its environments; and the logarithm of the chain's norm Z."""
    n, bond = tensors.shape[:2]
    lefts = np.zeros((n + 1, bond, bond), tensors.dtype)
    rights = np.zeros_like(lefts)
    lefts[0, 0, 0] = rights[n, 0, 0] = 1
    enclosed, log_norm = np.empty_like(tensors), 0.0
    for site in range(n - 1, -1, -1):
        half = tensors[site].reshape(-1, bond) @ rights[site + 1]
        edge = half.reshape(bond, -1) @ tensors[site].reshape(bond, -1).conj().T
        rights[site] = edge / np.trace(edge).real
    for site in range(n):
        half = (lefts[site] @ tensors[site].reshape(bond, -1)).reshape(-1, bond)
        np.dot(half, rights[site + 1], enclosed[site].reshape(-1, bond))
        edge = tensors[site].reshape(-1, bond).conj().T @ half
        lefts[site + 1] = edge / np.trace(edge).real
        log_norm += np.log(np.trace(edge).real)
    return lefts[:-1], rights[1:], enclosed, log_norm
