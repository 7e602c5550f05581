"""Self-contained HTML pages about a run and about a sweep."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from ebm_tasks.record import Record


def render(summary: dict[str, Any], table: "pd.DataFrame", model: "Record") -> str:
    """A run's ``report.html``, from its summary, its ``observables.csv`` and its stored model."""
    # The terminal shares `words`, and must not wait for matplotlib.
    from ebm_tasks.report.run_page import run_page

    return run_page(summary, table, model)
