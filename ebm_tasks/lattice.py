"""Which sites are neighbours."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.record import Record

MAX_SITES = 256
Edge = tuple[int, int]

_NAME = re.compile(r"(chain|ring|complete)(?::(\d+))?|(grid|torus):(\d+)[x*\u00d7](\d+)")


@dataclass(frozen=True, repr=False)
class Lattice:
    """A graph of sites. Chains, rings, grids and tori have a `shape`, and count row by row."""

    kind: str
    n_sites: int
    edges: tuple[Edge, ...]
    """Each bond once, as (lower site, higher site), in ascending order."""
    shape: tuple[int, ...] = ()

    @classmethod
    def parse(cls, text: str, n_sites: int | None = None) -> "Lattice":
        """Read ``chain:50``, ``grid:5x5``, ``edges:FILE`` and so on; data supplies `n_sites`."""
        if not isinstance(text, str):
            raise InputError(f"A lattice is a name such as 'chain' or 'grid:5x5', not {text!r}.")
        if path := edges_file(text):
            return cls.from_edges(read_edges(path), n_sites)
        match = _NAME.fullmatch(text.lower().replace(" ", ""))
        if not match:
            raise InputError(
                f"Unknown lattice {text!r}. Write chain, ring, complete (each with a size where no "
                "file gives it, as in chain:50), grid:5x5, torus:6x6 or edges:FILE."
            )
        kind = match[1] or match[3]
        shape = tuple(int(size) for size in match.group(2, 4, 5) if size)
        if not shape:
            if n_sites is None:
                raise InputError(f"The lattice {text!r} needs a size, as in {kind}:50.")
            shape = (n_sites,)
        size = _checked_size(math.prod(shape))
        if n_sites not in (None, size):
            raise InputError(f"The lattice {text} has {size} sites, but the shots have {n_sites}.")
        if kind == "complete":
            return cls(kind, size, tuple(combinations(range(size), 2)))
        return cls._regular(kind, shape)

    @classmethod
    def from_edges(cls, edges: Iterable[Edge], n_sites: int | None = None) -> "Lattice":
        """The lattice with these bonds; a chain, ring, grid or torus is recognised as such."""
        bonds = _normalised(edges)
        highest = max((high for _, high in bonds), default=0)
        size = _checked_size(n_sites or highest + 1)
        if highest >= size or any(low < 0 for low, _ in bonds):
            raise InputError(f"The edges must name sites from 0 to {size - 1}.")
        shapes = [(rows, size // rows) for rows in range(2, size) if size % rows == 0]
        candidates = [cls._regular(kind, (size,)) for kind in ("chain", "ring")]
        candidates += [cls._regular(kind, shape) for kind in ("grid", "torus") for shape in shapes]
        return next((c for c in candidates if c.edges == bonds), cls("edges", size, bonds))

    @classmethod
    def _regular(cls, kind: str, shape: tuple[int, ...]) -> "Lattice":
        sites = np.arange(math.prod(shape)).reshape(shape)
        edges = [
            (int(site), int(ahead))
            for axis in range(len(shape))
            for site, ahead in zip(sites.flat, np.roll(sites, -1, axis).flat, strict=True)
            if ahead > site or (ahead < site and kind in ("ring", "torus"))
        ]
        return cls(kind, sites.size, _normalised(edges), shape)

    def __repr__(self) -> str:
        return f"{self.kind}:{'x'.join(map(str, self.shape or (self.n_sites,)))}"

    @property
    def periodic(self) -> bool:
        return self.kind in ("ring", "torus")

    def shifted(self, step: tuple[int, ...]) -> np.ndarray:
        """For each site, the one that lies `step` from it, or -1 past an open edge."""
        target = np.indices(self.shape).reshape(len(step), -1) + np.array(step)[:, None]
        inside = ((target >= 0) & (target < np.array(self.shape)[:, None])).all(axis=0)
        sites = np.ravel_multi_index(tuple(target), self.shape, mode="wrap")
        return np.where(inside | self.periodic, sites, -1)

    @cached_property
    def distances(self) -> np.ndarray:
        """(site, site): bonds on the shortest path, or `n_sites` where there is none."""
        distances = self.n_sites * (1 - np.eye(self.n_sites, dtype=int))
        low, high = np.array(self.edges, dtype=int).reshape(-1, 2).T
        distances[low, high] = distances[high, low] = 1
        for via in range(self.n_sites):
            np.minimum(distances, distances[:, via, None] + distances[via], out=distances)
        return distances

    def to_record(self) -> Record:
        attrs = {"kind": self.kind, "n_sites": self.n_sites, "shape": list(self.shape)}
        edges = np.array(self.edges, dtype=np.int32).reshape(-1, 2)
        return Record({"lattice": attrs}).add("edges", "edge end", edges)

    @classmethod
    def from_record(cls, record: Record) -> "Lattice":
        attrs = record.attrs["lattice"]
        edges = tuple(map(tuple, record["edges"].tolist()))
        return cls(attrs["kind"], attrs["n_sites"], edges, tuple(attrs["shape"]))


def edges_file(text: str) -> Path | None:
    """The file that a lattice name of the form ``edges:FILE`` points to."""
    kind, _, path = text.partition(":")
    return Path(path.strip()).expanduser() if kind.strip().lower() == "edges" else None


def _checked_size(n_sites: int) -> int:
    if not 1 <= n_sites <= MAX_SITES:
        raise InputError(f"A lattice has 1 to {MAX_SITES} sites, not {n_sites}.")
    return n_sites


def _normalised(edges: Iterable[Edge]) -> tuple[Edge, ...]:
    return tuple(sorted({(min(edge), max(edge)) for edge in edges}))


def read_edges(path: Path) -> list[Edge]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the edges in {path}: {error}") from error
    edges: list[Edge] = []
    for number, line in enumerate(lines, 1):
        # A spreadsheet's #N/A or #REF! is a bad cell, not a comment.
        cells = re.findall(r"[^\s,;|\"'`()\[\]]+", re.sub(r"#(?!N/A|[A-Z/0]+[!?]).*", "", line))
        numbers = [float(c) for c in cells if re.fullmatch(r"[+-]?\d+\.?\d*([eE][+-]?\d+)?", c)]
        sites = [int(site) for site in numbers if site >= 0 and site.is_integer()]
        is_heading = not edges and 2 * len(numbers) < len(cells)
        if not cells or is_heading:
            continue
        if len(cells) != 2 or len(set(sites)) != 2:
            raise InputError(
                f"{path}, line {number}: expected two different sites counted from 0, got {line!r}."
            )
        edges.append((sites[0], sites[1]))
    if not edges:
        raise InputError(f"{path} holds no edges. Write two sites a line, counted from 0.")
    return edges
