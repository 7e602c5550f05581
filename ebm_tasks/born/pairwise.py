"""The PEPS that neighbours' statistics determine: log p = sum of h Z + sum over bonds of J Z Z.

It is where training starts. Its likelihood is convex, and needs only the shots' means and a
contraction with bonds of size 2. `couplings` are every h, and then every J.
"""

from functools import reduce

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.born import training
from ebm_tasks.born.contraction import contraction
from ebm_tasks.born.pieces import site_legs
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.rows import Rows
from ebm_tasks.paging import slices
from ebm_tasks.shots import Shots

_ROWS_FOR_CURVATURE = 10_000
_RIDGE, _TOLERANCE, _STEPS = 1e-3, 2e-5, 300
_SHOTS_OF_AN_EXACT_DISTRIBUTION = 1e9


class Pairwise:
    def __init__(self, lattice: Lattice, boundary: int | None, device: str) -> None:
        self.n_sites, self.device = lattice.n_sites, device
        self.network = contraction(lattice, 2, boundary)
        self.legs = site_legs(lattice)
        ends: list[list[int]] = [[] for _ in lattice.edges]
        for site, legs in enumerate(self.legs):
            for leg in legs:
                ends[leg].append(site)
        self.low, self.high = np.array(ends, int).reshape(-1, 2).T

    def features(self, state: np.ndarray) -> np.ndarray:
        """(coupling, shot): what the couplings multiply, for (site, shot) outcomes."""
        return 1 - 2 * np.vstack([state, state[self.low] ^ state[self.high]]).astype(np.float32)

    def layers(self, couplings: Tensor) -> list[Tensor]:
        """(outcome, entry) for each site: a network for p, whose bonds copy their lower end."""
        spins = couplings.new_tensor([1, -1])
        fields, bonds = couplings[: self.n_sites, None], couplings[self.n_sites :, None, None]
        highs = (bonds * spins.outer(spins)).exp()
        return self._outer((fields * spins).exp(), spins.abs().diag().expand_as(highs), highs)

    def tensors(self, couplings: np.ndarray, bond: int) -> np.ndarray:
        """The flat entries of the same distribution as a PEPS, all of them positive."""
        fields, bonds = np.split(couplings, [self.n_sites])
        # [[1, a], [a, 1]] squared is a multiple of [[1, w], [w, 1]], psi's factor for a bond.
        w = np.exp(-np.abs(bonds))[:, None, None]
        is_own = np.arange(bond) % 2 == np.arange(2)[:, None]
        lows = np.where(is_own, 1, w / (1 + np.sqrt(1 - w**2))) / np.sqrt(is_own.sum(1) @ is_own)
        highs = np.where(bonds[:, None, None] < 0, lows[:, ::-1], lows)
        factors = map(torch.tensor, (np.exp(np.outer(fields, [0.5, -0.5])), lows, highs))
        return torch.cat([tensor.flatten() for tensor in self._outer(*factors)]).numpy()

    def _outer(self, own: Tensor, lows: Tensor, highs: Tensor) -> list[Tensor]:
        """From (site, outcome) factors, and (bond, outcome, value) ones for each end of a bond."""
        ends = highs.unbind(), lows.unbind()
        return [
            reduce(
                lambda tensor, end: (tensor[:, :, None] * end[:, None]).flatten(1),
                [ends[int(self.low[leg] == site)][leg] for leg in self.legs[site]],
                factor[:, None],
            )
            for site, factor in enumerate(own)
        ]

    def log_norm(self, couplings: Tensor) -> Tensor:
        return self.network.log_totals([t.sum(0, keepdim=True) for t in self.layers(couplings)])[0]

    def fitted(self, shots: Shots, rows: Rows, start: np.ndarray | None = None) -> np.ndarray:
        """The couplings of greatest likelihood."""
        parts = (shard[part] for shard in rows for part in slices(len(shard), self.n_sites))
        sums = sum(self.features(shots.outcomes[p].T) @ shots.mass[p].astype(float) for p in parts)
        # Half an imagined shot of free spins keeps the couplings of frozen ones finite.
        count = len(rows) if shots.probabilities is None else _SHOTS_OF_AN_EXACT_DISTRIBUTION
        means = np.asarray(sums) / len(rows) * count / (count + 0.5)
        if start is None:
            start = np.arctanh(means) * self.n_sites / max(2 * len(self.low), self.n_sites)
        # The shots' covariance is the curvature at the optimum, so these axes make it round.
        chances = shots.mass[rows.first] / len(rows.first)
        marks = (np.arange(_ROWS_FOR_CURVATURE) + 0.5) / _ROWS_FOR_CURVATURE
        some = rows.first[np.searchsorted(chances.cumsum(dtype=float)[:-1], marks)]
        values, axes = np.linalg.eigh(np.atleast_2d(np.cov(self.features(shots.outcomes[some].T))))
        axes /= np.sqrt(values + _RIDGE)

        def gradient(shift: np.ndarray) -> tuple[float, np.ndarray]:
            couplings = torch.tensor(start + axes @ shift, device=self.device, requires_grad=True)
            loss = self.log_norm(couplings) - couplings @ couplings.new_tensor(means)
            return loss.item(), torch.autograd.grad(loss, couplings)[0].cpu().numpy() @ axes

        shift, _ = training.minimised(gradient, 0 * means, _STEPS, tolerance=_TOLERANCE)
        return np.asarray(start + axes @ shift)
