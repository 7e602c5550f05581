"""POVMs by name, from a file of effects, or from the file that their shots were saved in."""

from pathlib import Path

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers.containers import contents
from ebm_tasks.io.readers.streams import File, blamed
from ebm_tasks.povm import NAMES, POVM
from ebm_tasks.record import Record

GivenPOVM = POVM | str | Path | np.ndarray
_MAX_BYTES = 2**22


def read_povm(given: GivenPOVM, seed: int | None = None) -> POVM:
    """From a name, or from effects of shape (outcomes, 2, 2): in an array, a file or a store."""
    if isinstance(given, POVM):
        return given
    if isinstance(given, np.ndarray | list):
        return POVM(given)
    if not names_a_file(str(given)):
        return POVM.named(str(given), seed)
    path = Path(given).expanduser()
    with blamed(path):
        if stored := _stored_povm(path):
            return POVM(stored.effects, stored.name)
        if len(found := contents(File(path))) == 1:
            return POVM(found.popitem()[1].whole(_MAX_BYTES))
        raise InputError(
            "save a POVM's effects, of shape (outcomes, 2, 2), as .npy, or as `effects` in .npz."
        )


def names_a_file(povm: str) -> bool:
    return povm.strip().lower() not in NAMES and any(mark in povm for mark in "./\\")


def povm_of(paths: list[Path], asked: GivenPOVM) -> POVM:
    """The POVM that was asked for, with the readout errors that its shots were saved with."""
    stored = []
    for path in paths:
        with blamed(path):
            stored.append(_stored_povm(path))
    # A rotated POVM is known only from the file that it was saved with.
    first = stored[0]
    by_name = first and "rotated-tetrahedral" == str(asked).strip().lower() == first.name
    povm = first if first and by_name else read_povm(asked)
    for path, saved in zip(paths, stored, strict=True):
        if saved and not _same(saved, povm):
            raise InputError(
                f"{path} was measured with another POVM ({saved.name}): give --povm {path}"
            )
        if not np.array_equal(_confusion(saved), _confusion(first)):
            raise InputError(f"{path} and {paths[0]} were saved with different readout errors.")
    return povm.with_readout(first.readout) if first and not povm.readout else povm


def own_store(path: Path, *only: str) -> Record | None:
    """The record in a store that `simulate`, `sample` or `run` wrote, or in a run's folder."""
    store = path / "shots.zarr" if (path / "shots.zarr").is_dir() else path
    if not ((store / "effects").is_dir() and (store / "zarr.json").is_file()):
        return None
    from ebm_tasks.io.zarr_store import read_record

    if b'"checksums"' not in (store / "zarr.json").read_bytes():
        return None
    if not only and not (store / "outcomes").is_dir():
        raise InputError("this store holds no shots.")
    return read_record(store, only)


def _stored_povm(path: Path) -> POVM | None:
    if (record := own_store(path, "effects", "readout", "calibration_shots")) is not None:
        return POVM.from_record(record)
    found = contents(File(path))
    if "effects" not in found:
        return None
    povm = POVM(found["effects"].whole(_MAX_BYTES))
    name = str(found["povm"].whole(_MAX_BYTES)) if "povm" in found else "custom"
    if name == "rotated-tetrahedral" or (name in NAMES and _same(POVM.named(name), povm)):
        povm = POVM(povm.effects, name)
    return povm.with_readout(found["readout"].whole(_MAX_BYTES) if "readout" in found else None)


def _same(one: POVM, other: POVM) -> bool:
    return len(one) == len(other) and np.allclose(one.effects, other.effects, atol=1e-4)


def _confusion(povm: POVM | None) -> np.ndarray:
    return povm.readout.confusion if povm and povm.readout else np.empty(0)
