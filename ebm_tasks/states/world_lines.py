"""Swendsen-Wang updates of the transverse-field Ising model in continuous imaginary time.

A configuration is each spin at time zero and the kinks at which it flips. A sweep cuts the world
lines at the kinks and at rate |g|, joins neighbours whose bond is satisfied at rate 2 |J|, and
gives each cluster a new sign. There is no time step, and so no Trotter error.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

# Unsigned indices spare numba its test for negative ones. What happens next in a sweep is random,
# so its loops write first and then advance by zero or one, in place of a branch.
_ZERO, _ONE = np.uint64(0), np.uint64(1)
compiled = njit(cache=True, nogil=True, error_model="numpy")


class Events(NamedTuple):
    """What can happen at an instant: a cut in one site's line, or a join of two."""

    ends: np.ndarray
    """(event, 2): the sites, which are equal for a cut."""
    parities: np.ndarray
    """The XOR of the two bits that satisfies a join's bond; 1, which never holds, for a cut."""
    cumulative: np.ndarray
    """Of the rates, in units of 1 / beta."""
    guide: np.ndarray
    """The first event within each of many equal parts of the total rate."""

    @classmethod
    def of(cls, strengths: np.ndarray) -> "Events":
        """From a matrix with beta J above the diagonal and beta g on it."""
        couplings = np.triu(strengths, 1)
        rates = np.abs(strengths + couplings)
        cumulative = rates[rates > 0].cumsum() if rates.any() else np.array([1e-300])
        ends = np.argwhere(rates) if rates.any() else np.zeros((1, 2), int)
        parts = np.linspace(0, cumulative[-1], 16 * len(ends), endpoint=False)
        parities = (couplings[tuple(ends.T)] >= 0).astype(np.uint8)
        guide = np.searchsorted(cumulative, parts, side="right")
        return cls(ends.astype(np.uint32), parities, cumulative, guide.astype(np.uint32))


@compiled
def walk(
    events: Events, n_sites: int, burn_in: int, count: int, stride: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """From a random start, every `stride`-th sweep's bits at time zero, and their clusters."""
    room = 2 * (n_sites + int(4 * events.cumulative[-1]) + 1000)
    # The agenda is the kinks, and from the middle on the new events, each list ending at time 1.
    # A row is a site, another site and their parity.
    times, agenda = np.ones(2 * room), np.zeros((2 * room, 3), np.uint32)
    cut_times, cuts = np.empty(2 * room), np.empty((2 * room, 3), np.uint32)
    joins, parent = np.empty((room, 2), np.uint32), np.empty(2 * room, np.uint32)
    bits, flipped = (rng.random(n_sites) < 0.5).astype(np.uint8), np.empty(2 * room, np.uint8)
    outcomes, clusters = np.empty((count, n_sites), np.uint8), np.empty((count, n_sites), np.uint32)
    kinks = np.int64(0)
    for sweep in range(-burn_in, count * stride):
        if kinks + n_sites >= room // 2:
            raise OverflowError("A sweep made more kinks than there is room for.")
        drawn = _draw(events, times[room : room + room // 2], agenda[room:], rng)
        size, joined = _follow(times, agenda, kinks + drawn, bits, cut_times, cuts, joins)
        cluster(joins[:joined], parent[:size], flipped, rng)
        for site in range(n_sites):
            bits[site] ^= flipped[site]
        kinks = _keep(cut_times, cuts[:size], n_sites, flipped, times, agenda)
        if sweep >= 0 and sweep % stride == 0:
            for site in range(n_sites):
                outcomes[sweep // stride, site] = bits[site]
                clusters[sweep // stride, site] = parent[site]
    return outcomes, clusters


@compiled
def _draw(events: Events, times: np.ndarray, agenda: np.ndarray, rng: np.random.Generator) -> int:
    """A Poisson process of cuts and joins; their number."""
    ends, parities, cumulative, guide = events
    total, time = cumulative[-1], 0.0
    for index in range(len(times)):
        time += rng.standard_exponential() * (1 / total)
        times[index] = min(time, 1.0)
        if time >= 1:
            return index
        uniform = rng.random()
        event = np.uint64(guide[np.uint32(uniform * len(guide))])
        while cumulative[event] < uniform * total:
            event += _ONE
        agenda[index, 0], agenda[index, 1] = ends[event, 0], ends[event, 1]
        agenda[index, 2] = parities[event]
    raise OverflowError("A sweep drew more events than there is room for.")


@compiled
def _follow(
    times: np.ndarray,
    agenda: np.ndarray,
    count: np.int64,
    bits: np.ndarray,
    cut_times: np.ndarray,
    cuts: np.ndarray,
    joins: np.ndarray,
) -> tuple[np.uint64, np.uint64]:
    """Go through time once, and list the cuts and the segments to join; the number of each.

    A cut shares its number with the segment that it starts. Its row is the site, the segment that
    it ends, and whether it was a kink.
    """
    segment = np.arange(len(bits), dtype=np.uint64)
    size, joined, kink, event = np.uint64(len(bits)), _ZERO, _ZERO, np.uint64(len(times) // 2)
    for _ in range(count):
        is_kink = np.uint64(times[kink] < times[event])
        now = kink * is_kink + event * (_ONE - is_kink)
        kink, event = kink + is_kink, event + (_ONE - is_kink)
        site, other = agenda[now, 0], agenda[now, 1]
        current, is_cut = segment[site], np.uint64(site == other)
        joins[joined, 0], joins[joined, 1] = current, segment[other]
        joined += np.uint64(bits[site] ^ bits[other] == agenda[now, 2])
        bits[site] ^= is_kink
        cut_times[size] = times[now]
        cuts[size, 0], cuts[size, 1], cuts[size, 2] = site, current, is_kink
        segment[site] = current + is_cut * (size - current)
        size += is_cut
    for site in range(len(bits)):
        joins[joined, 0], joins[joined, 1] = site, segment[site]
        joined += _ONE
    return size, joined


@compiled
def cluster(
    joins: np.ndarray, parent: np.ndarray, flipped: np.ndarray, rng: np.random.Generator
) -> None:
    """Give each segment its cluster's lowest segment as `parent`, and toss one coin a cluster."""
    for piece in range(len(parent)):
        parent[piece] = piece
    for join in range(len(joins)):
        a, b = parent[parent[joins[join, 0]]], parent[parent[joins[join, 1]]]
        while (parent[a] != a) | (parent[b] != b):
            a, b = parent[parent[a]], parent[parent[b]]
        root = min(a, b)
        parent[a] = parent[b] = parent[joins[join, 0]] = parent[joins[join, 1]] = root
    coins = 0
    for piece in range(len(parent)):
        if piece % 32 == 0:
            coins = int(rng.random() * 2**32)
        flipped[piece] = coins >> piece % 32 & 1
        parent[piece] = parent[parent[piece]]
        flipped[piece] = flipped[parent[piece]]


@compiled
def _keep(
    cut_times: np.ndarray,
    cuts: np.ndarray,
    n_sites: int,
    flipped: np.ndarray,
    times: np.ndarray,
    agenda: np.ndarray,
) -> np.int64:
    """The cuts across which the spin now differs are the new kinks; their number."""
    kinks = _ZERO
    for cut in range(np.uint64(n_sites), np.uint64(len(cuts))):
        times[kinks] = cut_times[cut]
        agenda[kinks, 0] = agenda[kinks, 1] = cuts[cut, 0]
        agenda[kinks, 2] = 1
        kinks += np.uint64(cuts[cut, 2] ^ flipped[cut] ^ flipped[cuts[cut, 1]])
    times[kinks] = 1.0
    return np.int64(kinks)


@compiled
def improved_correlations(bits: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """The mean of Z Z over sweeps, and within each over all the signs its clusters could get."""
    count, n_sites = bits.shape
    total = np.zeros((n_sites, n_sites), np.int32)
    signs = np.empty(n_sites, np.int32)
    for sweep in range(count):
        labels = clusters[sweep]
        for site in range(n_sites):
            signs[site] = 1 - 2 * np.int32(bits[sweep, site])
        for site in range(n_sites):
            row, own, sign = total[site], labels[site], signs[site]
            for other in range(n_sites):
                row[other] += signs[other] * sign * (labels[other] == own)
    return total / count
