"""Where a run's shots are, and whatever their files do not say themselves."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from ebm_tasks.specs.base import Spec, split_words

Files = str | Annotated[tuple[str, ...], Field(min_length=1)]
"""One file, or several that make one data set."""


class DataSpec(Spec):
    path: Files
    povm: str
    """A name, or a file of effects."""
    lattice: str = "complete"
    labels: Annotated[tuple[str, ...], BeforeValidator(split_words)] | None = None
    """The outcomes that the file's codes stand for, in ascending order of the codes."""
    array: str | None = None
    """Which array of an .npz, HDF5 or Zarr file."""
