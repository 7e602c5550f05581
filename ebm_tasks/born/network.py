"""What the tree and the PEPS have in common once they are trained."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.born.pieces import codes
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.specs.born import NetworkSpec
from ebm_tasks.states.base import moments_from

AT_A_TIME = 2**25
"""Numbers that a contraction holds."""


def check(spec: NetworkSpec, povm: POVM) -> None:
    if len(povm) != 2:
        raise InputError(
            f"This family models two outcomes a site, and the {povm.name} POVM has {len(povm)}. "
            "Use the family mps or bloch."
        )
    if spec.symmetries:
        raise InputError("This family takes no symmetries. Leave model.symmetries out.")


class NetworkMachine(ABC):
    """A `Machine`. Weights are (..., site, outcome), and multiply a configuration's chance."""

    rows_at_a_time: int
    draws_at_a_time = 2**13
    means_at_a_time: int
    """Zero where draws are cheaper than exact means."""

    def __init__(self, model: Record, device: str) -> None:
        self.lattice, self.device = Lattice.from_record(model), device
        self.n_sites = self.lattice.n_sites
        self.duals = POVM.from_record(model).site_duals(self.n_sites)[..., 1:]

    @abstractmethod
    def log_chances(self, state: Tensor) -> Tensor: ...

    @abstractmethod
    def draws(
        self, weights: Tensor, counts: Iterator[int], rng: np.random.Generator
    ) -> Iterator[Tensor]:
        """(site, draw) outcomes for each count."""

    @abstractmethod
    def means(self, weights: Tensor) -> Tensor:
        """Of the product over sites, for each of a batch of weights."""

    def put(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def log_probabilities(self, state: np.ndarray) -> np.ndarray:
        parts = self.put(state).split(self.rows_at_a_time, 1)
        return torch.cat([self.log_chances(part) for part in parts]).cpu().numpy()

    def draw(self, count: int, rng: np.random.Generator, fixed: Mapping[int, int]) -> np.ndarray:
        weights, state = np.ones((self.n_sites, 2)), np.empty((self.n_sites, count), np.uint8)
        weights[list(fixed)] = np.eye(2)[list(fixed.values())]
        parts = [
            state[:, i : i + self.draws_at_a_time] for i in range(0, count, self.draws_at_a_time)
        ]
        drawn = self.draws(self.put(weights), (part.shape[1] for part in parts), rng)
        for part, outcomes in zip(parts, drawn, strict=True):
            part[:] = outcomes.cpu().numpy()
        return state

    def pair_moments(self) -> np.ndarray | None:
        return self._moments if self.means_at_a_time else None

    @cached_property
    def _moments(self) -> np.ndarray:
        """A mean is linear in each site's weights, so its gradient holds every site's marginal."""
        n, slopes = self.n_sites, []
        weights = np.ones((n + 1, n, 2))
        weights[range(n), range(n), 1] = 0
        for part in self.put(weights).split(self.means_at_a_time):
            slopes += torch.autograd.grad(self.means(part.requires_grad_()).sum(), part)
        *with_zero, alone = torch.cat(slopes).cpu().numpy()
        joint = np.stack([with_zero, alone - with_zero], axis=1)
        pairs = np.einsum("soa,sotp,tpb->satb", self.duals, joint, self.duals, optimize=True)
        is_upper = np.triu(np.ones((n, n)), 1)[:, None, :, None]
        return moments_from(np.einsum("so,soa->sa", alone, self.duals), pairs * is_upper)

    def expect(self, terms: PauliSum) -> float | None:
        long = [string for string in terms if len(string) > 2]
        if not self.means_at_a_time or len(long) > 4 * self.n_sites:
            return None
        total, weights = 0.0, np.ones((len(long), self.n_sites, 2))
        for string in [string for string in terms if len(string) <= 2]:
            first, second, *_ = *(3 * site + axis for site, axis in string), -1, -1
            total += terms[string] * self._moments[first, second]
        for own, string in zip(weights, long, strict=True):
            for site, axis in string:
                own[site] = self.duals[site, :, axis]
        parts = self.put(weights).split(self.means_at_a_time) if long else ()
        means = [float(mean) for part in parts for mean in self.means(part)]
        return float(total + np.dot(means, [terms[string] for string in long]))


class Listed(NetworkMachine):
    """A lattice so small that the chance of every configuration is at hand."""

    rows_at_a_time = draws_at_a_time = 2**16

    def __init__(self, model: Record, device: str, chances: Tensor, order: list[int]) -> None:
        """`chances` are by the `codes` of the sites in `order`."""
        super().__init__(model, device)
        self.chances, self.order = chances, order
        self.means_at_a_time = AT_A_TIME // (4 * len(chances))

    def log_chances(self, state: Tensor) -> Tensor:
        return self.chances[codes(state[self.order])].log()

    def draws(
        self, weights: Tensor, counts: Iterator[int], rng: np.random.Generator
    ) -> Iterator[Tensor]:
        allowed = weights.new_ones(1)
        for site in self.order:
            allowed = torch.outer(allowed, weights[site]).flatten()
        totals = (self.chances * allowed).cumsum(0)
        shifts = self.put(self.n_sites - 1 - np.argsort(self.order)).int()[:, None]
        for count in counts:
            marks = totals[-1] * self.put(rng.random(count))
            yield torch.searchsorted(totals[:-1], marks, right=True, out_int32=True) >> shifts & 1

    def means(self, weights: Tensor) -> Tensor:
        rest = self.chances[None]
        for site in self.order:
            rest = (weights[:, site, None] @ rest.unflatten(1, (2, -1)))[:, 0]
        return rest[:, 0]
