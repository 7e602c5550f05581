"""Shots as files that other programs read, and that `read_shots` reads back."""

import math
import uuid
from pathlib import Path
from typing import IO, Any

import numpy as np

from ebm_tasks import paging
from ebm_tasks.errors import InputError, StoreError
from ebm_tasks.io.zarr_store import write_record
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots

SUFFIXES = (".csv", ".npy", ".npz", ".zarr")


def check_target(path: Path, povm: POVM, n_shots: float) -> None:
    """Refuse, before any shot is drawn, a file that exists or would lose the POVM."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"The name {path} must end in {', '.join(SUFFIXES)}.")
    if path.exists():
        raise InputError(f"{path} exists already. Choose another name with --out, or delete it.")
    if math.isinf(n_shots) and suffix != ".zarr":
        raise InputError("Only a .zarr store keeps the probabilities of an exact distribution.")
    if suffix in (".csv", ".npy") and povm.name in ("custom", "rotated-tetrahedral"):
        raise InputError(f"Only .npz and .zarr files keep the effects of a {povm.name} POVM.")


def write_shots(path: Path, shots: Shots) -> None:
    check_target(path, shots.povm, shots.n_measured)
    if shots.axes is not None and path.suffix.lower() != ".zarr":
        raise InputError("Only a .zarr store keeps the unitaries that shots were measured after.")
    suffix, draft = path.suffix.lower(), path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if suffix == ".zarr":
            return write_record(path, shots.to_record())
        try:
            with draft.open("wb") as file:
                {".csv": _csv, ".npy": _npy, ".npz": _npz}[suffix](file, shots)
            check_target(path, shots.povm, shots.n_measured)
            draft.rename(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror or error}.") from error


def _npy(file: IO[bytes], shots: Shots) -> None:
    np.lib.format.write_array_header_1_0(
        file, np.lib.format.header_data_from_array_1_0(shots.outcomes)
    )
    file.writelines(paging.contents(shots.outcomes))


def _npz(file: IO[bytes], shots: Shots) -> None:
    povm = shots.povm
    arrays: dict[str, Any] = {"effects": povm.effects, "labels": povm.labels, "povm": povm.name}
    arrays |= {} if shots.groups is None else {"groups": shots.groups}
    arrays |= {} if povm.readout is None else {"readout": povm.readout.confusion}
    np.savez_compressed(file, shots=shots.outcomes, **arrays)


def _csv(file: IO[bytes], shots: Shots) -> None:
    file.write(",".join(f"q{site}" for site in range(shots.n_sites)).encode() + b"\n")
    cells = np.array([f"{label}," for label in shots.povm.labels], dtype="S")
    for rows in paging.blocks(shots.outcomes):
        text = cells[shots.outcomes[rows]].view(np.uint8)
        text[:, -1] = ord("\n")
        file.write(text.tobytes())
