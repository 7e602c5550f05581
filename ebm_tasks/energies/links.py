"""A linear term between every two sites, which mends what a Bloch net leaves over.

A net's small misfits add up along a Gibbs chain, and no shared net knows a disordered bond. The
links regress what the conditionals miss on all other outcomes. There is one for each row of the
table, so they share its symmetries, and each is shrunk as far as its pool shows only noise.
"""

import numpy as np
from scipy.special import softmax

from ebm_tasks import seeds
from ebm_tasks.energies import nets
from ebm_tasks.learning.rows import Rows
from ebm_tasks.learning.views import components
from ebm_tasks.pauli import PairTable
from ebm_tasks.pooling import bias
from ebm_tasks.pooling.orbits import Orbits
from ebm_tasks.pooling.pools import Independence, Pools
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

_STEPS = 4
_WORTH_LINKS = 0.3
_MOST_CELLS = 10_000_000
_RIDGE = 1e-3
"""Keeps frozen and perfectly correlated sites invertible."""


def fit(shots: Shots, seed: int, device: str, model: Record, rows: Rows) -> Record:
    """The arrays that give the model links; none where the shots show no misfit."""
    if not shots.is_random_povm or components(shots.povm).tolist() != list(shots.povm.visible_axes):
        return Record()
    regression = _Regression(shots, seed, device, model, rows)
    table, orbits = regression.table, regression.orbits
    pools, links = Pools(shots, table, np.arange(len(table))), np.zeros(len(table))
    counts = np.bincount(pools.labels, orbits.shares)
    independence = Independence(pools.sizes / np.sqrt(counts.clip(1)), counts)
    for _ in range(_STEPS):
        free, variance = regression.free_links(links)
        z = free / np.sqrt(variance * orbits.shares).clip(1e-12)
        own = bias.beliefs(z, orbits.shares > 0, pools, independence) @ bias.SHARES
        # A net that is too weak misses a whole pool alike, which shows long before any one link.
        sizes = counts[pools.labels]
        is_shifted = (np.abs(pools.mean(z)) * np.sqrt(sizes) > pools.mean_limit).any()
        if not (links.any() or is_shifted or own.max() > _WORTH_LINKS):
            return Record()
        shares = np.array([np.maximum(own, sizes / (sizes + 1)), own])
        links = regression.shrunk(free, shares, pools.labels)
    record = regression.arrays(links).add("link_shares", "link_part observable", shares)
    return record.add("free_links", "observable", free).add("pools", "observable", pools.labels)


def refit(shots: Shots, seed: int, device: str, model: Record, rows: Rows) -> Record:
    """A link that keeps a share of its estimate is uncertain by that share of its variance."""
    regression = _Regression(shots, seed, device, model, rows)
    links, reach = model["link_rows"], np.sqrt(model["link_shares"])
    for _ in range(2):
        change = regression.free_links(links)[0] - model["free_links"]
        links = model["link_rows"] + regression.shrunk(change, reach, model["pools"])
    return regression.arrays(links)


class _Regression:
    def __init__(self, shots: Shots, seed: int, device: str, model: Record, rows: Rows) -> None:
        n, axes = shots.n_sites, np.array(shots.povm.visible_axes)
        self.model, self.device, self.table = model, device, PairTable(n, axes.tolist())
        self.orbits = Orbits.from_record(model)
        self.operators = (3 * np.arange(n)[:, None] + axes).ravel()
        self.duals = shots.povm.site_duals(n)[..., 1 + axes].swapaxes(1, 2).astype(np.float32)
        # A half keeps half of the most, so that its noise stays that of the whole fit.
        count = int(min(1, _MOST_CELLS / shots.outcomes.size) * len(rows))
        self.state = shots.outcomes[rows.sample(count, seeds.stream(seed, "links"))].T.copy()
        seen = np.take_along_axis(model["embedding"], self.state[:, None], axis=2)
        self.inputs = np.vstack([seen.reshape(-1, count), np.ones(count, np.float32)])
        squares = (self.inputs @ self.inputs.T).astype(float) / count
        self.precision = np.linalg.inv(squares + _RIDGE * np.eye(len(squares)))

    def free_links(self, links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By one Newton step from `links`: those with no shrinkage, and their variance."""
        energy = nets.NetEnergy(self.model | self.arrays(links), self.device)
        (n, size, _), count, whole = self.duals.shape, self.state.shape[1], self.precision
        misses, slopes = np.empty((n, size, count), np.float32), np.empty(n)
        for site, duals in enumerate(self.duals):
            bloch = duals @ softmax(energy.energies(site, self.state), axis=0)
            misses[site] = duals[:, self.state[site]] - bloch
            slopes[site] = _slope(np.linalg.norm(bloch[:, :4096], axis=0), size)
        moments = (misses.reshape(-1, count) @ self.inputs.T).reshape(n, size, -1) / count
        steps, variances = np.zeros((2, *(self.table.identity + 1,) * 2))
        for site, own in enumerate(np.arange(n * size).reshape(n, size)):
            others = whole - whole[:, own] @ np.linalg.solve(whole[np.ix_(own, own)], whole[own])
            where = np.ix_(self.operators[own], np.append(self.operators, -1))
            steps[where] = moments[site] @ others / slopes[site]
            noise = misses[site].var(axis=1) / (count * slopes[site] ** 2)
            variances[where] = np.outer(noise, others.diagonal())
        step, variance = (self._both_ways(matrix) for matrix in (steps, variances))
        return links + self.orbits.mean(step), variance.clip(0)

    def shrunk(self, links: np.ndarray, shares: np.ndarray, pools: np.ndarray) -> np.ndarray:
        """With one share for the mean of a link's pool, and one for its deviation from that."""
        common = (np.bincount(pools, links) / np.bincount(pools))[pools]
        return self.orbits.mean(shares[0] * common + shares[1] * (links - common))

    def _both_ways(self, matrix: np.ndarray) -> np.ndarray:
        """Each link is estimated at both of its sites, with much the same noise."""
        matrix[-1] = matrix[:, -1]
        return self.table.pick(matrix + matrix.T) / 2

    def arrays(self, links: np.ndarray) -> Record:
        matrix = np.zeros((self.table.identity + 1,) * 2, np.float32)
        matrix[self.table.first, self.table.second] = links
        matrix = (matrix + matrix.T)[np.ix_(self.operators, np.append(self.operators, -1))]
        record = Record().add("link_rows", "observable", links)
        return record.add("links", nets.AXES["links"], matrix.reshape(*self.duals.shape[:2], -1))


def _slope(lengths: np.ndarray, size: int) -> float:
    """The mean change of a Bloch vector with its field: along it, and across it."""
    lengths = lengths.clip(1e-3, 0.999)
    along, across = 1 - lengths**2, lengths / np.arctanh(lengths)
    return max(float(np.mean(along + (size - 1) * across)) / size, 0.2)
