"""The command that studies a small copy of a state, in this process."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ebm_tasks.errors import InputError
from flows.cli import display, options

if TYPE_CHECKING:
    from ebm_tasks.probing import Probe
    from ebm_tasks.sweeps import Point


def probe(
    spec: options.SpecName,
    over: options.Over = None,
    changes: options.Changes = None,
    sites: Annotated[
        int | None, Option(help="The most sites of the copy. Left out: 6, or 9 in two dimensions.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw the strengths; never over a file.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Learn a small copy of a spec's state exactly, and recommend a family for the state."""
    from ebm_tasks import probing
    from ebm_tasks.sweeps import Plan, Point
    from flows import specs

    if out and (out.suffix.lower() != ".png" or out.exists() or not out.parent.is_dir()):
        raise InputError(f"--out takes a new .png file in a folder that exists, not {out}.")
    values = specs.values(spec, changes)
    is_swept = over or values.get("over")
    plan = Plan.of(values, over or ()) if is_swept else Plan(values, (Point({}, {}),))
    found = []
    for point, run in [(point, plan.spec(point)) for point in plan.points]:
        if run.state is None:
            raise InputError(f"{spec} has no [state] to probe.")
        found.append((point, probing.probe(run.state, run.measure.povm, sites, run.seed)))
    if out:
        from ebm_tasks.report.orders import draw_orders

        draw_orders([(p.parameters, x.strengths, x.effective_temperature) for p, x in found], out)
    if json:
        display.as_json(p.parameters | asdict(x) | {"set": _settings(x)} for p, x in found)
    else:
        _show(found)


def _settings(result: "Probe") -> str:
    return " ".join(
        f"--set model.{key}={','.join(value) if isinstance(value, list) else value}"
        for key, value in result.model.items()
    )


def _show(found: "list[tuple[Point, Probe]]") -> None:
    names, orders = list(found[0][0].parameters), max((x.strengths for _, x in found), key=len)
    display.say("The strongest term of each order in the exact energy of a small copy:")
    lines = (
        [*map(str, point.parameters.values())]
        + [f"{result.copy} *" if result.has_zeros else result.copy]
        + [f"{result.strengths[k]:.4f}" if k in result.strengths else "" for k in orders]
        + [f"{result.effective_temperature:.3g}"]
        for point, result in found
    )
    display.table([*names, "copy", *map(str, orders), "T eff"], lines, len(names) + 1)
    if any(result.has_zeros for _, result in found):
        display.say("* Some outcomes never occur. The energy diverges, and is shown cut off.\n")
    verdicts: dict[tuple[str, str, str], list[str]] = {}
    for point, result in found:
        verdict = ", ".join(result.symmetries) or "none", result.reason, _settings(result)
        verdicts.setdefault(verdict, []).append(point.name)
    for (symmetries, reason, line), places in verdicts.items():
        if len(verdicts) > 1:
            display.say(f"At {', '.join(places)}", "bold")
        display.say(f"Symmetries: {symmetries}.\n{reason} Recommended:\n  {line}")
