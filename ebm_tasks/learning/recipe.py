"""The settings of one net's fit, with nothing left out."""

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

    def overridden_by(self, spec: NetSpec) -> "Recipe":
        given = spec.model_dump(include={field.name for field in fields(self)}, exclude_none=True)
        return replace(self, **given)
