"""Made-up shots, and ways to save them."""

import bz2
import gzip
import lzma
import zipfile

import h5py
import numpy as np
import zarr

TOKENS, LETTERS = np.array(["Z+", "Z-", "X+", "X-", "Y+", "Y-"]), np.array(list("ZXY"))
BITS = [[0, 0, 1]] * 3 + [[0, 1, 1]] * 2 + [[1, 1, 0]]


def pauli_shots(sites, seed=0, n_settings=5, each=24):
    rng = np.random.default_rng(seed)
    bases = rng.integers(3, size=(n_settings, sites)).repeat(each, axis=0)
    return 2 * bases + rng.integers(2, size=bases.shape)


def strings(table, order="left"):
    return ["".join(map(str, row if order == "left" else row[::-1])) for row in table]


def same_rows(shots, table):
    return sorted(shots.outcomes.tolist()) == sorted(table.tolist())


def save(path, content, packing=""):
    content = content.encode()
    if packing == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("run/shots.txt", content)
            archive.writestr("__MACOSX/run/._shots.txt", b"\0")
    else:
        packer = {"gz": gzip, "bz2": bz2, "xz": lzma}.get(packing)
        path.write_bytes(packer.compress(content) if packer else content)
    return path


def save_arrays(path, container, arrays):
    if container == "npz":
        with path.open("wb") as file:
            np.savez_compressed(file, **arrays)
    elif container == "hdf5":
        with h5py.File(path, "w") as file:
            for name, a in arrays.items():
                file[f"run/{name}"] = a.astype("S") if a.dtype.kind == "U" else a
    else:
        group = zarr.open_group(path, zarr_format=2)
        for name, array in arrays.items():
            group.create_array(name, data=array)
    return path
