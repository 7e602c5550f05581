"""The [model] table of the MPS Born machine."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ebm_tasks.specs.family import FamilySpec


class MpsSpec(FamilySpec):
    """A search chooses whatever of `bond`, `ancilla` and `tied` is left out."""

    accelerated: ClassVar[bool] = True
    objective: ClassVar[str] = "likelihood"

    family: Literal["mps"]
    bond: int | None = Field(default=None, ge=1, le=128)
    ancilla: int | None = Field(default=None, ge=1, le=8)
    """The size of the leg that is traced out at each site: 1 for a pure state."""
    tied: bool | None = None
    """Whether all sites but the two ends share one tensor."""
    start: Literal["grown", "gaussian"] = "grown"
    """Grown from smaller bonds, or like the paper's: N(0, 1) entries, trained by the keys below."""
    optimiser: Literal["adam"] | None = None
    epochs: int | None = Field(default=None, ge=1)
    batch: int | None = Field(default=None, ge=1, le=16_384)
    rate: float | None = Field(default=None, gt=0, le=1)
    patience: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _fits_its_start(self) -> Self:
        keys = {"optimiser", "epochs", "batch", "rate", "patience"}
        if self.start == "grown" and (given := self.model_dump(include=keys, exclude_none=True)):
            raise ValueError(
                f'without start = "gaussian", training sets its own {", ".join(given)}'
            )
        if self.start == "gaussian" and not self.bond:
            raise ValueError("a gaussian start needs a bond")
        return self
