"""How the measurement settings were chosen, which decides the estimator, its errors and folds."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ebm_tasks.designs.rows import numbered, row_keys
from ebm_tasks.errors import InputError
from ebm_tasks.record import Record

Choice = Literal["auto", "independent", "random", "fixed"]
BASIS_AXES = np.array([2, 0, 1])
"""Pauli outcomes are 2 * basis + bit, and these are the axes of the bases."""
_MATCHES = 10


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
    def n_settings(self) -> int:
        return 0 if self.labels is None else int(self.labels.max()) + 1

    @property
    def allows_shadows(self) -> bool:
        """Whether shadows are unbiased, if need be with each basis weighted by its rate."""
        return self.is_uniform or self.rates is not None

    def meets(self, weight: int, n_sites: int) -> bool:
        """Whether many of the Pauli settings match a string, and few were drawn twice."""
        return _MATCHES * 3**weight <= self.n_settings <= 3**n_sites // 5

    def suits_a_fit(self, weight: int) -> bool:
        """Whether random unitaries are too few for sound shadows, yet outnumber the strings."""
        return 2 * 3 ** max(weight, 2) <= self.n_settings < _MATCHES * 3**2

    def of_rows(self, rows: np.ndarray | slice) -> "Design":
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


def deal_folds(
    n_shots: int, count: int, rng: np.random.Generator, strata: np.ndarray | None
) -> np.ndarray:
    if strata is None:
        turns = np.arange(count, dtype=np.min_scalar_type(count))
        rng.shuffle(folds := np.tile(turns, n_shots // count + 1)[:n_shots])
        return folds
    order = rng.permutation(n_shots)
    result, turns = np.empty_like(order), np.arange(n_shots) % count
    # The folds take turns in a random order, so that any few of them meet all settings alike.
    result[order[np.argsort(strata[order], kind="stable")]] = rng.permutation(count)[turns]
    return result
