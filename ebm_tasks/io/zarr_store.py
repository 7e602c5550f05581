"""Records as Zarr groups: versioned, checksummed, and written whole or not at all.

Zarr is imported on first use, as a run in memory never needs it.
"""

import json
import shutil
import uuid
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks import paging
from ebm_tasks.errors import StoreError
from ebm_tasks.io.unpacking import checksum, slabs, unpacked
from ebm_tasks.record import Record

FORMAT_VERSION = 1
SHARD_BYTES = 2**20


def write_record(path: Path, record: Record, replace: bool = False) -> None:
    """Create the group at `path`. Unless told to `replace` it, a copy already there stands."""
    import zarr
    from zarr.codecs import BloscCodec, Crc32cCodec

    codecs = BloscCodec(cname="zstd", clevel=1, shuffle="bitshuffle"), Crc32cCodec()
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    checksums = {name: checksum(array) for name, array in record.arrays.items()}
    try:
        attrs = record.attrs | {"format_version": FORMAT_VERSION, "checksums": checksums}
        attrs["description_checksum"] = _description_checksum(record)
        group = zarr.create_group(draft, attributes=attrs)
        for name, array in record.arrays.items():
            rows = SHARD_BYTES * len(array) // max(array.nbytes, 1)
            stored = group.create_array(
                name,
                shape=array.shape,
                dtype=array.dtype,
                chunks=tuple(max(size, 1) for size in (min(rows, len(array)), *array.shape[1:])),
                compressors=codecs,
                fill_value=_never_valid(array.dtype),
                dimension_names=record.axes[name],
                config={"write_empty_chunks": True},
            )
            for part in slabs(stored):
                stored[part] = array[part]
                paging.release(array)
        if replace:
            shutil.rmtree(path, ignore_errors=True)
        draft.rename(path)
    except OSError as error:
        if replace or not (path / "zarr.json").exists():
            raise StoreError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_record(path: Path, only: Collection[str] = (), scratch: Path | None = None) -> Record:
    """The whole record or, for a quick look, `only` those of these arrays that it has.

    Many shots are mapped from a file in `scratch`, if that is given.
    """
    import zarr

    if not (path / "zarr.json").is_file():
        raise StoreError(f"{path} is missing, or is not a Zarr store.")
    try:
        group = zarr.open_group(path, mode="r", zarr_format=3, use_consolidated=False)
        attrs: dict[str, Any] = group.attrs.asdict()
    except (OSError, ValueError, TypeError) as error:
        raise StoreError(f"{path} is damaged: {error}") from error
    check_version(attrs.pop("format_version", None), path)
    checksums, described = attrs.pop("checksums", {}), attrs.pop("description_checksum", None)
    record = Record(attrs)
    for name, expected in checksums.items():
        if only and name not in only:
            continue
        try:
            stored: Any = group[name]
            axes = " ".join(stored.metadata.dimension_names)
        except (OSError, ValueError, TypeError, KeyError, RuntimeError) as error:
            raise StoreError(f"{path / name} is damaged: a file in it cannot be read.") from error
        record.add(name, axes, unpacked(stored, path / name, expected, scratch))
    if not only and _description_checksum(record) != described:
        raise StoreError(f"{path} is damaged: a zarr.json in it has changed.")
    return record


def check_version(version: object, path: Path) -> None:
    if version is None:
        raise StoreError(f"{path} was not written by ebm-tomography.")
    if version != FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade ebm-tomography."
        )


def _description_checksum(record: Record) -> int:
    """Of what the arrays' checksums leave out: attributes, and the arrays' axes and types."""
    arrays = {name: (record.axes[name], a.shape, a.dtype.name) for name, a in record.arrays.items()}
    as_stored = json.loads(json.dumps([record.attrs, arrays]))
    return zlib.crc32(json.dumps(as_stored, sort_keys=True).encode())


def _never_valid(dtype: np.dtype) -> Any:
    """What other readers, such as xarray, see in place of a missing shard."""
    return np.iinfo(dtype).max if dtype.kind in "iu" else np.nan
