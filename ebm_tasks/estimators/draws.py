"""The model's own estimates, from its Gibbs draws and its conditionals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy.special import softmax

from ebm_tasks import shadows
from ebm_tasks.energies.protocol import LocalEnergy
from ebm_tasks.estimate import Estimate
from ebm_tasks.observables import Quantity
from ebm_tasks.operators import MAX_PRODUCTS, ChainOperator
from ebm_tasks.pauli import PairTable, PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.sampling.chains import GROUPS


class Draws:
    """Errors here are those of Monte Carlo alone: the scatter of independent groups of walkers."""

    def __init__(self, record: Record, energy: LocalEnergy, povm: POVM) -> None:
        self.record, self.energy, self.povm = record, energy, povm
        self.outcomes = record["outcomes"]
        self.table = PairTable(self.outcomes.shape[2], povm.visible_axes)

    @cached_property
    def pair_means(self) -> np.ndarray:
        """(group, row of the table)"""
        moments, table = self.record["moments"], self.table
        # A drawn value less its conditional expectation has mean zero. Taking out its share in a
        # pair removes most of the noise where the second site is polarised.
        surprise = moments[:, :, -1] - moments[:, -1, :]
        polarisation = moments[:, -1, :].mean(axis=0, dtype=float)
        return table.pick(moments) - surprise[:, table.first] * polarisation[table.second]

    def expect(self, terms: Quantity) -> Estimate:
        if isinstance(terms, ChainOperator):
            return estimate_from(self.group_means(self._operator_values(terms)))
        means = np.full(len(self.record["moments"]), terms.get((), 0.0))
        by_last_site: dict[int, PauliSum] = defaultdict(dict)
        for string, weight in terms.items():
            if len(string) > 2:
                by_last_site[string[-1][0]][string] = weight
            elif string:
                means += weight * self.pair_means[:, self.table.rows[string]]
        for site, strings in by_last_site.items():
            means += self.group_means(self._values(site, strings))
        return estimate_from(means)

    def _operator_values(self, operator: ChainOperator) -> Iterator[np.ndarray]:
        """From every sweep or, for a costly operator, from as many as can be afforded."""
        chains, sweeps, n_sites, walkers = self.outcomes.shape
        while sweeps > 1 and chains * operator.cost(sweeps * walkers) > MAX_PRODUCTS:
            sweeps //= 2
        for chain in self.outcomes[:, :: self.outcomes.shape[1] // sweeps][:, :sweeps]:
            yield operator.values(chain.swapaxes(1, 2).reshape(-1, n_sites))

    def _values(self, site: int, strings: PauliSum) -> Iterator[np.ndarray]:
        for state, probabilities in self._updates(site):
            expected = self.povm.duals.T[1:] @ probabilities
            yield sum(
                (
                    weight * shadows.dual_product(state, self.povm, s[:-1]) * expected[s[-1][1]]
                    for s, weight in strings.items()
                ),
                np.zeros(()),
            )

    def pauli_expectations(self, sites: Sequence[int]) -> np.ndarray:
        """Every string on `sites`, with an axis of I, X, Y, Z for each."""
        last, n_outcomes = int(np.argmax(sites)), len(self.povm)
        frequencies = np.zeros((n_outcomes,) * len(sites))
        for state, probabilities in self._updates(sites[last]):
            rows = state[list(sites)]
            for outcome, chance in enumerate(probabilities):
                rows[last] = outcome
                frequencies += shadows.histogram(rows, n_outcomes, chance)
        return shadows.pauli_expectations(frequencies / len(self.outcomes), self.povm.duals)

    def _updates(self, site: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each chain, the (site, draw) states just after `site` was drawn, and its conditional.

        At that moment the sites above it still had the outcomes of the sweep before.
        """
        for chain in self.outcomes.swapaxes(1, 2):
            state = np.concatenate([chain[: site + 1, 1:], chain[site + 1 :, :-1]])
            state = np.ascontiguousarray(state.reshape(len(state), -1))
            yield state, softmax(self.energy.energies(site, state), axis=0)

    def group_means(self, values_by_chain: Iterator[np.ndarray]) -> np.ndarray:
        """Average each chain's values, given sweep by sweep, over each group of its walkers."""
        shape = (-1, GROUPS, self.outcomes.shape[-1] // GROUPS)
        return np.concatenate([v.reshape(shape).mean(axis=(0, 2)) for v in values_by_chain])


def scatter_error(group_means: np.ndarray) -> np.ndarray:
    return group_means.std(axis=0, ddof=1) / np.sqrt(len(group_means))


def estimate_from(group_means: np.ndarray) -> Estimate:
    return Estimate(float(group_means.mean()), float(scatter_error(group_means)))
