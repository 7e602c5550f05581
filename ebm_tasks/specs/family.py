"""What the [model] tables of all families have in common."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator

from ebm_tasks.specs.base import Spec, split_words

Symmetry = Literal["translation", "reflection", "flip", "conjugation", "permutation"]


class FamilySpec(Spec):
    accelerated: ClassVar[bool] = False
    """Whether the family's fits and chains can use a GPU."""
    refits_in_tasks: ClassVar[bool] = True
    """If not, the family's `combine` gives the refits too."""

    symmetries: Annotated[tuple[Symmetry, ...], BeforeValidator(split_words)] = ()

    @property
    def searches(self) -> bool:
        """Whether the family is left to `ebm_tasks.auto`."""
        return False

    @property
    def rivals(self) -> tuple[str, ...]:
        """Fits of other families, which a search weighs against this one."""
        return ("mps", "convex") if self.searches else ()

    @property
    def takes_any_design(self) -> bool:
        """Whether the fit is unaffected by how often each basis was measured."""
        return getattr(self, "family", None) == "mps"

    @property
    def candidates(self) -> tuple[str, ...]:
        """Names of the shared fits that held-out shots choose between, simplest first."""
        return ("",)

    @property
    def fits_each_spin(self) -> bool:
        return False
