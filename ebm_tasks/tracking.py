"""The observables that a spec tracks. They change a run's summary, and nothing that it learns."""

import hashlib
from pathlib import Path

from ebm_tasks import observables, states
from ebm_tasks.errors import InputError
from ebm_tasks.povm import POVM
from ebm_tasks.specs import RunSpec

RECEIPT = ".tracked"
"""Holds the `signature` that a run's summary was written for."""


def check(spec: RunSpec, povm: POVM, n_sites: int) -> None:
    hamiltonian = states.hamiltonian(spec.state) if spec.state else None
    for name in spec.track:
        try:
            observables.resolve(name, n_sites, povm, hamiltonian)
        except InputError as error:
            advice = "Change the list with --set track=..., or empty it with --set track=none."
            raise InputError(f"Cannot track {name!r}. {error} {advice}") from None


def signature(spec: RunSpec) -> str:
    """Changes with the list, and with the content of a state that it names."""
    digest = hashlib.sha256(repr(spec.track).encode())
    for target in filter(None, map(observables.fidelity_target, spec.track)):
        digest.update(Path(target).read_bytes() if Path(target).is_file() else b"")
    return digest.hexdigest()
