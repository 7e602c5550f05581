"""Quantities that are not the mean of one value a shot, such as a purity or a susceptibility."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from ebm_tasks.estimate import Estimate

if TYPE_CHECKING:
    from ebm_tasks.shots import Shots
    from ebm_tasks.states import State


class Statistic(ABC):
    @abstractmethod
    def of(self, shots: "Shots") -> Estimate:
        """From measured shots or, for a model's estimate, from its draws."""

    @abstractmethod
    def exact(self, state: "State") -> float | None:
        """None where unknown."""
