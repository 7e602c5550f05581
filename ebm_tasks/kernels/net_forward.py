"""The nets on a CPU: local energies and Gibbs sweeps.

Work goes in blocks of walkers that fit the cache, held as (feature, walker), so that each layer is
one product and every other loop runs along the walkers. Those loops read their length from an
array: given a constant, the compiler unrolls a short loop and no longer vectorises it.
"""

import numpy as np

from ebm_tasks.kernels.exponentials import swish
from ebm_tasks.kernels.lanes import BLOCK
from ebm_tasks.kernels.net import LEAST_PROBABILITY, SOFTENING, Net
from ebm_tasks.kernels.products import look_up, matrix_at, multiply
from ebm_tasks.kernels.vector_math import (
    aligned,
    bare_kernel,
    copy,
    draw_block,
    exp,
    f32,
    kernel,
    log,
)


@bare_kernel
def embed_all(net: Net, block: np.ndarray, embedded: np.ndarray) -> None:
    """A (site, BLOCK) state as (site, component, BLOCK)."""
    for site in range(len(block)):
        look_up(net.embedding[site], block, embedded, site)


@kernel
def workspace(net: Net) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A block's state, its embedding, the `units`, and the row of them that holds each unit.

    After the layers' own rows, `units` has one of zeros and then the embedding, so that the first
    layer can pick its near inputs from there without a copy.
    """
    n_sites, n_components, n_units = len(net.near), net.embedding.shape[1], net.widths.sum()
    units = aligned((n_units + 1 + n_sites * n_components) * BLOCK).reshape(-1, BLOCK)
    units[n_units] = 0
    embedded = units[n_units + 1 :].reshape(n_sites, n_components, BLOCK)
    return np.zeros((n_sites, BLOCK), np.uint8), embedded, units, np.arange(n_units)


@kernel
def output_rows(net: Net, units: np.ndarray, picks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last layer's `units`, and as many spare rows."""
    count = net.widths[-1]
    return units[len(picks) - count : len(picks)], aligned(count * BLOCK).reshape(count, BLOCK)


@bare_kernel
def load_block(
    net: Net, state: np.ndarray, start: int, block: np.ndarray, embedded: np.ndarray
) -> None:
    """The walkers from `start` on. Past the last, `block` keeps what it held."""
    for site in range(len(state)):
        copy(state[site, start : start + BLOCK], block[site, : state.shape[1] - start])
    embed_all(net, block, embedded)


@bare_kernel
def gather_inputs(
    net: Net, site: int, embedded: np.ndarray, units: np.ndarray, picks: np.ndarray
) -> None:
    n_sites, n_components, size = embedded.shape
    near, zeros = net.near[site], len(picks)
    for c in range(n_components):
        for slot in range(len(near)):
            source = zeros + 1 + near[slot] * n_components + c
            picks[np.uintp(slot * n_components + c)] = source if near[slot] >= 0 else zeros
    row, n_pools = len(near) * n_components, net.far.shape[1]
    if n_pools:
        pooled = units[row : row + n_pools * n_components].reshape(n_pools, -1)
        multiply(net.far[site], embedded.reshape(n_sites, -1), pooled, None, None)
        row += n_pools * n_components
    for mark in net.marks[site]:
        for w in range(size):
            units[row, w] = mark
        row += 1


@bare_kernel
def run_layers(
    net: Net, weights: np.ndarray, units: np.ndarray, picks: np.ndarray, slopes: np.ndarray
) -> None:
    """Fill in the rows of `units` after the inputs, and the swish's `slopes` if it has rows."""
    row = start = 0
    for layer in range(1, len(net.widths)):
        fan_in, fan_out = net.widths[layer - 1], net.widths[layer]
        matrix = matrix_at(weights, start, fan_out, fan_in)
        start += fan_out * fan_in
        row += fan_in
        out = units[row : row + fan_out]
        if layer == 1:
            multiply(matrix, units, out, weights[start:], picks)
        else:
            multiply(matrix, units[row - fan_in : row], out, weights[start:], None)
        if layer < len(net.widths) - 1:
            swish(out, slopes[row:])
        start += fan_out


@kernel
def squash(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """|v| and tanh|v| / |v| for each walker."""
    size = field.shape[1]
    norm, scale = np.full(size, SOFTENING, f32), np.empty(size, f32)
    for c in range(len(field)):
        for w in range(size):
            norm[w] += field[c, w] * field[c, w]
    for w in range(size):
        norm[w] = np.sqrt(norm[w])
        decay = exp(f32(-2) * norm[w])
        scale[w] = (f32(1) - decay) / ((f32(1) + decay) * norm[w])
    return norm, scale


@kernel
def born_energies(born: np.ndarray, output: np.ndarray) -> np.ndarray:
    """From a field, and one site's (outcome, 1 + component) effects."""
    _, scale = squash(output)
    size = len(scale)
    energies = np.zeros((len(born), size), f32)
    for a in range(len(energies)):
        for c in range(len(output)):
            along = born[a, c + 1]
            for w in range(size):
                energies[a, w] += along * output[c, w]
        offset = born[a, 0]
        for w in range(size):
            energies[a, w] = log(max(offset + scale[w] * energies[a, w], f32(LEAST_PROBABILITY)))
    return energies


@bare_kernel
def run_net(
    net: Net,
    weights: np.ndarray,
    site: int,
    embedded: np.ndarray,
    units: np.ndarray,
    picks: np.ndarray,
    slopes: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Fill in the `units` of one site, of which the last rows are its output."""
    gather_inputs(net, site, embedded, units, picks)
    run_layers(net, weights, units, picks, slopes)
    if len(net.links):
        links, output = net.links[site], units[len(picks) - len(spare) : len(picks)].reshape(-1)
        multiply(links[:, :-1], embedded.reshape(-1, BLOCK), spare, links[:, -1], None)
        for k, extra in enumerate(spare.reshape(-1)):
            output[k] += extra


@kernel
def energies(net: Net, weights: np.ndarray, site: int, state: np.ndarray) -> np.ndarray:
    """One site's (outcome, walker) energies in a (site, walker) state."""
    result = np.empty((net.embedding.shape[2], state.shape[1]), f32)
    block, embedded, units, picks = workspace(net)
    output, spare = output_rows(net, units, picks)
    for start in range(0, state.shape[1], BLOCK):
        load_block(net, state, start, block, embedded)
        run_net(net, weights, site, embedded, units, picks, units[:0], spare)
        local = born_energies(net.born[site], output) if len(net.born) else output
        for a in range(len(local)):
            copy(local[a], result[a, start : start + BLOCK])
    return result


@bare_kernel
def update(
    site: int,
    start: int,
    local: np.ndarray,
    uniforms: np.ndarray,
    scratch: np.ndarray,
    block: np.ndarray,
    result: np.ndarray,
) -> None:
    """Draw one site of a block from its `local` energies, and keep the probabilities."""
    probabilities = scratch[2:]
    draw_block(scratch, local, uniforms[site, start : start + BLOCK], probabilities, block[site])
    for a in range(len(probabilities)):
        copy(probabilities[a], result[site, a, start : start + BLOCK])


@kernel
def sweep(net: Net, weights: np.ndarray, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Update each site of `state` in turn; return the (site, outcome, walker) probabilities."""
    n_sites, n_walkers = state.shape
    result = np.empty((n_sites, net.embedding.shape[2], n_walkers), f32)
    block, embedded, units, picks = workspace(net)
    scratch = aligned((2 + result.shape[1]) * BLOCK).reshape(-1, BLOCK)
    (output, spare), no_slopes = output_rows(net, units, picks), units[:0]
    for start in range(0, n_walkers, BLOCK):
        load_block(net, state, start, block, embedded)
        for site in range(n_sites):
            run_net(net, weights[site], site, embedded, units, picks, no_slopes, spare)
            if len(net.born):
                local = born_energies(net.born[site], output)
                update(site, start, local, uniforms, scratch, block, result)
            else:
                update(site, start, output, uniforms, scratch, block, result)
            look_up(net.embedding[site], block, embedded, site)
        for site in range(n_sites):
            copy(block[site], state[site, start : start + BLOCK])
    return result
