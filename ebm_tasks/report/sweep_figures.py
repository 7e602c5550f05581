"""A sweep's figures: curves along one parameter, and heat maps over two."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from ebm_tasks.report import words
from ebm_tasks.report.canvas import (
    COLOURS,
    FAINT,
    Picture,
    colour_bar,
    label,
    legend,
    logarithmic,
    panels,
)

ERRORS = {
    "error_metric": "Error metric",
    "error_metric_model": "Error of the model alone",
    "error_metric_one_site_model": "One-site error of the model alone",
    "total_variation": "Total variation of the draws",
}
_MOST_LABELS = 10
_MOST_CURVES = 40
_MOST_PANELS = 4


def families(table: pd.DataFrame, parameters: list[str], tracked: list[str]) -> list[Picture]:
    """What each family says by itself, since the guarded answer would hide a poor model."""
    varied = [name for name in parameters if table[name].nunique() > 1 and name != "seed"]
    shown = [name for name in tracked if np.isfinite(table[f"{name}_model"]).any()][:_MOST_PANELS]
    if "family" not in varied or len(varied) != 2 or not shown:
        return []
    (along,) = set(varied) - {"family"}
    # The families of one point share its shots.
    points = table.drop_duplicates([along, "seed"] if "seed" in parameters else [along])
    curves = [("shots", "direct", points)]
    curves += [(family, "model", rows) for family, rows in table.groupby("family", sort=False)]
    figure, grid = panels(2, len(shown), (2.5, 2.2), gap=0.75)
    for (upper, lower), name in zip(grid.T, shown, strict=True):
        x = _places(upper, table, along)
        _places(lower, table, along)
        is_known = table[f"{name}_exact"].notna().all()
        truth = table[f"{name}_exact" if is_known else f"{name}_direct"]
        if is_known:
            upper.plot(truth.groupby(x).mean(), color=COLOURS["exact"], lw=1, label="exact")
        lower.axhline(0, color=COLOURS["exact"], lw=1)
        # Side by side, so that their error bars do not hide each other.
        shifts = np.linspace(-0.25, 0.25, len(curves)) * np.ptp(x) / x.nunique()
        for index, (key, column, rows) in enumerate(curves):
            values, errors = rows[f"{name}_{column}"], rows[f"{name}_{column}_error"]
            style: dict[str, Any] = {"fmt": "xos^Dv"[index % 6], "mfc": "none", "ms": 5, "lw": 0.8}
            style["color"] = f"C{index - 1}" if index else COLOURS["exact"]
            misses = values - truth[rows.index]
            upper.errorbar(x[rows.index], values, errors, label=key, **style)
            lower.errorbar(x[rows.index] + shifts[index], misses, errors, **style)
        label(upper, name[-30:], along)
        label(lower, f"minus {'exact' if is_known else 'the shots'}", along)
    legend(grid[0, 0], loc="best")
    caption = "Each model's own estimate, beside that of the measured or Monte Carlo shots."
    return [Picture.of(figure, "The families side by side", caption)]


def picture(table: pd.DataFrame, parameters: list[str], column: str, title: str) -> Picture:
    # Seeds repeat a point, so they lie along an axis only if nothing else varies.
    varied = [name for name in parameters if table[name].nunique() > 1] or parameters[:1]
    along, *others = sorted(varied, key=lambda n: (n == "seed", -table[n].nunique(), n != "shots"))
    caption = _caption(table, column)
    is_on_grid = others and 2 * len(table) >= table[along].nunique() * table[others[0]].nunique()
    if is_on_grid:
        figure, ((curves, heat),) = panels(1, 2, (4.0, 2.9), gap=1.4, right=0.85)
        _curves(curves, table, along, others, column)
        _heat_map(heat, table, along, others[0], column)
        if others[1:]:
            caption += f" The map averages over {' and '.join(others[1:])}."
    else:
        figure, ((curves,),) = panels(1, 1, (6.5, 2.9), right=0.85)
        _curves(curves, table, along, [], column)
    if column in ERRORS and (table[column].dropna() > 0).all():
        logarithmic(curves)
    return Picture.of(figure, title, caption)


def _caption(table: pd.DataFrame, column: str) -> str:
    if column == "total_variation":
        return "Lines are what as many draws from the exact distribution would leave."
    caption = "Dots are estimates with their standard errors." if f"{column}_error" in table else ""
    if f"{column}_exact" in table and table[f"{column}_exact"].notna().any():
        caption += " Lines and dashes are exact."
    return caption


def _levels(values: pd.Series) -> list[Any]:
    return sorted(values.unique()) if values.dtype.kind in "if" else list(values.unique())


def _name_ticks(axis: Any, levels: list[Any]) -> None:
    """Label evenly spaced places, the last among them, since it may be infinity."""
    names = [f"{level:g}" if isinstance(level, float) else str(level)[-16:] for level in levels]
    room = max(2, 45 // (2 + max(map(len, names))))
    places = np.arange(len(levels))[::-1][:: math.ceil(len(levels) / room)]
    axis.set_ticks(places, [names[place] for place in places], parse_math=False)


def _places(axes: Axes, table: pd.DataFrame, along: str) -> pd.Series:
    """Each row's place on the horizontal axis, which is set up to suit."""
    levels = _levels(table[along])
    if table[along].dtype.kind in "if" and np.isfinite(table[along]).all():
        x = table[along]
        if levels[0] > 0 and levels[-1] / levels[0] >= 50 and np.median(levels) < levels[-1] / 4:
            axes.set_xscale("log")
    else:
        x = table[along].map(levels.index)
        _name_ticks(axes.xaxis, levels)
    return x


def _curves(axes: Axes, table: pd.DataFrame, along: str, others: list[str], column: str) -> None:
    x = _places(axes, table, along)
    groups = list(table.groupby(others, sort=False)) if others else [((), table)]
    groups = groups[:: math.ceil(len(groups) / _MOST_CURVES)]
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(groups)))
    for index, (key, group) in enumerate(groups):
        group = group.loc[x[group.index].sort_values().index]
        colour = shades[index] if others else COLOURS["model"]
        name = " ".join(f"{k}={words.shown(v)}"[:24] for k, v in zip(others, key, strict=True))
        if index % math.ceil(len(groups) / _MOST_LABELS):
            name = ""
        exact = group.get(f"{column}_exact", group.get(f"{column}_floor"))
        error = group.get(f"{column}_error")
        known = exact is not None and exact.notna().any()
        if known:
            axes.plot(x[group.index], exact, "_-", color=colour, lw=1, ms=9)
        dots: dict[str, Any] = {"fmt": "o" if known else "o:", "color": colour, "ms": 4, "lw": 1}
        axes.errorbar(x[group.index], group[column], error, label=name, **dots)
    label(axes, x=along, y=column[-40:])
    if others:
        legend(axes, loc="best", ncols=2 if len(groups) > 5 else 1)


def _heat_map(axes: Axes, table: pd.DataFrame, along: str, across: str, column: str) -> None:
    columns, rows = _levels(table[along]), _levels(table[across])
    grid = table.pivot_table(column, across, along).reindex(index=rows, columns=columns)
    image = axes.imshow(grid, "magma", origin="lower", aspect="auto", interpolation="nearest")
    axes.set_facecolor(FAINT)
    colour_bar(axes, image)
    _name_ticks(axes.xaxis, columns)
    _name_ticks(axes.yaxis, rows)
    label(axes, x=along, y=across)
