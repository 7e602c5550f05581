"""The files of a run folder that people read."""

import json
import math
import platform
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from ebm_tasks import report, steps, tracking
from ebm_tasks.energies import couplings
from ebm_tasks.estimators import metrics, variation
from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.io.zarr_store import FORMAT_VERSION
from ebm_tasks.results import Results

if TYPE_CHECKING:
    import pandas as pd

_PACKAGES = ("ebm-tomography", "numpy", "scipy", "numba", "torch", "quimb", "zarr", "prefect")


def write_outputs(folder: RunFolder, seconds: dict[str, float]) -> None:
    """The summary comes last, as it marks the run as finished."""
    results = Results(folder)
    model, table = results.fitted.record, results.table()
    seconds = tracking.former_seconds(folder.path) | seconds
    summary = _summary(folder, results, table) | {"seconds": seconds}
    folder.write_text("observables.csv", table.dropna(subset="direct").to_csv(index=False))
    if "term_sites" in model.arrays:
        folder.write_text("couplings.csv", couplings.table(model).to_csv(index=False))
    folder.write_text("report.html", report.render(summary, table, model))
    folder.write_text(steps.SUMMARY, json.dumps(summary, indent=2))


def _summary(folder: RunFolder, results: Results, table: "pd.DataFrame") -> dict[str, Any]:
    spec, shots, state = folder.spec, results.shots, results.state
    temperature = metrics.effective_temperature(results.fitted.model, shots)
    misses = {name: table[name] - table["exact"] for name in ("value", "model", "direct")}
    errors = {
        name: metrics.paper_errors(results.pairs, miss.to_numpy())
        for name, miss in misses.items()
        if miss.notna().all()
    }
    return {
        "format_version": FORMAT_VERSION,
        "family": results.fitted.spec.family,
        "objective": getattr(results.fitted.spec, "objective", "likelihood"),
        "n_sites": shots.n_sites,
        "n_shots": len(shots) if math.isfinite(shots.n_measured) else None,
        "povm": shots.povm.name,
        "lattice": repr(shots.lattice),
        "origin": shots.origin,
        "state": state.diagnostics if state else None,
        **results.diagnostics(),
        "effective_temperature": temperature if math.isfinite(temperature) else None,
        "error_metric": {name: sizes[-1] for name, sizes in errors.items()} or None,
        "error_metric_one_site": {name: sizes[0] for name, sizes in errors.items()} or None,
        "total_variation": variation.of_draws(results.answers.draws, state) if state else None,
        "tracked": [results.row(name) for name in spec.track],
        "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
    }
