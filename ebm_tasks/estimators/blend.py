"""The combination of a model's estimate with the direct one that has the least expected error."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ebm_tasks.specs.models import REFITS

ROUNDING = 1e-5
"""Conditionals are computed in single precision, which even infinitely many shots do not lift."""
_MOST_INHERITED = 0.75
_STUDENT = (REFITS - 1) / (REFITS - 3)
"""The variance of Student's t: a scatter of so few refits is itself uncertain."""


@dataclass(frozen=True)
class Blend:
    """Of numbers or arrays. All but the `residual`, direct less model, are variances."""

    residual: Any
    direct: Any
    shots: Any
    """What the finite number of shots leaves in the model; NaN where no refits tell."""
    chains: Any

    @cached_property
    def inherited(self) -> Any:
        """A fit shares its noise with the direct estimate, so that cancels in the residual."""
        return np.minimum(np.nan_to_num(self.shots), _MOST_INHERITED * self.direct)

    @cached_property
    def own(self) -> Any:
        """The model's noise that the direct estimate can correct."""
        return np.nan_to_num(self.shots) - self.inherited + self.chains

    @cached_property
    def noise(self) -> Any:
        """The variance of the residual of an unbiased model."""
        return self.direct - self.inherited + self.own + ROUNDING**2

    @cached_property
    def z(self) -> Any:
        return self.residual / np.sqrt(self.noise)

    def weight(self, bias_share: Any) -> Any:
        """Of the direct estimate, given the expected part of the residual that is bias."""
        return bias_share + (1 - bias_share) * (self.own + ROUNDING**2) / self.noise

    def variance(self, weight: Any) -> Any:
        """Of the model plus `weight` times the residual. Without refits, an upper bound."""
        inherited = np.minimum(_STUDENT * self.inherited, self.direct)
        known = inherited + weight * (self.direct - inherited)
        return np.where(np.isnan(self.shots), self.direct, known)

    def model_variance(self, bias_share: Any) -> Any:
        bias = (bias_share * self.residual) ** 2 + bias_share * self.noise
        return (
            np.where(np.isnan(self.shots), self.direct, _STUDENT * self.shots) + self.chains + bias
        )
