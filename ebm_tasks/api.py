"""The pipeline in this process, for notebooks and scripts: no server, no cluster, no files."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ebm_tasks import families, pipeline, seeds, states, steps
from ebm_tasks.errors import InputError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.readers import read_povm
from ebm_tasks.io.workspaces import MANIFEST, Memory, RunFolder
from ebm_tasks.io.zarr_store import read_record
from ebm_tasks.lattice import Lattice
from ebm_tasks.model import Model
from ebm_tasks.povm import POVM
from ebm_tasks.report.words import NOT_CONVERGED
from ebm_tasks.shots import Shots, check_size
from ebm_tasks.specs import LearnSpec, RunSpec, validate
from ebm_tasks.specs.runs import MeasureSpec
from ebm_tasks.tasks import in_threads


def simulate(
    state: Any,
    povm: POVM | str | None = None,
    shots: float = 100_000,
    seed: int = 0,
    lattice: str | None = None,
    readout: Any = None,
) -> Shots:
    """Measure a state. ``shots=math.inf`` gives its exact distribution.

    `state` is a dictionary like a spec's [state] table, or else a state vector, a density matrix or
    a quimb MPS. `lattice` is the geometry that the shots carry: by default the table's, or none.
    `readout` errors are added to the outcomes, and corrected for in estimates.
    """
    if povm is None:
        is_table = isinstance(state, Mapping)
        povm = (validate(RunSpec, {"state": state}).measure if is_table else MeasureSpec()).povm
    measure = validate(MeasureSpec, {"shots": shots})
    seed = validate(LearnSpec, {"seed": seed}).seed
    effects = read_povm(povm, seed).with_readout(readout)
    if isinstance(state, Mapping) and isinstance(povm, str) and readout is None:
        values = {"seed": seed, "state": state, "measure": {"povm": povm, "shots": shots}}
        spec = Inputs.read(validate(RunSpec, values)).spec
        memory = Memory(spec)
        pipeline.execute(memory, pipeline.simulation(spec), in_threads())
        record = memory.read(steps.SHOTS)
        if lattice:
            record |= Lattice.parse(lattice, record["outcomes"].shape[1]).to_record()
        return Shots.from_record(record)
    prepared: states.State
    if isinstance(state, Mapping):
        table = validate(RunSpec, {"state": state}).state
        assert table is not None
        sites, prepared = states.check(table, effects), states.prepare(table, effects)
    else:
        prepared = states.given(state)
        sites = Lattice.parse("complete", prepared.n_sites)
    sites = Lattice.parse(lattice, sites.n_sites) if lattice else sites
    if math.isinf(measure.shots):
        return Shots.exact(
            effects.misread_distribution(prepared.probabilities(effects)),
            effects,
            sites,
            "Simulated.",
        )
    check_size(int(measure.shots), sites.n_sites)
    rng = seeds.stream(seed, "measure")
    outcomes = effects.misread(prepared.measure(effects, int(measure.shots), rng), rng)
    return Shots(outcomes, effects, sites, "Simulated.", settings="independent")


def learn(
    shots: Shots,
    seed: int = 0,
    *,
    sampling: Mapping[str, Any] | None = None,
    device: str = "cpu",
    **model: Any,
) -> Model:
    """Learn a model. Further keywords are those of a spec's [model] table, such as ``family``."""
    if not isinstance(shots, Shots):
        raise InputError("learn takes Shots, as from read_shots(path, povm) or Shots(array, povm).")
    spec = validate(LearnSpec, {"seed": seed, "model": model, "sampling": sampling or {}})
    families.check(spec, shots.povm, shots.lattice, shots.n_measured, shots)
    memory = Memory(spec, {steps.SHOTS: shots.to_record()})
    pipeline.execute(memory, [pipeline.learning(spec, shots.outcomes.shape)], in_threads(device))
    if memory.read(steps.MODEL).attrs["learning"].get("converged") is False:
        warnings.warn(NOT_CONVERGED, RuntimeWarning, stacklevel=2)
    return Model(memory, device)


def load(path: str | Path, device: str = "cpu") -> Model:
    """A saved model, or that of a run folder together with its draws and its exact answers."""
    path = Path(path).expanduser()
    if (path / MANIFEST).exists():
        folder = RunFolder.open(path)
        if not folder.has(steps.ESTIMATES):
            raise InputError(f"The run in {path} is not finished. Its command resumes it.")
        return Model(folder, device)
    if not (path / "zarr.json").exists() or "spec" not in (record := read_record(path)).attrs:
        raise InputError(f"{path} is neither a run folder nor a saved model.")
    return Model(Memory(validate(LearnSpec, record.attrs["spec"]), {steps.MODEL: record}), device)
