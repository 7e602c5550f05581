"""What the energy of a small copy of a state says about how to learn the state itself."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ebm_tasks import families, symmetry
from ebm_tasks.errors import InputError
from ebm_tasks.estimators.metrics import effective_temperature
from ebm_tasks.io.readers import read_povm
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.probing.copies import Original
from ebm_tasks.probing.exact_energy import ExactEnergy
from ebm_tasks.shots import Shots
from ebm_tasks.specs import LearnSpec, RunSpec, validate
from ebm_tasks.specs.runs import MIN_SHOTS
from ebm_tasks.specs.states import StateSpec

_NEGLIGIBLE = {2: 0.1, 3: 0.01}
"""For each order that may be recommended: the most that higher terms may be of its strongest
interaction. A cubic polynomial is costly, and pays only where it is all but exact."""
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Probe:
    copy: str
    """The lattice of the small copy."""
    strengths: dict[int, float]
    """For each order, the largest value that a term of so many spins takes."""
    effective_temperature: float
    has_zeros: bool
    """Whether some outcomes never occur. The strengths then only say that the energy diverges."""
    symmetries: tuple[str, ...]
    """Those that ``model.symmetries`` may name for the state at its full size."""
    model: dict[str, Any]
    """The recommended [model] table, which `learn` takes as keywords."""
    reason: str


def probe(
    state: Mapping[str, Any] | StateSpec,
    povm: POVM | str = "tetrahedral",
    sites: int | None = None,
    seed: int = 0,
) -> Probe:
    """Learn a copy of at most `sites` sites exactly. `state` is like a spec's [state] table."""
    spec = validate(RunSpec, {"state": state}).state
    assert spec is not None
    effects = read_povm(povm, seed)
    original = Original(spec, effects)
    copy = original.copy(sites)
    # Another size may have a ground state of another kind, such as a singlet for a doublet.
    is_alike = sites is None or copy.n_sites == original.lattice.n_sites
    witness = copy if is_alike else original.copy(None)
    symmetries = tuple(name for name in symmetry.NAMES if _holds(name, original, witness))
    energy = ExactEnergy(copy)
    strengths = energy.strengths()
    model, reason = _advice(strengths, energy.has_zeros, symmetries, effects, original.lattice)
    temperature = effective_temperature(energy, copy)
    return Probe(
        repr(copy.lattice), strengths, temperature, energy.has_zeros, symmetries, model, reason
    )


def _holds(name: str, original: Original, copy: Shots) -> bool:
    """In the copy's distribution, and in the Hamiltonian at its full size."""
    try:
        full, small = (symmetry.generators(name, copy.povm, x.lattice) for x in (original, copy))
    except InputError:
        return False
    chances = copy.mass.reshape((len(copy.povm),) * copy.n_sites) / len(copy)
    images = (chances[*move(copy.outcomes.T)] for move in small)
    return (
        any(not move.is_identity for move in full)
        and all(np.abs(image - chances.ravel()).sum() < _ROUNDING for image in images)
        and all(symmetry.preserves(name, move, original.terms or {}) for move in full)
    )


def _advice(
    strengths: dict[int, float],
    has_zeros: bool,
    symmetries: tuple[str, ...],
    povm: POVM,
    lattice: Lattice,
) -> tuple[dict[str, Any], str]:
    on_outcomes = [name for name in symmetries if name in symmetry.SIGNS]
    listed = [name for name in symmetries if name != "permutation"]
    options: list[tuple[dict[str, Any], list[str], str]] = []
    if "permutation" in symmetries:
        options.append(({"family": "symmetric"}, on_outcomes, "The sites are interchangeable."))
    for order, share in _NEGLIGIBLE.items():
        kept = max((size for k, size in strengths.items() if 2 <= k <= order), default=0)
        beyond = [size for k, size in strengths.items() if k > order]
        # A copy must reach two orders further, as the spin flip makes every other one vanish.
        is_telling = not has_zeros and (len(strengths) == lattice.n_sites or len(beyond) > 1)
        if is_telling and max(beyond, default=0) <= share * kept + _ROUNDING:
            reason = f"Terms past order {order} are under {share:.0%} of the strongest coupling."
            # Terms that are left out bias screening more than the likelihood.
            model = {"family": "polynomial", "order": order, "objective": "likelihood"}
            options.append((model, listed, reason))
    for model, names, reason in options:
        table = model | ({"symmetries": names} if names else {})
        with suppress(InputError):
            families.check(validate(LearnSpec, {"model": table}), povm, lattice, MIN_SHOTS)
            return table, reason
    reason = (
        "Some outcomes never occur, which no polynomial describes."
        if has_zeros
        else "No polynomial of low order is shown to be enough, so use a net."
    )
    return {"family": "bloch"} | ({"symmetries": listed} if listed else {}), reason
