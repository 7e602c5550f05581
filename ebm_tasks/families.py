"""The families of models. A new family is one module and one spec."""

from collections.abc import Sequence
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ebm_tasks import symmetry
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import REFITS, EnergySpec, ModelSpec, NetSpec, PolynomialSpec
from ebm_tasks.specs.runs import MIN_SHOTS, LearnSpec

if TYPE_CHECKING:
    from ebm_tasks.energies.protocol import Family

_REFIT = "refit_"
_SHOTS_FOR_FULL_STRIDE = 40_000


def family(spec: ModelSpec) -> "Family":
    """``auto`` gives `bloch`, the one of its candidates that is fitted spin by spin."""
    package = "energies" if isinstance(spec, EnergySpec) else "born"
    return cast("Family", import_module(f"ebm_tasks.{package}.{name_of(spec)}"))


def name_of(spec: ModelSpec) -> str:
    return "bloch" if spec.family == "auto" else spec.family


def check(
    spec: LearnSpec, povm: POVM, lattice: Lattice, n_shots: float, shots: Shots | None = None
) -> None:
    """Refuse, before any work starts, what cannot be learned. Simulated `shots` come later."""
    if n_shots < MIN_SHOTS:
        raise InputError(f"Learning needs at least {MIN_SHOTS} shots, and there are {n_shots}.")
    symmetry.group(spec.model.symmetries, povm, lattice)
    family(spec.model).check(spec.model, povm, lattice)
    if shots and not shots.is_random_povm and not spec.model.takes_any_design:
        raise InputError(
            f"The {spec.model.family} family would learn how the settings were chosen. It needs "
            "Pauli bases drawn for every shot, or all used alike. Take auto, bloch or mps."
        )
    spec.sampling.sweep_count(n_shots, lattice.n_sites)


def described(model: Record, spec: ModelSpec) -> Record:
    """The model with the spec of the family that it belongs to."""
    return model | Record({"family": spec.model_dump(mode="json") | {"family": name_of(spec)}})


def with_refits(model: Record, refits: Sequence[Record], n_shots: float) -> Record:
    """Stack the refits. Few shots scatter them so widely that their mean would suffer, so weights
    are then drawn in to `refit_stride` of their distance from it."""
    model = model.without()
    for name, axes in refits[0].axes.items() if refits else ():
        model.add(_REFIT + name, " ".join(["refit", *axes]), np.stack([r[name] for r in refits]))
    stride = 1.0
    if isinstance(Fitted(model).spec, NetSpec | PolynomialSpec):
        stride = float(np.clip(np.sqrt(n_shots / _SHOTS_FOR_FULL_STRIDE), 0.3, 1))
        for name in _refitted(model):
            model.arrays[name] = stride * model[name] + (1 - stride) * model[name].mean(axis=0)
    return model | Record({"refit_stride": stride})


def without_refits(model: Record) -> Record:
    return model.without(*_refitted(model))


def _refitted(model: Record) -> list[str]:
    return [name for name in model.arrays if name.startswith(_REFIT)]


class Fitted:
    """A model's record, loaded. It holds the shots and, for error bars, any refits."""

    def __init__(self, record: Record, device: str = "cpu") -> None:
        self.record, self.device = record, device
        self.spec = LearnSpec.model_validate({"model": record.attrs["family"]}).model
        self._refitted = _refitted(record)
        self._refits: dict[int, Any] = {}

    @property
    def has_refits(self) -> bool:
        return bool(self._refitted)

    @cached_property
    def shots(self) -> Shots:
        return Shots.from_record(self.record)

    @cached_property
    def model(self) -> Any:
        """A `LocalEnergy` or a `Machine`."""
        return family(self.spec).load(self.record, self.device)

    def for_chain(self, chain: int) -> Any:
        """The chains take the refits in turn."""
        if not self.has_refits:
            return self.model
        if (index := chain % REFITS) not in self._refits:
            own = {name.removeprefix(_REFIT): self.record[name][index] for name in self._refitted}
            self._refits[index] = family(self.spec).load(self.record | Record({}, own), self.device)
        return self._refits[index]
