"""The unnormalised likelihood of shots under a chain of tensors on a CPU, block by block.

An effect is four numbers. For amplitudes they are the real and imaginary parts of its bra, and
otherwise its coordinates along I, X, Y and Z.
"""

import numpy as np

from ebm_tasks.kernels import chain_transfer
from ebm_tasks.kernels.lanes import BLOCK, LANES
from ebm_tasks.kernels.products import add_outer_sums, multiply
from ebm_tasks.kernels.vector_math import bare_kernel, f32, kernel, log

TINY = 1e-30


@kernel
def gather(
    table: np.ndarray,
    frames: np.ndarray,
    outcomes: np.ndarray,
    rows: np.ndarray,
    site_maps: np.ndarray,
    turns: np.ndarray,
) -> np.ndarray:
    """(site, block, 4, BLOCK): the effects that `rows` saw. Each block has a site map and a turn.

    The last block is filled up with its last shot.
    """
    n = outcomes.shape[1]
    effects, seen = np.empty((n, len(turns), 4, BLOCK), f32), np.empty((n, 4, BLOCK), f32)
    for block in range(len(turns)):
        for w in range(BLOCK):
            shot = np.uintp(rows[min(block * BLOCK + w, len(rows) - 1)])
            frame = np.uintp(frames[shot])
            for site in range(n):
                for p in range(4):
                    seen[site, p, w] = table[frame, site, outcomes[shot, site], p]
        for site in range(n):
            multiply(turns[block], seen[site_maps[block, site]], effects[site, block], None, None)
    return effects


@bare_kernel
def _expand(vector: np.ndarray, c: np.ndarray, amplitudes: bool, out: np.ndarray) -> None:
    """The products of the effect's numbers with the carried vector."""
    width, bond = len(vector), len(vector) // 2
    if amplitudes:
        for s in range(2):
            for j in range(bond):
                real, imag = out[s * width + j], out[s * width + bond + j]
                x, y, a, b = vector[j], vector[bond + j], c[2 * s], c[2 * s + 1]
                for w in range(len(real)):
                    real[w] = a[w] * x[w] - b[w] * y[w]
                for w in range(len(imag)):
                    imag[w] = a[w] * y[w] + b[w] * x[w]
    else:
        for p in range(4):
            for j in range(width):
                row, x, a = out[p * width + j], vector[j], c[p]
                for w in range(len(row)):
                    row[w] = a[w] * x[w]


@bare_kernel
def _contract(back: np.ndarray, c: np.ndarray, amplitudes: bool, out: np.ndarray) -> None:
    """The transpose of `_expand`."""
    width, bond = len(out), len(out) // 2
    if amplitudes:
        a, b, d, e = c[0], c[1], c[2], c[3]
        for j in range(bond):
            x, y, u, v = back[j], back[bond + j], back[width + j], back[width + bond + j]
            real, imag = out[j], out[bond + j]
            for w in range(len(real)):
                real[w] = a[w] * x[w] + b[w] * y[w] + d[w] * u[w] + e[w] * v[w]
            for w in range(len(imag)):
                imag[w] = a[w] * y[w] - b[w] * x[w] + d[w] * v[w] - e[w] * u[w]
    else:
        a, b, d, e = c[0], c[1], c[2], c[3]
        for j in range(width):
            x, y, u, v = back[j], back[width + j], back[2 * width + j], back[3 * width + j]
            row = out[j]
            for w in range(len(row)):
                row[w] = a[w] * x[w] + b[w] * y[w] + d[w] * u[w] + e[w] * v[w]


@bare_kernel
def _rescale(vector: np.ndarray, factor: np.ndarray) -> None:
    for j in range(len(vector)):
        row = vector[j]
        for w in range(len(row)):
            row[w] *= factor[w]


@kernel
def likelihood(
    tensors: np.ndarray,
    effects: np.ndarray,
    amplitudes: bool,
    count: int,
    gradient: np.ndarray,
    pulls: np.ndarray,
) -> np.ndarray:
    """log Tr(M rho) of each of the first `count` shots, for rho not normalised.

    Unless empty, `gradient` (zeros) is set to that of their sum along the real and imaginary parts.
    Unless empty, `pulls` (zeros) is set to the slopes along `effects`.
    """
    n, blocks, bond = effects.shape[0], effects.shape[1], tensors.shape[1]
    width, terms, power = (2 * bond, 2, f32(2)) if amplitudes else (bond * bond, 4, f32(1))
    matrices = np.zeros((n, width, terms * width), f32)
    vectors, factors = np.empty((n + 1, blocks, width, BLOCK), f32), np.empty_like(effects[:, :, 0])
    expanded, logs = np.empty((terms * width, BLOCK), f32), np.zeros((blocks, BLOCK), f32)
    vectors[0], vectors[0, :, 0] = 0, 1
    for site in range(n):
        if amplitudes:
            chain_transfer.fill_amplitude_matrix(tensors[site], matrices[site])
        else:
            chain_transfer.fill_density_matrix(tensors[site], matrices[site])
        for block in range(blocks):
            _expand(vectors[site, block], effects[site, block], amplitudes, expanded)
            multiply(matrices[site], expanded, vectors[site + 1, block], None, None)
            _normalise(vectors[site + 1, block], factors[site, block], logs[block])
    result = logs.ravel()[:count] * (power / 2)
    if not len(gradient) and not len(pulls):
        return result

    # The last vector holds the amplitude or the probability alone, and has length one.
    upstream, picks = vectors[n] * power, np.arange(terms * width)
    upstream[-1, :, count - (blocks - 1) * BLOCK :] = 0
    sums, slopes = np.zeros((width, terms * width * LANES), f32), np.empty_like(matrices[0])
    for site in range(n - 1, -1, -1):
        for block in range(blocks):
            vector, c = vectors[site, block], effects[site, block]
            _rescale(upstream[block], factors[site, block])
            if len(gradient):
                _expand(vector, c, amplitudes, expanded)
                add_outer_sums(upstream[block], expanded, sums, picks)
            multiply(matrices[site].T, upstream[block], expanded, None, None)
            if len(pulls):
                _pull(expanded, vector, amplitudes, pulls[site, block])
            _contract(expanded, c, amplitudes, upstream[block])
        if len(gradient):
            _drain(sums.ravel(), slopes.ravel())
            if amplitudes:
                chain_transfer.pull_amplitude_slopes(slopes, gradient[site])
            else:
                chain_transfer.pull_density_slopes(slopes, tensors[site], gradient[site])
    return result


@bare_kernel
def _normalise(vector: np.ndarray, factor: np.ndarray, logs: np.ndarray) -> None:
    for w in range(len(factor)):
        factor[w] = TINY
    for j in range(len(vector)):
        row = vector[j]
        for w in range(len(row)):
            factor[w] += row[w] * row[w]
    for w in range(len(factor)):
        logs[w] += log(factor[w])
        factor[w] = f32(1) / np.sqrt(factor[w])
    _rescale(vector, factor)


@bare_kernel
def _pull(back: np.ndarray, vector: np.ndarray, amplitudes: bool, out: np.ndarray) -> None:
    width, bond = len(vector), len(vector) // 2
    for p in range(4):
        for j in range(width):
            is_imag = amplitudes and p % 2 == 1
            sign = f32(-1 if is_imag and j < bond else 1)
            x, y = vector[(j + bond) % width if is_imag else j], back[(p >> amplitudes) * width + j]
            row = out[p]
            for w in range(len(row)):
                row[w] += sign * x[w] * y[w]


@bare_kernel
def _drain(sums: np.ndarray, totals: np.ndarray) -> None:
    """Add up each entry's partial sums, and clear them."""
    for k in range(len(totals)):
        total = f32(0)
        for lane in range(LANES):
            total += sums[k * LANES + lane]
        totals[k] = total
    for k in range(len(sums)):
        sums[k] = 0
