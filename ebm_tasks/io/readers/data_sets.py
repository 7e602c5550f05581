"""The files of a data set, taken together: their settings, their bit order, their repeats."""

from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks.designs import sources
from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import formats, histograms
from ebm_tasks.io.readers.cells import BASES
from ebm_tasks.io.readers.gathering import Gathered
from ebm_tasks.io.readers.source import Hints, Source
from ebm_tasks.io.readers.streams import blamed, blamed_if_alone
from ebm_tasks.lattice import MAX_SITES
from ebm_tasks.shots import Shots


def _opened(paths: list[Path], hints: Hints) -> list[tuple[Path, Source]]:
    files = []
    for path in paths:
        with blamed(path):
            if (source := formats.source_of(path, hints)).n_sites > MAX_SITES:
                raise InputError(f"its {source.n_sites:,} sites are past the limit of {MAX_SITES}.")
        files.append((path, source))
    return files


def gather(
    paths: list[Path], bases: list[Path], hints: Hints, order: str | None
) -> tuple[Gathered, list[str]]:
    """Everything that can be refused without reading the rows is refused first."""
    files = _opened(paths, hints)
    first = files[0][1]
    unitaries, basis_files = [], []
    for basis_path in bases:
        with blamed(basis_path):
            unitaries += formats.unitaries_in(basis_path)
    if len(unitaries) < len(bases):
        told = Hints(
            len(BASES),
            first.n_sites,
            first.transposed,
            basis_labels=hints.basis_labels,
            of_bases=True,
            grid=hints.grid,
        )
        basis_files = _opened(bases, told)
    notes = [note for _, source in files for note in source.notes]
    if first.transposed:
        notes.append("transposed, with one row a site")
    notes += _order(files, basis_files, order)
    table = Gathered(files)
    with blamed_if_alone(paths):
        if basis_files:
            table.take_bases(basis_files)
        elif bases:
            if len({np.shape(matrices)[1:] for matrices in unitaries}) > 1:
                raise InputError("the files of unitaries differ in their number of sites.")
            table.take_unitaries(np.concatenate(unitaries))
        if first.has_three_axes and not (table.folded or table.unitaries is not None):
            raise InputError(
                "an array with three axes is (setting, shot, site), and needs --bases; or (shot, "
                "row, column), and needs a --lattice of that shape. Save PennyLane's shadow as "
                "numpy.savez(file, bits=bits, recipes=recipes)."
            )
        if first.forms == {"columns"} and not (
            hints.counts or hints.n_sites or "count" in table.per_row
        ):
            histograms.refuse_hidden_counts(table.codes[:20_000])
    if bases:
        notes.append(f"{'bases' if basis_files else 'unitaries'} from {bases[0].name}")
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
            "names the sites, or where only one of the two is written as strings. Write both as "
            "strings, such as 011 and XZY, with site 0 at the same end."
        )
    if order is None:
        return []
    if bases or any(source.folded or source.bases for _, source in files):
        return [f"site 0 at the {order} of outcomes and bases"]
    return [f"site 0 at the {order}"]


def expanded(table: Gathered, order: str | None) -> tuple[np.ndarray, dict[str, Any]]:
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


def keep_sets_apart(shots: Shots, sets: np.ndarray) -> None:
    """A random setting that came up twice counts twice; a list that was run twice does not."""
    if shots.design.kind == "random" and (labels := shots.design.labels) is not None:
        is_start = np.append(True, sets[1:] != sets[:-1])
        is_one_setting = is_start[1:] >= (labels[1:] != labels[:-1])
        if is_one_setting.all() and is_start.sum() <= 1.1 * (labels.max() + 1):
            shots.design = shots.design.in_batches(shots.outcomes, np.flatnonzero(is_start))
