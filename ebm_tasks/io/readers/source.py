"""What every format is read as: blocks of rows with a byte a cell, and how they were written."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ebm_tasks import paging
from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.cells import BITS, FOLDED, LOST, OUTCOMES, Alphabet

BLOCK_CELLS = 2**21

Block = tuple[np.ndarray, np.ndarray | None]
"""int8 codes as (row, site), and the rows' counts if they are a histogram's."""


@dataclass(frozen=True)
class Hints:
    """What the user has said about a file."""

    n_outcomes: int
    n_sites: int | None = None
    transposed: bool | None = None
    counts: str | None = None
    array: str | None = None
    basis_labels: Sequence[str] = ()
    of_bases: bool = False
    """Whether this is the second file, which holds the bases."""
    grid: tuple[int, ...] = ()
    """The lattice's shape, where it was given with one."""

    @property
    def bases(self) -> Alphabet:
        return Alphabet.of_bases(self.basis_labels)

    @property
    def alphabet(self) -> Alphabet:
        return self.bases if self.of_bases else OUTCOMES

    def is_transposed(self, rows: int, columns: int) -> bool:
        if self.transposed is not None:
            # Bases are not always saved the same way round as their shots.
            return self.transposed and (not self.of_bases or rows == self.n_sites)
        if rows > columns or self.n_sites == columns or not rows:
            return False
        if self.n_sites == rows:
            return True
        raise InputError(
            f"it has {rows:,} rows and {columns:,} columns, so it may be transposed. Give "
            "--transposed if a row is a site, and --no-transposed if it is a shot."
        )


@dataclass
class Source:
    blocks: Iterator[Block]
    n_sites: int
    place: Callable[[int, int], str]
    """Where the user finds a row's site, such as ``line 7, column 3``."""
    notes: list[str]
    """How the file is read."""
    forms: set[str] = field(default_factory=set)
    """How the sites of outcomes and bases are told apart: by "strings", "columns" or "names"."""
    has_bit_strings: bool = False
    has_three_axes: bool = False
    folded: bool = False
    """Whether the codes hold their bases already."""
    transposed: bool = False
    sets: np.ndarray | None = None
    """Where the rows come in sets that may each have one setting, the set of each row."""
    bases: "Source | None" = None
    unitaries: np.ndarray | None = None
    groups: np.ndarray | None = None
    labels: Sequence[str] = ()

    def turned(self, codes: np.ndarray) -> "Source":
        """The same file, given all its codes, with a row a site."""
        return replace(
            self,
            blocks=iter([(codes.T, None)]),
            n_sites=len(codes),
            place=lambda row, site: self.place(site, row),
            transposed=True,
            sets=None,
        )


def fold(codes: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """Put the bases into the codes, in place. What is no bit stays, to be reported later."""
    is_bit = (codes >= BITS[0]) & (codes <= BITS[-1])
    codes += is_bit * (len(BITS) * bases + np.int8(min(FOLDED) - BITS[0]))
    np.putmask(codes, np.broadcast_to(bases == LOST, codes.shape), LOST)
    return codes


def row_blocks(n_rows: int, row_size: int) -> Iterator[slice]:
    return paging.slices(n_rows, row_size, BLOCK_CELLS)
