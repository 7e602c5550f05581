"""Find which sites are neighbours when the user names no lattice."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from ebm_tasks.direct import shadows
from ebm_tasks.lattice import Lattice
from ebm_tasks.shots import Shots

_ENOUGH_SHOTS = 200_000
_SHARE_OF_STRONGEST = 0.5
_SHARE_OF_DETOUR = 0.8


def working_lattice(shots: Shots, margin: float = 0.0) -> Lattice:
    """The shots' lattice or, for ``complete``, the graph of their strongest direct links.

    A link's strength is the partial correlation of two sites given the rest. The graph is the
    strongest spanning tree, plus every link that is among the strongest at both of its ends and
    that no stronger path through a third site explains. Unless its links stand `margin` standard
    errors above the other pairs, the lattice stays complete.
    """
    if shots.lattice.kind != "complete" or shots.n_sites < 3:
        return shots.lattice
    strength = _link_strengths(shots)
    strongest = strength.max(axis=1)
    links = strength > _SHARE_OF_STRONGEST * np.maximum.outer(strongest, strongest)
    detour = np.array([np.minimum(row, strength).max(axis=1) for row in strength])
    links &= strength > _SHARE_OF_DETOUR * detour
    links |= minimum_spanning_tree(np.triu(1 + strength.max() - strength, 1)).toarray() > 0
    others = strength[np.triu(~(links | links.T), 1)]
    noise = min(shots.n_measured, _ENOUGH_SHOTS) ** -0.5
    if margin and len(others) and np.median(strength[links]) - np.median(others) < margin * noise:
        return shots.lattice
    return Lattice.from_edges(((i, j) for i, j in np.argwhere(links).tolist()), shots.n_sites)


def _link_strengths(shots: Shots) -> np.ndarray:
    n = shots.n_sites
    rows = np.arange(0, len(shots), max(1, int(min(len(shots), shots.n_measured) // _ENOUGH_SHOTS)))
    sums = shadows.pair_sums(shots.as_outcomes(rows), shots.povm.directions, shots.mass[rows])
    moments = sums / sums[-1, -1]
    covariance = moments[:-1, :-1] - np.outer(moments[-1, :-1], moments[-1, :-1])
    # The ridge keeps frozen and perfectly correlated sites invertible.
    precision = np.linalg.inv(covariance + 0.01 * np.eye(len(covariance)))
    partial = precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    blocks = partial.reshape(n, -1, n, len(partial) // n)
    return np.sqrt(np.square(blocks).sum(axis=(1, 3))) * (1 - np.eye(n))
