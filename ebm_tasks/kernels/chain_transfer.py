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
    for r, q, k, m in np.ndindex((bond, bond, bond, bond)):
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
    for r, q, k, m in np.ndindex((bond, bond, bond, bond)):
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
    n, bond, log_norm = tensors.shape[0], tensors.shape[1], 0.0
    lefts = np.zeros((n + 1, bond, bond), np.complex64)
    rights, enclosed = lefts.copy(), tensors.copy()
    lefts[0, 0, 0] = rights[n, 0, 0] = 1
    half, bra = tensors[0].flatten(), tensors[0].flatten()
    wide, tall = (bond, len(half) // bond), (len(half) // bond, bond)
    for site in range(n - 1, -1, -1):
        _conjugate(tensors[site].ravel(), bra)
        np.dot(tensors[site].reshape(tall), rights[site + 1], half.reshape(tall))
        np.dot(half.reshape(wide), bra.reshape(wide).T, rights[site])
        _take_trace(rights[site])
    for site in range(n):
        _conjugate(tensors[site].ravel(), bra)
        np.dot(lefts[site], tensors[site].reshape(wide), half.reshape(wide))
        np.dot(half.reshape(tall), rights[site + 1], enclosed[site].reshape(tall))
        np.dot(bra.reshape(tall).T, half.reshape(tall), lefts[site + 1])
        log_norm += np.log(_take_trace(lefts[site + 1]))
    return lefts[:-1], rights[1:], enclosed, log_norm


@bare_kernel
def _conjugate(numbers: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        out[k] = numbers[k].conjugate()


@bare_kernel
def _take_trace(matrix: np.ndarray) -> float:
    trace = 0.0
    for k in range(len(matrix)):
        trace += matrix[k, k].real
    scale = np.float32(1 / trace)
    for k in range(len(matrix)):
        for m in range(len(matrix)):
            matrix[k, m] *= scale
    return trace
