"""The model's own estimates: exact where it can give them, else from its draws."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ebm_tasks.energies.protocol import Machine
from ebm_tasks.estimators import averages
from ebm_tasks.families import Fitted
from ebm_tasks.observables import Quantity
from ebm_tasks.operators import ChainOperator
from ebm_tasks.pauli import PairTable, PauliSum
from ebm_tasks.pooling.orbits import Orbits
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import REFITS


class Own(NamedTuple):
    """Of one quantity, or arrays of several."""

    value: Any
    shot_variance: Any
    """The scatter of the refits less the chains' part in it, so possibly negative; or NaN."""
    chain_variance: Any


class Draws:
    """Chain c was drawn from refit c, in groups of walkers whose scatter is the chain's error."""

    def __init__(self, record: Record, fitted: Fitted) -> None:
        self.record, self.fitted, self.povm = record, fitted, fitted.shots.povm
        self.outcomes = record["outcomes"]
        self.table = PairTable(self.outcomes.shape[2], self.povm.visible_axes)
        self.orbits = Orbits.from_record(fitted.record)

    @cached_property
    def pair_means(self) -> np.ndarray:
        """(chain, group, row of the table), averaged over the symmetries that were found."""
        moments, table = self.record["moments"], self.table
        # A drawn value less its conditional expectation has mean zero. Taking out its share in a
        # pair removes most of the noise where the second site is polarised.
        surprise = moments[:, :, -1] - moments[:, -1, :]
        polarisation = moments[:, -1, :].mean(axis=0, dtype=float)
        means = table.pick(moments) - surprise[:, table.first] * polarisation[table.second]
        return self.orbits.mean(means).reshape(len(self.outcomes), -1, len(table))

    @cached_property
    def pairs(self) -> Own:
        return self._from_groups(self.pair_means)

    @property
    def pair_noise(self) -> np.ndarray:
        """(group, row): each group's share of the chains' error."""
        deviations = self.pair_means - self.pair_means.mean(axis=1, keepdims=True)
        return deviations.reshape(-1, len(self.table)) / np.prod(deviations.shape[:2])

    def expect(self, quantity: Quantity) -> Own:
        if isinstance(quantity, dict):
            return self._from_groups(self._group_means(quantity))
        if (exact := self._exactly(quantity)) is not None:
            return self._from_groups(exact)
        if isinstance(quantity, ChainOperator):
            return self._from_groups(averages.of_operator(self.outcomes, quantity))
        found = [quantity.of(self._as_shots(chain)) for chain in self.outcomes]
        return self._from_chains(*np.array([(each.value, each.error**2) for each in found]).T)

    def _group_means(self, terms: PauliSum) -> np.ndarray:
        short = [string for string in terms if 0 < len(string) < 3]
        rows = self.pair_means[..., [self.table.rows[string] for string in short]]
        means = rows @ np.array([terms[string] for string in short]) + terms.get((), 0.0)
        if not (long := {string: w for string, w in terms.items() if len(string) > 2}):
            return means
        if (exact := self._exactly(long)) is not None:
            return means + exact
        return means + averages.of_strings(self.outcomes, self._models, self.povm, long)

    def pauli_expectations(self, sites: Sequence[int]) -> np.ndarray:
        """Every string on `sites`, with an axis of I, X, Y, Z for each."""
        if state := getattr(self.fitted.model, "state", None):
            return state.pauli_expectations(sites)
        return averages.of_subsystem(self.outcomes, self._models, self.povm, sites)

    @property
    def _models(self) -> Iterable[Any]:
        return map(self.fitted.for_chain, range(len(self.outcomes)))

    def _exactly(self, quantity: Quantity) -> np.ndarray | None:
        """(chain, 1): the refits' exact values, moved so that their mean is the model's."""
        if (centre := _exact(self.fitted.model, quantity)) is None:
            return None
        values = np.array([[_exact(model, quantity)] for model in self._models], float)
        return values - values.mean() + centre

    def _as_shots(self, chain: np.ndarray) -> Shots:
        sweeps, n_sites, walkers = chain.shape
        outcomes = chain.swapaxes(1, 2).reshape(-1, n_sites)
        groups = np.tile(np.arange(walkers), sweeps)
        return Shots(outcomes, self.povm, self.fitted.shots.lattice, groups=groups)

    def _from_groups(self, means: np.ndarray) -> Own:
        """From (chain, group, ...) means."""
        return self._from_chains(means.mean(axis=1), means.var(axis=1) / max(means.shape[1] - 1, 1))

    def _from_chains(self, values: np.ndarray, variances: np.ndarray) -> Own:
        chain_variance = variances.mean(axis=0) / len(values)
        shot_variance = chain_variance * (np.nan if self.fitted.shots.probabilities is None else 0)
        if self.fitted.has_refits and len(values) % REFITS == 0:
            by_refit = values.reshape(-1, REFITS, *values.shape[1:]).mean(axis=0)
            scatter = by_refit.var(axis=0) - (REFITS - 1) * chain_variance
            shot_variance = scatter / self.fitted.record.attrs["refit_stride"] ** 2
        return Own(values.mean(axis=0), shot_variance, chain_variance)


def _exact(model: Any, quantity: Quantity) -> float | None:
    if isinstance(quantity, dict):
        return model.expect(quantity) if isinstance(model, Machine) else None
    if (state := getattr(model, "state", None)) is None:
        return None
    if isinstance(quantity, ChainOperator):
        return state.overlap(quantity.target) if quantity.target else None
    return quantity.exact(state)
