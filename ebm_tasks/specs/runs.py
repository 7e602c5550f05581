"""A whole spec file."""

import math
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ebm_tasks.specs.base import Spec, split_words
from ebm_tasks.specs.data import DataSpec
from ebm_tasks.specs.models import BlochSpec, ModelSpec, SamplingSpec
from ebm_tasks.specs.states import StateSpec

MIN_SHOTS = 100
"""The fewest shots that a model is learned from."""
Rate = Annotated[float, Field(ge=0, le=1)]


def split_observables(given: Any) -> Any:
    """Like `split_words`, but the sites of a subsystem stay together.

    >>> split_observables("Z0 Z1, purity 0,1,3-4, 0.5 X0")
    ['Z0 Z1', 'purity 0,1,3-4', '0.5 X0']
    """
    words = split_words(given)
    if not isinstance(words, list):
        return given
    names: list[str] = []
    for word in words:
        if names and re.fullmatch(r"\d[\d\s-]*", word):
            names[-1] += f",{word}"
        else:
            names.append(word)
    return names


class MeasureSpec(Spec):
    povm: str = "tetrahedral"
    """A name, or a file of effects."""
    shots: Annotated[int, Field(ge=2)] | Annotated[float, Field(ge=math.inf)] = 100_000
    """Infinite for the exact distribution."""
    readout: Rate | tuple[Rate, ...] | tuple[tuple[Rate, ...], ...] = 0.0
    """Readout errors, which are added and then corrected for: see `Readout.parse`."""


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
    track: Annotated[tuple[str, ...], BeforeValidator(split_observables)] = ()
    """What the summary and a sweep's table show: ``energy``, ``Z0 Z1``, ``fidelity ghz``."""
    over: tuple[str, ...] = Field((), exclude=True)
    """What `sweep` runs over, each as ``--over`` takes it; a single run ignores it."""

    @model_validator(mode="before")
    @classmethod
    def _classical_spins(cls, values: Any) -> Any:
        """Classical spins are measured along Z, unless the spec says otherwise."""
        state = values.get("state") if isinstance(values, Mapping) else None
        kind = state.get("kind") if isinstance(state, Mapping) else getattr(state, "kind", None)
        if kind == "ising" and isinstance(measure := values.get("measure", {}), Mapping):
            return {**values, "measure": {"povm": "computational", **measure}}
        return values

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.state is None) == (self.data is None):
            raise ValueError("give either [state] or [data]")
        if self.data and self.measure != MeasureSpec():
            raise ValueError("[measure] belongs to a simulated [state]; [data] has its own povm")
        return self
