"""Which reader a file needs, told from its first bytes."""

from pathlib import Path

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.io.readers import bundles, containers, counts, effects
from ebm_tasks.io.readers.source import Hints, Source, row_blocks
from ebm_tasks.io.readers.streams import File
from ebm_tasks.shots import Shots

_NOT_READ = {
    b"MATLAB": "MATLAB files are read in Python, with scipy.io.loadmat and Shots.from_unitaries.",
    b"\x80": "pickles are never loaded. Save counts with json.dump, and arrays with numpy.save.",
    b"PAR1": "Parquet files are not read. Save the table as CSV.",
    b"\x28\xb5\x2f\xfd": "Zstandard files are not read. Unpack it, or use gzip, bzip2, xz or zip.",
    b"\xd0\xcf\x11\xe0": "spreadsheets are not read. Save the table as CSV.",
}


def source_of(path: Path, hints: Hints) -> Source:
    if (record := effects.own_store(path)) is not None:
        return _saved(Shots.from_record(record))
    file = File(path)
    if found := containers.contents(file):
        return bundles.read(found, hints)
    if file.start().startswith(b"PK"):
        file = File(path, _member(file.members(), hints.array))
    elif hints.array is not None and not counts.is_json(file, file.start()):
        raise InputError("--array chooses within a file of several arrays, which this is not.")
    start = file.start()
    for signature, advice in _NOT_READ.items():
        if start.startswith(signature):
            raise InputError(advice)
    if start[257:262] == b"ustar":
        raise InputError("tar archives are not read. Unpack it first.")
    if counts.is_json(file, start):
        return counts.read(file, hints)
    from ebm_tasks.io.readers import tables

    return tables.read(file, hints)


def unitaries_in(path: Path) -> list[np.ndarray]:
    """What a file of bases holds, if that is matrices."""
    found = list(containers.contents(File(path)).values())
    matrices = [array for array in found if len(array.shape) == 4]
    return [matrices[0].whole()] if len(matrices) == 1 else []


def _member(names: list[str], asked: str | None) -> str:
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise InputError("spreadsheets are not read. Save the table as CSV.")
    data = [name for name in names if not Path(name).name.lower().startswith(("readme", "licen"))]
    if asked in names or (asked is None and len(data) == 1):
        return asked or data[0]
    raise InputError(f"the archive holds {', '.join(names[:9]) or 'nothing'}. Name one by --array.")


def _saved(shots: Shots) -> Source:
    """One of several stores."""
    if shots.axes is not None or shots.probabilities is not None:
        raise InputError("a store of unitaries or of an exact distribution is read only alone.")
    codes = shots.outcomes.view(np.int8)
    return Source(
        ((codes[rows], None) for rows in row_blocks(*codes.shape)),
        shots.n_sites,
        lambda row, site: f"element [{row}, {site}]",
        ["a store"],
        {"names"},
        groups=shots.groups,
        labels=shots.povm.labels,
    )
