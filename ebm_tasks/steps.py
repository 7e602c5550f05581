"""The units of work. Each reads its inputs from a workspace and returns one record.

A step imports what it alone needs, so that planning a run or showing its status stays quick.
"""

import math

from ebm_tasks import families, paging, seeds, states
from ebm_tasks.designs import shards
from ebm_tasks.io.readers import read_povm
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs import LearnSpec, RunSpec
from ebm_tasks.specs.states import StateSpec
from ebm_tasks.tasks import Workspace

STATE, SHOTS, MODEL = "state.zarr", "shots.zarr", "model.zarr"
DRAWS, ESTIMATES, SUMMARY = "draws.zarr", "estimates.zarr", "summary.json"
_SHOTS_A_TASK = 25_000


def scratch(stage: str) -> str:
    """Where a stage keeps its pieces until its last task has collected them."""
    return f"work/{stage}"


SURVEY, COMBINED = f"{scratch('learn')}/survey.zarr", f"{scratch('learn')}/combined.zarr"
SHUFFLED, JUDGED = f"{scratch('learn')}/shuffled.zarr", f"{scratch('learn')}/judged.zarr"


def shard_name(index: int) -> str:
    return f"{scratch('measure')}/shard-{index}.zarr"


def shared_name(candidate: str) -> str:
    return f"{scratch('learn')}/shared-{candidate or 'fit'}.zarr"


def fit_name(site: int) -> str:
    return f"{scratch('learn')}/spin-{site}.zarr"


def refit_name(index: int) -> str:
    return f"{scratch('learn')}/refit-{index}.zarr"


def refit_count(spec: LearnSpec) -> int:
    return spec.sampling.refits * spec.model.refits_in_tasks


def chain_name(index: int) -> str:
    return f"{scratch('sample')}/chain-{index}.zarr"


def shard_count(n_shots: float) -> int:
    return 0 if math.isinf(n_shots) else math.ceil(n_shots / _SHOTS_A_TASK)


def prepare_state(workspace: Workspace) -> Record:
    spec, state = _simulated(workspace)
    return states.prepare(state, _povm(spec)).to_record()


def measure_shard(workspace: Workspace, index: int) -> Record:
    spec, state = _simulated(workspace)
    n_shots = int(min(_SHOTS_A_TASK, spec.measure.shots - index * _SHOTS_A_TASK))
    # The state's parameters enter the seed, so the points of a sweep have independent noise.
    parameters = state.model_dump_json(exclude_defaults=True, exclude={"path"})
    povm, rng = _povm(spec), seeds.stream(spec.seed, parameters, index)
    outcomes = povm.misread(
        states.from_record(workspace.read(STATE)).measure(povm, n_shots, rng), rng
    )
    return Record().add("outcomes", "shot site", outcomes)


def collect_shots(workspace: Workspace) -> Record:
    spec, state_spec = _simulated(workspace)
    povm, state = _povm(spec), states.from_record(workspace.read(STATE))
    lattice = states.check(state_spec, povm)
    origin = f"Simulated: the {state_spec.kind} state, by the method {state.diagnostics['method']}."
    if math.isinf(spec.measure.shots):
        distribution = povm.misread_distribution(state.probabilities(povm))
        return Shots.exact(distribution, povm, lattice, origin).to_record()
    outcomes = paging.empty((int(spec.measure.shots), lattice.n_sites))
    for index, start in enumerate(range(0, len(outcomes), _SHOTS_A_TASK)):
        outcomes[start : start + _SHOTS_A_TASK] = workspace.read(shard_name(index))["outcomes"]
        paging.release(outcomes)
    return Shots(outcomes, povm, lattice, origin, settings="independent").to_record()


def _povm(spec: RunSpec) -> POVM:
    return read_povm(spec.measure.povm, spec.seed).with_readout(spec.measure.readout)


def _simulated(workspace: Workspace) -> tuple[RunSpec, StateSpec]:
    spec = workspace.spec
    assert isinstance(spec, RunSpec)
    assert spec.state is not None
    return spec, spec.state


def shuffle(workspace: Workspace) -> Record:
    return shards.shuffled(workspace.read(SHOTS), seeds.stream(workspace.spec.seed, "shuffle"))


def _shots(workspace: Workspace) -> Shots:
    return Shots.from_record(workspace.read(SHUFFLED if workspace.has(SHUFFLED) else SHOTS))


def survey(workspace: Workspace) -> Record:
    from ebm_tasks.pooling import symmetries

    return symmetries.survey(_shots(workspace))


def fit_shared(workspace: Workspace, candidate: str, device: str = "cpu") -> Record:
    spec, shots = workspace.spec, _shots(workspace)
    if spec.model.searches:
        from ebm_tasks import auto

        return auto.fit_candidate(shots, spec.seed, device, candidate, workspace.read(SURVEY))
    return families.family(spec.model).fit_shared(shots, spec.model, spec.seed, device, candidate)


def fit_spins(workspace: Workspace, *sites: int, device: str = "cpu") -> None:
    spec, fit = workspace.spec, families.family(workspace.spec.model).fit_spins
    fits = fit(_shots(workspace), spec.model, spec.seed, device, _chosen(workspace), sites)
    for site, record in zip(sites, fits, strict=True):
        workspace.write(fit_name(site), record)


def _chosen(workspace: Workspace) -> Record:
    from ebm_tasks.learning.selection import choose

    return choose([workspace.read(shared_name(name)) for name in workspace.spec.model.candidates])


def _joined(workspace: Workspace, shots: Shots) -> Record:
    spec = workspace.spec.model
    sites = range(shots.n_sites if spec.fits_each_spin else 0)
    spins = [workspace.read(fit_name(site)) for site in sites]
    return families.family(spec).combine(shots, spec, _chosen(workspace), spins)


def judge_net(workspace: Workspace, device: str = "cpu") -> Record:
    from ebm_tasks import auto

    seed, shots = workspace.spec.seed, _shots(workspace)
    return auto.judged(shots, seed, device, workspace.read(SURVEY), _joined(workspace, shots))


def combine(workspace: Workspace, device: str = "cpu") -> Record:
    spec, shots = workspace.spec, _shots(workspace)
    if not spec.model.searches:
        return families.described(_joined(workspace, shots), spec.model)
    from ebm_tasks import auto

    rivals = {name: workspace.read(shared_name(name)) for name in spec.model.rivals}
    survey, net = workspace.read(SURVEY), workspace.read(JUDGED)
    return auto.choose(shots, spec.seed, device, survey, rivals, net)


def refit(workspace: Workspace, index: int, device: str = "cpu") -> Record:
    from ebm_tasks.learning.selection import half

    seed, shots, model = workspace.spec.seed, _shots(workspace), workspace.read(COMBINED)
    spec, rows = families.Fitted(model).spec, half(shots, seed, index)
    if not spec.refits_in_tasks or rows is None:
        return Record()
    return families.family(spec).refit(shots, spec, seed, device, model, rows)


def collect_model(workspace: Workspace) -> Record:
    """The model carries its shots: they start its chains and check its answers."""
    spec = workspace.spec
    model = workspace.read(COMBINED) if workspace.has(COMBINED) else combine(workspace)
    shots, refits = workspace.read(SHOTS), map(refit_name, range(refit_count(spec)))
    if spec.sampling.refits:
        model = families.with_refits(model, [*map(workspace.read, refits)], len(shots["outcomes"]))
    else:
        model = families.without_refits(model)
    settings = spec.model_dump(mode="json", include={"seed", "model", "sampling"})
    return shots | model | Record({"spec": settings})


def run_chain(workspace: Workspace, index: int, device: str = "cpu") -> Record:
    from ebm_tasks.sampling import chains

    spec, fitted = workspace.spec, families.Fitted(workspace.read(MODEL), device)
    rng = seeds.stream(spec.seed, "chain", index)
    return chains.run_chain(fitted.for_chain(index), fitted.shots, spec.sampling, rng)


def collect_draws(workspace: Workspace) -> Record:
    from ebm_tasks.sampling import chains

    count = workspace.spec.sampling.chains
    draws = chains.join((workspace.read(chain_name(index)) for index in range(count)), count)
    if len(moments := draws["moments"]) == count:  # exact: the refits give only the scatter
        moments += families.Fitted(workspace.read(MODEL)).model.pair_moments() - moments.mean(
            axis=0
        )
    return draws


def estimate(workspace: Workspace) -> Record:
    from ebm_tasks.estimators.draws import Draws
    from ebm_tasks.estimators.table import pair_table
    from ebm_tasks.sampling.diagnostics import mixing

    fitted = families.Fitted(workspace.read(MODEL))
    draws = Draws(workspace.read(DRAWS), fitted)
    shots, burn_in = fitted.shots, draws.record.attrs["burn_in"]
    sampling = {"independent_draws": draws.outcomes[:, :, 0].size, "mixed": True}
    if burn_in is not None:
        sampling = mixing(draws.outcomes, shots) | {"burn_in": burn_in}
    facts = Record({"sampling": sampling, "drift": shots.drift()})
    return pair_table(shots, draws, bool(sampling["mixed"])) | facts
