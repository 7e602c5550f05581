"""The settings of one net's fit, with nothing left out."""

import math
from dataclasses import dataclass, fields, replace

from ebm_tasks.specs.models import NetSpec


@dataclass(frozen=True)
class Recipe:
    objective: str = "likelihood"
    depth: int = 3
    width: int = 25
    optimiser: str = "soap"
    rate: float = 0.01
    schedule: str = "one-cycle"
    weight_decay: float = 0.03
    held_out: float | None = None
    min_delta: float | None = None
    """Stop once `patience` epochs in a row have lowered the training loss by less than this."""
    patience: int = 20
    batch: int | None = None
    """Shots a step; by default, chosen from the numbers of shots and sites."""
    epochs: int | None = None
    """By default `usual_epochs`: fewer for very many shots, and more to reach `least_steps`."""
    usual_epochs: int = 5
    least_steps: int = 400
    starts_near: bool = False
    """Whether the first weights are already close to the minimum."""

    def continued(self) -> "Recipe":
        """A gentle third of the fit, for weights that are already near their place."""
        return replace(
            self,
            rate=self.rate / 2,
            schedule="one-cycle",
            min_delta=None,
            epochs=self.epochs and math.ceil(self.epochs / 3),
            usual_epochs=math.ceil(self.usual_epochs / 3),
            least_steps=self.least_steps // 3,
            starts_near=True,
        )

    def overridden_by(self, spec: NetSpec) -> "Recipe":
        given = spec.model_dump(include={field.name for field in fields(self)}, exclude_none=True)
        return replace(self, **given)
