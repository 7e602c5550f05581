"""Single-precision functions that the compiler can vectorise, which libm's prevent."""

import numpy as np
from numba import njit

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
f32 = np.float32


@kernel
def exp(x: float) -> float:
    """To 3e-7 of the result for small x; the argument is clipped at 60."""
    twos = min(max(x, f32(-60)), f32(60)) * f32(1.4426950409)
    whole = np.floor(twos + f32(0.5))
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
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """Fill `target` from the start of `source`; numba's slice assignment is far slower."""
    for w in range(len(target)):
        target[w] = source[w]


@kernel
def softmax(energies: np.ndarray, probabilities: np.ndarray, log_norm: np.ndarray) -> None:
    """Over the first axis of (outcome, walker) arrays."""
    n_outcomes, n_walkers = energies.shape
    total = np.zeros(n_walkers, f32)
    for w in range(n_walkers):
        log_norm[w] = energies[0, w]
    for a in range(1, n_outcomes):
        for w in range(n_walkers):
            log_norm[w] = max(log_norm[w], energies[a, w])
    for a in range(n_outcomes):
        for w in range(n_walkers):
            probabilities[a, w] = exp(energies[a, w] - log_norm[w])
            total[w] += probabilities[a, w]
    for w in range(n_walkers):
        log_norm[w] += log(total[w])
        total[w] = f32(1) / total[w]
    for a in range(n_outcomes):
        for w in range(n_walkers):
            probabilities[a, w] *= total[w]


@kernel
def draw(
    energies: np.ndarray, uniforms: np.ndarray, probabilities: np.ndarray, outcomes: np.ndarray
) -> None:
    """The heat-bath update of one site: fills in `probabilities` and the drawn `outcomes`."""
    below = np.empty(energies.shape[1], f32)
    softmax(energies, probabilities, below)
    below[:] = 0
    outcomes[:] = 0
    for a in range(len(energies) - 1):
        for w in range(len(uniforms)):
            below[w] += probabilities[a, w]
            outcomes[w] += np.uint8(uniforms[w] >= below[w])
