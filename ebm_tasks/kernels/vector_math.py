"""Single-precision functions that the compiler can vectorise, which libm's prevent."""

from typing import Any

import numpy as np
from numba import njit

from ebm_tasks.kernels.exponentials import softmax
from ebm_tasks.kernels.lanes import BLOCK

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}
_UNCOUNTED: dict[str, Any] = {"_nrt": False}
kernel = njit(**_OPTIONS)
bare_kernel = njit(**_OPTIONS, **_UNCOUNTED)
"""For kernels that neither make nor return an array: it spares the counting of references."""
f32: Any = np.float32


@kernel
def exp(x: float) -> float:
    """To 3e-7 of the result for small x; the argument is clipped at 60."""
    twos = min(max(x, f32(-60)), f32(60)) * f32(1.4426950409)
    whole = np.rint(twos)
    t = (twos - whole) * f32(0.6931471806)
    series = f32(1 / 24) + t * (f32(1 / 120) + t * f32(1 / 720))
    series = f32(1) + t * (f32(1) + t * (f32(0.5) + t * (f32(1 / 6) + t * series)))
    return series * np.int32((np.int32(whole) + 127) << 23).view(np.float32)


@kernel
def log(x: float) -> float:
    """For positive normal x, to 2e-7 absolute near 1."""
    bits = f32(x).view(np.int32)
    twos = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # the bits of sqrt(1/2)
    near_one = np.int32(bits - (twos << 23)).view(np.float32)
    t = (near_one - f32(1)) / (near_one + f32(1))
    square = t * t
    series = f32(2) + square * (f32(2 / 3) + square * (f32(2 / 5) + square * f32(2 / 7)))
    return t * series + f32(twos) * f32(0.6931471806)


@kernel
def aligned(size: int) -> np.ndarray:
    """Uninitialised numbers that start on a cache line, so that no register straddles two."""
    spare = np.empty(size + 16, f32)
    return spare[(64 - np.intp(spare.ctypes.data) % 64) // 4 :][:size]


@bare_kernel
def fill(numbers: np.ndarray, value: float) -> None:
    """numba's slice assignment takes seconds to compile."""
    for k in range(len(numbers)):
        numbers[k] = value


@bare_kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` from the start of `source`; numba's slice assignment is far slower."""
    for w in range(len(target)):
        target[w] = source[w]


@bare_kernel
def look_up_all(tables: np.ndarray, state: np.ndarray, out: np.ndarray) -> None:
    """out[site, row, walker] = tables[site, row, state[site, walker]]"""
    for site in range(len(state)):
        for row in range(tables.shape[1]):
            for w in range(state.shape[1]):
                out[site, row, w] = tables[site, row, np.uintp(state[site, w])]


@bare_kernel
def draw_block(
    scratch: np.ndarray,
    energies: np.ndarray,
    uniforms: np.ndarray,
    probabilities: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """`draw` for (outcome, BLOCK) arrays, with two rows of `scratch`. `uniforms` may be shorter."""
    softmax(energies, probabilities, scratch)
    below, passed = scratch[0], scratch[1]
    for w in range(len(uniforms)):
        below[w] = passed[w] = 0
    for a in range(len(energies) - 1):
        for w in range(len(uniforms)):
            below[w] += probabilities[a, w]
            passed[w] += f32(1) if uniforms[w] >= below[w] else f32(0)
    for w in range(len(uniforms)):
        outcomes[w] = np.int32(passed[w])


@kernel
def draw(
    energies: np.ndarray, uniforms: np.ndarray, probabilities: np.ndarray, outcomes: np.ndarray
) -> None:
    """The heat-bath update of one site: fills in `probabilities` and the drawn `outcomes`."""
    n_outcomes, n_walkers = len(energies), len(uniforms)
    rows = np.zeros((2 * n_outcomes + 2, BLOCK), f32)
    block, chances, scratch = rows[:n_outcomes], rows[n_outcomes:-2], rows[-2:]
    for start in range(0, n_walkers, BLOCK):
        end = min(start + BLOCK, n_walkers)
        for a in range(n_outcomes):
            copy(energies[a, start:end], block[a, : end - start])
        draw_block(scratch, block, uniforms[start:end], chances, outcomes[start:end])
        for a in range(n_outcomes):
            copy(chances[a], probabilities[a, start:end])
