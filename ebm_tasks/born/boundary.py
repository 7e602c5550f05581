"""Approximate contraction of a grid or a torus, by a boundary MPS that takes in a row at a time.

A bond that closes a torus is led back across it as a wire, which leaves an open grid of cells. A
cell's tensor is (batch, left, up, right, down), and a boundary's are (batch, left, down, right).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise

import torch
from torch import Tensor

from ebm_tasks.born.pieces import Legs, Piece, merged, site_legs, sizes, sweep_order
from ebm_tasks.lattice import Lattice

_LIMIT, _TORUS_LIMIT = 16, 48
_NEGLIGIBLE = 1e-12
"""The share of a boundary's squared norm below which a direction is dropped at any bond."""
Row = list[Tensor]


@dataclass(frozen=True)
class Cell:
    site: int
    wires: list[Legs]
    sides: list[list[int]]
    """The bonds that leave it to the left, upwards, to the right and downwards."""


@dataclass(frozen=True)
class Edge:
    """All the rows on one side of a cut."""

    tensors: Row
    log_scale: Tensor
    discarded: Tensor
    """The shares of the squared norm that truncations have dropped, summed."""


class Boundary:
    """Like `Exact`, with a boundary MPS whose bond is `limit` at most."""

    def __init__(self, lattice: Lattice, size: int, limit: int | None) -> None:
        self.size, (self.legs, self.cells) = size, _wired(lattice)
        sides = [side for row in self.cells for cell in row for side in cell.sides]
        self.n_bonds, width = sum(map(len, sides)) // 2, size ** max(map(len, sides))
        self.limit = limit or (_TORUS_LIMIT if lattice.periodic else max(_LIMIT, width))
        self.largest = max((self.limit * width) ** 2 * width, width**4)
        """The entries of one tensor."""
        self.cost = self.largest * lattice.n_sites

    def rows(self, tensors: Sequence[Tensor], choices: Tensor | None) -> list[Row]:
        identity = torch.eye(self.size, dtype=torch.double, device=tensors[0].device).view(1, -1)

        def tensor(cell: Cell) -> Tensor:
            pieces = [Piece(tensors[cell.site].double(), self.legs[cell.site], self.size)]
            pieces += [Piece(identity, wire, self.size) for wire in cell.wires]
            own = merged(pieces, None).grouped(*cell.sides)
            return own if choices is None else own.index_select(0, choices[cell.site].long())

        return [list(map(tensor, row)) for row in self.cells]

    def log_totals(self, tensors: Sequence[Tensor], choices: Tensor | None = None) -> Tensor:
        """A row's gradient is taken between fixed boundaries, and so not through truncations."""
        rows = self.rows(tensors, choices)
        tops = list(self.edges(rows))
        total = tops[-1].log_scale
        if rows[0][0].requires_grad:
            for top, row, bottom in zip(tops, rows, self.bottoms(rows), strict=False):
                strip = _log_strip(top.tensors, row, bottom.tensors)
                total = total + strip - strip.detach()
        return total

    def truncation_error(self, tensors: Sequence[Tensor], choices: Tensor | None = None) -> float:
        *_, last = self.edges(self.rows(tensors, choices))
        return float(last.discarded.max())

    def edges(self, rows: Sequence[Row]) -> Iterator[Edge]:
        """Above each row, and then below the last."""
        zeros = rows[0][0].new_zeros(len(rows[0][0]))
        edge = Edge([zeros.new_ones(len(zeros), 1, 1, 1)] * len(rows[0]), zeros, zeros)
        yield edge
        for row in rows:
            yield (edge := _absorbed(edge, row, self.limit))

    def bottoms(self, rows: Sequence[Row]) -> list[Edge]:
        """Below each row."""
        upturned = self.edges([[cell.transpose(2, 4) for cell in row] for row in rows[::-1]])
        return [next(upturned) for _ in rows][::-1]


@torch.no_grad()
def _absorbed(edge: Edge, row: Row, limit: int) -> Edge:
    """Each bond keeps the leading eigenvectors of its density matrix, which is the best choice."""
    wide = [
        torch.einsum("bxuy,blurd->bxldyr", above, cell).flatten(4).flatten(1, 2)
        for above, cell in zip(edge.tensors, row, strict=True)
    ]
    grams = [carried := wide[0].new_ones(len(wide[0]), 1, 1)]
    for tensor in wide[:0:-1]:
        gram = (tensor.flatten(1, 2) @ grams[-1]).view_as(tensor).flatten(2) @ tensor.flatten(2).mT
        grams.append(gram / sizes(gram))
    tensors, log_scale, discarded = [], edge.log_scale, edge.discarded
    for tensor, gram in zip(wide, grams[::-1], strict=True):
        matrix = (carried @ tensor.flatten(2)).reshape(len(tensor), -1, tensor.shape[3])
        weights, vectors = torch.linalg.eigh(matrix @ gram @ matrix.mT)
        shares = weights.clamp(min=0) / weights.sum(1, keepdim=True)
        rank = min(limit, len(gram[0]), max(1, int((shares > _NEGLIGIBLE).sum(1).max())))
        tensors.append(vectors[..., -rank:].unflatten(1, (-1, tensor.shape[2])))
        carried = vectors[..., -rank:].mT @ matrix
        carried = carried / (size := sizes(carried))
        log_scale = log_scale + size.flatten().log()
        discarded = discarded + shares[:, :-rank].sum(1)
    tensors[-1] = tensors[-1] * carried[:, None]
    return Edge(tensors, log_scale, discarded)


def _log_strip(top: Row, row: Row, bottom: Row) -> Tensor:
    """Up to a constant."""
    left = top[0].new_ones(len(top[0]), 1, 1, 1)
    for above, cell, below in zip(top, row, bottom, strict=True):
        left = torch.einsum("bxlz,bxuy->blzuy", left / sizes(left), above)
        left = torch.einsum("blzuy,blurd->bzyrd", left, cell)
        left = torch.einsum("bzyrd,bzdw->byrw", left, below)
    return left.flatten().abs().log()


def _wired(lattice: Lattice) -> tuple[list[Legs], list[list[Cell]]]:
    """Each site's legs and its cell, with a wire's stretches numbered after the lattice's bonds."""
    order = sweep_order(lattice)
    legs = site_legs(lattice)
    fresh = count(len(lattice.edges))
    cells = [Cell(site, [], [[], [], [], []]) for site in range(lattice.n_sites)]
    for axis, lines in enumerate((order, order.T)):
        for line in lines:
            for one, other in pairwise(line):
                (bond,) = set(legs[one]) & set(legs[other])
                cells[one].sides[axis + 2].append(bond)
                cells[other].sides[axis].append(bond)
            if lattice.periodic and len(line) > 2:
                (bond,) = set(legs[line[0]]) & set(legs[line[-1]])
                stretches = [bond, *(next(fresh) for _ in line[2:])]
                legs[line[-1]] = tuple(stretches[-1] if b == bond else b for b in legs[line[-1]])
                for (one, other), stretch in zip(pairwise(line), stretches, strict=True):
                    cells[one].sides[axis + 2].append(stretch)
                    cells[other].sides[axis].append(stretch)
                for site, wire in zip(line[1:-1], pairwise(stretches), strict=True):
                    cells[site].wires.append(wire)
    return legs, [[cells[site] for site in row] for row in order]
