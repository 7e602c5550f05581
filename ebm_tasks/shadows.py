"""Direct estimates: dual operators averaged over the measured outcomes (classical shadows)."""

from collections.abc import Sequence

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate
from ebm_tasks.pauli import PauliString, PauliSum, check_sites
from ebm_tasks.povm import POVM

MAX_REDUCED_CELLS = 6**7
_BLOCK_CELLS = 2**21


def expect(outcomes: np.ndarray, povm: POVM, terms: PauliSum) -> Estimate:
    """The mean of a sum of strings over (shot, site) `outcomes`."""
    povm.require_visible(terms)
    columns = {site: outcomes[:, site].copy() for site in {s for t in terms for s, _ in t}}
    values = np.zeros(len(outcomes))
    for string, weight in terms.items():
        values += weight * dual_product(columns, povm, string)
    bound = max((abs(w) * largest_value(povm, s) for s, w in terms.items() if s), default=0.0)
    return Estimate(float(values.mean()), float(standard_error(values.var(), bound, len(values))))


def dual_product(
    by_site: np.ndarray | dict[int, np.ndarray], povm: POVM, string: PauliString
) -> np.ndarray:
    """The string's value in each shot, given outcomes that are indexed by site first."""
    product = np.ones(())
    for site, axis in string:
        product = product * povm.duals[:, axis + 1].take(by_site[site])
    return product


def largest_value(povm: POVM, string: PauliString) -> float:
    return float(np.prod([np.abs(povm.duals[:, axis + 1]).max() for _, axis in string]))


def standard_error(variance: np.ndarray, bound: float | np.ndarray, n_shots: int) -> np.ndarray:
    """Never below what one more shot could change: an outcome not yet seen may still occur."""
    return np.maximum(np.sqrt(np.maximum(variance, 0) / (n_shots - 1)), bound / n_shots)


def pair_sums(outcomes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Sums over shots of the products of all per-site values, in the layout of a `PairTable`.

    `values` is (outcome, component). The result is square, over (site, component) and a last 1.
    """
    size = outcomes.shape[1] * values.shape[1]
    sums, step = np.zeros((size + 1, size + 1)), _BLOCK_CELLS // size
    for start in range(0, len(outcomes), step):
        block = values.take(outcomes[start : start + step], axis=0).reshape(-1, size)
        sums[:-1, :-1] += block.T @ block
        sums[-1, :-1] += block.sum(axis=0)
    sums[:-1, -1], sums[-1, -1] = sums[-1, :-1], len(outcomes)
    return sums


def check_subsystem(sites: Sequence[int], n_sites: int, povm: POVM) -> None:
    check_sites(sites, n_sites, f"The subsystem {list(sites)}")
    most = int(np.log(MAX_REDUCED_CELLS + 1) / np.log(max(len(povm), 4)))
    if not 1 <= len(sites) <= most:
        raise InputError(f"A reduced state covers 1 to {most} sites, not {len(sites)}.")
    povm.require_visible(((sites[0], axis),) for axis in range(3))


def histogram(
    by_site: np.ndarray, n_outcomes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Frequencies of joint outcomes, with one axis for each row of (site, shot) `by_site`."""
    shape = (n_outcomes,) * len(by_site)
    cells = np.ravel_multi_index(tuple(by_site), shape)
    return np.bincount(cells, weights, n_outcomes ** len(by_site)).reshape(shape) / len(cells)


def pauli_expectations(frequencies: np.ndarray, povm: POVM) -> np.ndarray:
    """Turn each outcome axis of a histogram into an axis of I, X, Y, Z."""
    for _ in range(frequencies.ndim):
        frequencies = np.tensordot(frequencies, povm.duals, axes=(0, 0))
    return frequencies
