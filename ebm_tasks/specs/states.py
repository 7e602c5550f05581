"""The [state] table: what is simulated."""

import math
from typing import Literal

from pydantic import (
    Field,
    FiniteFloat,
)

from ebm_tasks.specs.base import Spec


class TimSpec(Spec):
    """The transverse-field Ising model, H = sum over bonds of J Z Z + sum over sites of g X."""

    kind: Literal["tim"] = "tim"
    lattice: str
    J: FiniteFloat | tuple[FiniteFloat, ...] = -1.0
    """One coupling, or one for each bond in ascending order."""
    g: FiniteFloat | tuple[FiniteFloat, ...] = 1.0
    """One field, or one for each site."""
    beta: float = Field(math.inf, ge=0)
    """Infinite for the ground state."""
    max_bond: int = Field(128, ge=1, le=1024)


StateSpec = TimSpec
