"""Resuming, and who may work in a folder."""

import threading
import time
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ebm_tasks import pipeline, steps, tasks
from ebm_tasks.errors import InputError, StoreError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.workspaces import Memory
from ebm_tasks.record import Record
from ebm_tasks.specs import RunSpec, validate

SPEC = validate(RunSpec, {"state": {"kind": "tim", "lattice": "chain:3"}})


@given(st.lists(st.integers(0, 12), max_size=5))
def test_however_often_a_run_is_cut_short_each_task_is_done_once(lives):
    workspace, stages, done = Memory(SPEC), pipeline.stages(SPEC, (1000, 3)), []

    def runner_for(life):
        left = iter(range(life))

        def run_wave(workspace, _stage, tasks):
            for task in tasks:
                if next(left, None) is None:
                    raise InterruptedError
                done.append(task.name)
                workspace.write(task.output, Record())

        return run_wave

    for life in [*lives, 1000]:
        try:
            pipeline.execute(workspace, stages, runner_for(life))
        except InterruptedError:
            continue
    assert done == [task.name for stage in stages for wave in stage.waves for task in wave]
    assert set(workspace.records) == {stage.result for stage in stages}


def inputs_of(file, seed):
    np.save(file, np.random.default_rng(seed).integers(0, 4, (200, 3)))
    return Inputs.read(validate(RunSpec, {"data": {"path": str(file), "povm": "tetrahedral"}}))


def test_a_data_file_may_move_but_not_change(tmp_path):
    with pipeline.opened(tmp_path / "run", inputs_of(tmp_path / "a.npy", 0)) as folder:
        stored = folder.read(steps.SHOTS)["outcomes"]
    with pipeline.opened(folder.path, inputs_of(tmp_path / "moved.npy", 0)):
        pass
    changed = pipeline.opened(folder.path, inputs_of(tmp_path / "moved.npy", 1))
    with pytest.raises(InputError, match="the content of an input file"), changed:
        pass
    assert (folder.read(steps.SHOTS)["outcomes"] == stored).all()


def test_a_folder_takes_one_command_at_a_time(tmp_path):
    inputs = Inputs.read(SPEC)
    with pipeline.opened(tmp_path / "one", inputs), pipeline.opened(tmp_path / "two", inputs):
        second = pipeline.opened(tmp_path / "one", inputs)
        with pytest.raises(StoreError, match="Another command"), second:
            pass


def test_a_task_waits_for_what_it_needs_and_not_for_the_rest_of_its_wave():
    second_has_run = threading.Event()

    def slow(_):
        assert second_has_run.wait(20)
        return Record()

    def second(workspace):
        workspace.read("first")
        second_has_run.set()
        return Record()

    wave = [
        tasks.Task("slow", "slow", slow),
        tasks.Task("first", "first", lambda _: time.sleep(0.05) or Record()),
        tasks.Task("second", "second", second, needs=("first", "done earlier")),
    ]
    with mock.patch.object(tasks, "usable_cores", return_value=3):
        tasks.in_threads()(workspace := Memory(SPEC), "stage", wave)
    assert set(workspace.records) == {"slow", "first", "second"}
