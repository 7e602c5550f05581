"""The unnormalised likelihood of shots under a chain of tensors on a CPU, block by block."""

import numpy as np

from ebm_tasks.kernels import chain_rows, chain_transfer
from ebm_tasks.kernels.chain_rows import add_to_row, expand, set_row
from ebm_tasks.kernels.lanes import BLOCK, LANES
from ebm_tasks.kernels.products import add_outer_sums, look_up, multiply
from ebm_tasks.kernels.transposing import take_rows
from ebm_tasks.kernels.vector_math import aligned, bare_kernel, exp, f32, fill, kernel, log

TINY = 1e-30
_MOST_LOG_ODDS = 25  # keeps slopes from becoming subnormal numbers, which are slow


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

    `table` is (frame, site, outcome, 4). The last block is filled up with its last shot.
    """
    n, blocks = outcomes.shape[1], len(turns)
    effects = aligned(n * blocks * 4 * BLOCK).reshape(n, blocks, 4, BLOCK)
    seen, labels = aligned(n * 4 * BLOCK).reshape(n, 4, BLOCK), np.empty((n, BLOCK), np.uint8)
    for block in range(blocks):
        take_rows(outcomes, rows[block * BLOCK :], labels)
        for w in range(BLOCK if len(table) > 1 else 0):
            shot = np.uintp(rows[min(block * BLOCK + w, len(rows) - 1)])
            for site in range(n):
                for p in range(4):
                    seen[site, p, w] = table[np.uintp(frames[shot]), site, labels[site, w], p]
        for site in range(n if len(table) == 1 else 0):
            look_up(table[0, site].T, labels, seen, site)
        for site in range(n):
            multiply(turns[block], seen[site_maps[block, site]], effects[site, block], None, None)
    return effects


@kernel
def likelihood(
    tensors: np.ndarray,
    effects: np.ndarray,
    amplitudes: bool,
    mass: np.ndarray,
    rivals: np.ndarray,
    tied: bool,
    gradient: np.ndarray,
    pulls: np.ndarray,
) -> np.ndarray:
    """log Tr(M rho) of each shot of whole blocks, for rho not normalised. `effects` is overwritten.

    Unless empty, `gradient` and `pulls` (zeros) get the slopes along `tensors` and `effects` of the
    sum of mass * log(Tr(M rho) + exp(rivals)). If `tied`, site 1 stands for all but the ends.
    """
    n, blocks, bond = effects.shape[0], effects.shape[1], tensors.shape[1]
    width, terms, power = (2 * bond, 2, f32(2)) if amplitudes else (bond * bond, 4, f32(1))
    which, keep = np.arange(n), n + 1 if len(gradient) or len(pulls) else 1
    for site in range(2, n if tied else 0):
        which[site] = 1 if site < n - 1 else 2
    matrices = np.zeros((which[-1] + 1, width, terms * width), f32)
    vectors = aligned(keep * blocks * width * BLOCK).reshape(keep, blocks, width, BLOCK)
    factors = aligned((n + 1) * blocks * BLOCK).reshape(n + 1, blocks, 1, BLOCK)
    expanded = aligned(terms * width * BLOCK).reshape(terms * width, BLOCK)
    logs = np.zeros(blocks * BLOCK, f32)
    for block in range(blocks):
        fill(vectors[0, block].ravel(), 0)
        fill(vectors[0, block, 0], 1)
        fill(factors[0, block, 0], 1)
    for site in range(n):
        matrix = matrices[which[site]]
        if not site or which[site] != which[site - 1]:
            chain_transfer.fill_matrix(tensors[site], amplitudes, matrix)
        before, after = vectors[site % keep], vectors[(site + 1) % keep]
        _forward(matrix, effects[site], amplitudes, before, factors[site:], expanded, after, logs)
    shares = factors[n].ravel()
    for shot in range(len(logs)):
        logs[shot] *= power / 2
        shares[shot] *= shares[shot] * power * (mass[shot] if shot < len(mass) else 0)
        shares[shot] /= 1 + exp(min(rivals[shot] - logs[shot], f32(_MOST_LOG_ODDS)))
    if keep == 1:
        return logs

    # The last vector holds the amplitude or the probability alone.
    upstream, columns = vectors[n], terms * width
    for block in range(blocks):
        _scale(upstream[block], factors[n, block])
    sums = aligned(width * columns * LANES).reshape(width, columns * LANES)
    slopes = np.zeros((width, columns), f32)
    fill(sums.ravel(), 0)
    for site in range(n - 1, -1, -1):
        for block in range(blocks):
            vector, c = vectors[site, block], effects[site, block]
            if len(gradient):
                expand(vector, c, amplitudes, expanded)
                add_outer_sums(upstream[block], expanded, sums, None)
            multiply(matrices[which[site]].T, upstream[block], expanded, None, None)
            if len(pulls):
                chain_rows.back_to_effect(expanded, vector, amplitudes, pulls[site, block])
                _scale(pulls[site, block], factors[site, block])
            chain_rows.back_to_vector(expanded, c, amplitudes, upstream[block])
        if len(gradient) and (not site or which[site] != which[site - 1]):
            _drain(sums.ravel(), slopes.ravel())
            chain_transfer.pull_slopes(slopes, tensors[site], amplitudes, gradient[site])
    return logs


@bare_kernel
def _forward(
    matrix: np.ndarray,
    effects: np.ndarray,
    amplitudes: bool,
    before: np.ndarray,
    factors: np.ndarray,
    expanded: np.ndarray,
    after: np.ndarray,
    logs: np.ndarray,
) -> None:
    """One site. The effects take on the factor that would give the vectors length one."""
    for block in range(len(effects)):
        _scale(effects[block], factors[0, block])
        expand(before[block], effects[block], amplitudes, expanded)
        vector, factor = after[block], factors[1, block]
        multiply(matrix, expanded, vector, None, None)
        set_row(factor, vector, vector, 0, ((1, 0, 0),))
        for j in range(1, len(vector)):
            add_to_row(factor, vector, vector, 0, j, j)
        _take_roots(factor[0], logs[block * BLOCK :])


@bare_kernel
def _take_roots(squares: np.ndarray, logs: np.ndarray) -> None:
    for w in range(len(squares)):
        square = squares[w] + f32(TINY)
        logs[w] += log(square)
        squares[w] = f32(1) / np.sqrt(square)


@bare_kernel
def _scale(rows: np.ndarray, factor: np.ndarray) -> None:
    for j in range(len(rows)):
        set_row(rows, rows, factor, j, ((1, j, 0),))


@bare_kernel
def _drain(sums: np.ndarray, totals: np.ndarray) -> None:
    """Add up each entry's partial sums, and clear them."""
    for k in range(len(totals)):
        totals[k] = chain_rows.take_sum(sums, k * LANES)
