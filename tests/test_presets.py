import re
from pathlib import Path

import pytest

from ebm_tasks import pipeline
from ebm_tasks.io.spec_files import read_values
from ebm_tasks.sweeps import Plan, Point
from flows import presets

PAGE = Path(__file__).resolve().parents[1] / "docs/papers.md"


@pytest.mark.parametrize("name", presets.descriptions())
def test_every_point_of_a_preset_validates_and_plans(name):
    values = read_values(presets.find(name))
    alone = Plan(values, (Point({}, {}),))
    for plan in [alone, Plan.of(values)] if values.get("over") else [alone]:
        for point in plan.points:
            inputs = plan.inputs(point)
            stages = pipeline.stages(inputs.spec, inputs.shape)
            assert [stage.name for stage in stages][::5] == ["state", "report"]


def test_the_page_gives_each_figure_the_command_that_its_preset_names():
    commands = set(re.findall(r"`ebm-tomo (\w+) (fig-\w+)", PAGE.read_text()))
    described = {
        (re.search(r"\((\w+)\)", line)[1], name)
        for name, line in presets.descriptions().items()
        if name.startswith("fig-")
    }
    assert len(described) == 17
    assert described <= commands
    assert {name for _, name in commands} == {name for _, name in described}


def test_two_figures_of_one_run_differ_only_in_what_they_track():
    first, second = (read_values(presets.find(name)) for name in ("fig-2d", "fig-2e"))
    assert first | {"track": None} == second | {"track": None}
