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

    @property
    def allows_shadows(self) -> bool:
        """Whether shadows are unbiased, if need be with each basis weighted by its rate."""
        return self.is_uniform or self.rates is not None

    def meets(self, weight: int, n_sites: int) -> bool:
        """Whether many of the Pauli settings match a string, and few were drawn twice."""
        count = 0 if self.labels is None else int(self.labels.max()) + 1
        return 10 * 3**weight <= count <= 3**n_sites // 5

    def of_rows(self, rows: np.ndarray) -> "Design":
        if self.labels is None:
            return self
        labels = np.unique(self.labels[rows], return_inverse=True)[1]
        return Design(self.kind, self.is_uniform and self.kind != "fixed", labels)

    def in_batches(self, outcomes: np.ndarray, starts: np.ndarray) -> "Design":
        """Where the shots came setting by setting, a random one that came twice counts twice."""
        if self.kind != "random" or self.labels is None:
            return self
        keys = np.add.reduceat(row_keys(outcomes), starts) + self.labels[starts].astype(np.uint64)
        labels = numbered(keys)[0].repeat(np.diff(starts, append=len(outcomes)))
        return Design(self.kind, self.is_uniform, labels)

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


def folds(
    n_shots: int,
    count: int,
    rng: np.random.Generator,
    clusters: np.ndarray | None,
    strata: np.ndarray | None,
) -> np.ndarray:
    if clusters is not None:
        is_used = np.bincount(clusters) > 0
        return (rng.permutation(is_used.sum()) % count)[is_used.cumsum() - 1][clusters]
    order = rng.permutation(n_shots)
    if strata is None:
        return order % count
    result, turns = np.empty_like(order), np.arange(n_shots) % count
    # The folds take turns in a random order, so that any few of them meet all settings alike.
    result[order[np.argsort(strata[order], kind="stable")]] = rng.permutation(count)[turns]
    return result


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
    n_sites = outcomes.shape[1]
    if choice in ("auto", "independent") and (design := _independent(outcomes, choice != "auto")):
        return design
    labels, examples = numbered(row_keys(outcomes, 1))
    if (draws := _draws(labels, choice, 3.0**-n_sites)) is None:
        is_even = len(examples) == 3**n_sites and not np.ptp(np.bincount(labels))
        return _chosen(choice, labels, is_even)
    return _repeated(choice, labels, _is_balanced(_shape_sums(outcomes[examples], draws), n_sites))


def _independent(outcomes: np.ndarray, is_known: bool) -> Design | None:
    (n_shots, n_sites), repeats = outcomes.shape, _repeats(row_keys(outcomes, 1))
    sums = _shape_sums(outcomes)
    rates = (1 + 2 * sums[-1, :-1].reshape(-1, 2) @ _PAULI_SHAPES[::2].T / n_shots) / 3
    is_drawn = rates.min() * n_shots > 0.5 and _are_draws(repeats, n_shots, 3.0**-n_sites)
    if (is_known or is_drawn) and _is_balanced(sums, n_sites):
        return Design()
    sums[:-1] -= np.outer(sums[:-1, -1], sums[-1]) / n_shots
    sums[-1, :-1] = 0
    is_product = rates.min() * n_shots > _FEWEST_RANDOM and _is_balanced(sums, n_sites)
    # Uneven rates make the count of equal pairs less sure. Without rare settings, they are moot.
    chance = 1.05 * np.square(rates).sum(axis=1).prod()
    is_drawn = repeats.sum() < n_shots and _are_draws(repeats, n_shots, chance)
    if is_known or (is_product and is_drawn):
        return Design("independent", False, rates=rates if is_product else None)
    return None


def of_axes(axes: np.ndarray, frames: np.ndarray, choice: str) -> Design:
    """The design behind (setting, site, 3) measured axes and each shot's index into them."""
    counts = np.bincount(frames)
    few = [len(np.unique(row_keys(rounded(site)))) for site in axes[:4096].swapaxes(0, 1)]
    chance = math.prod(1 / count if 2 * count < min(len(axes), 4096) else 0 for count in few)
    if choice == "auto" and _are_draws(counts[counts > 1], len(frames), chance):
        choice = "independent"
    draws = counts if choice == "independent" else _draws(frames, choice, chance)
    if draws is None:
        return _chosen(choice, frames, False)
    spans = sum(
        axes[rows].transpose(1, 2, 0) @ axes[rows].swapaxes(0, 1)
        for rows in blocks(*axes.shape[:2])
    )
    is_spread = len(axes) > 2 and np.linalg.eigvalsh(spans).min() > 0.05 * len(axes)
    is_uniform = bool(is_spread) and _is_balanced(_shape_sums(axes, draws), axes.shape[1])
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
    if choice == "auto" and len(counts) * chance > 1 - 1e-9:
        return None
    draws = counts // np.gcd.reduce(counts)
    if not _too_many(draws, int(draws.sum()), chance):
        return draws
    is_even = counts.max() <= _MOST_UNEQUAL * np.median(counts)
    return np.ones_like(counts) if is_even and len(counts) * chance < 0.2 else None


def _repeats(keys: np.ndarray) -> np.ndarray:
    """How often each key occurs, of those that occur more than once. Sorts them in place."""
    keys.sort()
    is_same = keys[1:] == keys[:-1]
    return 1 + np.diff(np.flatnonzero(np.diff(is_same, prepend=False, append=False)))[::2]


def _are_draws(repeats: np.ndarray, n_shots: int, chance: float) -> bool:
    """Whether settings that repeat so often may have been drawn shot by shot."""
    # Chance hardly ever gives all the counts a common factor.
    is_planned = repeats.sum() == n_shots and len(repeats) * math.log10(np.gcd.reduce(repeats)) > 4
    return not is_planned and not _too_many(repeats, n_shots, chance)


def _too_many(counts: np.ndarray, draws: int, chance: float) -> bool:
    """Whether more pairs of draws have the same setting than the chance of that explains."""
    pairs = float(counts @ (counts - 1) / 2)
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
