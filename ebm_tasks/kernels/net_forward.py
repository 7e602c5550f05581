"""The nets on a CPU: local energies and Gibbs sweeps.

Work goes in blocks of walkers that fit the cache, held as (feature, walker), so that each layer is
one product and every other loop runs along the walkers.
"""

import numpy as np

from ebm_tasks.kernels.net import LEAST_PROBABILITY, SOFTENING, Net
from ebm_tasks.kernels.products import BLOCK, multiply
from ebm_tasks.kernels.vector_math import copy, draw, exp, f32, kernel, log


@kernel
def embed(net: Net, outcomes: np.ndarray, embedded: np.ndarray) -> None:
    """One site's (walker,) outcomes as (component, walker)."""
    for c in range(len(embedded)):
        for a in range(net.embedding.shape[1]):
            value, label = net.embedding[c, a], np.uint8(a)
            for w in range(len(outcomes)):
                embedded[c, w] = value if outcomes[w] == label else embedded[c, w]


@kernel
def embed_all(net: Net, state: np.ndarray, start: int) -> np.ndarray:
    """A block of walkers; zeros stand in for any past the last."""
    embedded = np.zeros((len(state), len(net.embedding), BLOCK), f32)
    for site in range(len(state)):
        embed(net, state[site, start : start + BLOCK], embedded[site])
    return embedded


@kernel
def gather_inputs(net: Net, site: int, embedded: np.ndarray, units: np.ndarray) -> None:
    n_sites, n_components, _ = embedded.shape
    row = 0
    for other in net.near[site]:
        source, present = max(other, 0), f32(other >= 0)
        for c in range(n_components):
            for w in range(BLOCK):
                units[row, w] = present * embedded[source, c, w]
            row += 1
    n_pools = net.far.shape[1]
    if n_pools:
        pooled = units[row : row + n_pools * n_components].reshape(n_pools, -1)
        multiply(net.far[site], embedded.reshape(n_sites, -1), pooled)
        row += n_pools * n_components
    for mark in net.marks[site]:
        for w in range(BLOCK):
            units[row, w] = mark
        row += 1


@kernel
def run_layers(net: Net, weights: np.ndarray, units: np.ndarray, slopes: np.ndarray) -> None:
    """Fill in the rows of `units` after the inputs, and the swish's `slopes` if it has rows."""
    row = start = 0
    for layer in range(1, len(net.widths)):
        fan_in, fan_out = net.widths[layer - 1], net.widths[layer]
        matrix = weights[start : start + fan_out * fan_in].reshape(fan_out, fan_in)
        start += fan_out * fan_in
        row += fan_in
        out = units[row : row + fan_out]
        multiply(matrix, units[row - fan_in : row], out)
        for unit in range(fan_out):
            bias = weights[start + unit]
            if layer == len(net.widths) - 1:
                for w in range(BLOCK):
                    out[unit, w] += bias
            elif len(slopes):
                slope = slopes[row + unit]
                for w in range(BLOCK):
                    z = out[unit, w] + bias
                    gate = f32(1) / (f32(1) + exp(-z))
                    out[unit, w] = z * gate
                    slope[w] = gate + z * gate * (f32(1) - gate)
            else:
                for w in range(BLOCK):
                    z = out[unit, w] + bias
                    out[unit, w] = z / (f32(1) + exp(-z))
        start += fan_out


@kernel
def squash(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """|v| and tanh|v| / |v| for each walker."""
    norm, scale = np.full(BLOCK, SOFTENING, f32), np.empty(BLOCK, f32)
    for c in range(len(field)):
        for w in range(BLOCK):
            norm[w] += field[c, w] * field[c, w]
    for w in range(BLOCK):
        norm[w] = np.sqrt(norm[w])
        decay = exp(f32(-2) * norm[w])
        scale[w] = (f32(1) - decay) / ((f32(1) + decay) * norm[w])
    return norm, scale


@kernel
def output_energies(net: Net, output: np.ndarray) -> np.ndarray:
    if not len(net.born):
        return output
    _, scale = squash(output)
    energies = np.zeros((len(net.born), BLOCK), f32)
    for a in range(len(energies)):
        for c in range(len(output)):
            along = net.born[a, c + 1]
            for w in range(BLOCK):
                energies[a, w] += along * output[c, w]
        offset = net.born[a, 0]
        for w in range(BLOCK):
            energies[a, w] = log(max(offset + scale[w] * energies[a, w], f32(LEAST_PROBABILITY)))
    return energies


@kernel
def evaluate(
    net: Net,
    weights: np.ndarray,
    site: int,
    embedded: np.ndarray,
    units: np.ndarray,
    slopes: np.ndarray,
) -> np.ndarray:
    gather_inputs(net, site, embedded, units)
    run_layers(net, weights, units, slopes)
    return output_energies(net, units[len(units) - net.widths[-1] :])


@kernel
def energies(net: Net, weights: np.ndarray, site: int, state: np.ndarray) -> np.ndarray:
    """One site's (outcome, walker) energies in a (site, walker) state."""
    result = np.empty((net.embedding.shape[1], state.shape[1]), f32)
    units = np.empty((net.widths.sum(), BLOCK), f32)
    for start in range(0, state.shape[1], BLOCK):
        block = evaluate(net, weights, site, embed_all(net, state, start), units, units[:0])
        for a in range(len(block)):
            copy(block[a], result[a, start : start + BLOCK])
    return result


@kernel
def sweep(net: Net, weights: np.ndarray, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """Update each site of `state` in turn; return the (site, outcome, walker) probabilities."""
    n_sites, n_walkers = state.shape
    result = np.empty((n_sites, net.embedding.shape[1], n_walkers), f32)
    units = np.empty((net.widths.sum(), BLOCK), f32)
    probabilities = np.empty((result.shape[1], BLOCK), f32)
    for start in range(0, n_walkers, BLOCK):
        embedded = embed_all(net, state, start)
        for site in range(n_sites):
            local = evaluate(net, weights[site], site, embedded, units, units[:0])
            outcomes = state[site, start : start + BLOCK]
            draw(local, uniforms[site, start : start + BLOCK], probabilities, outcomes)
            embed(net, outcomes, embedded[site])
            for a in range(len(probabilities)):
                copy(probabilities[a], result[site, a, start : start + BLOCK])
    return result
