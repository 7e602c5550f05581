"""The test of whether measured axes are as evenly spread as random Pauli or Haar ones."""

import numpy as np
from scipy.special import chdtrc

from ebm_tasks.paging import blocks

FALSE_ALARMS = 1e-7
_PAULI_SHAPES = np.array([[2, 0], [-1, 3**0.5], [-1, -(3**0.5)]], np.float32).repeat(2, 0) / 2


def shape_sums(settings: np.ndarray, draws: np.ndarray | None = None) -> np.ndarray:
    """Sums of products of the sites' shapes, over (site, component) and a last 1.

    An axis n has the shape n n^T - 1/3, here as a unit vector. Shadows need its mean to be zero.
    """
    width = settings.shape[1] * (2 if settings.ndim == 2 else 5)
    sums = np.zeros((width + 1, width + 1))
    for rows in blocks(settings, width):
        if settings.ndim == 2:
            shapes = _PAULI_SHAPES.view(np.complex64).take(settings[rows]).view(np.float32)
        else:
            x, y, z = np.moveaxis(settings[rows], 2, 0)
            parts = [(3 * z * z - 1) / 12**0.5, (x * x - y * y) / 2, x * y, y * z, z * x]
            shapes = 3**0.5 * np.stack(parts, axis=2).reshape(-1, width)
        root = np.ones(len(shapes), np.float32)
        if draws is not None:
            root = np.sqrt(draws[rows], dtype=np.float32)
            shapes *= root[:, None]
        sums[:-1, :-1] += shapes.T @ shapes
        sums[-1] += np.append(root @ shapes, root @ root)
    sums[:-1, -1] = sums[-1, :-1]
    return sums


def is_balanced(sums: np.ndarray, n_sites: int) -> bool:
    """Whether the mean shapes of sites and of pairs are zero within noise, singly and together."""
    draws, width = sums[-1, -1], (len(sums) - 1) // n_sites
    singles = np.square(sums[-1, :-1]).reshape(n_sites, -1).sum(axis=1) / draws
    pairs = np.square(sums[:-1, :-1]).reshape(n_sites, width, n_sites, -1).sum(axis=(1, 3)) / draws
    # The directions in which a site's shape varies: two for Pauli axes, five for Haar ones.
    freedom = 2.0 if width == 2 else max(draws / pairs.diagonal().max(), 2)
    return all(
        chdtrc(d, d * squares.max()) > FALSE_ALARMS / len(squares)
        and chdtrc(d * len(squares), d * squares.sum()) > FALSE_ALARMS
        for squares, d in ((singles, freedom), (pairs[np.triu_indices(n_sites, 1)], freedom**2))
        if len(squares)
    )


def basis_rates(sums: np.ndarray) -> np.ndarray:
    """(site, basis), from the `shape_sums` of Pauli outcomes."""
    return (1 + 2 * sums[-1, :-1].reshape(-1, 2) @ _PAULI_SHAPES[::2].T / sums[-1, -1]) / 3
