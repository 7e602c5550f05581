"""The [state] table: what is simulated."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat

from ebm_tasks.specs.base import Spec

Strengths = FiniteFloat | tuple[FiniteFloat, ...]


class HamiltonianSpec(Spec):
    """The ground state or a thermal state of a Hamiltonian."""

    beta: float = Field(math.inf, ge=0)
    """Infinite for the ground state."""
    method: Literal["auto", "exact", "mps", "monte-carlo"] = "auto"
    max_bond: int = Field(256, ge=1, le=1024)
    """A state that needs a larger bond is an error, not an approximation."""
    tolerance: float = Field(4e-4, gt=0, le=0.1)
    """The relative error of the energy at which DMRG stops enlarging a bond of 64 or more."""


class TimSpec(HamiltonianSpec):
    """The transverse-field Ising model, H = sum over bonds of J Z Z + sum over sites of g X."""

    kind: Literal["tim"] = "tim"
    lattice: str
    J: Strengths = -1.0
    """One coupling, or one for each bond: round a ring, as a file lists them, else ascending."""
    g: Strengths = 1.0
    """One field, or one for each site."""


class HeisenbergSpec(HamiltonianSpec):
    """H = sum over bonds of J (X X + Y Y + Z Z) + sum over sites of h Z."""

    kind: Literal["heisenberg"]
    lattice: str
    J: Strengths = 1.0
    h: Strengths = 0.0


class PauliSpec(HamiltonianSpec):
    """H = any real sum of Pauli strings."""

    kind: Literal["pauli"]
    terms: str | dict[str, FiniteFloat]
    """``"0.5 X0 - Z0 Z1"``, or a table of strings and their weights."""
    lattice: str | None = None
    """The geometry that the model is told. Left out: the bonds that the terms make."""


class IsingSpec(Spec):
    """The classical ferromagnet H = -sum over bonds of Z Z, in equilibrium."""

    kind: Literal["ising"]
    lattice: str
    temperature: float = Field(ge=1e-3, allow_inf_nan=False)


class GhzSpec(Spec):
    """(1 - p) |GHZ><GHZ| with the given sign, plus p times the state with the other sign."""

    kind: Literal["ghz"]
    n: int = Field(ge=1)
    p: float = Field(0.0, ge=0, le=1)
    sign: Literal[1, -1] = 1
    lattice: str = "complete"


class FileSpec(Spec):
    """A state vector or a density matrix in a file."""

    kind: Literal["file"]
    path: Annotated[str, BeforeValidator(lambda p: str(p) if isinstance(p, Path) else p)]
    lattice: str = "complete"


def _with_kind(table: Any) -> Any:
    if not isinstance(table, Mapping):
        return table
    return {**table, "kind": str(table.get("kind", "tim")).strip().lower()}


StateSpec = Annotated[
    TimSpec | HeisenbergSpec | PauliSpec | IsingSpec | GhzSpec | FileSpec,
    Field(discriminator="kind"),
    BeforeValidator(_with_kind),
]
