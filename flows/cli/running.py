"""The commands that compute. Each checks all its input before a server or a worker starts."""

import hashlib
import re
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ebm_tasks.errors import InputError, StoreError
from flows import presets
from flows.cli import display, options

if TYPE_CHECKING:
    from ebm_tasks.inputs import Inputs
    from ebm_tasks.io.spec_files import Values


def run(
    spec: options.SpecName,
    out: options.Out = None,
    settings: options.Settings = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run a spec from its shots to its report. The same command again resumes it."""
    _tomography(_inputs(_values(spec, settings)), spec, out, cluster, dry_run)


def learn(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="One data set: tables, JSON counts, arrays or stores."),
    ],
    povm: options.Povm = None,
    lattice: options.Lattice = None,
    labels: options.Labels = None,
    array: options.Array = None,
    bases: options.Bases = None,
    bit_order: options.BitOrder = None,
    counts: options.Counts = None,
    transposed: options.Transposed = None,
    drop_lost: options.DropLost = None,
    design: options.Design = None,
    readout: options.Readout = None,
    spec: Annotated[
        str | None, Option(metavar="FILE|PRESET", help="Learn and sample as this spec does.")
    ] = None,
    out: options.Out = None,
    settings: options.Settings = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
) -> None:
    """Learn a model from your own shots, and report on it."""
    data = {"path": files, **_data(locals())}
    _tomography(_inputs(_values(spec, settings, data)), files[0], out, cluster, dry_run)


def sweep(
    spec: Annotated[
        str | None, Argument(help="A TOML file or a preset; --files can do without.")
    ] = None,
    over: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUES", help="As in state.beta=1,2,inf or state.g=0.5:2:0.25."),
    ] = None,
    files: Annotated[
        Path | None, Option(metavar="TABLE", help="A table of data files and their parameters.")
    ] = None,
    povm: options.Povm = None,
    lattice: options.Lattice = None,
    labels: options.Labels = None,
    array: options.Array = None,
    bases: options.Bases = None,
    bit_order: options.BitOrder = None,
    counts: options.Counts = None,
    transposed: options.Transposed = None,
    drop_lost: options.DropLost = None,
    design: options.Design = None,
    readout: options.Readout = None,
    out: options.Out = None,
    settings: options.Settings = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run a spec at many points on one cluster. More values later add only the new points."""
    from ebm_tasks.sweeps import Plan, SweepFolder
    from flows import launch

    data = _data(locals())
    if not files and (spec is None or data):
        raise InputError(
            "Give a spec and --over, or --files; only that takes options such as --povm."
        )
    plan = Plan.of(_values(spec, settings, data if files else None), over or (), files)
    plan.first_sound()
    identity = sorted(plan.fixed.items()), sorted(plan.points[0].parameters)
    out = out or _own_folder(f"{Path(files or str(spec)).stem}-sweep", identity)
    if dry_run:
        return display.say(launch.dry_run(plan, out, cluster))
    display.say(f"Sweeping {len(plan.points):,} points in {out}")
    with display.progress() as watch:
        failures = launch.sweep(plan, out, cluster, watch, say=display.say)
    display.sweep_results(SweepFolder.open(out))
    raise typer.Exit(1 if failures else 0)


def simulate(
    spec: options.SpecName,
    out: Annotated[
        Path | None,
        Option(metavar="PATH", help="A run's folder, or a .csv, .npy, .npz or .zarr file."),
    ] = None,
    settings: options.Settings = None,
    cluster: options.Cluster = None,
) -> None:
    """Only measure a spec's state. `run` on the same folder goes on from there."""
    from ebm_tasks import steps
    from ebm_tasks.io import exports
    from ebm_tasks.shots import Shots
    from flows import launch

    inputs = _inputs(_values(spec, settings))
    if inputs.spec.state is None:
        raise InputError(f"{spec} has no [state] to simulate.")

    def measured(folder: Path) -> Shots:
        with display.progress() as watch:
            done = launch.run(inputs, folder, cluster, watch, "shots", say=display.say)
        return Shots.from_record(done.read(steps.SHOTS))

    out = out or _run_folder(spec, inputs)
    if out.suffix.lower() not in (*exports.SUFFIXES, ".txt", ".tsv", ".h5", ".json"):
        return display.saved(measured(out), out / steps.SHOTS)
    exports.check_target(out, inputs.povm, inputs.n_shots)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        # Beside the file, where a cluster's workers can write too.
        scratch = tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent)
    except OSError as error:
        raise StoreError(f"Cannot write {out}: {error.strerror}.") from error
    with scratch as folder:
        exports.write_shots(out, shots := measured(Path(folder)))
    display.saved(shots, out)


def _data(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's options that are keys of ``[data]``, where they were given."""
    from ebm_tasks.specs.data import DataSpec

    given = arguments | {"settings": arguments["design"]}
    return {key: given[key] for key in DataSpec.model_fields if given.get(key) not in (None, [])}


def _values(
    spec: str | None, settings: list[str] | None, data: dict[str, Any] | None = None
) -> "Values":
    """A spec, then the options that describe a data file, then each ``--set``."""
    from ebm_tasks.io.spec_files import changed, parse_settings, read_values, tidy

    values = read_values(presets.find(spec)) if spec else {}
    if data is not None:
        if any(key.startswith("state.") for key in values):  # it only lends its way of learning
            own = ("state.", "measure.", "track")
            values = {key: value for key, value in values.items() if not key.startswith(own)}
        values |= tidy({"data": data}, Path())
    changes = parse_settings(settings or ())
    if data is not None and "data.povm" not in values | changes:
        raise InputError(
            "Say what was measured: --povm computational, tetrahedral, pauli or a file of effects."
        )
    return changed(values, changes)


def _inputs(values: "Values") -> "Inputs":
    from ebm_tasks.inputs import Inputs
    from ebm_tasks.io.spec_files import build

    inputs = Inputs.read(build(values))
    if inputs.shots:
        display.say(inputs.shots.origin)
    return inputs


def _tomography(
    inputs: "Inputs", name: str, out: Path | None, cluster: str | None, dry_run: bool
) -> None:
    from flows import launch

    inputs.check_learnable()
    out = out or _run_folder(name, inputs)
    if dry_run:
        return display.say(launch.dry_run(inputs, out, cluster))
    display.say(f"{inputs.n_shots:,} {inputs.povm.name} shots on {inputs.lattice}, in {out}")
    with display.progress() as watch:
        folder = launch.run(inputs, out, cluster, watch, say=display.say)
    display.run_results(folder)


def _run_folder(name: str, inputs: "Inputs") -> Path:
    spec = inputs.spec.model_dump_json(
        exclude={"track": True, "data": {"path", "bases", "readout"}}
    )
    return _own_folder(Path(name).stem, (spec, inputs.facts()))


def _own_folder(stem: str, identity: object) -> Path:
    """Named after what decides the results: the same command resumes, and no other collides."""
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
    return Path("runs", re.sub(r"[^\w.-]+", "-", stem)[:60].lstrip(".-") + f"-{digest}")
