"""Draws of a network's bond values that a boundary MPS proposes and exact weights correct."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.born.boundary import Boundary, Cell, Row
from ebm_tasks.born.pieces import choose, digits, sizes

_PILOT = 2048
_ENTRIES_AT_A_TIME = 2**18


class CorrectedDraws:
    """Rejection sampling. A proposal's true weight is a product of entries, with no contraction."""

    def __init__(
        self, network: Boundary, tensors: Sequence[Tensor], rng: np.random.Generator
    ) -> None:
        self.network, self.rng = network, rng
        self.rows = network.rows(tensors, None)
        self.bottoms = [edge.tensors for edge in network.bottoms(self.rows)]
        widest = max(tensor[0, 0].numel() for row in self.bottoms for tensor in row)
        self.at_a_time = max(256, _ENTRIES_AT_A_TIME // (widest * network.size))
        # The largest ratio of weight to proposal is not known, so a pilot sets a ceiling.
        ratios = self._proposed(_PILOT)[1]
        self.ceiling = ratios.max() + (ratios.max() - ratios.median()).clamp(max=1)

    def error(self) -> float:
        """The total variation that the ceiling leaves: the share of the weight that is above it."""
        weights = (self._proposed(2 * _PILOT)[1] - self.ceiling).exp()
        return float((weights - 1).clamp(min=0).sum() / weights.sum())

    def bonds(self, counts: Iterator[int]) -> Iterator[Tensor]:
        """As `Exact.draw_bonds`."""
        for count in counts:
            kept: list[Tensor] = []
            while (missing := count - sum(part.shape[1] for part in kept)) > 0:
                values, ratios = self._proposed(missing + missing // 32 + 16)
                marks = torch.from_numpy(self.rng.random(len(ratios))).to(ratios)
                kept.append(values[:, marks < (ratios - self.ceiling).exp()][:, :missing])
            yield torch.cat(kept, dim=1)

    def _proposed(self, count: int) -> tuple[Tensor, Tensor]:
        """The values of the bonds, and log(weight / chance of being proposed)."""
        ratios = self.rows[0][0].new_zeros(count)
        values = ratios.new_zeros((self.network.n_bonds, count), dtype=torch.int32)
        for part, own in zip(
            values.split(self.at_a_time, 1), ratios.split(self.at_a_time), strict=True
        ):
            ups = [own.new_zeros(len(own), dtype=torch.long)] * len(self.rows[0])
            for cells, row, bottom in zip(self.network.cells, self.rows, self.bottoms, strict=True):
                ups = self._cross(cells, row, bottom, ups, part, own)
        return values, ratios.nan_to_num(-torch.inf, -torch.inf, -torch.inf)

    def _cross(
        self, cells: list[Cell], row: Row, bottom: Row, ups: Row, values: Tensor, ratios: Tensor
    ) -> Row:
        """Draw a row's bonds, given those above it, as a chain; the values of those below it."""
        count, draws = len(ratios), torch.arange(len(ratios), device=ratios.device)
        right, rests = ratios.new_ones(count, 1, 1), []
        for tensor, below, up in zip(row[::-1], bottom[::-1], ups[::-1], strict=True):
            # (draw, right and down, the boundary's left)
            rest = (right @ below[0].permute(2, 1, 0).flatten(1)).view(count, -1, below.shape[1])
            own = tensor[0].transpose(0, 1).flatten(2).index_select(0, up)
            right = own @ rest
            right /= sizes(right)
            rests.append((own, rest))
        left, side, downs = ratios.new_ones(count, 1), torch.zeros_like(draws), []
        for cell, below, (own, rest) in zip(cells, bottom, rests[::-1], strict=True):
            # Truncation may make a tiny weight negative, but must never rule a value out.
            ahead = (rest @ left[..., None])[..., 0].abs()
            weights = own[draws, side] * ahead
            chosen = choose(weights.T, self.rng)
            ratios += (weights.sum(1) / ahead[draws, chosen]).log()
            legs = cell.sides[2] + cell.sides[3]
            values[legs] = values.new_tensor(digits(legs, self.network.size))[:, chosen]
            side, down = chosen // below.shape[2], chosen % below.shape[2]
            left = (left @ below[0].flatten(1)).view(count, below.shape[2], -1)[draws, down]
            left /= sizes(left)
            downs.append(down)
        return downs
