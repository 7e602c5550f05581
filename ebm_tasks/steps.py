"""The units of work. Each reads its inputs from a workspace and returns one record.

A step imports what it alone needs, so that planning a run or showing its status stays quick.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from ebm_tasks import families, seeds, states
from ebm_tasks.io.readers import read_povm
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs import RunSpec
from ebm_tasks.specs.states import StateSpec
from ebm_tasks.tasks import Workspace

if TYPE_CHECKING:
    from ebm_tasks.energies.protocol import LocalEnergy
    from ebm_tasks.estimators.draws import Draws

STATE, SHOTS, MODEL = "state.zarr", "shots.zarr", "model.zarr"
DRAWS, ESTIMATES, SUMMARY = "draws.zarr", "estimates.zarr", "summary.json"
SHARD_SHOTS = 25_000


def scratch(stage: str) -> str:
    """Where a stage keeps its pieces until its last task has collected them."""
    return f"work/{stage}"


def shard_name(index: int) -> str:
    return f"{scratch('measure')}/shard-{index}.zarr"


def shared_name(candidate: str) -> str:
    return f"{scratch('learn')}/shared-{candidate or 'fit'}.zarr"


def fit_name(site: int) -> str:
    return f"{scratch('learn')}/spin-{site}.zarr"


def chain_name(index: int) -> str:
    return f"{scratch('sample')}/chain-{index}.zarr"


def shard_count(n_shots: float) -> int:
    return 0 if math.isinf(n_shots) else math.ceil(n_shots / SHARD_SHOTS)


def prepare_state(workspace: Workspace) -> Record:
    spec, state = _simulated(workspace)
    return states.prepare(state, read_povm(spec.measure.povm, spec.seed)).to_record()


def measure_shard(workspace: Workspace, index: int) -> Record:
    spec, state = _simulated(workspace)
    n_shots = int(min(SHARD_SHOTS, spec.measure.shots - index * SHARD_SHOTS))
    # The state's parameters enter the seed, so the points of a sweep have independent noise.
    parameters = state.model_dump_json(exclude_defaults=True, exclude={"path"})
    outcomes = states.from_record(workspace.read(STATE)).measure(
        read_povm(spec.measure.povm, spec.seed), n_shots, seeds.stream(spec.seed, parameters, index)
    )
    return Record().add("outcomes", "shot site", outcomes)


def collect_shots(workspace: Workspace) -> Record:
    spec, state_spec = _simulated(workspace)
    povm, state = read_povm(spec.measure.povm, spec.seed), states.from_record(workspace.read(STATE))
    lattice = states.check(state_spec, povm)
    origin = f"Simulated: a {state_spec.kind} state, by {state.diagnostics['method']}."
    if math.isinf(spec.measure.shots):
        return Shots.exact(state.probabilities(povm), povm, lattice, origin).to_record()
    shards = (workspace.read(shard_name(index)) for index in range(shard_count(spec.measure.shots)))
    return Shots(np.concatenate([s["outcomes"] for s in shards]), povm, lattice, origin).to_record()


def _simulated(workspace: Workspace) -> tuple[RunSpec, StateSpec]:
    spec = workspace.spec
    assert isinstance(spec, RunSpec)
    assert spec.state is not None
    return spec, spec.state


def fit_shared(workspace: Workspace, candidate: str, device: str = "cpu") -> Record:
    spec, shots = workspace.spec, Shots.from_record(workspace.read(SHOTS))
    return families.family(spec.model).fit_shared(shots, spec.model, spec.seed, device, candidate)


def fit_spins(workspace: Workspace, *sites: int, device: str = "cpu") -> None:
    spec, shots = workspace.spec, Shots.from_record(workspace.read(SHOTS))
    fit = families.family(spec.model).fit_spins
    fits = fit(shots, spec.model, spec.seed, device, _chosen(workspace), sites)
    for site, record in zip(sites, fits, strict=True):
        workspace.write(fit_name(site), record)


def _chosen(workspace: Workspace) -> Record:
    from ebm_tasks.learning.selection import choose

    return choose([workspace.read(shared_name(name)) for name in workspace.spec.model.candidates])


def collect_model(workspace: Workspace) -> Record:
    """The model carries its shots: they start its chains and check its answers."""
    spec, measured = workspace.spec, workspace.read(SHOTS)
    shots = Shots.from_record(measured)
    sites = range(shots.n_sites if spec.model.fits_each_spin else 0)
    spins = [workspace.read(fit_name(site)) for site in sites]
    model = families.family(spec.model).combine(shots, spec.model, _chosen(workspace), spins)
    settings = spec.model_dump(mode="json", include={"seed", "model", "sampling"})
    return measured | model | Record({"spec": settings})


def learned(workspace: Workspace, device: str = "cpu") -> tuple["LocalEnergy", Shots]:
    model = workspace.read(MODEL)
    return families.family(workspace.spec.model).load(model, device), Shots.from_record(model)


def run_chain(workspace: Workspace, index: int, device: str = "cpu") -> Record:
    from ebm_tasks.sampling import chains

    spec = workspace.spec
    rng = seeds.stream(spec.seed, "chain", index)
    return chains.run_chain(*learned(workspace, device), spec.sampling, rng)


def collect_draws(workspace: Workspace) -> Record:
    from ebm_tasks.sampling import chains

    return chains.join(
        [workspace.read(chain_name(i)) for i in range(workspace.spec.sampling.chains)]
    )


def drawn(workspace: Workspace) -> tuple[Shots, "Draws"]:
    from ebm_tasks.estimators.draws import Draws

    energy, shots = learned(workspace)
    return shots, Draws(workspace.read(DRAWS), energy, shots.povm)


def estimate(workspace: Workspace) -> Record:
    from ebm_tasks.estimators.answers import pair_table
    from ebm_tasks.sampling.diagnostics import mixing

    shots, draws = drawn(workspace)
    sampling = mixing(draws.outcomes, shots) | {"burn_in": draws.record.attrs["burn_in"]}
    return pair_table(shots, draws) | Record({"sampling": sampling})
