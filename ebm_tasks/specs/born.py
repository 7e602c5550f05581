"""The [model] tables of the tree and PEPS Born machines."""

from typing import ClassVar, Literal

from pydantic import Field

from ebm_tasks.specs.family import FamilySpec


class NetworkSpec(FamilySpec):
    """A tensor network psi, with p = psi^2 / Z."""

    accelerated: ClassVar[bool] = True
    objective: ClassVar[str] = "likelihood"

    bond: int
    optimiser: Literal["lbfgs", "adam"] | None = None
    """Left out: L-BFGS where a pass over the distinct shots is cheap."""
    rate: float | None = Field(default=None, gt=0, le=1)
    """Adam's first. It halves whenever a round brings no gain."""
    batch: int = Field(default=1024, ge=1)
    steps: int = Field(default=4000, ge=1)
    """The most that the optimiser takes."""
    held_out: float | None = Field(default=None, ge=0, le=0.5)
    patience: int = Field(default=3, ge=1)
    """So many rounds in a row without a gain end the training."""


class TtnSpec(NetworkSpec):
    family: Literal["ttn"]
    bond: int = Field(default=8, ge=2)
    start: Literal["positive", "gaussian"] = "positive"


class PepsSpec(NetworkSpec):
    family: Literal["peps"]
    bond: int = Field(default=2, ge=2)
    start: Literal["data", "positive", "gaussian"] = "data"
    """From the shots' statistics, from random positive tensors, or from N(0, 1) like the paper."""
    batch: int = Field(default=256, ge=1)
    boundary: int | None = Field(default=None, ge=1)
    """The bond of the boundary MPS, where the contraction cannot be exact."""
