"""The points of a sweep, and the spec of each."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from ebm_tasks.errors import InputError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io import spec_files
from ebm_tasks.io.spec_files import Values
from ebm_tasks.specs import RunSpec
from ebm_tasks.sweeps import axes

_RESERVED = {
    *("status", "run", "message", "point", "n_sites", "check_passed"),
    *("error_metric", "effective_temperature", "total_variation"),
    *("observable", "value", "error", "model", "direct", "exact"),
}
"""Columns of the results, which no parameter may be named."""


@dataclass(frozen=True)
class Point:
    parameters: dict[str, axes.Parameter]
    """By their short names, such as ``g``."""
    changes: Values
    """What it sets in the spec, as ``--set`` would."""
    folder: str = ""

    @property
    def name(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.parameters.items())

    @property
    def identity(self) -> str:
        return repr(sorted(self.parameters.items()))


@dataclass(frozen=True)
class Plan:
    base: Values
    """What all points have in common."""
    points: tuple[Point, ...]

    @classmethod
    def of(cls, base: Values, over: Sequence[str] = (), files: Path | None = None) -> "Plan":
        """Every combination of the rows of `files` and the values of each ``KEY=VALUES``.

        The spec's own ``over`` gives the keys that these leave alone.
        """
        given = [axes.file_table(files)] if files else []
        given += map(axes.over, over)
        given_keys = {key for axis in given for key in axis[0].changes}
        listed = base.get("over") or []
        own = [axes.over(str(text)) for text in (listed if isinstance(listed, list) else [listed])]
        grid = [axis for axis in own if given_keys.isdisjoint(axis[0].changes)] + given
        base = {key: value for key, value in base.items() if key != "over"}
        if not grid:
            raise InputError("Say what to sweep, as in --over state.g=0.5,1,2 or --files TABLE.")
        axes.check_count(math.prod(map(len, grid)))
        swept = [key for axis in grid for key in axis[0].changes]
        if twice := [key for key, count in Counter(swept).items() if count > 1]:
            raise InputError(f"{twice[0]} is swept twice. Give all its values at once.")
        names = _short_names([key for axis in grid for key in axis[0].parameters], swept, base)
        points = (
            Point(
                {names[key]: value for step in steps for key, value in step.parameters.items()},
                {key: value for step in steps for key, value in step.changes.items()},
            )
            for steps in product(*grid)
        )
        return cls(base, with_folders(list(points)))

    def spec(self, point: Point) -> RunSpec:
        return spec_files.build(spec_files.changed(self.base, point.changes))

    def inputs(self, point: Point) -> Inputs:
        """Raises InputError if the point cannot be run."""
        inputs = Inputs.read(self.spec(point))
        inputs.check_learnable()
        return inputs

    def first_sound(self) -> Inputs:
        """A bad point fails alone, but what is wrong with every point is refused here."""
        faults = []
        for point in self.points:
            try:
                return self.inputs(point)
            except InputError as error:
                faults.append(f"No point can run. At {point.name}: {error}")
        raise InputError(faults[0])

    @property
    def fixed(self) -> Values:
        """What decides the results of all points: the base without what is swept or tracked."""
        free = {"track", *self.points[0].changes}
        return {key: value for key, value in self.base.items() if key not in free}


def with_folders(points: Sequence[Point]) -> tuple[Point, ...]:
    """Give each point that has no folder a safe name, distinct even where case is ignored."""
    taken = {point.folder.lower() for point in points}
    named = []
    for point in points:
        if not point.folder:
            pairs = (f"{key}={value}" for key, value in point.parameters.items())
            stem = "_".join(re.sub(r"[^\w.=+-]+", "-", pair, flags=re.ASCII) for pair in pairs)
            folder = stem = re.sub(r"^[^a-zA-Z]", "_", stem)[:120].rstrip(".")
            copy = 1
            while folder.lower() in taken:
                copy += 1
                folder = f"{stem}_{copy}"
            taken.add(folder.lower())
            point = replace(point, folder=folder)
        named.append(point)
    return tuple(named)


def _short_names(keys: list[str], swept: list[str], base: Values) -> dict[str, str]:
    short = {key: key.split(".")[-1] if key in swept else key for key in keys}
    uses = Counter(short.values())
    names = {key: name if uses[name] == 1 else key for key, name in short.items()}
    tracked = base.get("track")
    taken = _RESERVED | set(map(str, tracked if isinstance(tracked, list) else ()))
    if clashes := [key for key in keys if names[key] in taken or keys.count(key) > 1]:
        raise InputError(f"The results have a column {clashes[0]} already. Rename the table's.")
    return names
