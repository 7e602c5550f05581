"""What the figures share. Nothing here touches pyplot's global state, so threads may draw."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

COLOURS = {"model": "#1f6fb2", "direct": "#e08a2e", "exact": "#1d2733"}
FAINT = "#b8c2cc"
_DPI = 110
_LEFT, _BOTTOM, _TOP = 0.85, 0.55, 0.35  # margins, in inches


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    uri: str
    """The PNG image, as a data URI."""
    width: int
    """In CSS pixels."""

    @classmethod
    def of(cls, figure: Figure, title: str, caption: str) -> "Picture":
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=_DPI, metadata={"Software": None})
        uri = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        return cls(title, caption, uri, round(figure.get_figwidth() * 90))


def panels(
    rows: int, columns: int, size: tuple[float, float], gap: float = 0.9, right: float = 0.25
) -> tuple[Figure, Any]:
    """A grid of axes, each `size` inches. Fixed margins take half the time of a layout engine."""
    width = _LEFT + columns * size[0] + (columns - 1) * gap + right
    height = _BOTTOM + rows * size[1] + (rows - 1) * gap + _TOP
    figure = Figure((width, height))
    margins = {
        "left": _LEFT / width,
        "right": 1 - right / width,
        "bottom": _BOTTOM / height,
        "top": 1 - _TOP / height,
        "wspace": gap / size[0],
        "hspace": gap / size[1],
    }
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        axes.locator_params(nbins=5)
    return figure, grid


def label(axes: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """The texts may be a user's, so a dollar sign in them is no formula."""
    # A given height spares matplotlib measuring the axis to place the title.
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold", y=1.0, parse_math=False)
    axes.set_xlabel(x, fontsize=9.5, parse_math=False)
    axes.set_ylabel(y, fontsize=9.5, parse_math=False)


def whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))


def logarithmic(axes: Axes) -> None:
    """A vertical log scale in plain numbers, since powers of ten are too wide for the margin."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    if high < 10 * low:
        axes.yaxis.set_major_locator(MaxNLocator(5))
    elif high < 300 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def colour_bar(axes: Axes, image: AxesImage) -> None:
    bar = axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.04, 1)))
    bar.ax.tick_params(labelsize=8)


def legend(axes: Axes, **options: Any) -> None:
    for text in axes.legend(frameon=False, fontsize=8.5, **options).get_texts():
        text.set_parse_math(False)


def largest(values: np.ndarray) -> float:
    """The largest finite magnitude, or 1 where there is none to scale an axis by."""
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
