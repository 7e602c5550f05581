"""The one form in which results are kept: arrays with named axes, and JSON."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np


@dataclass
class Record:
    """Maps one to one onto a Zarr group that xarray opens."""

    attrs: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    axes: dict[str, tuple[str, ...]] = field(default_factory=dict)

    def add(self, name: str, axes: str, array: np.ndarray) -> Self:
        """Add an array; `axes` names its axes, separated by spaces."""
        self.arrays[name], self.axes[name] = array, tuple(axes.split())
        return self

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __or__(self, other: "Record") -> "Record":
        return Record(self.attrs | other.attrs, self.arrays | other.arrays, self.axes | other.axes)
