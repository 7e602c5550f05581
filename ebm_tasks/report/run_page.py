"""A run's ``report.html``."""

from typing import Any

import pandas as pd

from ebm_tasks.lattice import Lattice
from ebm_tasks.record import Record
from ebm_tasks.report import training, variation, words
from ebm_tasks.report.correlations import Correlations
from ebm_tasks.report.pages import page

_DIAGNOSTICS = {
    "choice": "Choice of model",
    "check": "Model check",
    "drift": "Drift",
    "sampling": "Sampling",
    "learning": "Learning",
    "state": "Simulated state",
    "error_metric": "The paper's error metric",
    "seconds": "Seconds",
    "versions": "Versions",
}


def run_page(summary: dict[str, Any], table: pd.DataFrame, model: Record) -> str:
    lattice = Lattice.from_record(model)
    correlations = Correlations(table, lattice)
    errors = correlations.accuracy()
    tiles = {
        "Model check": "passed" if summary["check"]["passed"] else "failed",
        "Model's rms error": errors.get("model"),
        "Direct rms error": errors.get("direct"),
        "R-hat": summary["sampling"].get("r_hat"),
        "Effective temperature": summary.get("effective_temperature"),
    }
    return page(
        "run",
        title=words.headline(summary),
        summary=summary,
        warnings=words.warnings(summary),
        tiles={name: value for name, value in tiles.items() if value is not None},
        columns=words.COLUMNS,
        tracked=[words.cells(row) for row in summary.get("tracked") or ()],
        pictures=[
            *correlations.pictures(),
            *variation.total_variation(summary),
            *training.learned_graph(model, lattice),
            *training.learning_curves(model),
        ],
        diagnostics={title: summary[k] for k, title in _DIAGNOSTICS.items() if summary.get(k)},
    )
