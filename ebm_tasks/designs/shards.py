"""Many shots are worked on a shard at a time, and are learned from in a shuffled order."""

from itertools import accumulate, pairwise

import numpy as np

from ebm_tasks import paging
from ebm_tasks.record import Record

SHARD_SHOTS = 2**18


def shards(n_shots: int) -> list[slice]:
    """As long as the hands of so many cards, dealt round."""
    count = -(-n_shots // SHARD_SHOTS)
    sizes = (len(range(shard, n_shots, count)) for shard in range(count))
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]


def shuffled(shots: Record, rng: np.random.Generator) -> Record:
    """Every shard becomes a fair sample, however the rows were sorted."""
    names = [name for name, axes in shots.axes.items() if axes[0] == "shot"]
    result, parts = shots.without(), shards(len(shots["outcomes"]))
    result.arrays |= {name: paging.empty(shots[name].shape, shots[name].dtype) for name in names}
    filled = [part.start for part in parts]
    for source in parts:
        order = source.start + rng.permutation(source.stop - source.start)
        for shard, start in enumerate(filled):
            hand = order[(shard - source.start) % len(parts) :: len(parts)]
            filled[shard] += len(hand)
            for name in names:
                result[name][start : filled[shard]] = shots[name].take(hand, axis=0)
                paging.release(result[name])
        for name in names:
            paging.release(shots[name])
    return result
