"""From what a user asks for to something that can be averaged over outcomes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ebm_tasks import operators, pauli, shadows, states
from ebm_tasks.errors import InputError
from ebm_tasks.operators import ChainOperator
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.statistic import Statistic

Linear = PauliSum | ChainOperator
"""The mean of one value a shot."""
Quantity = Linear | Statistic


def resolve(asked: Any, n_sites: int, povm: POVM, hamiltonian: PauliSum | None = None) -> Quantity:
    """Pauli strings (see `pauli.parse`), ``energy``, ``fidelity TARGET`` or a quimb MPO."""
    if isinstance(asked, ChainOperator | Statistic):
        return asked
    if not isinstance(asked, str | Mapping):
        return operators.from_quimb(asked, n_sites, povm)
    if isinstance(asked, str) and (target := fidelity_target(asked)):
        return projector(target, n_sites, povm)
    is_energy = isinstance(asked, str) and asked.strip().lower() == "energy"
    if (terms := hamiltonian if is_energy else pauli.parse(asked, n_sites)) is None:
        raise InputError("These shots come with no Hamiltonian; write its terms out.")
    povm.require_visible(terms)
    return terms


def fidelity_target(asked: str) -> str | None:
    match = re.fullmatch(r"\s*fidelity\s+(.+?)\s*", asked, re.IGNORECASE)
    return match[1] if match else None


def projector(target: Any, n_sites: int, povm: POVM) -> ChainOperator:
    """On ``ghz``, ``ghz-``, a state vector, a .npy file of one, or a quimb MPS."""
    state: Any
    if isinstance(target, str) and (match := re.fullmatch("ghz([+-]?)", target.lower())):
        state = states.PurifiedMPS.ghz(n_sites, sign=-1 if match[1] == "-" else 1)
    else:
        state = states.given(target)
    if not isinstance(state, states.PurifiedMPS) or state.n_sites != n_sites:
        subject = target if isinstance(target, str | Path) else "The target of a fidelity"
        raise InputError(f"{subject} must hold a state vector of {n_sites} qubits.")
    return operators.projector([tensor[:, :, 0] for tensor in state.tensors], povm)


def values_and_bound(
    quantity: Linear, outcomes: np.ndarray, povm: POVM
) -> tuple[np.ndarray, float]:
    """The quantity in each row of (shot, site) outcomes, and how large a value can be."""
    if isinstance(quantity, ChainOperator):
        return quantity.values(outcomes), quantity.bound
    sizes = (abs(w) * shadows.largest_value(povm, s) for s, w in quantity.items() if s)
    return shadows.shot_values(outcomes, povm, quantity), max(sizes, default=0.0)
