"""How a site sees the lattice, arranged alike for every site so that one net can serve all."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ebm_tasks.lattice import Lattice

_RANGES = (2, 6, 24)
_MOST_SLOTS = 12
"""On a graph without a shape, and the size up to which a site sees all others one by one."""


class Surroundings(NamedTuple):
    """The arrays of the same names in `Net`."""

    near: np.ndarray
    far: np.ndarray
    marks: np.ndarray


def surroundings(
    lattice: Lattice, reach: int | None, usual: tuple[int, int], far: bool
) -> Surroundings:
    """Without a `reach`: the `usual` one on a line or a plane, and all of a small system."""
    n = lattice.n_sites
    if lattice.shape:
        default = n if n <= 8 else usual[len(lattice.shape) - 1]
        near = _by_displacement(lattice, reach or default)
    else:
        near = _by_distance(lattice, reach)
    is_far = ~np.eye(n, dtype=bool) & far
    is_far[np.nonzero(near >= 0)[0], near[near >= 0]] = False
    return Surroundings(near, _pools(lattice, is_far), _marks(lattice))


def _by_displacement(lattice: Lattice, reach: int) -> np.ndarray:
    steps = product(
        *(range(-min(reach, size - 1), min(reach, size - 1) + 1) for size in lattice.shape)
    )
    slots = [lattice.shifted(step) for step in steps if 0 < np.abs(step).sum() <= reach]
    near = np.array(slots, dtype=int).reshape(-1, lattice.n_sites).T
    return np.where(near == np.arange(lattice.n_sites)[:, None], -1, near)


def _by_distance(lattice: Lattice, reach: int | None) -> np.ndarray:
    """The nearest sites, shell by shell; a shell has the same slots at every site."""
    shells, used = [], 0
    for distance in np.unique(lattice.distances)[1:]:
        inside = lattice.distances == distance
        room = _MOST_SLOTS - used if reach is None else lattice.n_sites * (distance <= reach)
        if lattice.n_sites <= _MOST_SLOTS and reach is None:
            room = lattice.n_sites
        members = np.argsort(~inside, axis=1, kind="stable")[:, : min(room, inside.sum(1).max())]
        shells.append(np.where(np.take_along_axis(inside, members, 1), members, -1))
        used += members.shape[1]
    return np.hstack([np.empty((lattice.n_sites, 0), int), *shells])


def _pools(lattice: Lattice, is_far: np.ndarray) -> np.ndarray:
    """Plain and staggered sums that fade with distance; on a line, one for each side."""
    n, distances = lattice.n_sites, lattice.distances
    if not is_far.any():
        return np.empty((n, 0, n))
    sides = [is_far]
    if len(lattice.shape) == 1:
        ahead = np.arange(n) - np.arange(n)[:, None]
        is_ahead = ahead % n <= n / 2 if lattice.periodic else ahead > 0
        sides = [is_far & is_ahead, is_far & ~is_ahead]
    pools = np.stack(
        [
            side * sign**distances * np.exp(-distances / length)
            for side, sign, length in product(sides, (1, -1), _RANGES)
        ],
        axis=1,
    )
    # In an ordered state a sum grows with the total of its weights, so that is what is bounded.
    return pools / np.abs(pools).sum(axis=2).max(axis=0).clip(1e-30)[:, None] * 2


def _marks(lattice: Lattice) -> np.ndarray:
    """Where the site stands: its closeness to each edge, or its degree."""
    if not lattice.shape:
        degrees = (lattice.distances == 1).sum(axis=1, keepdims=True)
        return degrees / max(degrees.max(), 1)
    if lattice.periodic:
        return np.empty((lattice.n_sites, 0))
    positions = np.indices(lattice.shape).reshape(len(lattice.shape), -1).T
    depths = np.hstack([positions, np.array(lattice.shape) - 1 - positions])
    return np.hstack([depths == 0, 0.5**depths, np.exp(-depths / 12)])
