"""The one form in which results are kept: arrays with named axes, and JSON."""

import copy
from collections.abc import Sequence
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

    def without(self, *names: str) -> "Record":
        kept = [name for name in self.arrays if name not in names]
        arrays, axes = {k: self.arrays[k] for k in kept}, {k: self.axes[k] for k in kept}
        return Record(copy.deepcopy(self.attrs), arrays, axes)

    def __or__(self, other: "Record") -> "Record":
        return Record(self.attrs | other.attrs, self.arrays | other.arrays, self.axes | other.axes)


def padded(arrays: Sequence[np.ndarray], fill: float) -> np.ndarray:
    """Stack arrays of unequal sizes along a new first axis."""
    shape = np.max([array.shape for array in arrays], axis=0)
    stack = np.full((len(arrays), *shape), fill, arrays[0].dtype)
    for target, array in zip(stack, arrays, strict=True):
        target[tuple(map(slice, array.shape))] = array
    return stack
