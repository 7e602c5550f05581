"""Figures of the model itself: how its loss fell, and which sites it couples."""

from itertools import combinations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ebm_tasks.lattice import Lattice
from ebm_tasks.record import Record
from ebm_tasks.report.canvas import COLOURS, Picture, label, largest, legend, panels, whole_numbers

_SPLITS = {"training": COLOURS["model"], "held-out": COLOURS["direct"]}
_FITS = {"shared_loss": "Fit shared by all spins", "spin_loss": "Each spin's own fit"}
_MOST_BONDS = 1500
_MOST_NUMBERED = 64


def learning_curves(model: Record) -> list[Picture]:
    fits = [name for name in _FITS if name in model.arrays and np.isfinite(model[name]).any()]
    if not fits:
        return []
    figure, (row,) = panels(1, len(fits), (4.2, 2.4))
    for axes, name in zip(row, fits, strict=True):
        _losses(axes, model[name].reshape(-1, *model[name].shape[-2:]))
        if "chain" in model.arrays:
            label(axes, "Growth of the chain", "stage", "loss")
        else:
            label(
                axes, _FITS[name], "iteration" if "term_sites" in model.arrays else "epoch", "loss"
            )
    if any(np.isfinite(model[name][..., 1]).any() for name in fits):
        caption = "A held-out loss that rises while the training loss falls is overfitting."
    else:
        caption = "All shots were used for training, so there is no held-out loss."
    return [Picture.of(figure, "Learning curves", caption)]


def _losses(axes: Axes, losses: np.ndarray) -> None:
    """`losses` is (fit, epoch, split), with NaN after a fit has stopped."""
    epochs = np.arange(1, losses.shape[1] + 1)
    for curves, (split, colour) in zip(losses.T, _SPLITS.items(), strict=True):
        if np.isfinite(curves).any():
            style = {"alpha": max(0.2, len(losses) ** -0.4), "lw": 1.5 if len(losses) < 9 else 0.8}
            axes.plot(epochs, curves, ".-" if len(epochs) < 4 else "-", color=colour, **style)
            axes.plot([], [], color=colour, label=split)
    whole_numbers(axes)
    legend(axes, loc="best")


def learned_graph(model: Record, lattice: Lattice) -> list[Picture]:
    if "term_sites" not in model.arrays:
        return []
    sites, strengths = model["term_sites"], np.abs(model["term_strength"])
    figure, ((graph, orders),) = panels(1, 2, (4.2, 3.8))
    _graph(graph, sites, strengths, lattice)
    _terms(orders, sites, strengths)
    caption = "A line's weight is that of the strongest term that holds both its sites."
    return [Picture.of(figure, "Learned graph", caption)]


def _graph(axes: Axes, sites: np.ndarray, strengths: np.ndarray, lattice: Lattice) -> None:
    """`sites` is (term, slot), padded with -1."""
    # A term of several sites counts towards each pair of them.
    bonds = np.zeros((lattice.n_sites,) * 2)
    for one, other in combinations(sites.T, 2):
        both = (one >= 0) & (other >= 0)
        np.maximum.at(bonds, (one[both], other[both]), strengths[both])
    bonds = np.triu(np.maximum(bonds, bonds.T), 1) / largest(bonds)
    ends = np.argwhere(bonds > 0.02)
    ends = ends[np.argsort(bonds[*ends.T])[-_MOST_BONDS:]]
    places, weights = _places(lattice), bonds[*ends.T]
    colours = [(COLOURS["model"], 0.1 + 0.9 * weight) for weight in weights]
    axes.add_collection(LineCollection(list(places[ends]), linewidths=3 * weights, colors=colours))
    is_numbered = len(places) <= _MOST_NUMBERED
    axes.plot(*places.T, "o", color=COLOURS["exact"], ms=12 if is_numbered else 3)
    if is_numbered:
        for site, (x, y) in enumerate(places):
            axes.text(x, y, str(site), color="white", size=6.5, ha="center", va="center")
    axes.set_aspect("equal")
    axes.set_axis_off()
    label(axes, "Couplings")


def _terms(axes: Axes, sites: np.ndarray, strengths: np.ndarray) -> None:
    orders = (sites >= 0).sum(axis=1)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(orders))
    axes.plot(orders + jitter, strengths, ".", color=COLOURS["model"], ms=4, alpha=0.6)
    whole_numbers(axes)
    label(axes, "Terms", "sites in the term", "strength")


def _places(lattice: Lattice) -> np.ndarray:
    sites = np.arange(lattice.n_sites)
    if len(lattice.shape) == 2:
        rows, columns = np.divmod(sites, lattice.shape[1])
        return np.column_stack([columns, -rows])
    angles = 2 * np.pi * sites / len(sites)
    return np.column_stack([np.sin(angles), np.cos(angles)])
