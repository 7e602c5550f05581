"""From a path to shots or to a POVM, whatever the format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import arrays, tables
from ebm_tasks.io.readers.cells import HISTOGRAMS, Cells
from ebm_tasks.io.readers.coding import decode
from ebm_tasks.io.readers.settings import require_random_bases
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import NAMES, POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

_NUMPY = (b"\x93NUMPY", b"PK")
_NOT_READ = {
    b"\x89HDF": "HDF5 files",
    b"MATLAB 5": "MATLAB files",
    b"\x1f\x8b": "compressed files",
    b"BZh": "compressed files",
    b"\xfd7zXZ": "compressed files",
    b"\x80": "pickles",
    b"{": "JSON counts",
}


def read_shots(
    path: str | Path,
    povm: POVM | str | Path,
    lattice: Lattice | str = "complete",
    labels: Sequence[str] | str | None = None,
    array: str | None = None,
) -> Shots:
    """Read .npy, .npz, a text table or a run's shots.zarr; `origin` tells how it was read.

    `labels` names the outcomes that the file's codes stand for, in ascending order of the codes.
    `array` chooses among the arrays of an .npz file.
    """
    path = Path(path).expanduser()
    labels = labels.split(",") if isinstance(labels, str) else [str(x) for x in labels or ()]
    with _blamed(path):
        stored = _stored_povm(path)
    # A rotated POVM is known only from the file that it was saved with.
    by_name = stored and "rotated-tetrahedral" == str(povm).strip().lower() == stored.name
    povm = stored if stored and by_name else read_povm(povm)
    with _blamed(path):
        if stored and not _same(stored, povm):
            raise InputError(f"it was measured with another POVM ({stored.name}): --povm {path}")
        if path.is_dir():
            if labels or array:
                raise InputError("a store knows its own outcomes; leave out --labels and --array.")
            saved = Shots.from_record(_store(path, "outcomes"))
            outcomes, notes = saved.outcomes, [f"a store made on {saved.lattice}"]
            groups, probabilities = saved.groups, saved.probabilities
        else:
            cells, labels = _cells(path, povm, labels, array)
            _orient(cells, _stated_size(lattice))
            outcomes, coding = decode(cells, povm, labels)
            notes, groups, probabilities = [*cells.notes, coding], cells.groups, None
        shots = Shots(outcomes, povm, lattice, groups=groups, probabilities=probabilities)
        if not path.is_dir():
            require_random_bases(shots.outcomes, povm)
    shots.origin = (
        f"Read {shots.n_measured:,} {povm.name} shots of {shots.n_sites} sites from {path.name}: "
        f"{'; '.join(notes)}."
    )
    return shots


def read_povm(name_or_file: POVM | str | Path, seed: int | None = None) -> POVM:
    """A named POVM, or the effects, of shape (outcomes, 2, 2), in .npy, .npz or a store."""
    if isinstance(name_or_file, POVM):
        return name_or_file
    if not names_a_file(str(name_or_file)):
        return POVM.named(str(name_or_file), seed)
    path = Path(name_or_file).expanduser()
    with _blamed(path):
        if stored := _stored_povm(path):
            return stored
        if _start(path).startswith(_NUMPY) and len(found := arrays.contents(path)) == 1:
            return POVM(found.popitem()[1].small())
        raise InputError(
            "save a POVM's effects, of shape (outcomes, 2, 2), as .npy, or as `effects` in .npz."
        )


def names_a_file(povm: str) -> bool:
    return povm.strip().lower() not in NAMES and any(mark in povm for mark in "./\\")


@contextmanager
def _blamed(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _start(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError("it is not a regular file.")
    with path.open("rb") as file:
        return file.read(8)


def _store(path: Path, needed: str) -> Record:
    from ebm_tasks.io.zarr_store import read_record

    store = path / "shots.zarr" if (path / "shots.zarr").is_dir() else path
    if not (store / needed).is_dir():
        raise InputError(f"it is a folder, and not a store with {needed}, such as shots.zarr.")
    return read_record(store)


def _stored_povm(path: Path) -> POVM | None:
    if path.is_dir():
        return POVM.from_record(_store(path, "effects"))
    found = arrays.contents(path) if _start(path).startswith(_NUMPY) else {}
    if "effects" not in found:
        return None
    custom = POVM(found["effects"].small())
    name = str(found["povm"].small()) if "povm" in found else "custom"
    if name == "rotated-tetrahedral" or (name in NAMES and _same(POVM.named(name), custom)):
        return POVM(custom.effects, name)
    return custom


def _same(one: POVM, other: POVM) -> bool:
    return len(one) == len(other) and np.allclose(one.effects, other.effects, atol=1e-4)


def _cells(
    path: Path, povm: POVM, labels: Sequence[str], array: str | None
) -> tuple[Cells, Sequence[str]]:
    start = _start(path)
    if array is not None and not start.startswith(b"PK"):
        raise InputError("--array chooses within an .npz file, which this is not.")
    if start.startswith(_NUMPY):
        found = arrays.contents(path)
        name = arrays.choose(found, array)
        cells = arrays.read_cells(found[name])
        cells.notes.append(f"the array {name!r}" if name else "an array")
        if found.keys() >= arrays.OWN - {"groups"}:
            labels = labels or found["labels"].small().astype(str).ravel().tolist()
            if "groups" in found:
                cells.groups = found["groups"].small(8 * len(cells.codes))
        return cells, labels
    for signature, kind in _NOT_READ.items():
        if start.startswith(signature):
            raise InputError(f"{kind} are not read. Save the shots as .npy, .npz or a text table.")
    return tables.read_cells(path, len(povm)), labels


def _stated_size(lattice: Lattice | str) -> int | None:
    with suppress(InputError):
        return (Lattice.parse(lattice) if isinstance(lattice, str) else lattice).n_sites
    return None


def _orient(cells: Cells, n_sites: int | None) -> None:
    """Settle that rows are shots and that every column is a site; a lattice's size can tell."""
    rows, columns = cells.codes.shape
    if rows < 2 or not columns:
        raise InputError(f"expected at least two shots, one a row; found {rows} x {columns} cells.")
    if cells.named_sites or n_sites == columns:
        return
    if rows < columns:
        if n_sites != rows:
            raise InputError(
                f"it has {rows:,} rows and {columns:,} columns, so it may be transposed. Say how "
                f"many sites there are, as in --lattice chain:{rows} or --lattice complete:{rows}."
            )
        place = cells.place
        cells.codes, cells.place = cells.codes.T, lambda row, column: place(column, row)
        cells.notes.append("transposed, with one row a site")
    elif (column := _column_of_counts(cells.codes[:20_000])) is not None:
        raise InputError(
            f"no row occurs twice and the {'last' if column else 'first'} column is nearly always "
            f"1, so it may hold counts. {HISTOGRAMS} If it is a site, say how many there are, as "
            f"in --lattice complete:{columns}."
        )


def _column_of_counts(codes: np.ndarray) -> int | None:
    """On many sites nearly every shot occurs once, so counts look like outcomes."""
    suspects = np.flatnonzero(((codes == 1).mean(axis=0) > 0.75) & (codes.min(axis=0) == 1))
    if len(codes) < 20 or suspects.tolist() not in ([0], [codes.shape[1] - 1]):
        return None
    distinct = {row.tobytes() for row in np.delete(codes, suspects, axis=1)}
    return int(suspects[0]) if len(distinct) == len(codes) else None
