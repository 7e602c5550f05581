import csv
import json
import math
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from ebm_tasks import pipeline, steps
from ebm_tasks.errors import InputError, StoreError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.spec_files import changed, load_spec, parse_settings, read_values
from ebm_tasks.sweeps import Plan, Point, SweepFolder, write_results
from ebm_tasks.sweeps.plan import with_folders
from ebm_tasks.tasks import in_threads
from flows import presets

TINY = ["state.lattice=chain:3", "measure.shots=500", "model.epochs=1"]
TINY += ["sampling.walkers=64", "sampling.sweeps=8", "track=energy,X0,Z0 Z1"]


def plan_of(*over, settings=()):
    values = read_values(presets.find("quick"))
    return Plan.of(changed(values, parse_settings([*TINY, *settings])), over)


def files_plan(table):
    values = parse_settings([*TINY[2:], "data.povm=computational", "track=-Z0"])
    return Plan.of(values, files=table)


@pytest.fixture
def complete(monkeypatch):
    """Runs a sweep in this process, and returns the names of the tasks that it took."""
    monkeypatch.setattr("ebm_tasks.report.run_page.run_page", lambda *_: "")

    def complete(path, plan):
        done = []

        def runner(workspace, stage, tasks):
            done.extend(task.name for task in tasks)
            in_threads()(workspace, stage, tasks)

        with SweepFolder.claim(path, plan) as sweep:
            for point in sweep.pending():
                with sweep.opened(point) as run:
                    pipeline.complete(run, runner)
            write_results(sweep)
        return done

    return complete


@pytest.mark.parametrize(
    ("over", "values"),
    [
        ("state.g=0.5, 1,1.0,2,", [0.5, 1, 2]),
        ("state.g=[0.5,1]", [0.5, 1]),
        ("state.g=-0.2:0.1:0.1", [-0.2, -0.1, 0, 0.1]),
        ("state.beta=2:1:-0.5,INF", [2, 1.5, 1, math.inf]),
        ("seed=0..2", [0, 1, 2]),
        ("state.J=[1,2],[2,1]", [[1, 2], [2, 1]]),
        ("state.lattice=chain:4:8:2,grid:2x2", ["chain:4", "chain:6", "chain:8", "grid:2x2"]),
    ],
)
def test_values(over, values):
    assert [point.changes[over.split("=")[0]] for point in plan_of(over).points] == values


@pytest.mark.parametrize(
    ("over", "message"),
    [
        (["g=1,2"], "Did you mean state.g"),
        (["state.g=0:1:5"], "FIRST:LAST:STEP"),
        (["state.g=0:1:1e-30"], "at most 10,000 points"),
        (["state.g=1:101", "seed=1:100"], "at most 10,000 points"),
        (["state.g=1", "state.g=2"], "swept twice"),
        (["measure.shots=1,000"], "commas separate values"),
        (["state.beta=-1,-2"], "No point can run. At beta=-1"),
    ],
)
def test_bad_plans(over, message):
    with pytest.raises(InputError, match=message):
        plan_of(*over).first_sound()


@given(st.lists(st.text("aA/.:- \0é", max_size=4), unique=True), st.text("a./-", min_size=1))
def test_folders_are_safe_and_distinct(values, key):
    folders = [point.folder for point in with_folders([Point({key: v}, {}) for v in values])]
    assert len({folder.lower() for folder in folders}) == len(values)
    assert all(re.fullmatch(r"\w[\w.=+-]*", folder, re.ASCII) for folder in folders)


def test_a_sweep_gives_the_numbers_of_its_runs_and_widens(tmp_path, complete):
    out = tmp_path / "sweep"
    first = complete(out, plan_of("state.g=1.5", "seed=0,1"))
    assert (first.count("prepare state"), first.count("collect model")) == (1, 2)
    wider = complete(out, plan_of("seed=1,0", "state.g=0.5,1.50"))
    assert (wider.count("prepare state"), wider.count("collect model")) == (1, 2)

    alone = Inputs.read(load_spec(presets.find("quick"), [*TINY, "state.g=1.5", "seed=1"]))
    with pipeline.opened(tmp_path / "alone", alone) as run:
        pipeline.complete(run, in_threads())
    table = pd.read_csv(out / "sweep.csv", converters={"energy": float, "energy_error": float})
    assert table[["g", "seed"]].to_numpy().tolist() == [[0.5, 0], [0.5, 1], [1.5, 0], [1.5, 1]]
    assert table["run"][3] == "g=1.5_seed=1"
    observables = (out / table["run"][3] / "observables.csv").read_text()
    assert observables == (run.path / "observables.csv").read_text()
    energy = json.loads((run.path / steps.SUMMARY).read_text())["tracked"][0]
    store = xr.open_zarr(out / "sweep.zarr")
    assert store["energy"].dims == ("g", "seed")
    assert store["energy"].sel(g=1.5, seed=1) == table["energy"][3] == energy["value"]
    assert table["energy_error"][3] == energy["error"]
    assert (out / "report.html").read_text().count("<img") >= 3


def test_what_may_change_in_a_folder(tmp_path, complete):
    complete(tmp_path, plan_of("state.beta=1,inf"))
    assert complete(tmp_path, plan_of("state.beta=inf", settings=["model.refine=true"])) == []
    retracked = complete(tmp_path, plan_of("state.beta=inf", settings=["track=X1"]))
    assert retracked == ["write report"] * 2
    assert "learn" in json.loads((tmp_path / "beta=1" / steps.SUMMARY).read_text())["seconds"]
    assert pd.read_csv(tmp_path / "sweep.csv")["X1"].notna().tolist() == [True, True]
    for plan, message in [
        (plan_of("state.beta=2", settings=["state.g=2"]), "differs in state.g"),
        (plan_of("state.g=1"), "runs over beta"),
    ]:
        with pytest.raises(InputError, match=message):
            complete(tmp_path, plan)
    with SweepFolder.claim(tmp_path, plan := plan_of("state.beta=1")):  # noqa: SIM117
        with pytest.raises(StoreError, match="Another command"):
            complete(tmp_path, plan)


def test_files_fail_alone_and_never_go_stale(tmp_path, complete):
    def save(name, chance):
        np.save(tmp_path / name, np.random.default_rng(0).random((2000, 2)) < chance)

    save("a.npy", 0.2)
    save("b.npy", 0.7)
    (table := tmp_path / "files.csv").write_text(
        "\ufeffMonday;;\n\nFile;T;who\r\na.npy;0,5;=1+1\n;;\nb.npy;1,5;<b>$x_$\nc.npy;2;=1+1\n"
    )
    complete(out := tmp_path / "sweep", files_plan(table))
    rows = list(csv.DictReader((out / "sweep.csv").read_text().splitlines()))
    assert [row["status"] for row in rows] == ["completed", "completed", "failed"]
    assert [float(row["'-Z0"]) for row in rows[:2]] == pytest.approx([-0.6, 0.4], abs=0.1)
    assert (rows[0]["T"], rows[0]["who"]) == ("0.5", "'=1+1")
    assert "c.npy" in rows[2]["message"]
    assert "<b>$" not in (out / "report.html").read_text()

    save("a.npy", 0.5)
    save("c.npy", 0.5)
    assert complete(out, files_plan(table)).count("collect model") == 1
    rows = list(csv.DictReader((out / "sweep.csv").read_text().splitlines()))
    assert [row["status"] for row in rows] == ["failed", "completed", "completed"]
    assert rows[0]["'-Z0"] == ""
    assert "content of an input file" in rows[0]["message"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,g\na,1\nb,n/a\n", "line 3: the column g mixes numbers and text"),
        ("file;g\na;0,5\nb;1.200\n", "line 3: 1.200 may be thousands or decimals"),
        ("file,g\na,1\nb,1.0\n", "line 3: an earlier row has the same parameters"),
        ("file,g\na,0,5\n", "line 2: it has 3 cells"),
        ("file,status\na,1\n", "column status already"),
        ("a.npy,1\n", "column named file"),
    ],
)
def test_bad_tables_of_files(tmp_path, text, message):
    (table := tmp_path / "files.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        files_plan(table)
