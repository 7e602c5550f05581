"""Figures of the one- and two-site observables: model, direct and exact side by side."""

import re

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import LETTERS, PairTable
from ebm_tasks.report.canvas import (
    COLOURS,
    FAINT,
    Picture,
    label,
    largest,
    legend,
    panels,
    whole_numbers,
)


class Correlations:
    """The columns of ``observables.csv`` as matrices of moments."""

    def __init__(self, table: pd.DataFrame, lattice: Lattice) -> None:
        self.lattice, n = lattice, lattice.n_sites
        names = table["observable"].iloc[: 3 * n]
        self.axes = [LETTERS.index(name[0]) for name in names if re.fullmatch(r"[XYZ]0", name)]
        self.rows = PairTable(n, self.axes)
        numbers = table.drop(columns="observable").astype(float)
        self.columns = {name: column.to_numpy() for name, column in numbers.items()}
        self.sources = [s for s in COLOURS if np.isfinite(self.columns[s]).any()]
        self._moments = {
            name: self._matrix(self.columns[name]) for name in (*self.sources, "direct_error")
        }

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

    def pictures(self) -> list[Picture]:
        return [self._profiles(), *([self._maps()] if self.lattice.n_sites > 1 else [])]

    def _profiles(self) -> Picture:
        sites = np.arange(self.lattice.n_sites)
        by_bonds = self.lattice.kind != "complete"
        apart = self.lattice.distances if by_bonds else np.abs(sites - sites[:, None])
        distances = np.unique(apart[(apart > 0) & (apart < len(sites))])
        kinds = 1 + bool(len(distances))
        if len(self.axes) == 1:
            figure, grid = panels(1, kinds, (4.2, 2.4))
        else:
            figure, grid = panels(kinds, len(self.axes), (2.8, 1.9))
        for column, axis in zip(grid.reshape(kinds, -1).T, self.axes, strict=True):
            label(column[0], f"⟨{LETTERS[axis]}⟩", "site")
            for source in self.sources:
                _curve(column[0], sites, self.singles(source, axis), source)
            values, errors = (self.singles(name, axis) for name in ("direct", "direct_error"))
            column[0].vlines(sites, values - errors, values + errors, COLOURS["direct"], lw=0.8)
            if len(distances):
                unit = "distance in bonds" if by_bonds else "difference of the site numbers"
                label(column[1], f"⟨{LETTERS[axis] * 2}⟩", unit)
                for source in self.sources:
                    means = (
                        pd.Series(self.pairs(source, axis).ravel()).groupby(apart.ravel()).mean()
                    )
                    _curve(column[1], distances, means[distances].to_numpy(), source)
        legend(grid[-1, 0])
        caption = (
            "Each site's mean, with the direct estimate's error, and two-site correlations "
            "averaged over the measured pairs that are equally far apart."
        )
        return Picture.of(figure, "Profiles", caption)

    def _maps(self) -> Picture:
        figure, grid = panels(len(self.axes), len(self.sources), (2.4, 2.4), gap=0.6, right=0.85)
        for row, axis in zip(grid, self.axes, strict=True):
            maps = []
            for source in self.sources:
                means = self.singles(source, axis)
                maps.append(self.pairs(source, axis) - np.outer(means, means))
            scale = largest(np.array(maps))
            for axes, source, connected in zip(row, self.sources, maps, strict=True):
                image = axes.imshow(connected, "RdBu_r", vmin=-scale, vmax=scale)
                image.set_interpolation("nearest")
                axes.set(facecolor=FAINT, xticks=[0, len(connected) - 1])
                axes.set_yticks(axes.get_xticks())
                axes.spines[:].set_visible(False)
                label(axes, f"{LETTERS[axis] * 2}, {source}")
            bar = figure.colorbar(image, cax=row[-1].inset_axes((1.05, 0, 0.05, 1)))
            bar.ax.tick_params(labelsize=8)
        caption = (
            "⟨AB⟩ \N{MINUS SIGN} ⟨A⟩⟨B⟩ for every pair of sites. Each row has one colour scale."
        )
        return Picture.of(figure, "Connected correlations", caption)

    def agreement(self) -> Picture:
        known = "exact" in self.sources
        reference = self.columns["exact" if known else "direct"]
        figure, ((against, misses),) = panels(1, 2, (4.2, 2.8))
        against.axline((0, 0), slope=1, color=FAINT, linewidth=1, zorder=0)
        size = 2 if len(reference) > 500 else 4
        for source in ("direct", "model") if known else ("model",):
            dots = {"color": COLOURS[source], "label": source, "markersize": size}
            against.plot(reference, self.columns[source], "o", markeredgewidth=0, **dots)
        label(against, "Every observable", "exact" if known else "direct", "estimate")
        legend(against, loc="upper left", markerscale=5 / size)
        if known:
            errors = {s: self.columns[s] - reference for s in ("direct", "model")}
            span = largest(np.array(list(errors.values())))
            for source, error in errors.items():
                _histogram(misses, error, span, source)
            label(misses, "Errors", "estimate \N{MINUS SIGN} exact", "observables")
        else:
            spread = np.where(
                self.columns["direct_error"] > 0, self.columns["direct_error"], np.nan
            )
            scores = (self.columns["model"] - reference) / spread
            _histogram(misses, scores, max(largest(scores), 4), "model")
            label(
                misses,
                "Differences",
                "model \N{MINUS SIGN} direct, in direct errors",
                "observables",
            )
        caption = (
            "The model is worth having where its errors are narrower than the direct estimate's."
            if known
            else "The truth is not known. A sound model differs from the direct estimate by that "
            "estimate's noise: about one error, and seldom over four."
        )
        return Picture.of(figure, "Agreement", caption)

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
