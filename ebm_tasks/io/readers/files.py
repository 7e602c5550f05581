"""From paths to shots, whatever the format."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks.designs.readout import Readout
from ebm_tasks.designs.settings import Design
from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import effects, rates
from ebm_tasks.io.readers.cells import BASES, bare
from ebm_tasks.io.readers.coding import decode
from ebm_tasks.io.readers.data_sets import expanded, gather, keep_sets_apart
from ebm_tasks.io.readers.source import Hints
from ebm_tasks.io.readers.streams import blamed, blamed_if_alone
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots
from ebm_tasks.specs.data import readout_items

Paths = str | Path | Sequence[str | Path]
_KEPT = ("groups", "probabilities", "axes", "frames")


def read_shots(
    path: Paths,
    povm: effects.GivenPOVM,
    lattice: Lattice | str = "complete",
    labels: Sequence[str] | str | None = None,
    array: str | None = None,
    *,
    bases: Paths | None = None,
    bit_order: str | None = None,
    counts: str | int | None = None,
    transposed: bool | None = None,
    drop_lost: bool = False,
    settings: str | Design = "auto",
    readout: Any = None,
) -> Shots:
    """Read one file, or several as one data set; `origin` tells how they were read.

    The keywords are those of `specs.data.DataSpec`, and say what a file cannot say itself.
    """
    paths = _paths(path)
    basis_paths = [] if bases is None else _paths(bases)
    measured = effects.povm_of(paths, povm)
    labels, letters = _split_labels(labels)
    order = None if bit_order is None else str(bit_order).strip().lower()
    if order not in (None, "left", "right"):
        raise InputError(f"--bit-order is left or right, where site 0 stands; not {bit_order!r}.")
    column = None if counts is None else str(counts)
    size, grid = _stated_size(lattice)
    hints = Hints(len(measured), size, transposed, column, array, letters, grid=grid)
    with blamed(paths[0]):
        record = effects.own_store(paths[0]) if len(paths) == 1 else None
    if record is None:
        table, notes = gather(paths, basis_paths, hints, order)
        with blamed_if_alone(paths):
            notes += decode(table, measured, labels or table.files[0][1].labels, drop_lost)
        outcomes, keywords = expanded(table, order)
    elif labels or array or basis_paths or counts or transposed or order == "right":
        raise InputError(f"{paths[0]} is a store, and needs no word on how its shots are written.")
    else:
        saved = Shots.from_record(record)
        outcomes, notes = saved.outcomes, [f"a store made on {saved.lattice}"]
        keywords = {name: getattr(saved, name) for name in _KEPT}
        settings = saved.design if settings == "auto" else settings
    errors = _readout(readout, outcomes.shape[1], order, drop_lost)
    if not isinstance(lattice, Lattice):
        lattice = Lattice.parse(lattice, outcomes.shape[1])
    shots = Shots(outcomes, measured, lattice, settings=settings, readout=errors, **keywords)
    if record is None and "set" in table.per_row:
        keep_sets_apart(shots, table.per_row["set"])
    more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    shots.origin = (
        f"Read {shots.n_measured:,} {measured.name} shots of {shots.n_sites} sites from "
        f"{paths[0].name}{more}: {'; '.join(dict.fromkeys(notes))}."
    )
    return shots


def _paths(given: Any) -> list[Path]:
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping | np.ndarray):
        names = list(given)
    else:
        names = [given]
    if not all(isinstance(name, str | PathLike) for name in names):
        raise InputError(
            f"Expected the paths of files, not a {type(given).__name__}. Arrays go to "
            "Shots(outcomes, povm) or Shots.from_bases(bits, bases), and counts to "
            "Shots.from_qiskit."
        )
    paths = [Path(name).expanduser() for name in names]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError(
            f"Give at least one file, and each once; got {', '.join(map(str, paths))}."
        )
    return paths


def _split_labels(given: Sequence[str] | str | None) -> tuple[list[str], list[str]]:
    """Those that name outcomes, and the letters that name bases."""
    if given is None:
        return [], []
    labels = given.split(",") if isinstance(given, str) else list(map(str, given))
    letters = [name for label in labels if (name := bare(label).upper()) in list(BASES)]
    if letters and sorted(letters) != sorted(BASES):
        raise InputError(
            "For bases that are numbered 0, 1, 2, --labels names X, Y and Z once each."
        )
    return [label for label in labels if bare(label).upper() not in letters], letters


def _stated_size(lattice: Lattice | str) -> tuple[int | None, tuple[int, ...]]:
    with suppress(InputError):
        stated = lattice if isinstance(lattice, Lattice) else Lattice.parse(lattice)
        return stated.n_sites, stated.shape
    return None, ()


def _readout(given: Any, n_sites: int, order: str | None, drop_lost: bool) -> Any:
    """Rates as they are; otherwise a file of rates, or two of calibration shots."""
    items = readout_items(given)
    if not (isinstance(items, list) and items and all(isinstance(item, str) for item in items)):
        return items
    if len(paths := _paths(items)) == 1:
        with blamed(paths[0]):
            return rates.read(paths[0])
    if len(paths) > 2:
        raise InputError("Calibration shots are two files: all zeros prepared, then all ones.")
    # Together, since neither file alone need show how bits are written.
    table, _ = gather(paths, [], Hints(2, n_sites), order)
    table.per_row["group"] = np.repeat([0, 1], np.diff(table.starts))
    decode(table, POVM.named("computational"), (), drop_lost)
    bits, keywords = expanded(table, order)
    return Readout.calibrated(*(bits[keywords["groups"] == prepared] for prepared in (0, 1)))
