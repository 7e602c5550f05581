"""Rows of the table that a symmetry makes equal, opposite or zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ebm_tasks.pauli import PairTable
from ebm_tasks.pooling.pools import Pools
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record

Move = tuple[np.ndarray, np.ndarray]
"""A site map and a rotation, as in `Invariance`."""


@dataclass(frozen=True)
class Orbits:
    labels: np.ndarray
    signs: np.ndarray
    """Of each row within its orbit; 0 for a row that equals its own negative."""

    @classmethod
    def of(cls, table: PairTable, moves: Sequence[Move]) -> "Orbits":
        """Under the group that the moves generate."""
        n = len(table)
        row_of = np.zeros((table.identity + 1,) * 2, int)
        row_of[table.first, table.second] = row_of[table.second, table.first] = np.arange(n)
        # Node r stands for a row, and node n + r for its negative.
        graph = sparse.eye_array(2 * n, format="csr")
        for site_map, rotation in moves:
            images = np.append(
                3 * site_map[:, None] + np.abs(rotation).argmax(axis=0), table.identity
            )
            signs = np.append(np.tile(rotation.sum(axis=0), len(site_map)), 1)
            targets = row_of[images[table.first], images[table.second]]
            targets += n * (signs[table.first] != signs[table.second])
            ends = np.arange(2 * n), np.append(targets, targets + n) % (2 * n)
            graph += sparse.coo_array((np.ones(2 * n), ends), shape=graph.shape)
        plain, negated = connected_components(graph, directed=False)[1].reshape(2, n)
        return cls(np.minimum(plain, negated), np.sign(negated - plain).astype(np.int8))

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's weight in its own mean."""
        return np.abs(self.signs) / np.bincount(self.labels)[self.labels]

    def mean(self, values: np.ndarray) -> np.ndarray:
        """The symmetric part of (..., row) values."""
        members = sparse.csr_array((self.signs * 1.0, (np.arange(len(self.signs)), self.labels)))
        return values @ members @ members.T * self.shares

    def variances(
        self, errors: np.ndarray, noise: np.ndarray, pools: Pools
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The variance and the noise of the rows' symmetric part, and of the rest.

        Independent rows would divide theirs by the `shares`; the noise corrects that pool by pool.
        """
        whole = np.square(noise).sum(axis=0)
        symmetric = self.mean(noise)
        parts = []
        for share, part in ((self.shares, symmetric), (1 - self.shares, noise - symmetric)):
            found, expected = pools.mean(np.square(part).sum(axis=0)), pools.mean(whole * share)
            factor = np.divide(found, expected, out=np.ones_like(found), where=expected > 0)
            parts.append((errors**2 * np.minimum(share * factor.clip(0.05), 1), part))
        return parts

    def to_record(self) -> Record:
        record = Record().add("orbits", "observable", self.labels)
        return record.add("orbit_signs", "observable", self.signs)

    @classmethod
    def from_record(cls, record: Record) -> "Orbits":
        """A model's record may have none: then every row stands alone."""
        if "orbits" in record.arrays:
            return cls(record["orbits"], record["orbit_signs"])
        table = PairTable(record.attrs["lattice"]["n_sites"], POVM.from_record(record).visible_axes)
        return cls(np.arange(len(table)), np.ones(len(table), np.int8))
