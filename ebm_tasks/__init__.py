"""Quantum state tomography with energy-based models.

Names load on first use, so that the command line starts quickly and the kernels import alone.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ebm_tasks.api import learn, load, simulate
    from ebm_tasks.errors import InputError, StoreError, TomographyError
    from ebm_tasks.estimate import Estimate
    from ebm_tasks.io.readers import read_shots
    from ebm_tasks.lattice import Lattice
    from ebm_tasks.model import Model
    from ebm_tasks.povm import POVM
    from ebm_tasks.probing import probe
    from ebm_tasks.shots import Shots

_HOMES = {
    "api": ("learn", "load", "simulate"),
    "errors": ("InputError", "StoreError", "TomographyError"),
    "estimate": ("Estimate",),
    "io.readers": ("read_shots",),
    "lattice": ("Lattice",),
    "model": ("Model",),
    "povm": ("POVM",),
    "probing": ("probe",),
    "shots": ("Shots",),
}
__all__ = [
    "POVM",
    "Estimate",
    "InputError",
    "Lattice",
    "Model",
    "Shots",
    "StoreError",
    "TomographyError",
    "learn",
    "load",
    "probe",
    "read_shots",
    "simulate",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
