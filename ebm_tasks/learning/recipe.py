"""The settings of one net's fit, with nothing left out."""

from dataclasses import dataclass, fields, replace

from ebm_tasks.specs.models import NetSpec

_ENOUGH_TO_JUDGE = 200_000
"""Held-out shots, times the sites that a fit serves."""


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
    """A share of the shots; by default a tenth, or less where that is more than enough to judge."""
    min_delta: float | None = None
    """Stop once `patience` epochs in a row have lowered the training loss by less than this."""
    patience: int = 20
    batch: int | None = None
    """Shots a step; by default, chosen from the numbers of shots and sites."""
    epochs: int | None = None
    """By default `usual_epochs`: fewer for very many shots, and more to reach `least_steps`."""
    usual_epochs: int = 5
    least_steps: int = 400

    def held_out_share(self, n_examples: int) -> float:
        return min(0.1, _ENOUGH_TO_JUDGE / n_examples) if self.held_out is None else self.held_out

    def overridden_by(self, spec: NetSpec) -> "Recipe":
        given = spec.model_dump(include={field.name for field in fields(self)}, exclude_none=True)
        return replace(self, **given)
