"""The families of models. A new family is one module and one spec."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

from ebm_tasks import symmetry
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.specs.models import EnergySpec, ModelSpec
from ebm_tasks.specs.runs import MIN_SHOTS, LearnSpec

if TYPE_CHECKING:
    from ebm_tasks.energies.protocol import Family


def family_name(spec: ModelSpec) -> str:
    return "bloch" if spec.family == "auto" else spec.family


def family(spec: ModelSpec) -> "Family":
    package = "energies" if isinstance(spec, EnergySpec) else "born"
    return cast("Family", import_module(f"ebm_tasks.{package}.{family_name(spec)}"))


def check(spec: LearnSpec, povm: POVM, lattice: Lattice, n_shots: float) -> None:
    """Refuse, before any work starts, what cannot be learned."""
    if n_shots < MIN_SHOTS:
        raise InputError(f"Learning needs at least {MIN_SHOTS} shots, and there are {n_shots}.")
    symmetry.group(spec.model.symmetries, povm, lattice)
    family(spec.model).check(spec.model, povm, lattice)
    spec.sampling.sweep_count(n_shots, lattice.n_sites)
