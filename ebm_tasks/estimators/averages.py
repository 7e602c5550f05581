"""Means over (chain, sweep, site, walker) draws, for each chain and each group of its walkers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.special import softmax

from ebm_tasks.direct import shadows
from ebm_tasks.energies.protocol import Machine
from ebm_tasks.operators import MAX_PRODUCTS, ChainOperator
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.sampling.moments import GROUPS


def of_operator(outcomes: np.ndarray, operator: ChainOperator) -> np.ndarray:
    """From every sweep or, for a costly operator, from as many as can be afforded."""
    chains, sweeps, n_sites, walkers = outcomes.shape
    while sweeps > 1 and chains * operator.cost(sweeps * walkers) > MAX_PRODUCTS:
        sweeps //= 2
    kept = outcomes[:, :: outcomes.shape[1] // sweeps][:, :sweeps].swapaxes(2, 3)
    return np.array([_by_group(operator.values(c.reshape(-1, n_sites)), walkers) for c in kept])


def of_strings(
    outcomes: np.ndarray, models: Iterable[Any], povm: POVM, terms: PauliSum
) -> np.ndarray:
    by_last_site: dict[int, PauliSum] = defaultdict(dict)
    for string, weight in terms.items():
        by_last_site[string[-1][0]][string] = weight
    duals, means = povm.site_duals(outcomes.shape[2]), np.zeros((len(outcomes), GROUPS))
    for mean, chain, model in zip(means, outcomes, models, strict=True):
        for site, strings in by_last_site.items():
            state, probabilities = _update(chain, model, site, len(povm))
            expected = duals[site, :, 1:].T @ probabilities
            for (*others, (_, axis)), weight in strings.items():
                values = weight * expected[axis]
                for other, along in others:
                    values *= duals[other, :, along + 1].take(state[other])
                mean += _by_group(values, chain.shape[-1])
    return means


def of_subsystem(
    outcomes: np.ndarray, models: Iterable[Any], povm: POVM, sites: Sequence[int]
) -> np.ndarray:
    """Every string on `sites`, over all draws."""
    last, expectations = int(np.argmax(sites)), np.zeros((len(povm),) * len(sites))
    for chain, model in zip(outcomes, models, strict=True):
        state, probabilities = _update(chain, model, sites[last], len(povm))
        rows = state[list(sites)]
        for outcome, chance in enumerate(probabilities):
            rows[last] = outcome
            expectations += shadows.histogram(rows, len(povm), chance) / len(outcomes)
    for duals in povm.site_duals(outcomes.shape[2])[list(sites)]:
        expectations = np.tensordot(expectations, duals, axes=(0, 0))
    return expectations


def _update(
    chain: np.ndarray, model: Any, site: int, n_outcomes: int
) -> tuple[np.ndarray, np.ndarray]:
    """The (site, draw) states just after `site` was drawn, and the chances that it was drawn from.

    In a Gibbs chain, the sites above it then still had the outcomes of the sweep before.
    """
    by_site = chain.swapaxes(0, 1)
    if isinstance(model, Machine):
        state = by_site.reshape(len(by_site), -1)
        return state, np.eye(n_outcomes)[:, state[site]]
    state = np.concatenate([by_site[: site + 1, 1:], by_site[site + 1 :, :-1]])
    state = np.ascontiguousarray(state.reshape(len(state), -1))
    return state, softmax(model.energies(site, state), axis=0)


def _by_group(values: np.ndarray, walkers: int) -> np.ndarray:
    """Of values that are given sweep by sweep."""
    return values.reshape(-1, GROUPS, walkers // GROUPS).mean(axis=(0, 2))
