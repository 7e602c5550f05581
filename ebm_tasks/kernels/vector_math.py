"""Single-precision functions that the compiler can vectorise, which libm's prevent."""

from typing import Any

import numpy as np
from numba import njit

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "fastmath": True, "error_model": "numpy"}
kernel = njit(**_OPTIONS)
bare_kernel = njit(**_OPTIONS, _nrt=False)
"""For kernels that neither make nor return an array: it spares the counting of references."""
f32 = np.float32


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


@bare_kernel
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` from the start of `source`; numba's slice assignment is far slower."""
    for w in range(len(target)):
        target[w] = source[w]


@bare_kernel
def softmax(energies: np.ndarray, probabilities: np.ndarray, norms: np.ndarray) -> None:
    """Over the first axis of (outcome, walker) arrays.

    `norms` is (2, walker), and takes the largest energy and the probability that goes with it.
    """
    n_outcomes, n_walkers = energies.shape
    largest, total = norms[0], norms[1]
    for w in range(n_walkers):
        largest[w], total[w] = energies[0, w], 0
    for a in range(1, n_outcomes):
        for w in range(n_walkers):
            largest[w] = max(largest[w], energies[a, w])
    for a in range(n_outcomes):
        for w in range(n_walkers):
            probabilities[a, w] = exp(energies[a, w] - largest[w])
            total[w] += probabilities[a, w]
    for w in range(n_walkers):
        total[w] = f32(1) / total[w]
    for a in range(n_outcomes):
        for w in range(n_walkers):
            probabilities[a, w] *= total[w]


@bare_kernel
def draw_using(
    scratch: np.ndarray,
    energies: np.ndarray,
    uniforms: np.ndarray,
    probabilities: np.ndarray,
    outcomes: np.ndarray,
) -> None:
    """`draw`, with two rows of `scratch` as wide as the energies."""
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
    draw_using(np.empty((2, energies.shape[1]), f32), energies, uniforms, probabilities, outcomes)
