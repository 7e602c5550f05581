"""How the nets see measured effects."""

import numpy as np

from ebm_tasks.kernels.net import Net
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots

N_AXES = 32
"""Sorting directions into so many axes loses under 2% of what a shot tells about a site."""


def components(povm: POVM) -> np.ndarray:
    """Those of X, Y and Z that the effects have."""
    return np.flatnonzero(np.abs(povm.coordinates[:, 1:]).max(axis=0) > 1e-4)


def directions(born: np.ndarray) -> np.ndarray:
    """(site, component, outcome)"""
    return (born[..., 1:] / born[..., :1]).swapaxes(1, 2)


def by_nearest_axis(net: Net, shots: Shots) -> tuple[Net, np.ndarray]:
    """Shots in arbitrary bases, as outcomes of one POVM for each site.

    Its effects are the means of those that were sorted together, so the sorting adds no bias.
    """
    coordinates, frames = shots.effects()
    heights, angles = (np.arange(N_AXES) + 0.5) / N_AXES, np.arange(N_AXES) * np.pi * (3 - 5**0.5)
    radii = np.sqrt(1 - heights**2)
    axes = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    cells = np.stack([axes, -axes], axis=1).reshape(-1, 3).astype(np.float32)
    born = np.tile(np.insert(cells, 0, 1, axis=1) * 1e-9, (shots.n_sites, 1, 1))
    outcomes = np.empty_like(shots.outcomes)
    for site, effects in enumerate(coordinates.swapaxes(0, 1)):
        labels = (effects[:, 0, 1:] @ cells.T).argmax(axis=1)[:, None] ^ [0, 1]
        np.add.at(born[site], labels, effects)
        outcomes[:, site] = labels[frames, shots.outcomes[:, site]]
    totals = born[..., 0].reshape(shots.n_sites, N_AXES, 2).sum(axis=2).repeat(2, axis=1)
    born /= totals[..., None] * N_AXES
    embedding = directions(born) - (directions(net.born) - net.embedding)[..., :1]
    return net._replace(embedding=embedding.astype(np.float32, order="C"), born=born), outcomes
