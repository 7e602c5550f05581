"""The [model] and [sampling] tables: what is learned, and how it is sampled."""

from typing import Annotated, Literal

from pydantic import Field

from ebm_tasks.specs.base import Spec


class NetSpec(Spec):
    """A swish net and how it is trained."""

    objective: Literal["screening", "likelihood"]
    depth: int = Field(2, ge=1, le=8)
    width: int = Field(32, ge=1, le=512)
    epochs: int | None = Field(None, ge=1)
    """Left out: chosen from the number of shots."""
    batch: int | None = Field(None, ge=1)
    """Shots a step. Left out: chosen from the number of shots and sites."""
    rate: float = Field(0.01, gt=0, le=1)
    schedule: Literal["one-cycle", "inverse-time"] = "one-cycle"
    weight_decay: float = Field(0.1, ge=0, le=10)
    held_out: float = Field(0.1, ge=0, le=0.5)
    min_delta: float | None = Field(None, ge=0)
    """Stop once `patience` epochs in a row have lowered the training loss by less than this."""
    patience: int = Field(20, ge=1)


class BlochSpec(NetSpec):
    family: Literal["auto", "bloch"] = "auto"
    objective: Literal["screening", "likelihood"] = "likelihood"
    reach: int | None = Field(None, ge=1, le=16)
    """Sites up to this many bonds away are seen one by one; farther ones are pooled."""
    refine: bool = True


class NeuralSpec(NetSpec):
    family: Literal["neural"]
    objective: Literal["screening", "likelihood"] = "screening"
    depth: int = Field(3, ge=1, le=8)
    width: int = Field(25, ge=1, le=512)
    encoding: Literal["direction", "label"] = "direction"
    """How the net sees an outcome: as its Bloch direction, or as one number like the paper's."""


ModelSpec = Annotated[BlochSpec | NeuralSpec, Field(discriminator="family")]


class SamplingSpec(Spec):
    chains: int = Field(8, ge=1, le=1024)
    walkers: int = Field(512, ge=64, le=65_536, multiple_of=64)
    """In each chain."""
    sweeps: int | None = Field(None, ge=8)
    """Kept from each walker. Left out: chosen from the number of shots."""
    burn_in: int | None = Field(None, ge=0)
    """Left out: until the walkers have forgotten the shots that they started from."""
