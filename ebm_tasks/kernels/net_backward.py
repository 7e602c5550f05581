"""The nets on a CPU: the two objectives and their gradients, block by block."""

import numpy as np

from ebm_tasks.kernels.exponentials import softmax
from ebm_tasks.kernels.lanes import BLOCK, LANES
from ebm_tasks.kernels.net import LEAST_PROBABILITY, Net
from ebm_tasks.kernels.net_forward import embed_all, evaluate, squash, workspace
from ebm_tasks.kernels.products import add_outer_sums, matrix_at, multiply
from ebm_tasks.kernels.vector_math import exp, f32, kernel, log


@kernel
def objective(
    energies: np.ndarray, seen: np.ndarray, screening: bool, mass: np.ndarray, losses: np.ndarray
) -> np.ndarray:
    """Add each shot's loss to `losses`; return the slope of mass * loss along the energies."""
    n_outcomes, size = energies.shape
    own, slopes = np.zeros(BLOCK, f32), np.empty_like(energies)
    for a in range(n_outcomes):
        centre = f32(1 / n_outcomes if screening else 0)
        for w in range(size):
            own[w] += (f32(seen[w] == np.uint8(a)) - centre) * energies[a, w]
    factor = np.empty(BLOCK, f32)
    if screening:
        slopes[:] = 1 / n_outcomes
        for w in range(size):
            loss = exp(-own[w])
            losses[w] += loss
            factor[w] = mass[w] * loss
    else:
        norms = np.empty((2, size), f32)
        softmax(energies, slopes, norms)
        for w in range(size):
            losses[w] += norms[0, w] - log(norms[1, w]) - own[w]
            factor[w] = mass[w]
    for a in range(n_outcomes):
        for w in range(size):
            slopes[a, w] = factor[w] * (slopes[a, w] - f32(seen[w] == np.uint8(a)))
    return slopes


@kernel
def back_through_output(
    net: Net, site: int, field: np.ndarray, energies: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    if not len(net.born):
        return slopes
    size = field.shape[1]
    norm, scale = squash(field)
    floor = log(f32(1.01 * LEAST_PROBABILITY))
    result, radial = np.zeros_like(field), np.zeros(BLOCK, f32)
    for a in range(len(energies)):
        for w in range(size):
            slopes[a, w] *= f32(energies[a, w] > floor) * exp(-energies[a, w])
        for c in range(len(field)):
            along = net.born[site, a, c + 1]
            for w in range(size):
                result[c, w] += along * slopes[a, w]
    for c in range(len(field)):
        for w in range(size):
            radial[w] += field[c, w] * result[c, w]
    for w in range(size):
        square = norm[w] * norm[w]
        radial[w] *= (f32(1) - scale[w] * scale[w] * square - scale[w]) / square
    for c in range(len(field)):
        for w in range(size):
            result[c, w] = scale[w] * result[c, w] + radial[w] * field[c, w]
    return result


@kernel
def back_through_layers(
    net: Net,
    weights: np.ndarray,
    units: np.ndarray,
    picks: np.ndarray,
    slopes: np.ndarray,
    upstream: np.ndarray,
    partial_sums: np.ndarray,
) -> None:
    """Add to the gradient, held as (weight, LANES) `partial_sums`."""
    row, end = len(picks) - net.widths[-1], len(weights)
    ones, only = np.ones((1, BLOCK), f32), np.zeros(1, np.intp)
    for layer in range(len(net.widths) - 1, 0, -1):
        fan_in, fan_out = net.widths[layer - 1], net.widths[layer]
        row -= fan_in
        bias = end - fan_out
        add_outer_sums(upstream, ones, partial_sums[bias:end], only)
        end = bias - fan_out * fan_in
        inputs = units[row : row + fan_in]
        sums = matrix_at(partial_sums.ravel(), end * LANES, fan_out, fan_in * LANES)
        add_outer_sums(upstream, units, sums, picks[row : row + fan_in])
        if layer > 1:
            # The inputs have served their purpose, so their rows take the next slopes.
            multiply(matrix_at(weights, end, fan_out, fan_in).T, upstream, inputs, None, None)
            upstream = inputs
            flat, slope = upstream.ravel(), slopes[row : row + fan_in].ravel()
            for k in range(len(flat)):
                flat[k] *= slope[k]


@kernel
def losses(
    net: Net,
    weights: np.ndarray,
    outcomes: np.ndarray,
    rows: np.ndarray,
    mass: np.ndarray,
    sites: np.ndarray,
    screening: bool,
    gradient: np.ndarray,
) -> np.ndarray:
    """The loss of the given rows of (shot, site) `outcomes`, each summed over `sites`.

    Unless it is empty, `gradient` is set to that of the sum over rows of `mass` * loss.
    """
    result = np.zeros(len(rows) + BLOCK, f32)
    state, embedded, units, picks = workspace(net)
    block_mass = np.empty(BLOCK, f32)
    slopes = np.empty((len(picks) if len(gradient) else 0, BLOCK), f32)
    partial_sums = np.zeros((len(gradient), LANES), f32)
    for start in range(0, len(rows), BLOCK):
        block_mass[:] = 0
        for w, own in enumerate(mass[start : start + BLOCK]):
            block_mass[w] = own
        for w, shot in enumerate(rows[start : start + BLOCK]):
            for site in range(len(state)):
                state[site, np.uintp(w)] = outcomes[np.uintp(shot), site]
        embed_all(net, state, embedded)
        for site in sites:
            local = evaluate(net, weights, site, embedded, units, picks, slopes)
            upstream = objective(local, state[site], screening, block_mass, result[start:])
            if len(gradient):
                output = units[len(picks) - net.widths[-1] : len(picks)]
                upstream = back_through_output(net, site, output, local, upstream)
                back_through_layers(net, weights, units, picks, slopes, upstream, partial_sums)
    for k in range(len(gradient)):
        total = f32(0)
        for lane in range(LANES):
            total += partial_sums[k, lane]
        gradient[k] = total
    return result[: len(rows)]
