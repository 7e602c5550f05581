"""Flows with plain, typed parameters, which deploy/prefect.yaml makes launchable from the UI."""

from pathlib import Path

import prefect

from ebm_tasks.errors import InputError, TomographyError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io import spec_files
from ebm_tasks.sweeps import Plan
from flows import launch, specs


@prefect.flow(name="ebm-tomo run", persist_result=False)
def run(
    out: str, spec: str = "quick", settings: list[str] | None = None, cluster: str | None = None
) -> None:
    """One tomography, as by `ebm-tomo run`.

    Args:
        out: The full path of the folder for the results.
        spec: A preset, or the path of a spec file.
        settings: Changes to the spec, such as "state.g=1.5".
        cluster: A cluster file or a scheduler's address. Left out: this machine's cores.
    """
    inputs = Inputs.read(spec_files.build(specs.values(spec, settings)))
    inputs.check_learnable()
    launch.run(inputs, _folder(out), cluster or None)


@prefect.flow(name="ebm-tomo sweep", persist_result=False)
def sweep(
    out: str,
    over: list[str],
    spec: str = "quick",
    settings: list[str] | None = None,
    cluster: str | None = None,
) -> None:
    """A sweep, as by `ebm-tomo sweep`.

    Args:
        out: The full path of the folder for the results.
        over: What is swept, such as "state.g=0.5,1,2" and "state.beta=1,inf".
        spec: A preset, or the path of a spec file.
        settings: Changes to the spec, such as "measure.shots=10000".
        cluster: A cluster file or a scheduler's address. Left out: this machine's cores.
    """
    plan = Plan.of(specs.values(spec, settings), over)
    if failed := launch.sweep(plan, _folder(out), cluster or None):
        raise TomographyError("; ".join(f"{name}: {reason}" for name, reason in failed.items()))


def _folder(out: str) -> Path:
    # Prefect may run a flow in a temporary folder, and deletes that afterwards.
    if not (path := Path(out).expanduser()).is_absolute():
        raise InputError(f"out must be a full path, such as ~/runs/{path.name}.")
    return path
