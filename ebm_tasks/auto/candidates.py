"""The fits that ``auto`` tries."""

import numpy as np
from scipy.special import log_softmax

from ebm_tasks import families, seeds
from ebm_tasks.born import mps
from ebm_tasks.energies import bloch
from ebm_tasks.errors import InputError
from ebm_tasks.invariance import Invariance
from ebm_tasks.learning import selection
from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs import LearnSpec
from ebm_tasks.specs.models import BlochSpec, ModelSpec

NET = BlochSpec(family="bloch")
_MOST_SHOTS_FOR_A_TRIAL = 100_000


def fit_candidate(shots: Shots, seed: int, device: str, name: str, survey: Record) -> Record:
    """An empty record where the candidate does not suit the shots."""
    is_exact = shots.probabilities is not None
    if name == "deep" and not is_exact and len(working_lattice(shots).shape) == 1:
        return Record()  # pure states on a line are the MPS's
    if name in NET.candidates:
        return bloch.fit_shared(shots, NET, seed, device, name)
    if is_exact:
        return Record()
    if name == "mps":
        return mps.search(shots, seed, device, Invariance.from_record(survey))
    if not shots.is_random_povm:
        return Record()
    if "permutation" in survey.attrs["symmetries"]:
        return _trial(shots, spec_of("symmetric"), seed)
    has_no_shape = len(shots.povm) == 2 and not working_lattice(shots).shape
    return _trial(shots, spec_of("polynomial"), seed) if has_no_shape else Record()


def _trial(shots: Shots, spec: ModelSpec, seed: int) -> Record:
    """The held-out losses of a family that holds nothing out by itself."""
    try:
        families.family(spec).check(spec, shots.povm, shots.lattice)
    except InputError:
        return Record()
    rows, held_out = selection.split(shots, seed)
    sample = rows.sample(_MOST_SHOTS_FOR_A_TRIAL, seeds.stream(seed, "trial"))
    some = Shots(shots.outcomes[sample], shots.povm, shots.lattice, settings="independent")
    energy = families.Fitted(whole_fit(some, spec, seed)).model
    state, losses = shots.outcomes[held_out].T.copy(), np.zeros(len(held_out))
    for site, seen in enumerate(state):
        losses -= np.take_along_axis(log_softmax(energy.energies(site, state), 0), seen[None], 0)[0]
    trial = Record({"name": spec.family})
    return trial.add("held_out_losses", "held_out_shot", losses / len(state))


def whole_fit(shots: Shots, spec: ModelSpec, seed: int, shared: Record | None = None) -> Record:
    """A family's whole fit, in this task."""
    family = families.family(spec)
    shared = shared or family.fit_shared(shots, spec, seed, "cpu", "")
    sites = range(shots.n_sites)
    spins = family.fit_spins(shots, spec, seed, "cpu", shared, sites) if spec.fits_each_spin else []
    return families.described(family.combine(shots, spec, shared, spins), spec)


def spec_of(family: str) -> ModelSpec:
    return LearnSpec.model_validate({"model": {"family": family}}).model
