"""Direct estimates: dual operators averaged over the measured outcomes (classical shadows)."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ebm_tasks import paging
from ebm_tasks.errors import InputError
from ebm_tasks.pauli import PauliString, PauliSum, check_sites
from ebm_tasks.povm import POVM

MAX_REDUCED_CELLS = 6**7


def shot_values(outcomes: np.ndarray, povm: POVM, terms: PauliSum) -> np.ndarray:
    """A sum of strings in each row of (shot, site) `outcomes`."""
    povm.require_visible(terms)
    sites, values = {s for t in terms for s, _ in t}, paging.empty((len(outcomes),), float)
    for rows in paging.slices(len(outcomes), 4):
        columns = {site: outcomes[rows, site].copy() for site in sites}
        values[rows] = sum(w * dual_product(columns, povm, string) for string, w in terms.items())
        paging.release(outcomes)
        paging.release(values)
    return values


def dual_product(
    by_site: np.ndarray | dict[int, np.ndarray], povm: POVM, string: PauliString
) -> np.ndarray:
    """The string's value in each shot, given outcomes that are indexed by site first."""
    product = np.ones(())
    for site, axis in string:
        product = product * povm.duals_at(site)[:, axis + 1].take(by_site[site])
    return product


def largest_value(povm: POVM, string: PauliString) -> float:
    return float(np.prod([np.abs(povm.duals_at(s)[:, a + 1]).max() for s, a in string]))


def pair_sums(outcomes: np.ndarray, values: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Weighted sums over shots of all products of two per-site values, as in a `PairTable`.

    `values` is (outcome, component). The result is square, over (site, component) and a last 1.
    """
    size = outcomes.shape[1] * values.shape[1]
    sums = np.zeros((size + 1, size + 1))
    for rows in paging.blocks(outcomes, size):
        root = np.sqrt(mass[rows], dtype=float)
        block = values.take(outcomes[rows], axis=0).reshape(-1, size)
        block *= root[:, None]
        sums[:-1, :-1] += block.T @ block
        sums[-1] += np.append(root @ block, root @ root)
    sums[:-1, -1] = sums[-1, :-1]
    return sums


def reach(bound: Any, mean: Any) -> Any:
    """How far one more value of this size could lie from the mean."""
    return bound + np.minimum(np.abs(mean), bound)


def check_subsystem(sites: Sequence[int], n_sites: int, povm: POVM, most: int = 0) -> None:
    if np.array(sites, object).ndim != 1 or not all(isinstance(s, Integral) for s in sites):
        raise InputError(f"A subsystem is a list of sites, such as [0, 1], not {sites!r}.")
    check_sites(sites, n_sites, f"The subsystem {list(sites)}")
    most = most or int(np.log(MAX_REDUCED_CELLS + 1) / np.log(max(len(povm), 4)))
    if not 1 <= len(sites) <= most:
        raise InputError(f"A subsystem covers 1 to {most} sites, not {len(sites)}.")
    if len(povm.visible_axes) < 3:
        raise InputError(
            f"Shots of the {povm.name} POVM do not determine a purity or a reduced state, which "
            "need X, Y and Z."
        )


def histogram(by_site: np.ndarray, n_outcomes: int, weights: np.ndarray) -> np.ndarray:
    """Frequencies of joint outcomes, with one axis for each row of (site, shot) `by_site`."""
    shape = (n_outcomes,) * len(by_site)
    cells = np.ravel_multi_index(tuple(by_site), shape)
    return np.bincount(cells, weights, n_outcomes ** len(by_site)).reshape(shape) / len(cells)


def pauli_expectations(frequencies: np.ndarray, duals: np.ndarray) -> np.ndarray:
    """Turn each outcome axis of a histogram into an axis of I, X, Y, Z.

    `duals` is (outcome, 4), or one such for each axis.
    """
    for each in np.broadcast_to(duals, (frequencies.ndim, *duals.shape[-2:])):
        frequencies = np.tensordot(frequencies, each, axes=(0, 0))
    return frequencies


def turned(along_z: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """(frame, site, bit, 4) from the (site, bit, 4) of Z, which is turned to (frame, site) axes."""
    result = np.empty((*axes.shape[:2], 2, 4), along_z.dtype)
    result[..., 0], result[..., 1:] = along_z[..., 0], along_z[..., 3:] * axes[:, :, None]
    return result


def outer_products(vectors: np.ndarray) -> np.ndarray:
    """(row, site, component) as (row, product of one component a site)."""
    result = np.ones((len(vectors), 1))
    for factor in vectors.swapaxes(0, 1)[::-1]:
        result = (factor[:, :, None] * result[:, None]).reshape(
            len(result), factor.shape[1] * result.shape[1]
        )
    return result
