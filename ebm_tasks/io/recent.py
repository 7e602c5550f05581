"""A worker's memory of the records that it read last."""

from dataclasses import dataclass, field
from pathlib import Path

from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.record import Record

_Key = tuple[Path, int, int]
_RECORDS: dict[_Key, Record] = {}
_MOST_RECORDS = 3
"""Those of a spin: the shots, and two shared fits."""


@dataclass(frozen=True)
class Remembering(RunFolder):
    """A run folder for one task. The tasks of a wave mostly read the same, and in the same order.

    Anything else first drops what this task has not read, so no task needs more memory for it.
    """

    _read: set[_Key] = field(default_factory=set)

    def read(self, name: str) -> Record:
        try:
            stamp = (self.path / name / "zarr.json").stat()
        except OSError:
            return super().read(name)
        # A store never changes, but its folder may have been deleted and used for another run.
        self._read.add(key := (self.path / name, stamp.st_ino, stamp.st_mtime_ns))
        if (record := _RECORDS.get(key)) is None:
            for other in _RECORDS.keys() - self._read:
                _RECORDS.pop(other, None)
            record = self.mapped(name)
            if len(_RECORDS) < _MOST_RECORDS:
                _RECORDS[key] = record
        return record.without()
