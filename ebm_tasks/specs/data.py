"""Where a run's shots are, and whatever their files do not say themselves."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from ebm_tasks.specs.base import Spec, split_words


def _one_or_several(items: Any) -> Any:
    return items[0] if isinstance(items, list | tuple) and len(items) == 1 else items


def readout_items(given: Any) -> Any:
    """Text as a list of rates or of files; anything else as it is.

    >>> readout_items("2%, 0.05"), readout_items(["zeros.csv,ones.csv"]), readout_items(0.03)
    ([0.02, 0.05], ['zeros.csv', 'ones.csv'], 0.03)
    """
    texts = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str | Path) for text in texts):
        return given
    words = [[str(text)] if Path(text).exists() else split_words(str(text)) for text in texts]
    items = [word for some in words for word in some]
    with suppress(ValueError):
        return [float(item.removesuffix("%")) / (100 if "%" in item else 1) for item in items]
    return items


Files = Annotated[str | tuple[str, ...], BeforeValidator(_one_or_several)]
"""One file, or several that make one data set."""
Rates = float | tuple[float, ...] | tuple[tuple[float | tuple[float, ...], ...], ...]


class DataSpec(Spec):
    path: Files
    povm: str
    """A name, or a file of effects."""
    lattice: str = "complete"
    labels: Annotated[tuple[str, ...], BeforeValidator(split_words)] | None = None
    """What the file's codes stand for, in ascending order: outcomes, or the bases X, Y and Z."""
    array: str | None = None
    """Which array of an .npz, HDF5 or Zarr file, which key of JSON, or which file of a zip."""
    bases: Files | None = None
    """The letters or the unitaries: a row for each row of outcomes, for each set, or for all."""
    bit_order: Literal["left", "right"] | None = None
    """At which end of a bit string site 0 stands."""
    counts: str | None = None
    """The column of a histogram's counts: its name, its number from 1, first, last or no."""
    transposed: bool | None = None
    """Whether a row of the file is a site."""
    drop_lost: bool = False
    """Whether to leave out the shots in which a site has no value."""
    settings: Literal["auto", "independent", "random", "fixed"] = "auto"
    """How the bases or unitaries were chosen."""
    readout: Rates | Files | None = None
    """Error rates, a file of them, or two files of calibration shots."""

    @field_validator("bit_order", "counts", mode="before")
    @classmethod
    def _word(cls, value: Any) -> Any:
        return None if value is None else "no" if value is False else str(value).strip().lower()

    @field_validator("readout", mode="before")
    @classmethod
    def _rates_or_files(cls, value: Any) -> Any:
        return _one_or_several(readout_items(value))
