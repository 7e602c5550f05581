"""A run's summary in words, for its page and for the terminal."""

import math
from collections.abc import Mapping
from typing import Any

from ebm_tasks.estimate import Estimate

COLUMNS = ("observable", "value", "model", "direct", "exact")
NOT_CONVERGED = "The fit did not converge. Raise model.iterations."


def shown(value: Any) -> str:
    """
    >>> [shown(x) for x in (None, True, 100000, 0.123456, ["ZZ", "XX"])]
    ['', 'yes', '100,000', '0.1235', 'ZZ, XX']
    """
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float() if math.isnan(value):
            return ""
        case float():
            return f"{value:z,.0f}" if abs(value) >= 1e4 else f"{value:z.4g}"
        case list() | tuple():
            return ", ".join(map(shown, value))
        case Mapping():
            return ", ".join(f"{key} {shown(item)}" for key, item in value.items())
    return str(value)


def estimate(value: float | None, error: float | None) -> str:
    if value is None or error is None or math.isnan(value + error):
        return shown(value)
    return repr(Estimate(value, error))


def cells(row: Mapping[str, Any]) -> list[str]:
    """A row like those of ``observables.csv``, under `COLUMNS`."""
    pairs = [("value", "error"), ("model", "model_error"), ("direct", "direct_error")]
    estimates = [estimate(row.get(value), row.get(error)) for value, error in pairs]
    exact = row.get("exact")
    return [row["observable"], *estimates, f"{exact:z.4f}" if shown(exact) else ""]


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def headline(summary: Mapping[str, Any]) -> str:
    sites = _counted(summary["n_sites"], "qubit")
    shots = shown(summary["n_shots"]) or "infinitely many"
    return f"{sites}, {shots} {summary['povm']} shots, {summary['family']} model"


def warnings(summary: Mapping[str, Any]) -> list[str]:
    """What a reader must know before trusting the model."""
    check = summary["check"]
    found = []
    if not check["passed"]:
        kinds = f" on {shown(check['failed_kinds'])}" if check.get("failed_kinds") else ""
        found.append(f"The model disagrees with the shots{kinds}.")
    if summary.get("learning", {}).get("converged") is False:
        found.append(NOT_CONVERGED)
    if summary["sampling"].get("mixed") is False:
        found.append(f"The Gibbs chains did not mix (R-hat {shown(summary['sampling']['r_hat'])}).")
    if found and (count := check.get("from_direct")):
        rows = _counted(count, "observable")
        found.append(f"For {rows}, value rests mainly on the direct estimate.")
    if (drift := summary.get("drift")) and drift["detected"]:
        found.append(
            f"The shots drift: {drift['observable']} differs between the first and the second half "
            f"by {shown(drift['change'])}. Estimates are averages over the whole run."
        )
    return found
