"""Monte Carlo of the classical Ising ferromagnet: a Metropolis pass, then Swendsen-Wang."""

import numpy as np

from ebm_tasks.states.world_lines import cluster, compiled


@compiled
def walk(
    edges: np.ndarray,
    neighbours: np.ndarray,
    beta: float,
    burn_in: int,
    count: int,
    stride: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """From a random start, every `stride`-th sweep's bits and their clusters.

    `neighbours` is (site, neighbour), padded with the number of sites.
    """
    n_sites, most = neighbours.shape
    accepted = np.exp(-2 * beta * np.arange(-most, most + 1))
    joining = -np.expm1(-2 * beta)
    spins = np.zeros(n_sites + 1, np.int64)
    spins[:n_sites] = 1 - 2 * (rng.random(n_sites) < 0.5)
    joins, parent = np.empty((len(edges) + 1, 2), np.uint32), np.empty(n_sites, np.uint32)
    flipped = np.empty(n_sites, np.uint8)
    outcomes, clusters = np.empty((count, n_sites), np.uint8), np.empty((count, n_sites), np.uint32)
    for sweep in range(-burn_in, count * stride):
        for site in range(n_sites):
            field = 0
            for other in range(most):
                field += spins[neighbours[site, other]]
            spins[site] *= 1 - 2 * (rng.random() < accepted[most + field * spins[site]])
        joined = np.uint64(0)
        for edge in range(len(edges)):
            low, high = edges[edge, 0], edges[edge, 1]
            joins[joined, 0], joins[joined, 1] = low, high
            joined += np.uint64((spins[low] == spins[high]) & (rng.random() < joining))
        cluster(joins[:joined], parent, flipped, rng)
        for site in range(n_sites):
            spins[site] *= 1 - 2 * np.int64(flipped[site])
        if sweep >= 0 and sweep % stride == 0:
            for site in range(n_sites):
                outcomes[sweep // stride, site] = spins[site] < 0
                clusters[sweep // stride, site] = parent[site]
    return outcomes, clusters
