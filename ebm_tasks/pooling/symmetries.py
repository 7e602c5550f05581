"""Find the symmetries that the direct estimates of one- and two-site strings support."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from ebm_tasks import symmetry
from ebm_tasks.direct.pair_table import DirectTable
from ebm_tasks.invariance import Invariance
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.views import components
from ebm_tasks.pauli import LETTERS, PairTable
from ebm_tasks.pooling.orbits import Move, Orbits
from ebm_tasks.pooling.pools import Pools
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

_NEAR_LIMIT = 3.2
"""A stray field or coupling shows first at single sites and between neighbours."""
_ALIKE_ERRORS = 1.5
"""A plain mean over rows that were measured less evenly than this would spoil the best of them."""


def survey(shots: Shots) -> Record:
    """The `Orbits`, the `Invariance` and the names of the symmetries that the shots allow."""
    table = PairTable(shots.n_sites, shots.povm.visible_axes)
    direct = shots.pair_table()
    kept: dict[str, list[Move]] = {}
    orbits = Orbits.of(table, [])
    if np.isfinite(direct.values).all() and shots.probabilities is None:
        pools = Pools(shots, table, np.arange(len(table)))
        for name, moves in _candidates(shots.povm, pools.lattice):
            wider = Orbits.of(table, [*moves, *(move for each in kept.values() for move in each)])
            adds_nothing = (wider.shares == orbits.shares).all()
            if not adds_nothing and _is_supported(wider, direct, pools):
                kept[name], orbits = moves, wider
    listed = [move for name, moves in kept.items() if name != "permutation" for move in moves]
    trivial = Invariance.trivial(shots.n_sites)
    invariance = Invariance(
        _closure(trivial.site_maps[0], [move[0] for move in listed], np.take),
        _closure(trivial.rotations[0], [move[1] for move in listed], np.matmul),
    )
    return Record({"symmetries": list(kept)}) | orbits.to_record() | invariance.to_record()


def _is_supported(orbits: Orbits, direct: DirectTable, pools: Pools) -> bool:
    typical = np.bincount(orbits.labels, direct.errors)[orbits.labels] * orbits.shares
    if (typical > _ALIKE_ERRORS * direct.errors).any():
        return False
    _, (variance, noise) = orbits.variances(direct.errors, direct.noise, pools)
    z = (direct.values - orbits.mean(direct.values)) / np.sqrt(variance).clip(1e-12)
    return np.abs(z).max() < pools.row_limit and not pools.rejected(z, noise, _NEAR_LIMIT).any()


def _candidates(povm: POVM, lattice: Lattice) -> Iterator[tuple[str, list[Move]]]:
    sites, same = np.arange(lattice.n_sites), np.eye(3, dtype=np.int8)
    if components(povm).tolist() == list(povm.visible_axes):
        yield from ((name, [(sites, turn)]) for name, turn in _rotations(povm.visible_axes))
    if lattice.shape:
        grid = sites.reshape(lattice.shape)
        images = {f"reflection {axis}": np.flip(grid, axis) for axis in range(grid.ndim)}
        images = {"reflection": np.flip(grid)} | (images if grid.ndim > 1 else {})
        if lattice.periodic:
            images |= {f"translation {axis}": np.roll(grid, 1, axis) for axis in range(grid.ndim)}
        if grid.ndim == 2 and len(grid) == len(grid.T):
            images |= {"transposition": grid.T, "antitransposition": np.flip(grid).T}
        yield from ((name, [(image.ravel(), same)]) for name, image in images.items())
    generators = symmetry.generators("permutation", povm, lattice)
    yield "permutation", [(move.sites, same) for move in generators]


def _rotations(axes: tuple[int, ...]) -> Iterator[tuple[str, np.ndarray]]:
    """Quarter turns stand for all turns about an axis: two sites cannot tell them apart."""
    for flips in sorted(product((0, 1), repeat=3), key=sum)[1:]:
        if set(np.flatnonzero(flips)) <= set(axes):
            names = " and ".join(f"{LETTERS[a]} to -{LETTERS[a]}" for a in np.flatnonzero(flips))
            yield names, np.diag(1 - 2 * np.array(flips, np.int8))
    for axis, one, other in ((2, 0, 1), (0, 1, 2), (1, 2, 0)):
        if {one, other} <= set(axes):
            turn = np.zeros((3, 3), np.int8)
            turn[[axis, other, one], [axis, one, other]] = 1, 1, -1
            yield f"turns about {LETTERS[axis]}", turn


def _closure(identity: np.ndarray, generators: list[np.ndarray], times: Callable) -> np.ndarray:
    group, seen = [identity], {identity.tobytes()}
    for element in group:
        for new in (times(element, generator) for generator in generators):
            if new.tobytes() not in seen:
                seen.add(new.tobytes())
                group.append(new)
    return np.array(group)
