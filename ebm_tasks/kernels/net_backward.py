"""The nets on a CPU: the two objectives and their gradients, block by block."""

import numpy as np

from ebm_tasks.kernels.exponentials import softmax
from ebm_tasks.kernels.lanes import BLOCK, LANES
from ebm_tasks.kernels.net import LEAST_PROBABILITY, Net
from ebm_tasks.kernels.net_forward import (
    born_energies,
    embed_all,
    output_rows,
    run_net,
    squash,
    workspace,
)
from ebm_tasks.kernels.products import add_outer_sums, matrix_at, multiply
from ebm_tasks.kernels.transposing import take_rows
from ebm_tasks.kernels.vector_math import aligned, bare_kernel, copy, exp, f32, fill, kernel, log


@bare_kernel
def objective(
    energies: np.ndarray,
    seen: np.ndarray,
    screening: bool,
    mass: np.ndarray,
    losses: np.ndarray,
    scratch: np.ndarray,
    slopes: np.ndarray,
) -> None:
    """Add each shot's loss to `losses`. `slopes` takes that of mass * loss along the energies."""
    n_outcomes, size = energies.shape
    own, factor, norms = scratch[0], scratch[1], scratch[2:]
    fill(own, 0)
    for a in range(n_outcomes):
        centre = f32(1 / n_outcomes if screening else 0)
        for w in range(size):
            own[w] += (f32(seen[w] == np.uint8(a)) - centre) * energies[a, w]
    if screening:
        fill(slopes.reshape(-1), 1 / n_outcomes)
        for w in range(size):
            loss = exp(-own[w])
            losses[w] += loss
            factor[w] = mass[w] * loss
    else:
        softmax(energies, slopes, norms)
        for w in range(size):
            losses[w] += norms[0, w] - log(norms[1, w]) - own[w]
            factor[w] = mass[w]
    for a in range(n_outcomes):
        for w in range(size):
            slopes[a, w] = factor[w] * (slopes[a, w] - f32(seen[w] == np.uint8(a)))


@kernel
def back_to_field(
    born: np.ndarray, field: np.ndarray, energies: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    size = field.shape[1]
    norm, scale = squash(field)
    floor = log(f32(1.01 * LEAST_PROBABILITY))
    result, radial = np.zeros_like(field), np.zeros(BLOCK, f32)
    for a in range(len(energies)):
        for w in range(size):
            slopes[a, w] *= f32(energies[a, w] > floor) * exp(-energies[a, w])
        for c in range(len(field)):
            along = born[a, c + 1]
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


@bare_kernel
def back_through_layers(
    net: Net,
    weights: np.ndarray,
    units: np.ndarray,
    picks: np.ndarray,
    slopes: np.ndarray,
    upstream: np.ndarray,
    ones: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to the gradient, held as (weight, LANES) partial `sums`."""
    row, end = len(picks) - net.widths[-1], len(weights)
    for layer in range(len(net.widths) - 1, 0, -1):
        fan_in, fan_out = net.widths[layer - 1], net.widths[layer]
        row -= fan_in
        bias = end - fan_out
        add_outer_sums(upstream, ones, sums[bias:end], None)
        end = bias - fan_out * fan_in
        inputs = units[row : row + fan_in]
        of_matrix = matrix_at(sums.reshape(-1), end * LANES, fan_out, fan_in * LANES)
        add_outer_sums(upstream, units, of_matrix, picks[row : row + fan_in])
        if layer > 1:
            # The inputs have served their purpose, so their rows take the next slopes.
            multiply(matrix_at(weights, end, fan_out, fan_in).T, upstream, inputs, None, None)
            upstream = inputs
            flat, slope = upstream.reshape(-1), slopes[row : row + fan_in].reshape(-1)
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
    block_mass, ones = np.empty(BLOCK, f32), np.ones((1, BLOCK), f32)
    scratch = aligned(4 * BLOCK).reshape(4, BLOCK)
    pulls = aligned(net.embedding.shape[2] * BLOCK).reshape(-1, BLOCK)
    output, spare = output_rows(net, units, picks)
    n_slopes = len(picks) if len(gradient) else 0
    slopes = aligned(n_slopes * BLOCK).reshape(n_slopes, BLOCK)
    sums = aligned(len(gradient) * LANES).reshape(len(gradient), LANES)
    fill(sums.ravel(), 0)
    for start in range(0, len(rows), BLOCK):
        fill(block_mass, 0)
        copy(mass[start:], block_mass[: max(len(mass) - start, 0)])
        take_rows(outcomes, rows[start:], state)
        embed_all(net, state, embedded)
        for site in sites:
            run_net(net, weights, site, embedded, units, picks, slopes, spare)
            local = born_energies(net.born[site], output) if len(net.born) else output
            objective(local, state[site], screening, block_mass, result[start:], scratch, pulls)
            if len(gradient):
                upstream = pulls
                if len(net.born):
                    upstream = back_to_field(net.born[site], output, local, pulls)
                back_through_layers(net, weights, units, picks, slopes, upstream, ones, sums)
    for k in range(len(gradient)):
        total = f32(0)
        for lane in range(LANES):
            total += sums[k, lane]
        gradient[k] = total
    return result[: len(rows)]
