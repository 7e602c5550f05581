"""From paths to shots, whatever the format."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks import sources
from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import effects, formats, histograms, rates
from ebm_tasks.io.readers.cells import BASES, bare
from ebm_tasks.io.readers.coding import decode
from ebm_tasks.io.readers.gathering import Gathered
from ebm_tasks.io.readers.source import Hints, Source
from ebm_tasks.io.readers.streams import blamed
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.readout import Readout
from ebm_tasks.shots import Shots
from ebm_tasks.specs.data import readout_items

Paths = str | Path | Sequence[str | Path]


def read_shots(
    path: Paths,
    povm: POVM | str | Path,
    lattice: Lattice | str = "complete",
    labels: Sequence[str] | str | None = None,
    array: str | None = None,
    *,
    bases: Paths | None = None,
    bit_order: str | None = None,
    counts: str | int | None = None,
    transposed: bool | None = None,
    drop_lost: bool = False,
    settings: str = "auto",
    readout: Any = None,
) -> Shots:
    """Read one file, or several as one data set; `origin` tells how they were read.

    The keywords are those of `specs.data.DataSpec`, and say what a file cannot say itself.
    """
    paths = _paths(path)
    measured = effects.povm_of(paths, povm)
    labels = labels.split(",") if isinstance(labels, str) else [str(x) for x in labels or ()]
    letters = [name for label in labels if (name := bare(label).upper()) in list(BASES)]
    labels = [label for label in labels if bare(label).upper() not in letters]
    if letters and sorted(letters) != sorted(BASES):
        raise InputError(
            "For bases that are numbered 0, 1, 2, --labels names X, Y and Z once each."
        )
    order = None if bit_order is None else bit_order.strip().lower()
    if order not in (None, "left", "right"):
        raise InputError(f"--bit-order is left or right, where site 0 stands; not {bit_order!r}.")
    column = None if counts is None else str(counts)
    hints = Hints(len(measured), _stated_size(lattice), transposed, column, array, letters)
    with blamed(paths[0]):
        record = effects.own_store(paths[0]) if len(paths) == 1 else None
    if record is None:
        table, notes = _read(paths, _paths(bases) if bases else [], hints, order)
        with blamed(paths[0]) if len(paths) == 1 else nullcontext():
            notes += decode(table, measured, labels or table.files[0][1].labels, drop_lost)
        outcomes, keywords = _expanded(table, order)
    elif labels or array or bases or counts or transposed or order == "right":
        raise InputError(f"{paths[0]} is a store, and needs no word on how its shots are written.")
    else:
        saved = Shots.from_record(record)
        outcomes, notes = saved.outcomes, [f"a store made on {saved.lattice}"]
        keywords = {name: getattr(saved, name) for name in _KEPT}
        settings = saved.design if settings == "auto" else settings  # type: ignore[assignment]
    errors = _readout(readout, outcomes.shape[1], order, drop_lost)
    shots = Shots(outcomes, measured, lattice, settings=settings, readout=errors, **keywords)
    if record is None and "set" in table.per_row:
        _keep_sets_apart(shots, table.per_row["set"])
    more = f" and {len(paths) - 1:,} more" * (len(paths) > 1)
    shots.origin = (
        f"Read {shots.n_measured:,} {measured.name} shots of {shots.n_sites} sites from "
        f"{paths[0].name}{more}: {'; '.join(dict.fromkeys(notes))}."
    )
    return shots


_KEPT = ("groups", "probabilities", "axes", "frames")


def _paths(given: Paths) -> list[Path]:
    names = [given] if isinstance(given, str | Path) else list(given)
    paths = [Path(name).expanduser() for name in names]
    if not paths or len({path.resolve() for path in paths}) < len(paths):
        raise InputError(
            f"Give at least one file, and each once; got {', '.join(map(str, paths))}."
        )
    return paths


def _stated_size(lattice: Lattice | str) -> int | None:
    with suppress(InputError):
        return (Lattice.parse(lattice) if isinstance(lattice, str) else lattice).n_sites
    return None


def _opened(paths: list[Path], hints: Hints) -> list[tuple[Path, Source]]:
    files = []
    for path in paths:
        with blamed(path):
            files.append((path, formats.source_of(path, hints)))
    return files


def _read(
    paths: list[Path], bases: list[Path], hints: Hints, order: str | None
) -> tuple[Gathered, list[str]]:
    """Everything that can be refused without reading the rows is refused first."""
    files, unitaries, basis_files = _opened(paths, hints), [], []
    path, first = files[0]
    for basis_path in bases:
        with blamed(basis_path):
            unitaries.append(formats.unitaries_in(basis_path))
    if any(matrices is None for matrices in unitaries):
        told = replace(hints, n_outcomes=len(BASES), counts=None, array=None, of_bases=True)
        basis_files = _opened(
            bases, replace(told, n_sites=first.n_sites, transposed=first.transposed)
        )
    notes = [note for _, source in files for note in source.notes]
    notes += ["transposed, with one row a site"] * first.transposed
    notes += _order(files, basis_files, order)
    table = Gathered(files)
    with blamed(path) if len(paths) == 1 else nullcontext():
        if basis_files:
            table.take_bases(basis_files)
        elif bases:
            if len({np.shape(matrices)[1:] for matrices in unitaries}) > 1:
                raise InputError("the files of unitaries differ in their number of sites.")
            table.take_unitaries(np.concatenate(unitaries))
        if first.has_three_axes and not (table.folded or table.unitaries is not None):
            raise InputError(
                "an array with three axes is (setting, shot, site), and needs --bases. Save "
                "PennyLane's shadow as numpy.savez(file, bits=bits, recipes=recipes)."
            )
        if first.forms == {"columns"} and not (
            hints.counts or hints.n_sites or "count" in table.per_row
        ):
            histograms.refuse_hidden_counts(table.codes[:20_000])
    notes += [f"{'bases' if basis_files else 'unitaries'} from {path.name}" for path in bases[:1]]
    return table, notes


def _order(
    files: list[tuple[Path, Source]], bases: list[tuple[Path, Source]], order: str | None
) -> list[str]:
    """Bases stand in the order of their outcomes, so one answer must serve for both."""
    for path, source in files:
        if order is None and source.n_sites > 1 and source.has_bit_strings:
            raise InputError(
                f"{path} holds bit strings, which do not say at which end site 0 stands. Give "
                "--bit-order left, or --bit-order right for Qiskit's counts."
            )
    parts = [part for _, source in files + bases for part in (source, source.bases) if part]
    forms = set().union(*(part.forms for part in parts))
    if order == "right" and (len(forms) > 1 or "names" in forms):
        raise InputError(
            "--bit-order right reverses outcomes and bases alike. It cannot serve where a header "
            "names the sites, or where only some of them are written as strings."
        )
    return [f"site 0 at the {order}"] if order else []


def _expanded(table: Gathered, order: str | None) -> tuple[np.ndarray, dict[str, Any]]:
    """The outcomes, a row a shot, and what else `Shots` is told of them."""
    if order == "right":
        table.reverse_sites()
    table.expand()
    keywords: dict[str, Any] = {"groups": table.per_row.get("group")}
    if table.unitaries is not None:
        used, chosen = np.unique(table.per_row["unitary"], return_inverse=True)
        no_bits = np.zeros((len(used), table.n_sites), np.uint8)
        _, axes, frames = sources.rotated_outcomes(no_bits, table.unitaries[used])
        keywords |= {"axes": axes, "frames": frames[chosen]}
    return table.codes.view(np.uint8), keywords


def _keep_sets_apart(shots: Shots, sets: np.ndarray) -> None:
    """A random setting that came up twice counts twice; a list that was run twice does not."""
    if shots.design.kind == "random" and (labels := shots.design.labels) is not None:
        is_start = np.append(True, sets[1:] != sets[:-1])
        is_one_setting = is_start[1:] >= (labels[1:] != labels[:-1])
        if is_one_setting.all() and is_start.sum() <= 1.1 * (labels.max() + 1):
            shots.design = shots.design.in_batches(shots.outcomes, np.flatnonzero(is_start))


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
    table, _ = _read(paths, [], Hints(2, n_sites), order)
    table.per_row["group"] = np.repeat([0, 1], np.diff(table.starts))
    decode(table, POVM.named("computational"), (), drop_lost)
    bits, keywords = _expanded(table, order)
    return Readout.calibrated(*(bits[keywords["groups"] == prepared] for prepared in (0, 1)))
