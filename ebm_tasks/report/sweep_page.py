"""A sweep's ``report.html``."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ebm_tasks.report import words
from ebm_tasks.report.pages import page
from ebm_tasks.report.sweep_figures import ERRORS, families, picture

_MEASURES = {"effective_temperature": "Effective temperature"} | ERRORS


def sweep_page(
    table: pd.DataFrame, parameters: list[str], tracked: list[str], fixed: Mapping[str, Any]
) -> str:
    """`table` is ``sweep.csv``, and `fixed` what its points have in common."""
    done = table[table["status"] == "completed"]
    quantities = {name: name for name in tracked} | _MEASURES
    failed_checks = int((done["check_passed"] == 0).sum())
    counts = table["status"].value_counts()
    warnings = []
    if "failed" in counts:
        warnings.append(f"{counts['failed']} of the points failed.")
    if failed_checks:
        warnings.append(f"The model check failed at {failed_checks} of the points.")
    pictures = families(done, parameters, tracked)
    for column, title in quantities.items():
        if np.isfinite(done[column]).any():
            pictures.append(picture(done, parameters, column, title))
    return page(
        "sweep",
        title=f"Sweep over {' and '.join(parameters)}",
        fixed=fixed,
        warnings=warnings,
        tiles={"Points": len(table)} | {str(k).capitalize(): int(n) for k, n in counts.items()},
        pictures=pictures,
        parameters=parameters,
        tracked=tracked,
        rows=table.astype(object).where(table.notna(), None).to_dict("records"),
        estimate=words.estimate,
    )
