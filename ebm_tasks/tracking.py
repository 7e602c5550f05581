"""The observables that a spec tracks. They change a run's summary, and nothing that it learns."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from ebm_tasks import magnetism, observables, states
from ebm_tasks.errors import InputError
from ebm_tasks.io.workspaces import write_text
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.specs import RunSpec

_RECEIPT = ".tracked"
_FORMER = ".former-summary.json"


def check(spec: RunSpec, povm: POVM, lattice: Lattice) -> None:
    hamiltonian = states.hamiltonian(spec.state) if spec.state else None
    for name in spec.track:
        try:
            if (named := magnetism.resolve(name, lattice, spec.state)) is None:
                observables.resolve(name, lattice.n_sites, povm, hamiltonian)
            elif isinstance(named, dict):
                povm.require_visible(named)
            else:
                magnetism.require_spins(povm)
        except InputError as error:
            advice = "Change the list with --set track=..., or empty it with --set track=none."
            raise InputError(f"Cannot track {name!r}. {error} {advice}") from None


def retire_if_stale(summary: Path, spec: RunSpec) -> None:
    """Set aside a summary that was written for other observables, so that it is written again."""
    receipt, signature = summary.with_name(_RECEIPT), _signature(spec)
    if not receipt.exists() or receipt.read_text() != signature:
        with suppress(FileNotFoundError):
            summary.replace(summary.with_name(_FORMER))
        write_text(receipt, signature)


def former_seconds(folder: Path) -> dict[str, float]:
    """The stages' times in a summary that was set aside."""
    with suppress(OSError, ValueError, KeyError):
        return dict(json.loads((folder / _FORMER).read_bytes())["seconds"])
    return {}


def _signature(spec: RunSpec) -> str:
    """Changes with the list, and with the content of a state that it names."""
    digest = hashlib.sha256(repr(spec.track).encode())
    for target in filter(None, map(observables.fidelity_target, spec.track)):
        digest.update(Path(target).read_bytes() if Path(target).is_file() else b"")
    return digest.hexdigest()
