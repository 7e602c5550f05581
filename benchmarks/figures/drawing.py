"""The small pictures of docs/papers.md, in the style of the reports."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from PIL import Image

from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import LETTERS
from ebm_tasks.report.canvas import COLOURS, label, legend, panels, whole_numbers
from ebm_tasks.report.correlations import Correlations

PICTURES = Path(__file__).resolve().parents[2] / "docs/figures"
_STYLES = {"direct": "s", "exact": "-", "model": "o"}


def row_of(count: int, right: float = 0.25):
    figure, (row,) = panels(1, count, (3.0, 2.1), gap=0.8, right=right)
    return figure, row


def save(figure: Figure, name: str) -> None:
    PICTURES.mkdir(exist_ok=True)
    figure.savefig(png := io.BytesIO(), format="png", dpi=100)
    Image.open(png).convert("RGB").quantize(128).save(PICTURES / f"fig-{name}.png", optimize=True)


def correlations(run: RunFolder) -> Correlations:
    table = pd.read_csv(run.path / "observables.csv")
    return Correlations(table, Lattice.parse(run.spec.state.lattice))


def profiles(name: str, found: Correlations, strings: list[str], origin: int = 0) -> None:
    """Each site's ``X`` or, for ``XX``, its correlation with `origin`. Prints the mean misses."""
    figure, row = row_of(len(strings))
    for axes, string in zip(row, strings, strict=True):
        read = found.singles if len(string) == 1 else found.pairs
        values = {source: read(source, LETTERS.index(string[0])) for source in _STYLES}
        for source, style in _STYLES.items():
            shown = values[source] if len(string) == 1 else values[source][origin]
            axes.plot(shown, style, color=COLOURS[source], label=source, ms=3, lw=1)
        first = f"{string[0]}{origin} " * (len(string) - 1)
        label(axes, f"⟨{first}{string[0]}j⟩", "site j")
        whole_numbers(axes)
        for source in "model", "direct":
            misses = np.abs(values[source] - values["exact"])
            print(
                f"  {string}, {source}: misses by {np.nanmean(misses):.4f} on average, "
                f"{np.nanmax(misses):.4f} at most"
            )
    legend(row[0])
    save(figure, name)


def errors(axes, table: pd.DataFrame, along: str, by: str, metric: str = "error_metric") -> None:
    """A curve for each value of `by`: the model's error, and dotted the direct estimate's."""
    for index, (key, rows) in enumerate(table.groupby(by)):
        name = f"{key:,} shots" if by == "shots" else f"{by.removeprefix('n_')} = {key}"
        axes.plot(rows[along], rows[f"{metric}_model"], "o-", color=f"C{index}", ms=4, label=name)
        axes.plot(rows[along], rows[f"{metric}_direct"], ":", color=f"C{index}", lw=1)
    axes.set(xscale="log" if along == "shots" else "linear", yscale="log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    axes.set_xlabel(along.removeprefix("n_"), fontsize=9.5)


def transition(name: str, table: pd.DataFrame) -> None:
    """The Born machines' own estimates, from the table of the sweep `ising-transition`."""
    figure, row = row_of(2)
    for axes, quantity in zip(row, ("magnetisation", "energy per site"), strict=True):
        exact = table.groupby("temperature")[f"{quantity}_exact"].mean()
        axes.plot(exact, color=COLOURS["exact"], lw=1, label="exact")
        for family, style in ("mps", "s"), ("ttn", "^"), ("peps", "."):
            own = table[table["family"] == family].set_index("temperature")[f"{quantity}_model"]
            axes.plot(own, style, mfc="none", ms=7, label=family)
            print(f"  {quantity}, {family}: misses by {(own - exact).abs().max():.4f} at most")
        label(axes, quantity.capitalize(), "temperature")
    legend(row[0])
    save(figure, name)
