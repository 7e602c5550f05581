"""A sweep on disk: a run folder for each point, and what is known about those that failed."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ebm_tasks import pipeline, steps
from ebm_tasks.errors import InputError, StoreError, TomographyError
from ebm_tasks.io.workspaces import RunFolder, locked, write_text
from ebm_tasks.io.zarr_store import FORMAT_VERSION, check_version, read_record, write_record
from ebm_tasks.sweeps.plan import Plan, Point, with_folders

MANIFEST = "sweep.json"
TABLE, STORE, REPORT = "sweep.csv", "sweep.zarr", "report.html"
Status = Literal["completed", "failed", "pending"]
_FAILURES, _STATES = ".failures", ".states"


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    plan: Plan
    """The points last asked for, and the finished ones of earlier commands."""

    @staticmethod
    def is_at(path: str | Path) -> bool:
        return (Path(path) / MANIFEST).is_file()

    @classmethod
    def open(cls, path: str | Path) -> "SweepFolder":
        file = Path(path).resolve() / MANIFEST
        try:
            manifest = json.loads(file.read_bytes())
            check_version(manifest.get("format_version"), file)
            points = tuple(Point(**point) for point in manifest["points"])
            return cls(file.parent, Plan(manifest["base"], points))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise StoreError(f"Cannot read {file}: {error}") from error

    @classmethod
    @contextmanager
    def claim(cls, path: str | Path, plan: Plan) -> Iterator["SweepFolder"]:
        """Hold a folder that is new, empty or holds this sweep at any points; refuse any other.

        Points that cannot run, or whose results have gone stale, are marked as failed.
        """
        plan.first_sound()
        path = Path(path).resolve()
        others = (entry for entry in path.glob("*") if not entry.name.startswith("."))
        if not cls.is_at(path) and any(others):
            raise InputError(f"{path} holds other files. Choose a new folder with --out.")
        with locked(path):
            sweep = cls(path, cls.open(path)._widened(plan) if cls.is_at(path) else plan)
            points = [vars(point) for point in sweep.plan.points]
            manifest = {"format_version": FORMAT_VERSION, "base": plan.base, "points": points}
            write_text(path / MANIFEST, json.dumps(manifest, indent=1, default=str))
            shutil.rmtree(path / _FAILURES, ignore_errors=True)
            for point in sweep.plan.points:
                sweep._inspect(point)
            yield sweep

    def _widened(self, plan: Plan) -> Plan:
        first = self.plan.points[0]
        if (swept := sorted(first.parameters)) != sorted(plan.points[0].parameters):
            raise self._another(f"runs over {' and '.join(swept)}")
        if changed := _differences(self.plan, plan):
            raise self._another(f"differs in {', '.join(changed[:4])}")
        former = {point.identity: point for point in self.plan.points}
        points = []
        for point in plan.points:
            parameters = {name: point.parameters[name] for name in first.parameters}
            folder = former.pop(point.identity).folder if point.identity in former else ""
            points.append(replace(point, parameters=parameters, folder=folder))
        kept = [point for point in former.values() if self._is_current(point, plan)]
        return Plan(plan.base, with_folders([*kept, *points]))

    def _another(self, difference: str) -> InputError:
        return InputError(
            f"{self.path} holds another sweep, which {difference}. "
            "Choose a new folder with --out, or delete that one."
        )

    def _is_current(self, point: Point, plan: Plan) -> bool:
        with suppress(TomographyError):
            finished = self.run(point).has(steps.SUMMARY)
            return finished and plan.inputs(point).facts() == self.run(point).inputs
        return False

    def _inspect(self, point: Point) -> None:
        try:
            inputs = self.plan.inputs(point)
            if self.run(point).path.exists():
                with pipeline.opened(self.run(point).path, inputs):
                    pass
        except TomographyError as error:
            self.fail(point, str(error))

    def run(self, point: Point) -> RunFolder:
        """The point's folder, which need not exist yet."""
        return RunFolder(self.path / point.folder)

    @contextmanager
    def opened(self, point: Point) -> Iterator[RunFolder]:
        """Claim the point's folder, with the simulated state if another point has made it."""
        with pipeline.opened(self.run(point).path, self.plan.inputs(point)) as run:
            shared = self._shared_state(run)
            if shared and shared.exists() and not run.has(steps.STATE):
                try:
                    state = read_record(shared)
                except StoreError:
                    shutil.rmtree(shared, ignore_errors=True)  # it will be simulated again
                else:
                    run.write(steps.STATE, state)
            yield run
            self.keep_state(run)

    @staticmethod
    def state_key(run: RunFolder) -> str | None:
        """Equal for runs that simulate the same state for the same POVM; None for a data file."""
        if (state := run.spec.state) is None:
            return None
        text = state.model_dump_json() + run.inputs["digest"]
        return hashlib.sha256(text.encode()).hexdigest()[:20]

    def keep_state(self, run: RunFolder) -> None:
        """Offer the run's simulated state to the points that are opened from now on."""
        shared = self._shared_state(run)
        if shared and not shared.exists() and run.has(steps.STATE):
            write_record(shared, run.read(steps.STATE))

    def _shared_state(self, run: RunFolder) -> Path | None:
        swept = self.plan.points[0].changes
        if all(key.startswith("state.") for key in swept) or not (key := self.state_key(run)):
            return None
        return self.path / _STATES / f"{key}.zarr"

    def fail(self, point: Point, message: str) -> None:
        """The next command on this folder tries the point again."""
        with suppress(OSError):  # writing then fails too, and says why
            (self.path / _FAILURES).mkdir(exist_ok=True)
        write_text(self.path / _FAILURES / point.folder, message)

    def failure(self, point: Point) -> str | None:
        with suppress(FileNotFoundError):
            return (self.path / _FAILURES / point.folder).read_text(encoding="utf-8")
        return None

    def failures(self) -> dict[str, str]:
        """The message of each failed point, by its name."""
        messages = {point.name: self.failure(point) for point in self.plan.points}
        return {name: message for name, message in messages.items() if message is not None}

    def status(self, point: Point) -> Status:
        if self.failure(point) is not None:
            return "failed"
        return "completed" if self.run(point).has(steps.SUMMARY) else "pending"

    def pending(self) -> list[Point]:
        return [point for point in self.plan.points if self.status(point) == "pending"]


def _differences(former: Plan, plan: Plan) -> list[str]:
    """The fixed keys that changed. Writing out a default, or leaving it out, is no change."""
    old, new = former.fixed, plan.fixed
    changed = [key for key in old | new if old.get(key) != new.get(key) and key != "data.path"]
    if not changed:
        return []
    restored = Plan({k: v for k, v in plan.base.items() if k not in new} | old, plan.points)
    for point in plan.points:
        with suppress(InputError):
            return [] if restored.spec(point) == plan.spec(point) else changed
    return changed
