"""The papers' figures from their presets: the pictures and numbers of docs/papers.md.

python benchmarks/figures 2d 2e [--full]

Runs are kept in runs/figures, and resume. `--full` leaves out the cut of Fig. 7.
"""

import argparse
from functools import partial

import drawing
import numpy as np
import pandas as pd
import runs

import ebm_tasks as et
from ebm_tasks.report.canvas import COLOURS, label, legend
from ebm_tasks.sweeps import Plan

CUTS = {"7": ["model.epochs=5"]}


def run(name: str):
    name = name.replace("2e", "2d")  # one run serves both
    return runs.run(f"fig-{name}", *CUTS.get(name, ()))


def sweep(name: str) -> pd.DataFrame:
    return runs.sweep(f"fig-{name}", *CUTS.get(name, ()))


def orders(name: str) -> None:
    """Lines are the probe's exact energy, and rings the polynomial that the preset fits."""
    plan, exact, fitted = Plan.of(runs.values(f"fig-{name}")), {}, {}
    for point in plan.points:
        spec, ((key, place),) = plan.spec(point), point.parameters.items()
        exact[place] = et.probe(spec.state, spec.measure.povm).strengths
        shots = et.simulate(spec.state.model_dump(), spec.measure.povm, spec.measure.shots)
        terms = et.learn(shots, **spec.model.model_dump()).couplings()
        fitted[place] = terms["value"].abs().groupby(terms["sites"].str.count(" ") + 1).max()
    exact, fitted = pd.DataFrame(exact).T, pd.DataFrame(fitted).T
    figure, (axes,) = drawing.row_of(1)
    for order in exact:
        axes.plot(exact[order], color=f"C{order - 1}", lw=1.2, label=f"order {order}")
    for order in fitted:
        axes.plot(fitted[order], "o", color=f"C{order - 1}", ms=4, mfc="none")
    label(axes, "Strongest term", key)
    axes.set_ylim(top=1.45 * exact.max(axis=None))
    legend(axes, ncols=3, loc="upper center", columnspacing=0.8, handlelength=1)
    drawing.save(figure, name)
    print(pd.concat({"exact": exact, "fitted": fitted}, axis=1).round(3).to_string())


def profiles(strings: str, origin: int, name: str) -> None:
    folder = run(name)
    drawing.profiles(name, drawing.correlations(folder), strings.split(), origin)
    summary = runs.summary(folder)
    for key in "error_metric_one_site", "error_metric", "check", "state":
        print(f"  {key}: {summary[key]}")


def variation(name: str) -> None:
    figure, (axes,) = drawing.row_of(1)
    for point in sweep(name).itertuples():
        found = runs.summary(point.run)["total_variation"]
        curve = pd.DataFrame(found["curve"]).set_index("draws")
        axes.loglog(curve["distance"], "o-", ms=4, label=point.family)
        print(f"  {point.family}: {found['distance'] / found['floor'] - 1:.1%} above the floor")
    axes.loglog(curve["floor"], ":", color=COLOURS["exact"], label="sampling floor")
    label(axes, "Total variation", "draws")
    legend(axes)
    drawing.save(figure, name)


def fidelities(name: str) -> None:
    sizes = sweep(name).rename(columns=lambda key: key.removeprefix("fidelity ghz_")).groupby("n")
    figure, row = drawing.row_of(len(sizes))
    for axes, (n, table) in zip(row, sizes, strict=True):
        axes.plot(table["p"], table["exact"], color=COLOURS["exact"], lw=1, label="exact")
        for source, style, aside in ("direct", "s", 0.015), ("model", "o", 0):
            values, errors = table[source], table[f"{source}_error"]
            dots = {"fmt": style, "color": COLOURS[source], "ms": 3, "lw": 0.8, "label": source}
            axes.errorbar(table["p"] + aside, values, errors, **dots)
            misses = np.abs(values - table["exact"])
            print(
                f"  {n} qubits, {source}: misses by {misses.max():.3f}, "
                f"and by {(misses / errors).max():.1f} errors, at most"
            )
        label(axes, f"Fidelity, {n} qubits", "p")
    legend(row[0])
    drawing.save(figure, name)


def scaling(along: str, by: str, titles: dict[str, str], name: str) -> None:
    table = sweep(name)
    summaries = pd.json_normalize(list(map(runs.summary, table["run"])), sep="_")
    table = summaries.assign(shots=summaries["n_shots"], g=table.get("g"))
    figure, row = drawing.row_of(len(titles), right=1.4)
    for axes, (metric, title) in zip(row, titles.items(), strict=True):
        label(axes, title)
        drawing.errors(axes, table, along, by, metric)
    legend(row[-1], loc="upper left", bbox_to_anchor=(1, 1))
    drawing.save(figure, name)
    columns = [f"{metric}_{source}" for metric in titles for source in ("model", "direct")]
    shown = [by, along, *columns, "effective_temperature", "sampling_mixed"]
    print(table[shown].round(4).to_string(index=False))


ZZ = {"error_metric": "Mean miss of ZZ"}
STATES = {"error_metric_one_site": "Trace distance, one site", "error_metric": "Two sites"}
FIGURES = {
    "2b": orders,
    "2d": partial(profiles, "X Z", 0),
    "2e": partial(profiles, "ZZ XX", 25),
    "2g": orders,
    "2i": partial(profiles, "ZZ", 0),
    "2j": partial(profiles, "ZZ", 0),
    "3b": orders,
    "3d": partial(profiles, "ZZ XX", 25),
    "4c": variation,
    "4d": fidelities,
    "5a": partial(scaling, "n_sites", "shots", ZZ),
    "5b": partial(scaling, "shots", "n_sites", ZZ),
    "5c": partial(scaling, "shots", "n_sites", ZZ),
    "5d": partial(scaling, "shots", "n_sites", ZZ),
    "6a": partial(scaling, "n_sites", "shots", STATES),
    "6b": partial(scaling, "shots", "g", STATES),
    "7": partial(profiles, "ZZ XX", 0),
    "born": lambda name: drawing.transition(name, runs.sweep("ising-transition")),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", choices=FIGURES)
    parser.add_argument("--full", action="store_true")
    options = parser.parse_args()
    if options.full:
        CUTS.clear()
    for each in options.names:
        print(f"Fig. {each}", flush=True)
        FIGURES[each](each)
