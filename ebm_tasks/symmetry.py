"""Symmetries of a state, as permutations of the sites and of a POVM's outcomes."""

import math
from collections.abc import Collection
from itertools import product
from typing import NamedTuple, get_args

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.specs.family import Symmetry

NAMES = get_args(Symmetry)
SIGNS = {"flip": (1, 1, -1, -1), "conjugation": (1, 1, -1, 1)}
"""What X on every qubit, and complex conjugation, do to I, X, Y and Z."""


class Move(NamedTuple):
    """Turns a state s into the one with ``outcomes[s[sites[i]]]`` at each site i."""

    sites: np.ndarray
    outcomes: np.ndarray

    def __call__(self, state: np.ndarray) -> np.ndarray:
        return self.outcomes.take(state[self.sites])

    @property
    def is_identity(self) -> bool:
        return all((images == np.arange(len(images))).all() for images in self)


def group(names: Collection[str], povm: POVM, lattice: Lattice) -> list[Move]:
    """Every combination of the named symmetries, the identity first.

    ``permutation`` has too many moves to list, and is left to the families.
    """
    site_maps, outcome_maps = [np.arange(lattice.n_sites)], [np.arange(len(povm), dtype=np.uint8)]
    for name in sorted(set(names) - {"permutation"}):
        if name in SIGNS:
            outcome_maps = _joined(outcome_maps, [_relabelling(name, povm)])
        else:
            moves = translations(lattice) if name == "translation" else _reflections(lattice)
            site_maps = _joined(site_maps, moves)
    return [Move(*pair) for pair in product(site_maps, outcome_maps)]


def generators(name: str, povm: POVM, lattice: Lattice) -> list[Move]:
    """Moves whose products are all those of one symmetry."""
    if name != "permutation":
        return group([name], povm, lattice)
    sites, outcomes = np.arange(lattice.n_sites), np.arange(len(povm), dtype=np.uint8)
    swapped = np.concatenate([sites[:2][::-1], sites[2:]])
    return [Move(np.roll(sites, 1), outcomes), Move(swapped, outcomes)]


def preserves(name: str, move: Move, terms: PauliSum) -> bool:
    """Whether a move of the named symmetry leaves a Hamiltonian as it is."""
    sites, signs = move.sites.tolist(), SIGNS.get(name, (1, 1, 1, 1))
    return all(
        math.isclose(
            terms.get(tuple(sorted((sites[site], axis) for site, axis in string)), 0),
            weight * math.prod(signs[axis + 1] for _, axis in string),
        )
        for string, weight in terms.items()
    )


def translations(lattice: Lattice) -> list[np.ndarray]:
    """For each site u, where the translation that takes site 0 to u takes every site."""
    if not lattice.periodic:
        raise InputError(f"The translation symmetry needs a ring or a torus, not {lattice}.")
    return [lattice.shifted(step) for step in np.ndindex(lattice.shape)]


def _reflections(lattice: Lattice) -> list[np.ndarray]:
    if not lattice.shape:
        raise InputError(
            f"The reflection symmetry needs a chain, ring, grid or torus, not {lattice}."
        )
    sites = np.arange(lattice.n_sites).reshape(lattice.shape)
    return [np.flip(sites, axis).ravel() for axis in (*range(sites.ndim), None)]


def _relabelling(name: str, povm: POVM) -> np.ndarray:
    misses = np.abs(povm.coordinates[:, None] * SIGNS[name] - povm.coordinates).max(axis=2)
    images = misses.argmin(axis=1)
    if misses.min(axis=1).max() > 1e-4 or len(set(images)) < len(povm):
        raise InputError(
            f"The {name} symmetry does not permute the outcomes of the {povm.name} POVM, "
            "so it cannot be imposed on them."
        )
    return images.astype(np.uint8)


def _joined(maps: list[np.ndarray], others: list[np.ndarray]) -> list[np.ndarray]:
    combined = [*maps, *(one[other] for one in maps for other in others)]
    return list({image.tobytes(): image for image in combined}.values())
