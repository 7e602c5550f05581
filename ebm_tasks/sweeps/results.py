"""A sweep's table, its Zarr store and its report. Only each point's summary is ever read."""

import csv
import io
import json
import math
import shutil
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ebm_tasks import steps
from ebm_tasks.errors import StoreError
from ebm_tasks.io.workspaces import RunFolder, write_text
from ebm_tasks.io.zarr_store import FORMAT_VERSION
from ebm_tasks.sweeps.folder import REPORT, STORE, TABLE, SweepFolder
from ebm_tasks.sweeps.plan import Point

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
_SUFFIXES = {"value": "", "error": "_error"} | {
    key: f"_{key}" for key in ("model", "model_error", "direct", "direct_error", "exact")
}
_IF_NONE_TRACKED = ("X0", "Z0", "X0 X1", "Z0 Z1")
_MOST_CELLS = 10**7


def read_summary(run: RunFolder) -> dict[str, Any]:
    try:
        return dict(json.loads((run.path / steps.SUMMARY).read_bytes()))
    except (OSError, ValueError) as error:
        raise StoreError(f"Cannot read {run.path / steps.SUMMARY}: {error}") from error


def tracked(sweep: SweepFolder) -> list[str]:
    return [str(name).strip() for name in sweep.plan.base.get("track") or _IF_NONE_TRACKED]


def highlights(run: RunFolder, summary: Mapping[str, Any]) -> dict[str, Row]:
    """What a finished run tracks, or else a few rows of its ``observables.csv``."""
    if summary.get("tracked"):
        return dict(zip(run.spec.track, summary["tracked"], strict=True))
    try:
        with (run.path / "observables.csv").open(encoding="utf-8-sig", newline="") as file:
            first = islice(csv.DictReader(file), 3 * summary["n_sites"] + 9)
            found = {row["observable"]: row for row in first}
    except OSError as error:
        raise StoreError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return {
        name: row | {key: float(row[key]) if row[key] else None for key in _SUFFIXES}
        for name, row in found.items()
        if name in _IF_NONE_TRACKED
    }


def rows(sweep: SweepFolder) -> list[Row]:
    """Those of ``sweep.csv``."""
    return [_row(sweep, point) for point in in_order(sweep.plan.points)]


def in_order(points: Sequence[Point]) -> list[Point]:
    """Parameters that are numbers ascend; others keep the order in which they were given."""
    numeric = [k for k in points[0].parameters if all(_is_number(p.parameters[k]) for p in points)]
    first_seen: dict[tuple[str, Any], int] = {}
    for point in points:
        for pair in point.parameters.items():
            first_seen.setdefault(pair, len(first_seen))

    def place(point: Point) -> list[Any]:
        return [v if k in numeric else first_seen[k, v] for k, v in point.parameters.items()]

    return sorted(points, key=place)


def _row(sweep: SweepFolder, point: Point) -> Row:
    status = sweep.status(point)
    summary = read_summary(sweep.run(point)) if status == "completed" else {}
    metric = summary.get("error_metric") or {}
    variation = summary.get("total_variation") or {}
    row: Row = point.parameters | {
        "status": status,
        "run": point.folder,
        "n_sites": summary.get("n_sites"),
        "check_passed": summary.get("check", {}).get("passed"),
        "effective_temperature": summary.get("effective_temperature"),
        "error_metric": metric.get("value"),
        "error_metric_model": metric.get("model"),
        "error_metric_direct": metric.get("direct"),
        "error_metric_one_site_model": (summary.get("error_metric_one_site") or {}).get("model"),
        "total_variation": variation.get("distance"),
        "total_variation_floor": variation.get("floor"),
    }
    estimates = highlights(sweep.run(point), summary) if summary else {}
    for name in tracked(sweep):
        estimate = estimates.get(name, {})
        row |= {name + suffix: estimate.get(key) for key, suffix in _SUFFIXES.items()}
    return row | {"message": sweep.failure(point)}


def write_results(sweep: SweepFolder) -> list[Row]:
    """Write ``sweep.csv``, ``sweep.zarr`` and ``report.html`` as the points now stand."""
    import pandas as pd

    from ebm_tasks.report.sweep_page import sweep_page

    table = rows(sweep)
    write_text(sweep.path / TABLE, as_csv(table))
    frame, names = pd.DataFrame(table), list(sweep.plan.points[0].parameters)
    results = frame.columns.drop([*names, "status", "run", "message"])
    frame[results] = frame[results].astype(float)
    for name in names:
        if not all(_is_number(row[name]) for row in table):
            frame[name] = [str(row[name]) for row in table]
    _write_store(sweep.path / STORE, frame.drop(columns="message"), names)
    write_text(sweep.path / REPORT, sweep_page(frame, names, tracked(sweep), sweep.plan.fixed))
    return table


def as_csv(table: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    lines = [list(table[0]), *(row.values() for row in table)]
    csv.writer(text).writerows(map(_inert, line) for line in lines)
    return text.getvalue()


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _write_store(path: Path, frame: "pd.DataFrame", names: list[str]) -> None:
    def stored(name: str) -> str:
        return name.replace("/", "_")

    frame, names = frame.rename(columns=stored), [stored(name) for name in names]
    if math.prod(frame[names].nunique()) * frame.shape[1] <= _MOST_CELLS:
        data = frame.set_index(names).to_xarray()
        texts = frame[names].select_dtypes(exclude="number")
        data = data.reindex({name: list(texts[name].unique()) for name in texts})  # as given
    else:  # the parameters of a table of files need not lie on a grid
        data = frame.rename_axis("point").to_xarray().set_coords(names)
    for name in ("status", "run"):
        data[name] = data[name].astype(object).fillna("")
    for name in names:
        if data[name].dtype.kind not in "if":
            data[name] = data[name].dims, data[name].to_numpy().astype(object)
    data.attrs["format_version"] = FORMAT_VERSION
    try:
        with tempfile.TemporaryDirectory(".draft", ".", path.parent) as draft:
            with warnings.catch_warnings():
                # xarray expects consolidated metadata, of which Zarr 3 warns.
                warnings.filterwarnings("ignore", "Consolidated metadata")
                data.to_zarr(Path(draft, STORE))
            shutil.rmtree(path, ignore_errors=True)
            Path(draft, STORE).rename(path)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror or error}.") from error
