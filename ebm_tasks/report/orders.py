"""The picture of a probe: the strength of each order, and the effective temperature."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ebm_tasks.errors import StoreError
from ebm_tasks.report.canvas import COLOURS, label, legend, panels

Probed = tuple[Mapping[str, Any], Mapping[int, float], float]
"""A point's parameters, its strengths by order, and its effective temperature."""


def draw_orders(points: Sequence[Probed], path: Path) -> None:
    """Against the parameter where there is one and it is finite; otherwise point by point."""
    places = [value for parameters, _, _ in points for value in parameters.values()]
    is_numeric = len(places) == len(points) and all(
        not isinstance(value, str) and math.isfinite(value) for value in places
    )
    if is_numeric:
        points = sorted(points, key=lambda point: [*point[0].values()])
        places.sort()
    else:
        places = [", ".join(map(str, parameters.values())) for parameters, _, _ in points]
    figure, ((orders, temperature),) = panels(1, 2, (4.2, 3.0))
    for order in max((strengths for _, strengths, _ in points), key=len):
        sizes = [strengths.get(order, math.nan) for _, strengths, _ in points]
        orders.plot(places, sizes, ".-", label=f"order {order}")
    temperature.plot(places, [point[2] for point in points], ".-", color=COLOURS["exact"])
    temperature.set_ylim(bottom=0)
    label(orders, "Strongest term", ", ".join(points[0][0]))
    label(temperature, "Effective temperature", ", ".join(points[0][0]))
    legend(orders)
    try:
        with path.open("xb") as file:
            figure.savefig(file, format="png", dpi=150)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}.") from error
