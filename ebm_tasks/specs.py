"""What a run is asked to do. Specs are frozen and refuse keys that they do not know."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from ebm_tasks.errors import InputError

MIN_SHOTS = 100
"""The fewest shots that a model is learned from."""


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings")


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


class DataSpec(Spec):
    path: str
    povm: str
    """A name, or a file of effects."""
    lattice: str = "complete"
    labels: tuple[str, ...] | None = None
    """The outcomes that the file's codes stand for, in ascending order of the codes."""
    array: str | None = None
    """Which array of an .npz file."""

    @field_validator("labels", mode="before")
    @classmethod
    def _split(cls, labels: Any) -> Any:
        labels = labels.split(",") if isinstance(labels, str) else labels
        return [str(x).strip() for x in labels] if isinstance(labels, list | tuple) else labels


class MeasureSpec(Spec):
    povm: str = "tetrahedral"
    """A name, or a file of effects."""
    shots: int = Field(100_000, ge=2)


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

    state: TimSpec | None = None
    measure: MeasureSpec = MeasureSpec()
    data: DataSpec | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.state is None) == (self.data is None):
            raise ValueError("give either [state] or [data]")
        if self.data and self.measure != MeasureSpec():
            raise ValueError("[measure] belongs to a simulated [state]; [data] has its own povm")
        return self


S = TypeVar("S", bound=Spec)


def validate(kind: type[S], values: Mapping[str, Any]) -> S:
    """Build a spec, or raise one message that names each key at fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            key = ".".join(_typed_keys(fault["loc"], values, fault["type"] == "missing"))
            faults.setdefault(key, _explain(fault))
        lines = [f"{key}: {reason}" if key else reason for key, reason in faults.items()]
        raise InputError(f"Bad spec. {'; '.join(lines)}.") from None


def _typed_keys(location: tuple[int | str, ...], values: Any, missing: bool) -> list[str]:
    """The keys as the user wrote them, without the union members that pydantic adds."""
    keys = []
    for part in location:
        if isinstance(values, Mapping) and part in values:
            keys.append(str(part))
            values = values[part]
    return [*keys, str(location[-1])] if missing else keys


def _explain(fault: Mapping[str, Any]) -> str:
    match fault["type"]:
        case "extra_forbidden":
            return "unknown key"
        case "missing":
            return "missing"
        case "value_error":
            return str(fault["ctx"]["error"])
        case "union_tag_invalid":
            context = fault["ctx"]
            return f"{context['discriminator']} is one of {context['expected_tags']}, " + (
                f"not {context['tag']!r}"
            )
    return f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r}"
