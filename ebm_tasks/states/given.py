"""States that users bring: vectors, density matrices and quimb MPS."""

from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.states import dense
from ebm_tasks.states.dense import DenseState
from ebm_tasks.states.mps import PurifiedMPS

MAX_VECTOR_SITES = 20
_TOLERANCE = 5e-3  # admits a few qubits' entries typed to three decimals


def given(state: Any) -> PurifiedMPS | DenseState:
    """A state vector, a density matrix, a file that holds either, or a quimb MPS."""
    if hasattr(state, "tensor_map"):
        return PurifiedMPS.from_quimb(state)
    array = read_array(Path(state)) if isinstance(state, str | Path) else checked(np.asarray(state))
    if array.ndim == 1:
        return PurifiedMPS.from_vector(array)
    return DenseState.from_density_matrix(array)


def read_array(path: Path) -> np.ndarray:
    try:
        array = np.lib.format.open_memmap(path.expanduser(), mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as a .npy array of numbers: {error}") from error
    try:
        return checked(array)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def checked(array: np.ndarray) -> np.ndarray:
    """A normalised vector or a density matrix, real where it can be."""
    array = array.squeeze()
    size = max(array.shape, default=0)
    if array.shape not in ((size,), (size, size)) or size < 2 or size.bit_count() > 1:
        raise InputError(
            "A state is a vector of 2^n amplitudes or a 2^n x 2^n density matrix, not an array of "
            f"shape {array.shape}."
        )
    if size > 2 ** (MAX_VECTOR_SITES if array.ndim == 1 else dense.MAX_SITES):
        raise InputError(
            f"A state vector has at most {MAX_VECTOR_SITES} qubits and a density matrix "
            f"{dense.MAX_SITES}, not {size.bit_length() - 1}. From Python, give a quimb MPS."
        )
    if array.dtype.kind not in "iufc" or not np.isfinite(array).all():
        raise InputError("The entries of a state must be finite numbers.")
    array = np.array(array, complex) if array.imag.any() else np.array(array.real, float)
    total = np.vdot(array, array).real if array.ndim == 1 else np.trace(array).real
    if abs(total - 1) > _TOLERANCE:
        what = "squared norm" if array.ndim == 1 else "trace"
        raise InputError(f"The state's {what} is {total:.6g}, not 1. Normalise it.")
    if array.ndim == 1:
        return array / np.sqrt(total)
    if np.linalg.norm(array - array.conj().T) > _TOLERANCE:
        raise InputError("A density matrix must be Hermitian.")
    try:
        np.linalg.cholesky(array + np.eye(size) * _TOLERANCE / size)
    except np.linalg.LinAlgError:
        raise InputError("A density matrix must have no negative eigenvalue.") from None
    return array / total
