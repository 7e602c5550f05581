"""The two places that hold a run's records: a folder, and memory."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock, Timeout

from ebm_tasks.errors import InputError, StoreError
from ebm_tasks.io.zarr_store import FORMAT_VERSION, check_version, read_record, write_record
from ebm_tasks.record import Record
from ebm_tasks.specs import LearnSpec, RunSpec, validate

MANIFEST = "run.json"
_LOCK = ".lock"


@dataclass
class Memory:
    spec: LearnSpec
    records: dict[str, Record] = field(default_factory=dict)

    def has(self, name: str) -> bool:
        return name in self.records

    def read(self, name: str) -> Record:
        return self.records[name]

    def write(self, name: str, record: Record) -> None:
        self.records[name] = record

    def discard(self, prefix: str) -> None:
        self.records = {k: v for k, v in self.records.items() if not k.startswith(prefix)}


@dataclass(frozen=True)
class RunFolder:
    """A run on disk. It pickles as its absolute path, so tasks can carry it."""

    path: Path

    @classmethod
    def open(cls, path: str | Path) -> "RunFolder":
        folder = cls(Path(path).resolve())
        if not folder.has(MANIFEST):
            raise InputError(f"{path} is not a run folder: it has no {MANIFEST}.")
        return folder

    @classmethod
    @contextmanager
    def claim(
        cls, path: str | Path, spec: RunSpec, inputs: dict[str, Any]
    ) -> Iterator["RunFolder"]:
        """Hold a folder that is new, empty or holds this very run; refuse any other.

        `inputs` describes what the spec's files held, so that a changed file is another run.
        """
        folder = cls(Path(path).resolve())
        folder.check_claimable(spec, inputs)
        with locked(folder.path):
            if folder.has(MANIFEST):  # Another command may have come and gone since the check.
                folder._require_same(spec, inputs)
            values = spec.model_dump(mode="json")
            manifest = {"format_version": FORMAT_VERSION, "spec": values, "inputs": inputs}
            folder.write_text(MANIFEST, json.dumps(manifest, indent=2))
            folder.write_text("spec.toml", tomli_w.dumps(spec.model_dump(exclude_none=True)))
            yield folder
            # Not earlier: a killed command's worker might still be writing its draft, and would
            # then publish what was left of it.
            for draft in folder.path.glob(".*.draft"):
                shutil.rmtree(draft, ignore_errors=True) if draft.is_dir() else draft.unlink()

    def check_claimable(self, spec: RunSpec, inputs: dict[str, Any]) -> None:
        if self.has(MANIFEST):
            self._require_same(spec, inputs)
        elif self.path.is_dir():
            names = (entry.name for entry in self.path.iterdir())
            if any(name != _LOCK and not name.endswith(".draft") for name in names):
                raise InputError(f"{self.path} holds other files. Choose a new folder with --out.")

    def _require_same(self, spec: RunSpec, inputs: dict[str, Any]) -> None:
        old, new = _flat(self.spec.model_dump()), _flat(spec.model_dump())
        changed = [key for key in old | new if old.get(key) != new.get(key)]
        # The digest in `inputs` holds what these files did, so they may move.
        changed = [key for key in changed if key not in ("data.path", "data.bases", "track")]
        if set(changed) - {"data.readout"} or self.inputs != inputs:
            cause = ", ".join(changed[:4]) if changed else "the content of an input file"
            raise InputError(
                f"{self.path} holds another run, which differs in {cause}. "
                "Choose a new folder with --out, or delete that one."
            )

    def _manifest(self) -> dict[str, Any]:
        path = self.path / MANIFEST
        try:
            manifest: dict[str, Any] = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise StoreError(f"Cannot read {path}: {error}") from error
        check_version(manifest.get("format_version"), path)
        return manifest

    @property
    def spec(self) -> RunSpec:
        return validate(RunSpec, self._manifest()["spec"])

    @property
    def inputs(self) -> dict[str, Any]:
        return dict(self._manifest()["inputs"])

    @property
    def shape(self) -> tuple[int, int]:
        """Of its outcomes, which need not have been measured yet."""
        return self.inputs["n_rows"], self.inputs["n_sites"]

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def read(self, name: str) -> Record:
        return read_record(self.path / name)

    def mapped(self, name: str) -> Record:
        """As `read`, for a run in progress: its processes share one unpacked copy of many shots."""
        return read_record(self.path / name, scratch=self.path)

    def write(self, name: str, record: Record) -> None:
        write_record(self.path / name, record)

    def write_text(self, name: str, text: str) -> None:
        write_text(self.path / name, text)

    def discard(self, prefix: str) -> None:
        shutil.rmtree(self.path / prefix, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Create the folder and keep other commands out. The lock ends with its process."""
    lock = FileLock(folder / _LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise StoreError(f"Another command is working in {folder}.") from None
    except OSError as error:
        raise StoreError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    """Replace a file in one step, so that no reader sees half of it."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")
    try:
        draft.write_text(text, encoding="utf-8", newline="")
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from error


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= _flat(value, f"{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
