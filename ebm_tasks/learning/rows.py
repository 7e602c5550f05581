"""Some of the shots, for a fit to go through."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ebm_tasks import paging
from ebm_tasks.shots import Shots


class Rows:
    """Row numbers that are listed a shard at a time. Any shard is a fair sample of them all."""

    def __init__(self, shots: Shots, listed: Callable[[slice], np.ndarray], count: int = 0) -> None:
        """`listed` gives those of a shard. They may be confined to the first `count` shards."""
        self._shots, self._listed, self._shards = shots, listed, shots.shards[: count or None]

    @classmethod
    def where(cls, shots: Shots, is_taken: Callable[[slice], np.ndarray]) -> "Rows":
        return cls(shots, lambda shard: shard.start + np.flatnonzero(is_taken(shard)))

    @classmethod
    def all(cls, shots: Shots) -> "Rows":
        return cls(shots, lambda shard: np.arange(shard.start, shard.stop))

    @classmethod
    def given(cls, shots: Shots, rows: np.ndarray) -> "Rows":
        """`rows` ascend."""
        count = sum(shard.start <= rows.max(initial=0) for shard in shots.shards)
        return cls(shots, lambda s: rows[slice(*rows.searchsorted([s.start, s.stop]))], count)

    @cached_property
    def first(self) -> np.ndarray:
        return self._listed(self._shards[0])

    @cached_property
    def sizes(self) -> list[int]:
        return list(map(len, self))

    @property
    def name(self) -> int:
        """Tells random streams apart."""
        return int(self.first.sum())

    def __len__(self) -> int:
        return sum(self.sizes)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.shard, range(len(self._shards)))

    def shard(self, index: int) -> np.ndarray:
        paging.release(self._shots.outcomes)
        return self._listed(self._shards[index]) if index else self.first

    def leading(self, count: int) -> "Rows":
        """Those in the first `count` shards."""
        return Rows(self._shots, self._listed, min(count, len(self._shards)))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """At most `count`, at random, from as few shards as hold so many."""
        parts: list[np.ndarray] = []
        for part in self:
            parts.append(part)
            if sum(map(len, parts)) >= count:
                break
        return rng.permutation(np.concatenate(parts))[:count]

    def distinct(
        self, keys_of: Callable[[np.ndarray], np.ndarray], most: float = math.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row for each key, and the mass of all that share it. Gives up beyond `most` keys."""
        keys, examples = keys_of(self.first[:0]), self.first[:0]
        mass: np.ndarray = np.empty(0)
        for part in self:
            seen = np.append(keys, keys_of(part))
            keys, firsts, which = np.unique(seen, return_index=True, return_inverse=True)
            examples = np.append(examples, part)[firsts]
            mass = np.bincount(which, np.append(mass, self._shots.mass[part]))
            if len(keys) > most:
                break
        return examples, mass
