"""A trained PEPS that is too large to list.

Its tensors are positive, so p is the marginal of a distribution over outcomes and the values of the
bonds. Drawing those too makes each step a look-up, where summing them would be a contraction.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.born.boundary_draws import CorrectedDraws
from ebm_tasks.born.exact import Exact
from ebm_tasks.born.network import AT_A_TIME, NetworkMachine
from ebm_tasks.born.pairwise import Pairwise
from ebm_tasks.born.peps_network import Peps
from ebm_tasks.born.pieces import Piece, choose
from ebm_tasks.record import Record

_CHEAP_MEANS = 2**26
"""The numbers that the exact means of all pairs may take."""


class PepsMachine(NetworkMachine):
    def __init__(self, model: Record, peps: Peps) -> None:
        super().__init__(model, peps.device)
        self.peps, self.entries = peps, self.put(model["entries"])
        self.pairwise = None
        if "couplings" in model.arrays:  # the same distribution, with smaller bonds
            self.pairwise = Pairwise(self.lattice, peps.boundary, self.device)
            self.couplings, self.rows_at_a_time = model["couplings"], self.draws_at_a_time
            self.network = self.pairwise.network
            self.layers = self.pairwise.layers(self.put(self.couplings))
        else:
            self.network, self.layers = peps.double, peps.layers(self.entries)
            self.rows_at_a_time = peps.rows_at_a_time
        cost = self.network.cost
        is_cheap = isinstance(self.network, Exact) and cost * self.n_sites <= _CHEAP_MEANS
        self.means_at_a_time = is_cheap * max(1, AT_A_TIME // (4 * cost))

    def summed(self, weights: Tensor) -> list[Tensor]:
        """The network with its outcomes summed, for a batch of weights."""
        return [own @ layer for own, layer in zip(weights.unbind(1), self.layers, strict=True)]

    @cached_property
    def log_norm(self) -> Tensor:
        return self.network.log_totals(self.summed(self.entries.new_ones(1, self.n_sites, 2)))

    def log_chances(self, state: Tensor) -> Tensor:
        if self.pairwise is None:
            return self.peps.log_weights(self.entries.log(), state) - self.log_norm
        features = self.pairwise.features(state.cpu().numpy())
        return self.put(self.couplings @ features) - self.log_norm

    def means(self, weights: Tensor) -> Tensor:
        assert isinstance(self.network, Exact)
        factors, scale = self.network.totals(self.summed(weights), None)
        return factors * (scale - self.log_norm).exp()

    def draws(
        self, weights: Tensor, counts: Iterator[int], rng: np.random.Generator
    ) -> Iterator[Tensor]:
        network, tensors = self.network, self.summed(weights[None])
        if isinstance(network, Exact):
            bonds = network.draw_bonds(tensors, counts, rng)
        else:
            bonds = CorrectedDraws(network, tensors, rng).bonds(counts)
        for values in bonds:
            outcomes = []
            for own, layer, legs in zip(weights, self.layers, network.legs, strict=True):
                chances = Piece(own[:, None] * layer, legs, network.size).at(values)
                outcomes.append(choose(chances[:, 0], rng))
            yield torch.stack(outcomes)

    def sampling_error(self, rng: np.random.Generator) -> float:
        """The total variation between the draws and p, as estimated."""
        if isinstance(self.network, Exact):
            return 0.0
        tensors = self.summed(self.entries.new_ones(1, self.n_sites, 2))
        return CorrectedDraws(self.network, tensors, rng).error()
