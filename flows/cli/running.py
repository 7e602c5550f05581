"""The commands that compute. Each checks all its input before a server or a worker starts."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ebm_tasks.errors import InputError, StoreError
from flows.cli import display, folders, options
from flows.cli.data_options import DataOptions, with_data_options

if TYPE_CHECKING:
    from ebm_tasks.inputs import Inputs


def run(
    spec: options.SpecName,
    out: options.Out = None,
    changes: options.Changes = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run a spec from its shots to its report. The same command again resumes it."""
    _tomography(_inputs(spec, changes), spec, out, cluster, dry_run)


@with_data_options
def learn(
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="One data set: tables, JSON counts, arrays or stores."),
    ],
    data: DataOptions,
    spec: Annotated[
        str | None, Option(metavar="FILE|PRESET", help="Learn and sample as this spec does.")
    ] = None,
    out: options.Out = None,
    changes: options.Changes = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
) -> None:
    """Learn a model from your own shots, and report on it."""
    inputs = _inputs(spec, changes, {"path": files, **data.given()})
    _tomography(inputs, files[0], out, cluster, dry_run)


@with_data_options
def sweep(
    *,
    spec: Annotated[
        str | None, Argument(help="A TOML file or a preset; --files can do without.")
    ] = None,
    over: options.Over = None,
    files: Annotated[
        Path | None, Option(metavar="TABLE", help="A table of data files and their parameters.")
    ] = None,
    data: DataOptions,
    out: options.Out = None,
    changes: options.Changes = None,
    cluster: options.Cluster = None,
    dry_run: options.DryRun = False,
) -> None:
    """Run a spec at many points on one cluster. More values later add only the new points."""
    from ebm_tasks.sweeps import Plan, SweepFolder
    from flows import launch, specs

    if not files and (spec is None or data.given()):
        raise InputError(
            "Give a spec and --over, or --files; only that takes options such as --povm."
        )
    values = specs.values(spec, changes, data.given() if files else None)
    plan = Plan.of(values, over or (), files)
    plan.first_sound()
    out = out or folders.of_sweep(str(files or spec), plan)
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
    changes: options.Changes = None,
    cluster: options.Cluster = None,
) -> None:
    """Only measure a spec's state. `run` on the same folder goes on from there."""
    from ebm_tasks import steps
    from ebm_tasks.io import exports
    from ebm_tasks.shots import Shots
    from flows import launch

    inputs = _inputs(spec, changes)
    if inputs.spec.state is None:
        raise InputError(f"{spec} has no [state] to simulate.")

    def measured(folder: Path) -> Shots:
        with display.progress() as watch:
            done = launch.run(inputs, folder, cluster, watch, "shots", say=display.say)
        return Shots.from_record(done.read(steps.SHOTS))

    out = out or folders.of_run(spec, inputs)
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


def _inputs(
    spec: str | None, changes: list[str] | None, data: dict[str, Any] | None = None
) -> "Inputs":
    from ebm_tasks.inputs import Inputs
    from ebm_tasks.io.spec_files import build
    from flows import specs

    inputs = Inputs.read(build(specs.values(spec, changes, data)))
    if inputs.shots:
        display.say(inputs.shots.origin)
    return inputs


def _tomography(
    inputs: "Inputs", name: str, out: Path | None, cluster: str | None, dry_run: bool
) -> None:
    from flows import launch

    inputs.check_learnable()
    out = out or folders.of_run(name, inputs)
    if dry_run:
        return display.say(launch.dry_run(inputs, out, cluster))
    display.say(f"{inputs.n_shots:,} {inputs.povm.name} shots on {inputs.lattice}, in {out}")
    with display.progress() as watch:
        folder = launch.run(inputs, out, cluster, watch, say=display.say)
    display.run_results(folder)
