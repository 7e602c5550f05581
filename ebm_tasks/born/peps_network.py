"""A PEPS with a tensor on every site and a bond on every edge of the lattice."""

import math
from functools import cached_property

from torch import Tensor

from ebm_tasks.born.boundary import Boundary
from ebm_tasks.born.contraction import contraction
from ebm_tasks.born.exact import Exact
from ebm_tasks.born.network import AT_A_TIME
from ebm_tasks.born.pieces import Piece, codes, open_counts, site_legs, sweep_order, tabulated
from ebm_tasks.kernels.devices import available
from ebm_tasks.lattice import Lattice

LISTED_SITES = 20
_MOST_LISTED, _MOST_FOR_A_SHOT = 2**23, 2**19


class Peps:
    """A `Network`. A site's tensor is (outcome, entry), and parameters are entries' logarithms.

    Positive entries lose little, as p needs no signs, and they keep zeros of psi out of the way.
    """

    rate = 0.08

    def __init__(self, lattice: Lattice, bond: int, boundary: int | None, device: str) -> None:
        self.lattice, self.bond, self.boundary = lattice, bond, boundary
        self.legs, self.device = site_legs(lattice), str(available(device))
        self.lengths = [2 * bond ** len(legs) for legs in self.legs]

    @staticmethod
    def of(lattice: Lattice, bond: int, boundary: int | None, device: str) -> "Peps":
        listed = ListedPeps(lattice, bond, boundary, device)
        return listed if listed.fits else Peps(lattice, bond, boundary, device)

    @cached_property
    def double(self) -> Exact | Boundary:
        """Of psi with itself."""
        return contraction(self.lattice, self.bond**2, self.boundary)

    @cached_property
    def single(self) -> Exact | Boundary:
        limit = self.double.limit if isinstance(self.double, Boundary) else self.boundary or 16
        return contraction(self.lattice, self.bond, math.isqrt(limit - 1) + 1, _MOST_FOR_A_SHOT)

    @property
    def row_cost(self) -> float:
        return self.single.cost

    @property
    def rows_at_a_time(self) -> int:
        return max(1, int(2 * AT_A_TIME / self.row_cost))

    def entries(self, parameters: Tensor) -> Tensor:
        return parameters.exp()

    def tensors(self, entries: Tensor) -> list[Tensor]:
        return [part.view(2, -1) for part in entries.split(self.lengths)]

    def layers(self, entries: Tensor) -> list[Tensor]:
        """(outcome, entry) for each site: a network for p, whose bonds are pairs of psi's."""
        layers = []
        for tensor, legs in zip(self.tensors(entries), self.legs, strict=True):
            ket = tensor.view(2, *[self.bond, 1] * len(legs))
            layers.append((ket * tensor.view(2, *[1, self.bond] * len(legs))).reshape(2, -1))
        return layers

    def log_weights(self, parameters: Tensor, state: Tensor) -> Tensor:
        return 2 * self.single.log_totals(self.tensors(self.entries(parameters)), state)

    def log_norm(self, parameters: Tensor) -> Tensor:
        layers = self.layers(self.entries(parameters))
        return self.double.log_totals([layer.sum(0, keepdim=True) for layer in layers])[0]


class ListedPeps(Peps):
    """So small that one product of its two halves gives every amplitude, with any signs."""

    row_cost, rows_at_a_time = 1, 2**LISTED_SITES
    is_signed = False

    @cached_property
    def halves(self) -> tuple[list[int], list[int]]:
        """Each from its far end towards the cut."""
        order = sweep_order(self.lattice).ravel().tolist()
        return order[: len(order) // 2], order[len(order) // 2 :][::-1]

    @property
    def order(self) -> list[int]:
        return self.halves[0] + self.halves[1]

    @property
    def fits(self) -> bool:
        counts = [open_counts([self.legs[site] for site in half]) for half in self.halves]
        sizes = [2 ** (i + 1) * self.bond**count for own in counts for i, count in enumerate(own)]
        return len(self.legs) <= LISTED_SITES and max(sizes + self.lengths) <= _MOST_LISTED

    def entries(self, parameters: Tensor) -> Tensor:
        return parameters if self.is_signed else parameters.exp()

    def chances(self, entries: Tensor) -> Tensor:
        """By the `codes` of the sites in `order`."""
        tensors = [tensor / tensor.detach().abs().max() for tensor in self.tensors(entries)]
        nothing = Piece(entries.new_ones(1, 1), (), self.bond)
        top, bottom = (
            tabulated([nothing, *(Piece(tensors[s], self.legs[s], self.bond) for s in half)])
            for half in self.halves
        )
        weights = (top.entries @ bottom.grouped(top.legs).T).flatten().double().square()
        return weights / weights.sum()

    def log_weights(self, parameters: Tensor, state: Tensor) -> Tensor:
        return self.chances(self.entries(parameters))[codes(state[self.order])].log()

    def log_norm(self, parameters: Tensor) -> Tensor:
        return 0 * parameters[0]
