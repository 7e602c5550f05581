"""What the [model] tables of all families have in common."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator

from ebm_tasks.specs.base import Spec, split_words

Symmetry = Literal["translation", "reflection", "flip", "conjugation", "permutation"]


class FamilySpec(Spec):
    accelerated: ClassVar[bool] = False
    """Whether the family's fits and chains can use a GPU."""

    symmetries: Annotated[tuple[Symmetry, ...], BeforeValidator(split_words)] = ()

    @property
    def candidates(self) -> tuple[str, ...]:
        """Names of the shared fits that held-out shots choose between, simplest first."""
        return ("",)

    @property
    def fits_each_spin(self) -> bool:
        return False
