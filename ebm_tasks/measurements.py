"""Measurement outcomes together with what is needed to interpret them."""

import math
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks import paging
from ebm_tasks.designs import settings, shards, sources
from ebm_tasks.designs.design import Design, check_choice, deal_folds
from ebm_tasks.direct import shadows
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record

_EXTRAS = {"groups": "shot", "probabilities": "shot", "frames": "shot", "axes": "frame site xyz"}


class Measurements:
    """`outcomes[shot, site]` is an index into the POVM's effects.

    Shots are independent, unless `groups` says which belong together, as the draws of one Gibbs
    walker do. With `probabilities`, the rows are the exact distribution: infinitely many shots.
    `settings` says how Pauli bases or unitaries were chosen, where that is not to be detected.
    After unitaries, outcomes are bits, measured along `axes[frames[shot], site]`.
    """

    def __init__(
        self,
        outcomes: ArrayLike,
        povm: POVM | str,
        lattice: Lattice | str = "complete",
        origin: str = "",
        *,
        groups: np.ndarray | None = None,
        probabilities: np.ndarray | None = None,
        settings: str | Design = "auto",
        readout: Any = None,
        axes: np.ndarray | None = None,
        frames: np.ndarray | None = None,
    ) -> None:
        self.povm = POVM.named(povm) if isinstance(povm, str) else povm
        if not isinstance(self.povm, POVM):
            raise InputError("povm is a name or a POVM. For an array, pass POVM(effects).")
        if not self.povm.visible_axes:
            raise InputError(
                "This POVM determines none of X, Y and Z, so nothing can be estimated."
            )
        if readout is not None:
            self.povm = self.povm.with_readout(readout)
        self.outcomes = sources.checked(outcomes, len(self.povm) if axes is None else 2)
        self.axes, self.frames = axes, frames
        self.povm.confusion(self.n_sites)  # refuses the errors of another number of sites
        self._settings = settings if isinstance(settings, Design) else check_choice(settings)
        self.lattice = (
            lattice if isinstance(lattice, Lattice) else Lattice.parse(lattice, self.n_sites)
        )
        if self.lattice.n_sites != self.n_sites:
            raise InputError(f"The lattice {lattice} does not fit shots of {self.n_sites} sites.")
        self._origin = origin
        self.groups, self.probabilities = groups, probabilities
        for extra in (groups, probabilities):
            if extra is not None and (extra.shape != (len(self),) or not extra.min() >= 0):
                raise InputError("Groups and probabilities need one non-negative entry a shot.")

    def __len__(self) -> int:
        return len(self.outcomes)

    def __repr__(self) -> str:
        return f"Shots({self.n_measured:,} of {self.lattice}, {self.povm.name} POVM)"

    @property
    def n_sites(self) -> int:
        return int(self.outcomes.shape[1])

    @property
    def n_measured(self) -> float:
        return len(self) if self.probabilities is None else math.inf

    @cached_property
    def mass(self) -> np.ndarray:
        """Each row's weight in an average; their mean is 1."""
        if self.probabilities is None:
            return np.broadcast_to(np.float32(1), len(self))
        return self.probabilities / self.probabilities.mean()

    @property
    def shards(self) -> list[slice]:
        """An exact distribution is one, as a part of it stands for nothing."""
        return shards.shards(len(self)) if self.probabilities is None else [slice(0, len(self))]

    @cached_property
    def design(self) -> Design:
        if isinstance(self._settings, Design):
            return self._settings
        if self.axes is not None and self.frames is not None:
            return settings.of_axes(self.axes, self.frames, self._settings)
        return settings.of_bases(self.outcomes, self._settings) if self.has_settings else Design()

    @property
    def has_settings(self) -> bool:
        """Whether somebody chose the bases. In draws and exact distributions, chance does."""
        return self.povm.is_pauli and self.groups is None and self.probabilities is None

    @property
    def is_random_povm(self) -> bool:
        """Whether the rows are distributed as outcomes of `povm`."""
        return self.axes is None and self.design.is_uniform and self.design.kind != "random"

    @property
    def origin(self) -> str:
        """How the shots were read or simulated, and how they are treated."""
        notes = [str(self.design) if self.has_settings else "", str(self.povm.readout or "")]
        return " ".join([self._origin, *(n for n in notes if n not in self._origin)]).strip()

    @origin.setter
    def origin(self, text: str) -> None:
        self._origin = text

    @property
    def clusters(self) -> np.ndarray | None:
        """Labels of the shots that vary together: a walker's draws, or a random setting's shots."""
        return self.design.labels if self.design.kind == "random" else self.groups

    def changed(self, rows: np.ndarray | slice | None = None, povm: POVM | None = None) -> Self:
        """Some of the rows, or the same ones read through another POVM."""
        kept = slice(None) if rows is None else rows
        extras = {name: getattr(self, name) for name in _EXTRAS}
        extras |= {k: v[kept] for k, v in extras.items() if v is not None and _EXTRAS[k] == "shot"}
        if rows is not None and self.axes is not None:
            used, extras["frames"] = np.unique(extras["frames"], return_inverse=True)
            extras["axes"] = self.axes[used]
        design = self.design if rows is None else self.design.of_rows(rows)
        return type(self)(
            self.outcomes[kept],
            povm or self.povm,
            self.lattice,
            self._origin,
            settings=design,
            **extras,
        )

    def effects(self) -> tuple[np.ndarray, np.ndarray]:
        """(frame, site, outcome, 4) coordinates of the effects, and each shot's frame."""
        if self.axes is None or self.frames is None:
            coordinates = self.povm.site_coordinates(self.n_sites)[None]
            return coordinates.astype(np.float32), np.broadcast_to(np.int32(0), len(self))
        along_z = 3 * self.povm.site_coordinates(self.n_sites)[:, :2]
        return shadows.turned(along_z.astype(np.float32), self.axes), self.frames

    def folds(self, count: int, rng: np.random.Generator, rows: slice = slice(None)) -> np.ndarray:
        """Deal these rows at random into `count` equal folds.

        Each setting of a fixed design is spread over the folds. Clusters stay together, and with
        the same `rng` they fall into the same folds whichever rows are asked about.
        """
        if self.clusters is not None:
            ranks = self._cluster_ranks
            return (rng.permutation(ranks[-1] + 1) % count)[ranks[self.clusters[rows]]]
        if rows.start:  # Shards are laid out alike, so one deal for all would repeat its luck.
            rng = np.random.default_rng([rows.start, rng.integers(2**63)])
        strata = None if self.design.labels is None else self.design.labels[rows]
        return deal_folds(len(self.outcomes[rows]), count, rng, strata)

    @cached_property
    def _cluster_ranks(self) -> np.ndarray:
        assert self.clusters is not None
        return (np.bincount(self.clusters) > 0).cumsum() - 1

    def frequencies(self) -> np.ndarray:
        """Of a small system's joint outcomes, with one axis a site."""
        total = np.zeros((len(self.povm),) * self.n_sites)
        for rows in self.shards:
            found = shadows.histogram(self.outcomes[rows].T, len(self.povm), self.mass[rows])
            total += found * (rows.stop - rows.start)
            paging.release(self.outcomes)
        return total / len(self)

    def resample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, site) outcomes of `povm`, drawn from these with replacement."""
        chances = None if self.probabilities is None else self.mass / len(self)
        return self.as_outcomes(rng.choice(len(self), count, p=chances))

    def as_outcomes(self, rows: np.ndarray) -> np.ndarray:
        """These rows as outcomes of `povm`: after unitaries, the nearest Pauli outcomes."""
        outcomes = paging.taken(self.outcomes, rows)
        if self.axes is None or self.frames is None:
            return outcomes
        seen = self.axes[self.frames[rows]] * (1 - 2 * outcomes[..., None].view(np.int8))
        return (seen @ self.povm.directions.T.astype(np.float32)).argmax(axis=2).astype(np.uint8)

    def to_record(self) -> Record:
        record = Record({"origin": self.origin}).add("outcomes", "shot site", self.outcomes)
        for name, axes in _EXTRAS.items():
            if (extra := getattr(self, name)) is not None:
                record.add(name, axes, extra)
        return record | self.povm.to_record() | self.lattice.to_record() | self.design.to_record()

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(
            record["outcomes"],
            POVM.from_record(record),
            Lattice.from_record(record),
            record.attrs["origin"],
            settings=Design.from_record(record),
            **{name: record.arrays.get(name) for name in _EXTRAS},
        )
