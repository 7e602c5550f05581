"""A whole spec file."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ebm_tasks.specs.base import Spec
from ebm_tasks.specs.models import BlochSpec, ModelSpec, SamplingSpec
from ebm_tasks.specs.states import StateSpec

MIN_SHOTS = 100
"""The fewest shots that a model is learned from."""


def _split(words: Any) -> Any:
    words = words.split(",") if isinstance(words, str) else words
    return [str(word).strip() for word in words] if isinstance(words, list | tuple) else words


Words = Annotated[tuple[str, ...], BeforeValidator(_split)]
"""A list, or one text with commas."""


class DataSpec(Spec):
    path: str
    povm: str
    """A name, or a file of effects."""
    lattice: str = "complete"
    labels: Words | None = None
    """The outcomes that the file's codes stand for, in ascending order of the codes."""
    array: str | None = None
    """Which array of an .npz file."""


class MeasureSpec(Spec):
    povm: str = "tetrahedral"
    """A name, or a file of effects."""
    shots: int = Field(default=100_000, ge=2)


class LearnSpec(Spec):
    """How shots become a model and its estimates."""

    seed: int = Field(0, ge=0)
    model: ModelSpec = BlochSpec()
    sampling: SamplingSpec = SamplingSpec()

    @field_validator("model", mode="before")
    @classmethod
    def _default_family(cls, model: Any) -> Any:
        return {"family": "auto", **model} if isinstance(model, Mapping) else model


class RunSpec(LearnSpec):
    """A whole run: shots of a simulated `state`, or from a `data` file."""

    state: StateSpec | None = None
    measure: MeasureSpec = MeasureSpec()
    data: DataSpec | None = None
    track: Words = ()
    """What the summary and a sweep's table show: ``energy``, ``Z0 Z1``, ``fidelity ghz``."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.state is None) == (self.data is None):
            raise ValueError("give either [state] or [data]")
        if self.data and self.measure != MeasureSpec():
            raise ValueError("[measure] belongs to a simulated [state]; [data] has its own povm")
        return self
