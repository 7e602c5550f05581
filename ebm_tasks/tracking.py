"""The observables that a spec tracks. They change a run's summary, and nothing that it learns."""

import hashlib
import re
from pathlib import Path

from ebm_tasks import pauli, states
from ebm_tasks.errors import InputError
from ebm_tasks.povm import POVM
from ebm_tasks.specs import RunSpec

RECEIPT = ".tracked"
"""Holds the `signature` that a run's summary was written for."""


def check(spec: RunSpec, povm: POVM, n_sites: int) -> None:
    for name in spec.track:
        try:
            povm.require_visible(_strings(name, spec, povm, n_sites))
        except InputError as error:
            advice = "Change the list with --set track=..., or empty it with --set track=none."
            raise InputError(f"Cannot track {name!r}. {error} {advice}") from None


def signature(spec: RunSpec) -> str:
    """Changes with the list, and with the content of a state that it names."""
    digest = hashlib.sha256(repr(spec.track).encode())
    for target in filter(None, map(_fidelity_target, spec.track)):
        digest.update(Path(target).read_bytes() if Path(target).is_file() else b"")
    return digest.hexdigest()


def _fidelity_target(name: str) -> str | None:
    match = re.fullmatch(r"fidelity\s+(.+)", name, re.IGNORECASE)
    return match[1] if match else None


def _strings(name: str, spec: RunSpec, povm: POVM, n_sites: int) -> pauli.PauliSum:
    if name.lower() == "energy":
        if spec.state is None or (terms := states.hamiltonian(spec.state)) is None:
            raise InputError("These shots come with no Hamiltonian; write its terms out.")
        return terms
    if (target := _fidelity_target(name)) is None:
        return pauli.parse(name, n_sites)
    if len(povm.visible_axes) < 3:
        raise InputError(f"Shots of the {povm.name} POVM do not determine a fidelity.")
    if not re.fullmatch("ghz[+-]?", target.lower()):
        state = states.given(target)
        if not isinstance(state, states.PurifiedMPS) or state.n_sites != n_sites:
            raise InputError(f"{target} must hold a state vector of {n_sites} qubits.")
    return {}
