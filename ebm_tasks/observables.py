"""From what a user asks for to something that can be averaged over outcomes."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ebm_tasks import operators, pauli, states
from ebm_tasks.direct import purity, shadows
from ebm_tasks.errors import InputError
from ebm_tasks.operators import ChainOperator
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.statistic import Statistic

Linear = PauliSum | ChainOperator
"""The mean of one value a shot."""
Quantity = Linear | Statistic
_PURITY = re.compile(r"\s*(?:(?P<purity>purity)|r[eé]nyi[-_]?2)(?P<sites>(?:\s.*)?)", re.IGNORECASE)


def resolve(asked: Any, n_sites: int, povm: POVM, hamiltonian: PauliSum | None = None) -> Quantity:
    """Pauli strings (see `pauli.parse`), ``energy``, ``fidelity TARGET``, a quimb MPO, or
    ``purity`` or ``renyi2`` followed by sites."""
    if isinstance(asked, ChainOperator | Statistic):
        return asked
    if not isinstance(asked, str | Mapping):
        if not hasattr(asked, "tensors"):
            raise InputError(
                "An observable is a text such as '0.5 X0 - Z0 Z1', a dictionary of such strings' "
                f"weights, or a quimb MPO; not a {type(asked).__name__}."
            )
        return operators.from_quimb(asked, n_sites, povm)
    if isinstance(asked, str) and (target := fidelity_target(asked)):
        return projector(target, n_sites, povm)
    if isinstance(asked, str) and (match := _PURITY.fullmatch(asked)):
        sites = _sites(match["sites"], n_sites)
        shadows.check_subsystem(sites, n_sites, povm, n_sites)
        return (purity.Purity if match["purity"] else purity.Renyi2)(sites)
    is_energy = isinstance(asked, str) and asked.strip().lower() == "energy"
    if (terms := hamiltonian if is_energy else pauli.parse(asked, n_sites)) is None:
        raise InputError("These shots come with no Hamiltonian; write its terms out.")
    povm.require_visible(terms)
    return terms


def _sites(text: str, n_sites: int) -> tuple[int, ...]:
    """From a text such as ``0 1``, ``0,1`` or ``0-3``."""
    words = re.sub(r"[,;()\[\]]", " ", text).split()
    spans = [re.fullmatch(r"(\d+)(?:-(\d+))?", word) for word in words]
    ends = [(int(span[1]), int(span[2] or span[1])) for span in spans if span]
    if not words or len(ends) < len(words) or any(first > last for first, last in ends):
        raise InputError(
            f"A subsystem is sites such as '0 1', '0,1' or '0-3', not {text.strip()!r}."
        )
    pauli.check_sites([max(last for _, last in ends)], n_sites, f"The subsystem {text.strip()}")
    return tuple(site for first, last in ends for site in range(first, last + 1))


def fidelity_target(asked: str) -> str | None:
    match = re.fullmatch(r"\s*fidelity\s+(.+?)\s*", asked, re.IGNORECASE)
    return match[1] if match else None


def projector(target: Any, n_sites: int, povm: POVM) -> ChainOperator:
    """On ``ghz``, ``ghz-``, a state vector, a .npy file of one, or a quimb MPS."""
    state: Any
    if isinstance(target, str) and (match := re.fullmatch("ghz([+-]?)", target.lower())):
        state = states.PurifiedMPS.ghz(n_sites, sign=-1 if match[1] == "-" else 1)
    elif isinstance(target, str) and not Path(target).suffix and not Path(target).is_file():
        raise InputError(
            f"Unknown state {target!r}. The target of a fidelity is ghz, ghz-, or a state vector "
            "in a .npy file."
        )
    else:
        state = states.given(target)
    if not isinstance(state, states.PurifiedMPS) or state.n_sites != n_sites:
        subject = target if isinstance(target, str | Path) else "The target of a fidelity"
        raise InputError(f"{subject} must hold a state vector of {n_sites} qubits.")
    return operators.projector(state, povm)
