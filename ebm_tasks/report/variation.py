"""The picture of a small model's total variation distance from the simulated state."""

from typing import Any

import pandas as pd

from ebm_tasks.report.canvas import COLOURS, Picture, label, legend, logarithmic, panels


def total_variation(summary: dict[str, Any]) -> list[Picture]:
    if not (found := summary.get("total_variation")):
        return []
    curve = pd.DataFrame(found["curve"])
    figure, ((axes,),) = panels(1, 1, (4.2, 2.4))
    axes.plot(curve["draws"], curve["distance"], "o-", color=COLOURS["model"], ms=4, label="model")
    axes.plot(curve["draws"], curve["floor"], ":", color=COLOURS["exact"], label="sampling floor")
    axes.set_xscale("log")
    if curve["floor"].all():
        logarithmic(axes)
    label(axes, x="draws", y="distance")
    legend(axes)
    caption = (
        f"{found['draws']:,} draws are {found['distance']:.3g} from the exact distribution. As "
        f"many independent draws of the state itself would be {found['floor']:.3g} from it."
    )
    return [Picture.of(figure, "Total variation", caption)]
