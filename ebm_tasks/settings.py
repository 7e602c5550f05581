"""How the measurement settings were chosen, which decides the estimator, its errors and folds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from scipy.special import chdtrc, pdtrc

from ebm_tasks import seeds
from ebm_tasks.errors import InputError
from ebm_tasks.record import Record

Choice = Literal["auto", "independent", "random", "fixed"]
BASIS_AXES = np.array([2, 0, 1])
"""Pauli outcomes are 2 * basis + bit, and these are the axes of the bases."""
BLOCK_CELLS = 2**18
_FALSE_ALARMS = 1e-7
_FEWEST_RANDOM = 30
_MOST_UNEQUAL = 4
"""Random settings' shots, over the median. A setting with more than that was chosen."""
_PAULI_SHAPES = np.array([[2, 0], [-1, 3**0.5], [-1, -(3**0.5)]], np.float32).repeat(2, 0) / 2


@dataclass(frozen=True, eq=False)
class Design:
    kind: str = "independent"
    is_uniform: bool = True
    """All axes are equally likely at each site, whatever the others have: shadows are unbiased."""
    labels: np.ndarray | None = None
    """Each shot's setting, numbered without regard to row order. None if they are independent."""
    rates: np.ndarray | None = None
    """(site, basis), where Pauli bases are drawn independently but not equally often."""

    def __str__(self) -> str:
        if self.labels is None:
            return f"Settings: drawn for every shot{'' if self.is_uniform else ', unevenly'}."
        counts = np.bincount(self.labels)
        span = " to ".join(dict.fromkeys(f"{c:,}" for c in (counts.min(), counts.max())))
        how = "drawn at random" if self.kind == "random" else "in a fixed design"
        return f"Settings: {len(counts):,} {how}, with {span} shots each."

    def to_record(self) -> Record:
        record = Record({"settings": self.kind, "uniform_settings": self.is_uniform})
        if self.labels is not None:
            record.add("setting", "shot", self.labels)
        return record if self.rates is None else record.add("basis_rates", "site basis", self.rates)

    @classmethod
    def from_record(cls, record: Record) -> "Design":
        labels, rates = record.arrays.get("setting"), record.arrays.get("basis_rates")
        return cls(record.attrs["settings"], record.attrs["uniform_settings"], labels, rates)


def check_choice(choice: str) -> str:
    if (name := str(choice).strip().lower()) not in get_args(Choice):
        raise InputError(f"Unknown settings {choice!r}. Choose from {', '.join(get_args(Choice))}.")
    return name


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices of rows that stay in the cache."""
    step = max(1, BLOCK_CELLS // width)
    return (slice(start, start + step) for start in range(0, n_rows, step))


def row_keys(table: np.ndarray, shift: int = 0) -> np.ndarray:
    """A 64-bit hash of each row of integers, less their `shift` lowest bits."""
    factors = seeds.stream(0, "row keys").integers(2**64, size=table.shape[1], dtype=np.uint64)
    keys = np.empty(len(table), np.uint64)
    for rows in blocks(*table.shape):
        keys[rows] = np.einsum("ks,s", (table[rows] >> shift).astype(np.uint64), factors)
    return keys


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct keys, and a row of each. Leaner than `np.unique`."""
    order, labels = keys.argsort(), np.empty(len(keys), np.int32)
    is_new = np.ones(len(keys), bool)
    for rows in blocks(len(keys) - 1, 1):
        is_new[1:][rows] = keys[order[1:][rows]] != keys[order[:-1][rows]]
    labels[order] = is_new.cumsum(dtype=np.int32) - 1
    return labels, order[is_new]


def of_bases(outcomes: np.ndarray, choice: str) -> Design:
    """The design behind (shot, site) Pauli outcomes. Row order plays no part."""
    n_shots, n_sites = outcomes.shape
    if choice in ("auto", "independent"):
        pairs, chance = _equal_pairs(row_keys(outcomes, 1)), 3.0**-n_sites
        sums = _shape_sums(outcomes)
        is_drawn = choice == "independent" or not _too_many(pairs, n_shots, chance)
        # Every setting equally often is the least that they can coincide.
        is_complete = n_sites < 20 and (2 * pairs + n_shots) * 3**n_sites == n_shots**2
        if is_drawn and _is_balanced(sums, n_sites) and not (is_complete and choice == "auto"):
            return Design()
        rates = (1 + 2 * sums[-1, :-1].reshape(-1, 2) @ _PAULI_SHAPES[::2].T / n_shots) / 3
        chance = 1.05 * np.square(rates).sum(axis=1).prod()
        sums[:-1] -= np.outer(sums[:-1, -1], sums[-1]) / n_shots
        sums[-1, :-1] = 0
        is_product = rates.min() * n_shots > _FEWEST_RANDOM and _is_balanced(sums, n_sites)
        if choice == "independent":
            return Design(choice, False, rates=rates if is_product else None)
        if is_product and not is_complete and not _too_many(pairs, n_shots, chance):
            return Design("independent", False, rates=rates)
    labels, examples = numbered(row_keys(outcomes, 1))
    draws = _draws(labels, choice, 3.0**-n_sites)
    is_complete = len(examples) == 3**n_sites
    if draws is None or (is_complete and choice == "auto"):
        return _chosen(choice, labels, is_complete and not np.ptp(np.bincount(labels)))
    sums = _shape_sums(outcomes[examples], draws)
    return _repeated(choice, labels, _is_balanced(sums, n_sites))


def of_axes(axes: np.ndarray, frames: np.ndarray, choice: str) -> Design:
    """The design behind (setting, site, 3) measured axes and each shot's index into them."""
    counts = np.bincount(frames)
    few = [len(np.unique(row_keys(rounded(site)))) for site in axes[:4096].swapaxes(0, 1)]
    chance = math.prod(1 / count if 4 * count < min(len(axes), 4096) else 0 for count in few)
    pairs = float(counts @ (counts - 1) / 2)
    if choice == "auto" and not _too_many(pairs, len(frames), chance):
        choice = "independent"
    draws = counts if choice == "independent" else _draws(frames, choice, chance)
    if draws is None:
        return _chosen(choice, frames, False)
    sums = _shape_sums(axes, draws)
    spans = np.einsum("sia,sib->iab", axes, axes, optimize=True) / len(axes)
    is_uniform = _is_balanced(sums, axes.shape[1]) and bool(np.linalg.eigvalsh(spans).min() > 0.05)
    if choice == "independent":
        return Design(choice, is_uniform)
    return _repeated(choice, frames, is_uniform)


def rounded(axes: np.ndarray) -> np.ndarray:
    """Integers that are equal for axes that are the same but for rounding."""
    return np.rint(axes * 1e5).astype(np.int32)


def _chosen(choice: str, labels: np.ndarray, is_uniform: bool) -> Design:
    return Design(
        "fixed" if choice == "auto" else choice, is_uniform and choice != "random", labels
    )


def _repeated(choice: str, labels: np.ndarray, is_uniform: bool) -> Design:
    return Design("random", True, labels) if is_uniform else _chosen(choice, labels, False)


def _draws(labels: np.ndarray, choice: str, chance: float) -> np.ndarray | None:
    """How often each setting was drawn, or None if they cannot be taken for random draws."""
    counts = np.bincount(labels)
    if choice == "fixed" or len(counts) < (_FEWEST_RANDOM if choice == "auto" else 10):
        return None
    draws = counts // np.gcd.reduce(counts)
    if not _too_many(float(draws @ (draws - 1) / 2), int(draws.sum()), chance):
        return draws
    is_even = counts.max() <= _MOST_UNEQUAL * np.median(counts)
    return np.ones_like(counts) if is_even and len(counts) * chance < 0.2 else None


def _equal_pairs(keys: np.ndarray) -> int:
    keys.sort()
    repeats = keys[1:] == keys[:-1]
    runs = np.diff(np.flatnonzero(np.diff(repeats, prepend=False, append=False)))[::2]
    return int(runs @ (runs + 1)) // 2


def _too_many(pairs: float, draws: int, chance: float) -> bool:
    """Whether more pairs of draws have the same setting than the chance of that explains."""
    expected = chance * draws * (draws - 1) / 2
    if pairs <= expected or pdtrc(pairs - 1, expected) > _FALSE_ALARMS:
        return False
    # Pearson's statistic has the longer tail where the settings are few.
    pearson = (2 * pairs + draws) / (chance * draws) - draws if chance > 1e-6 else math.inf
    return bool(math.isinf(pearson) or not chdtrc(1 / chance - 1, pearson) > _FALSE_ALARMS)


def _shape_sums(settings: np.ndarray, draws: np.ndarray | None = None) -> np.ndarray:
    """Sums of products of the sites' shapes, over (site, component) and a last 1.

    An axis n has the shape n n^T - 1/3, here as a unit vector. Shadows need its mean to be zero.
    """
    width = settings.shape[1] * (2 if settings.ndim == 2 else 5)
    sums = np.zeros((width + 1, width + 1))
    for rows in blocks(len(settings), width):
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


def _is_balanced(sums: np.ndarray, n_sites: int) -> bool:
    """Whether the mean shapes of sites and of pairs are zero within noise, singly and together."""
    draws, width = sums[-1, -1], (len(sums) - 1) // n_sites
    singles = np.square(sums[-1, :-1]).reshape(n_sites, -1).sum(axis=1) / draws
    pairs = np.square(sums[:-1, :-1]).reshape(n_sites, width, n_sites, -1).sum(axis=(1, 3)) / draws
    # The directions in which a site's shape varies: two for Pauli axes, five for Haar ones.
    freedom = 2.0 if width == 2 else max(draws / pairs.diagonal().max(), 2)
    return all(
        chdtrc(d, d * squares.max()) > _FALSE_ALARMS / len(squares)
        and chdtrc(d * len(squares), d * squares.sum()) > _FALSE_ALARMS
        for squares, d in ((singles, freedom), (pairs[np.triu_indices(n_sites, 1)], freedom**2))
        if len(squares)
    )
