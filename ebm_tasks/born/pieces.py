"""Batches of tensors whose legs are numbered bonds of one size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.lattice import Lattice

Legs = tuple[int, ...]


def sweep_order(lattice: Lattice) -> np.ndarray:
    """The sites, as rows that are no longer than the columns where the lattice has both."""
    sites = np.arange(lattice.n_sites).reshape(lattice.shape or -1)
    return sites.T if sites.shape[0] < sites.shape[-1] else sites


def site_legs(lattice: Lattice) -> list[Legs]:
    """Each site's bonds, which are numbered in the order in which a sweep closes them."""
    turn = np.argsort(sweep_order(lattice).ravel())
    edges = sorted(lattice.edges, key=lambda edge: sorted(turn[list(edge)], reverse=True))
    return [tuple(b for b, edge in enumerate(edges) if s in edge) for s in range(lattice.n_sites)]


def open_counts(legs: Sequence[Legs]) -> list[int]:
    """How many legs stay open as tensors are joined one after another."""
    sets = [set(own) for own in legs]
    return [len(still) for still in accumulate(sets, lambda still, own: still ^ own)]


@dataclass(frozen=True)
class Piece:
    entries: Tensor
    """(batch, entry), with the first leg the most significant."""
    legs: Legs
    size: int

    def grouped(self, *groups: Sequence[int]) -> Tensor:
        """With the batch axis, and then one for each group of legs."""
        axes = [1 + self.legs.index(leg) for group in groups for leg in group]
        tensor = self.entries.reshape(-1, *[self.size] * len(axes)).permute(0, *axes)
        return tensor.reshape(-1, *(self.size ** len(group) for group in groups))

    def joined(self, other: "Piece", every_pair: bool = False) -> "Piece":
        """Summed over common legs: batch entry by batch entry, or for every pair of them."""
        shared = [leg for leg in self.legs if leg in other.legs]
        kept = [leg for leg in self.legs if leg not in shared]
        # The leg that closes first goes last, which makes the next join's copy a simple stride.
        new = sorted(set(other.legs) - set(shared))
        new = new[1:] + new[:1]
        left, right = self.grouped(shared, kept), other.grouped(shared, new)
        product = torch.einsum("ask,bsn->abkn", left, right) if every_pair else left.mT @ right
        return Piece(product.flatten(-2).flatten(0, -2), (*kept, *new), self.size)

    def at(self, values: Tensor, varied: Sequence[int] = ()) -> Tensor:
        """(batch, choice, draw): at (bond, draw) `values`, for each choice of `varied` legs."""
        strides = {leg: self.size**power for power, leg in enumerate(reversed(self.legs))}
        offsets = np.array([strides.pop(leg) for leg in varied], int) @ digits(varied, self.size)
        known = values.new_zeros(values.shape[1])
        for leg, stride in strides.items():
            known.add_(values[leg], alpha=stride)
        places = (values.new_tensor(offsets)[:, None] + known).flatten()
        found = [entries.index_select(0, places) for entries in self.entries]
        return torch.stack(found).view(len(found), len(offsets), -1)


def digits(legs: Sequence[int], size: int) -> np.ndarray:
    """(leg, choice): every value that the legs can take together."""
    return np.indices([size] * len(legs)).reshape(len(legs), size ** len(legs))


def merged(pieces: Sequence[Piece], choices: Tensor | None) -> Piece:
    """The pieces joined. (piece, shot) `choices` pick one of each piece's two batch entries."""
    if choices is None:
        return reduce(Piece.joined, pieces)
    table = tabulated(pieces)
    return Piece(table.entries.index_select(0, codes(choices)), table.legs, table.size)


def tabulated(pieces: Sequence[Piece]) -> Piece:
    """The pieces joined, with a batch entry for each of their `codes`."""
    return reduce(lambda table, piece: table.joined(piece, every_pair=True), pieces)


def codes(bits: Tensor) -> Tensor:
    """Each column of up to 24 bits as a number, of which the first is the most significant."""
    powers = 2.0 ** torch.arange(len(bits) - 1, -1, -1, device=bits.device)
    return (powers @ bits.float()).long()


def choose(weights: Tensor, rng: np.random.Generator) -> Tensor:
    """One row for each column of non-negative (choice, draw) weights."""
    totals = weights.cumsum(0)
    marks = totals[-1] * torch.from_numpy(rng.random(weights.shape[1])).to(weights)
    return (totals[:-1] <= marks).sum(0)


def sizes(batch: Tensor) -> Tensor:
    """What to divide each batch entry by, so that products of many stay in range."""
    norms = torch.linalg.vector_norm(batch.detach().flatten(1), dim=1)
    return torch.where(norms > 0, norms, 1).reshape(-1, *[1] * (batch.ndim - 1))
