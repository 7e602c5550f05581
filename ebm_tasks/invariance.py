"""A group of symmetries that acts on Bloch vectors, and so suits any POVM."""

from dataclasses import dataclass

import numpy as np

from ebm_tasks.record import Record


@dataclass(frozen=True)
class Invariance:
    """Any site map goes with any rotation. Both lists are groups, with the identity first.

    A shot stays a valid shot if site i takes the effect seen at ``site_map[i]``, with its Bloch
    vector turned by the rotation. So a fit that moves each batch at random learns the symmetry.
    """

    site_maps: np.ndarray
    """(move, site)"""
    rotations: np.ndarray
    """(move, 3, 3): signed permutations of X, Y and Z, applied to every qubit at once. Those that
    mirror, like complex conjugation, are antiunitary."""

    @classmethod
    def trivial(cls, n_sites: int) -> "Invariance":
        return cls(np.arange(n_sites)[None], np.eye(3, dtype=np.int8)[None])

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return rng.choice(self.site_maps), rng.choice(self.rotations)

    def to_record(self) -> Record:
        record = Record().add("invariant_site_maps", "invariant_site_map site", self.site_maps)
        return record.add("invariant_rotations", "rotation new_axis old_axis", self.rotations)

    @classmethod
    def from_record(cls, record: Record) -> "Invariance":
        return cls(record["invariant_site_maps"], record["invariant_rotations"])
