"""Figures of the one- and two-site observables: model, direct and exact side by side."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import LETTERS, PairTable
from ebm_tasks.report.canvas import (
    COLOURS,
    FAINT,
    Picture,
    colour_bar,
    label,
    largest,
    legend,
    panels,
    whole_numbers,
)


class Correlations:
    """The columns of ``observables.csv`` as matrices of moments."""

    def __init__(self, table: pd.DataFrame, lattice: Lattice) -> None:
        """`table` has every row of its `PairTable`, with NaN where the shots say nothing."""
        self.lattice = lattice
        first_names = set(table["observable"].iloc[:3])
        visible = [axis for axis, letter in enumerate(LETTERS) if f"{letter}0" in first_names]
        self.rows = PairTable(lattice.n_sites, visible)
        numbers = table.drop(columns="observable").astype(float)
        self.columns = {name: column.to_numpy() for name, column in numbers.items()}
        self.sources = [s for s in COLOURS if np.isfinite(self.columns[s]).any()]
        self._moments = {
            name: self._matrix(self.columns[name]) for name in (*self.sources, "direct_error")
        }
        # A design may never measure an axis, or never at two sites in one setting.
        self.axes = [a for a in visible if np.isfinite(self.singles("direct", a)).any()]
        self.paired_axes = [a for a in self.axes if np.isfinite(self.pairs("direct", a)).any()]

    def _matrix(self, values: np.ndarray) -> np.ndarray:
        moments = np.full((self.rows.identity + 1,) * 2, np.nan)
        moments[self.rows.first, self.rows.second] = values
        moments[self.rows.second, self.rows.first] = values
        return moments

    def singles(self, source: str, axis: int) -> np.ndarray:
        return self._moments[source][-1, axis:-1:3]

    def pairs(self, source: str, axis: int) -> np.ndarray:
        """(site, site), NaN on the diagonal."""
        return self._moments[source][axis:-1:3, axis:-1:3]

    def connected(self, source: str, axis: int) -> np.ndarray:
        means = self.singles(source, axis)
        return self.pairs(source, axis) - np.outer(means, means)

    def pictures(self) -> list[Picture]:
        pictures = [self._agreement()]
        if self.axes:
            pictures.append(self._profiles())
        if self.paired_axes:
            pictures.append(self._maps())
        return pictures

    def _profiles(self) -> Picture:
        n_rows = 2 if self.paired_axes else 1
        if len(self.axes) == 1:
            figure, grid = panels(1, n_rows, (4.2, 2.4))
        else:
            figure, grid = panels(n_rows, len(self.axes), (2.8, 1.9))
        for column, axis in zip(grid.reshape(n_rows, -1).T, self.axes, strict=True):
            self._by_site(column[0], axis)
            if axis in self.paired_axes:
                self._by_distance(column[1], axis)
            elif self.paired_axes:
                column[1].remove()
        legend(grid[0, 0], loc="best")
        caption = (
            "Each site's mean, with the direct estimate's error, and two-site correlations "
            "averaged over the measured pairs that are equally far apart."
        )
        return Picture.of(figure, "Profiles", caption)

    def _by_site(self, axes: Axes, axis: int) -> None:
        sites = np.arange(self.lattice.n_sites)
        for source in self.sources:
            _curve(axes, sites, self.singles(source, axis), source)
        values, errors = self.singles("direct", axis), self.singles("direct_error", axis)
        axes.vlines(sites, values - errors, values + errors, COLOURS["direct"], lw=0.8)
        label(axes, f"⟨{LETTERS[axis]}⟩", "site")

    def _by_distance(self, axes: Axes, axis: int) -> None:
        sites = np.arange(self.lattice.n_sites)
        if self.lattice.kind == "complete":
            apart, unit = np.abs(sites - sites[:, None]), "difference of the site numbers"
        else:
            apart, unit = self.lattice.distances, "distance in bonds"
        is_joined = (apart > 0) & (apart < len(sites))
        for source in self.sources:
            means = pd.Series(self.pairs(source, axis)[is_joined]).groupby(apart[is_joined]).mean()
            _curve(axes, means.index.to_numpy(), means.to_numpy(), source)
        label(axes, f"⟨{LETTERS[axis] * 2}⟩", unit)

    def _maps(self) -> Picture:
        shape = len(self.paired_axes), len(self.sources)
        figure, grid = panels(*shape, (2.4, 2.4), gap=0.6, right=0.85)
        ends = [0, self.lattice.n_sites - 1]
        for row, axis in zip(grid, self.paired_axes, strict=True):
            maps = np.array([self.connected(source, axis) for source in self.sources])
            scale = largest(maps)
            for axes, source, connected in zip(row, self.sources, maps, strict=True):
                image = axes.imshow(connected, "RdBu_r", vmin=-scale, vmax=scale)
                image.set_interpolation("nearest")
                axes.set(facecolor=FAINT, xticks=ends, yticks=ends)
                axes.spines[:].set_visible(False)
                label(axes, f"{LETTERS[axis] * 2}, {source}")
            colour_bar(row[-1], image)
        caption = (
            "⟨AB⟩ \N{MINUS SIGN} ⟨A⟩⟨B⟩ for every pair of sites, and grey where there is no value. "
            "Each row has one colour scale."
        )
        return Picture.of(figure, "Connected correlations", caption)

    def _agreement(self) -> Picture:
        figure, ((against, misses),) = panels(1, 2, (4.2, 2.8))
        if "exact" in self.sources:
            self._scatter(against, ["direct", "model"], "exact")
            errors = {s: self.columns[s] - self.columns["exact"] for s in ("direct", "model")}
            span = largest(np.array(list(errors.values())))
            for source, error in errors.items():
                _histogram(misses, error, span, source)
            label(misses, "Errors", "estimate \N{MINUS SIGN} exact", "observables")
            caption = (
                "The model is worth having where its errors are narrower than the direct "
                "estimate's."
            )
        else:
            self._scatter(against, ["model"], "direct")
            has_error = self.columns["direct_error"] > 0
            differences = self.columns["model"] - self.columns["direct"]
            scores = differences[has_error] / self.columns["direct_error"][has_error]
            _histogram(misses, scores, max(largest(scores), 4), "model")
            unit = "model \N{MINUS SIGN} direct, in direct errors"
            label(misses, "Differences", unit, "observables")
            caption = (
                "The truth is not known. A sound model differs from the direct estimate by that "
                "estimate's noise: about one error, and seldom over four."
            )
        return Picture.of(figure, "Agreement", caption)

    def _scatter(self, axes: Axes, sources: list[str], reference: str) -> None:
        axes.axline((0, 0), slope=1, color=FAINT, linewidth=1, zorder=0)
        size = 2 if len(self.rows) > 500 else 4
        for source in sources:
            x, y = self.columns[reference], self.columns[source]
            axes.plot(x, y, "o", color=COLOURS[source], label=source, ms=size, mew=0)
        label(axes, "Every observable", reference, "estimate")
        legend(axes, loc="upper left", markerscale=5 / size)

    def accuracy(self) -> dict[str, float]:
        """The root mean square error of each estimate, where the truth is known."""
        if "exact" not in self.sources:
            return {}
        exact = self.columns["exact"]
        errors = {s: (self.columns[s] - exact)[np.isfinite(exact)] for s in ("model", "direct")}
        return {source: float(np.sqrt(np.mean(error**2))) for source, error in errors.items()}


def _curve(axes: Axes, x: np.ndarray, y: np.ndarray, source: str) -> None:
    style = {"model": "o", "direct": "s", "exact": "-" if len(x) > 1 else "_"}[source]
    size = 14 if source == "exact" else 3 if len(x) > 20 else 5
    layer = {"direct": 2, "exact": 3, "model": 4}[source]
    axes.plot(x, y, style, color=COLOURS[source], label=source, ms=size, lw=1, zorder=layer)
    whole_numbers(axes)


def _histogram(axes: Axes, values: np.ndarray, span: float, source: str) -> None:
    counts, edges = np.histogram(values, min(81, len(values) // 8 * 2 + 9), (-span, span))
    axes.stairs(counts, edges, fill=True, alpha=0.65, color=COLOURS[source])
