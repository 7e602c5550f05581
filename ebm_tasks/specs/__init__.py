"""What a run is asked to do."""

from ebm_tasks.specs.base import Spec, validate
from ebm_tasks.specs.runs import LearnSpec, RunSpec

__all__ = ["LearnSpec", "RunSpec", "Spec", "validate"]
