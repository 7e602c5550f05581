"""Exact contraction of a network on any graph, by a front that takes in a few sites at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.born.pieces import (
    Piece,
    choose,
    digits,
    merged,
    open_counts,
    site_legs,
    sizes,
    sweep_order,
)
from ebm_tasks.lattice import Lattice

_BLOCK_ENTRIES, _BLOCK_SITES = 1024, 4


class Exact:
    """For bonds of one `size`. Tensors are (batch, entry), one a site; see `merged` for choices."""

    def __init__(self, lattice: Lattice, size: int) -> None:
        self.size, self.legs, self.n_bonds = size, site_legs(lattice), len(lattice.edges)
        self.order = sweep_order(lattice).ravel().tolist()
        fronts = [size**count for count in open_counts([self.legs[s] for s in self.order])]
        self.cost = sum(fronts) + sum(size ** len(legs) for legs in self.legs)
        """The numbers that a gradient keeps for each batch entry."""
        self.blocks: list[list[int]] = [[]]
        for site in self.order:
            count = open_counts([self.legs[s] for s in (*self.blocks[-1], site)])[-1]
            is_full = size**count > min(_BLOCK_ENTRIES, 2 * max(fronts))
            if self.blocks[-1] and (is_full or len(self.blocks[-1]) == _BLOCK_SITES):
                self.blocks.append([])
            self.blocks[-1].append(site)

    def pieces(self, tensors: Sequence[Tensor], sites: Sequence[int]) -> list[Piece]:
        return [Piece(tensors[site], self.legs[site], self.size) for site in sites]

    def totals(self, tensors: Sequence[Tensor], choices: Tensor | None) -> tuple[Tensor, Tensor]:
        """The network's values, as factors of order one and the logarithms of their scales."""
        front, scale = Piece(tensors[0].new_ones(1, 1), (), self.size), tensors[0].new_zeros(1)
        for sites in self.blocks:
            block = merged(self.pieces(tensors, sites), None if choices is None else choices[sites])
            size = sizes(front.entries)
            front = front.joined(replace(block, entries=block.entries / size))
            scale = scale + size[:, 0].double().log()
        return front.entries[:, 0], scale

    def log_totals(self, tensors: Sequence[Tensor], choices: Tensor | None = None) -> Tensor:
        factors, scale = self.totals(tensors, choices)
        return factors.abs().log() + scale

    def draw_bonds(
        self, tensors: Sequence[Tensor], counts: Iterator[int], rng: np.random.Generator
    ) -> Iterator[Tensor]:
        """(bond, draw) values, as likely as the product of the non-negative entries they pick."""
        pieces = self.pieces(tensors, self.order)
        fronts = list(accumulate(pieces[:-1], _advanced))
        for count in counts:
            values = tensors[0].new_zeros((self.n_bonds, count), dtype=torch.int32)
            for piece, front in zip(pieces[:0:-1], fronts[::-1], strict=True):
                if shared := [leg for leg in piece.legs if leg in front.legs]:
                    own, rest = (p.at(values, shared)[0] for p in (piece, front))
                    options = values.new_tensor(digits(shared, self.size))
                    values[shared] = options[:, choose(own * rest, rng)]
            yield values


def _advanced(front: Piece, piece: Piece) -> Piece:
    """Joined, and divided by the front's size."""
    return front.joined(replace(piece, entries=piece.entries / sizes(front.entries)))
