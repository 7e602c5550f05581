"""The [model] and [sampling] tables: what is learned, and how it is sampled."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ebm_tasks.errors import InputError
from ebm_tasks.specs.base import Spec
from ebm_tasks.specs.born import PepsSpec, TtnSpec
from ebm_tasks.specs.family import FamilySpec
from ebm_tasks.specs.mps import MpsSpec

REFITS = 8
_DRAWS_A_SHOT = 16
_LEAST_DRAWS, _MOST_DRAWS = 2**19, 2**22
_LEAST_SWEEPS = 32
_USUAL_CELLS, _MOST_CELLS = 200_000_000, 2_000_000_000

Objective = Literal["screening", "likelihood"]


class EnergySpec(FamilySpec):
    @property
    def fits_each_spin(self) -> bool:
        return "translation" not in self.symmetries


class NetSpec(EnergySpec):
    """A swish net and its training. The family chooses whatever is left out."""

    accelerated: ClassVar[bool] = True

    objective: Objective
    depth: int | None = Field(default=None, ge=1, le=8)
    width: int | None = Field(default=None, ge=1, le=256)
    epochs: int | None = Field(default=None, ge=1)
    batch: int | None = Field(default=None, ge=1)
    optimiser: Literal["soap", "adam"] | None = None
    rate: float | None = Field(default=None, gt=0, le=1)
    schedule: Literal["one-cycle", "inverse-time"] | None = None
    weight_decay: float | None = Field(default=None, ge=0, le=1)
    held_out: float | None = Field(default=None, ge=0, le=0.5)
    min_delta: float | None = Field(default=None, ge=0)
    patience: int | None = Field(default=None, ge=1)


class BlochSpec(NetSpec):
    family: Literal["auto", "bloch"] = "auto"
    objective: Objective = "likelihood"
    reach: int | None = Field(default=None, ge=1, le=16)
    """Sites up to this many bonds away are seen one by one; farther ones are pooled."""
    far: bool = True
    """Whether the sites beyond `reach` are seen at all."""
    refine: bool = True

    @property
    def searches(self) -> bool:
        """Any key of the net asks for the net."""
        return self == BlochSpec()

    @property
    def takes_any_design(self) -> bool:
        return self.objective == "likelihood"

    @property
    def candidates(self) -> tuple[str, ...]:
        return ("",) if self.depth or self.width else ("compact", "deep")

    @property
    def fits_each_spin(self) -> bool:
        return self.refine and super().fits_each_spin


class NeuralSpec(NetSpec):
    family: Literal["neural"]
    objective: Objective = "screening"
    encoding: Literal["direction", "label"] = "direction"
    """How the net sees an outcome: as its Bloch direction, or as one number like the paper's."""


class PolynomialSpec(EnergySpec):
    refits_in_tasks: ClassVar[bool] = False

    family: Literal["polynomial"]
    objective: Objective = "screening"
    order: int = Field(default=2, ge=1)
    """The most spins in a term."""
    reach: int | None = Field(default=None, ge=1)
    """The most bonds between two spins of a term. Left out: any."""
    penalty: float = Field(default=0.0, ge=0, allow_inf_nan=False)
    """The weight of the L1 norm of a spin's couplings; fields are free."""
    radius: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """A bound on the L1 norm of all of a spin's coefficients."""
    solver: Literal["newton", "entropic"] = "newton"
    iterations: int | None = Field(default=None, ge=1)
    symmetrise: bool = True
    """Whether a term's coefficient is the mean of what each of its spins found."""


class SymmetricSpec(EnergySpec):
    family: Literal["symmetric"]
    objective: Objective = "screening"
    """Both have the same minimum."""
    prior: float = Field(default=1.0, gt=0, allow_inf_nan=False)
    """So many imagined shots of the maximally mixed state, which fill the classes not seen."""

    @property
    def fits_each_spin(self) -> bool:
        return False


ModelSpec = Annotated[
    BlochSpec | NeuralSpec | PolynomialSpec | SymmetricSpec | TtnSpec | PepsSpec | MpsSpec,
    Field(discriminator="family"),
]


class SamplingSpec(Spec):
    chains: int = Field(default=8, ge=1, le=1024)
    walkers: int = Field(default=512, ge=64, le=65_536, multiple_of=64)
    """In each chain."""
    sweeps: int | None = Field(default=None, ge=8)
    """Kept from each walker. Left out: chosen from the number of shots."""
    burn_in: int | None = Field(default=None, ge=0)
    """Left out: until the walkers have forgotten the shots that they started from."""
    refit: bool = True
    """Whether each chain takes a model that was refitted to half of the shots."""

    @property
    def refits(self) -> int:
        return REFITS if self.refit and self.chains % REFITS == 0 else 0

    def sweep_count(self, n_shots: float, n_sites: int) -> int:
        """As asked, or enough that the chains' error is small beside that of the shots."""
        walkers = self.chains * self.walkers
        wanted = min(
            max(_DRAWS_A_SHOT * n_shots, _LEAST_DRAWS), _MOST_DRAWS, _USUAL_CELLS / n_sites
        )
        sweeps = self.sweeps or max(_LEAST_SWEEPS, math.ceil(wanted / walkers))
        if sweeps * walkers * n_sites > _MOST_CELLS:
            raise InputError(
                f"{sweeps * walkers:,} draws of {n_sites} sites are past the limit of "
                f"{_MOST_CELLS:,} outcomes. Lower sampling.sweeps, walkers or chains."
            )
        return sweeps
