"""The order of the stages, written once for the notebook and for the flows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from ebm_tasks import steps, tracking
from ebm_tasks.designs.shards import shards
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.specs import LearnSpec, RunSpec
from ebm_tasks.tasks import Runner, Stage, Task, Workspace

Goal = Literal["shots", "report"]


@contextmanager
def opened(path: str | Path, inputs: Inputs) -> Iterator[RunFolder]:
    """Claim the folder for the run that `inputs` describes, and import its shots."""
    with RunFolder.claim(path, inputs.spec, inputs.facts()) as folder:
        if inputs.shots and not folder.has(steps.SHOTS):
            folder.write(steps.SHOTS, inputs.shots.to_record())
        tracking.retire_if_stale(folder.path / steps.SUMMARY, inputs.spec)
        yield folder


def simulation(spec: RunSpec) -> list[Stage]:
    if spec.state is None:
        return []
    shards = [
        Task(f"measure shard {index}", steps.shard_name(index), steps.measure_shard, (index,))
        for index in range(steps.shard_count(spec.measure.shots))
    ]
    return [
        Stage("state", [[Task("prepare state", steps.STATE, steps.prepare_state)]]),
        Stage("measure", [shards, [Task("collect shots", steps.SHOTS, steps.collect_shots)]]),
    ]


def learning(spec: LearnSpec, shape: tuple[int, ...]) -> Stage:
    """For (shot, site) outcomes of this `shape`."""
    n_rows, n_sites = shape
    gpu = spec.model.accelerated
    shuffle = [Task("shuffle shots", steps.SHUFFLED, steps.shuffle)] * (len(shards(n_rows)) > 1)
    shared = [
        Task(f"shared fit {name}".strip(), steps.shared_name(name), steps.fit_shared, (name,), gpu)
        for name in (*spec.model.rivals, *reversed(spec.model.candidates))  # the longest first
    ]
    # The spins need only their own family's fits, and so run beside the rivals.
    spin = partial(
        Task,
        step=steps.fit_spins,
        accelerated=gpu,
        batch_name="fit spins",
        needs=tuple(map(steps.shared_name, spec.model.candidates)),
    )
    spins = [
        spin(f"fit spin {site}", steps.fit_name(site), arguments=(site,))
        for site in range(n_sites if spec.model.fits_each_spin else 0)
    ]
    every_spin = tuple(task.output for task in spins)
    judge = Task("judge net", steps.JUDGED, steps.judge_net, accelerated=gpu, needs=every_spin)
    fits = shared + spins + [judge] * spec.model.searches
    collect = Task("collect model", steps.MODEL, steps.collect_model)
    survey = [Task("find symmetries", steps.SURVEY, steps.survey)] * spec.model.searches
    refits = [
        Task(f"refit {index}", steps.refit_name(index), steps.refit, (index,), gpu)
        for index in range(steps.refit_count(spec))
    ]
    choose = Task("choose model", steps.COMBINED, steps.combine, (), gpu and spec.model.searches)
    chosen = [choose] if refits or survey else []
    return Stage("learn", [shuffle, survey, fits, chosen, refits, [collect]])


def sampling(spec: LearnSpec) -> Stage:
    gpu = spec.model.accelerated
    chains = [
        Task(f"chain {index}", steps.chain_name(index), steps.run_chain, (index,), gpu)
        for index in range(spec.sampling.chains)
    ]
    return Stage("sample", [chains, [Task("collect draws", steps.DRAWS, steps.collect_draws)]])


def estimation() -> Stage:
    return Stage("estimate", [[Task("estimate observables", steps.ESTIMATES, steps.estimate)]])


def reporting(seconds: dict[str, float]) -> Stage:
    return Stage("report", [[Task("write report", steps.SUMMARY, _report, (seconds,))]])


def _report(folder: RunFolder, seconds: dict[str, float]) -> None:
    # Only the worker that writes the report should wait for the estimators' imports.
    from ebm_tasks.outputs import write_outputs

    write_outputs(folder, seconds)


def stages(
    spec: RunSpec,
    shape: tuple[int, ...],
    until: Goal = "report",
    seconds: dict[str, float] | None = None,
) -> list[Stage]:
    """A run's stages. The report shows `seconds` as it stands when the report's turn comes."""
    if until == "shots":
        return simulation(spec)
    last = reporting({} if seconds is None else seconds)
    return [*simulation(spec), learning(spec, shape), sampling(spec), estimation(), last]


def unfinished(workspace: Workspace, stage: Stage) -> list[list[Task]]:
    """The waves of a stage without the tasks that are done."""
    if workspace.has(stage.result):
        return []
    waves = ([task for task in wave if not workspace.has(task.output)] for wave in stage.waves)
    return [wave for wave in waves if wave]


def remaining(workspace: Workspace, stages: Sequence[Stage]) -> list[list[Task]]:
    return [wave for stage in stages for wave in unfinished(workspace, stage)]


def execute(
    workspace: Workspace,
    stages: Sequence[Stage],
    runner: Runner,
    seconds: dict[str, float] | None = None,
) -> None:
    """Do what is missing, and enter each stage's wall time in `seconds`."""
    for stage in stages:
        started = time.perf_counter()
        for wave in unfinished(workspace, stage):
            runner(workspace, stage.name, wave)
            if seconds is not None:
                seconds[stage.name] = round(time.perf_counter() - started, 2)
        workspace.discard(steps.scratch(stage.name))


def complete(folder: RunFolder, runner: Runner, until: Goal = "report") -> None:
    """Take a run from wherever it stands to its goal."""
    seconds: dict[str, float] = {}
    execute(folder, stages(folder.spec, folder.shape, until, seconds), runner, seconds)
