"""A preset's run or sweep, in this process. What is finished in its folder is not done again."""

import json
import time
from pathlib import Path

import pandas as pd

from ebm_tasks import pipeline, steps
from ebm_tasks.inputs import Inputs
from ebm_tasks.io import spec_files
from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.sweeps import Plan, SweepFolder, write_results
from ebm_tasks.tasks import in_threads
from flows import presets

ROOT = Path("runs/figures")


def values(preset: str, *settings: str) -> spec_files.Values:
    own = spec_files.read_values(presets.find(preset))
    return spec_files.changed(own, spec_files.parse_settings(settings))


def _folder(preset: str, *changes: str) -> Path:
    return ROOT / "_".join([preset, *changes]).replace(":", "-")


def _complete(run: RunFolder) -> None:
    """Keeps the CPU seconds of each stage, as a summary has only the wall time."""
    file = run.path / "cpu.json"
    seconds = json.loads(file.read_text()) if file.exists() else {}

    def runner(workspace, stage, tasks):
        for task in tasks:
            started = time.process_time()
            in_threads()(workspace, stage, [task])
            seconds[stage] = seconds.get(stage, 0) + time.process_time() - started
            file.write_text(json.dumps(seconds))

    pipeline.complete(run, runner)


def run(preset: str, *settings: str) -> RunFolder:
    inputs = Inputs.read(spec_files.build(values(preset, *settings)))
    with pipeline.opened(_folder(preset, *settings), inputs) as folder:
        _complete(folder)
    _announce("run", preset, settings, [folder])
    return folder


def sweep(preset: str, *settings: str) -> pd.DataFrame:
    """The table of ``sweep.csv``, whose ``run`` is each point's `RunFolder`."""
    plan = Plan.of(values(preset, *settings), ())
    with SweepFolder.claim(_folder(preset, *settings), plan) as folder:
        for point in folder.pending():
            with folder.opened(point) as each:
                _complete(each)
        if failures := folder.failures():
            raise SystemExit(str(failures))
        table = pd.DataFrame(write_results(folder))
    table["run"] = [RunFolder(folder.path / name) for name in table["run"]]
    _announce("sweep", preset, settings, table["run"])
    return table


def summary(folder: RunFolder) -> dict:
    return json.loads((folder.path / steps.SUMMARY).read_text())


def _announce(command, preset, settings, folders) -> None:
    options = [f"--set {each}" for each in settings]
    stages = pd.DataFrame(json.loads((f.path / "cpu.json").read_text()) for f in folders).sum()
    cost = f"{stages.sum():.0f} CPU s, of which {stages['learn']:.0f} learning"
    print(" ".join(["ebm-tomo", command, preset, *options]) + f": {cost}", flush=True)
