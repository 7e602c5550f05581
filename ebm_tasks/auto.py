"""``family = "auto"``: candidates are fitted side by side, and held-out shots choose."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

from ebm_tasks import families, seeds
from ebm_tasks.born import mps
from ebm_tasks.energies import bloch, links
from ebm_tasks.errors import InputError
from ebm_tasks.estimators.check import Check
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.invariance import Invariance
from ebm_tasks.learning import selection
from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.pauli import PairTable
from ebm_tasks.pooling.orbits import Orbits
from ebm_tasks.record import Record
from ebm_tasks.sampling import chains
from ebm_tasks.shots import Shots
from ebm_tasks.specs import LearnSpec
from ebm_tasks.specs.models import BlochSpec, ModelSpec, SamplingSpec

_NET = BlochSpec(family="bloch")
_MOST_SHOTS_FOR_A_TRIAL = 100_000
_PILOT_DRAWS_A_SHOT = 2
_TIE = 1.0
"""Standard errors by which a model must beat one that is simpler, or a true state."""


def fit_candidate(shots: Shots, seed: int, device: str, name: str, survey: Record) -> Record:
    """An empty record where the candidate does not suit the shots."""
    is_exact = shots.probabilities is not None
    if name == "deep" and not is_exact and len(working_lattice(shots).shape) == 1:
        return Record()  # pure states on a line are the MPS's
    if name in _NET.candidates:
        return bloch.fit_shared(shots, _NET, seed, device, name)
    if is_exact:
        return Record()
    if name == "mps":
        return mps.search(shots, seed, device, Invariance.from_record(survey))
    if not shots.is_random_povm:
        return Record()
    if "permutation" in survey.attrs["symmetries"]:
        return _trial(shots, _spec("symmetric"), seed)
    has_no_shape = len(shots.povm) == 2 and not working_lattice(shots).shape
    return _trial(shots, _spec("polynomial"), seed) if has_no_shape else Record()


def _trial(shots: Shots, spec: ModelSpec, seed: int) -> Record:
    """The held-out losses of a family that holds nothing out by itself."""
    try:
        families.family(spec).check(spec, shots.povm, shots.lattice)
    except InputError:
        return Record()
    rows, held_out = selection.split(shots, seed)
    rows = seeds.stream(seed, "trial").permutation(rows)[:_MOST_SHOTS_FOR_A_TRIAL]
    some = Shots(shots.outcomes[rows], shots.povm, shots.lattice, settings="independent")
    energy = families.Fitted(_fit(some, spec, seed)).model
    state, losses = shots.outcomes[held_out].T.copy(), np.zeros(len(held_out))
    for site, seen in enumerate(state):
        losses -= np.take_along_axis(log_softmax(energy.energies(site, state), 0), seen[None], 0)[0]
    trial = Record({"name": spec.family})
    return trial.add("held_out_losses", "held_out_shot", losses / len(state))


def _fit(shots: Shots, spec: ModelSpec, seed: int, shared: Record | None = None) -> Record:
    """A family's whole fit, in this task."""
    family = families.family(spec)
    shared = shared or family.fit_shared(shots, spec, seed, "cpu", "")
    sites = range(shots.n_sites)
    spins = family.fit_spins(shots, spec, seed, "cpu", shared, sites) if spec.fits_each_spin else []
    return families.described(family.combine(shots, spec, shared, spins), spec)


def _spec(family: str) -> ModelSpec:
    return LearnSpec.model_validate({"model": {"family": family}}).model


class Contest:
    """Models by name, each with its held-out losses and a way to finish it."""

    def __init__(self, shots: Shots, seed: int, device: str, survey: Record) -> None:
        self.shots, self.seed, self.device, self.survey = shots, seed, device, survey
        self.losses: dict[str, np.ndarray] = {}
        self._finish: dict[str, Callable[[], Record]] = {}

    def enter_net(self, name: str, refined: Record) -> None:
        """Links learn disorder with less noise than the spins' own nets do, so those must gain."""
        rows, held_out = selection.split(self.shots, self.seed)
        nets = [bloch.unrefined(refined), refined][
            : 1 + bool(refined.attrs["learning"]["refined_spins"])
        ]
        losses = [
            bloch.losses(self.shots, self.device, self._linked(net, rows), held_out) for net in nets
        ]
        kept = int(selection.clearly_positive(losses[0] - losses[-1], _TIE))
        self.losses[name] = losses[kept]
        self._finish[name] = lambda: self._linked(nets[kept], np.arange(len(self.shots)))

    def _linked(self, net: Record, rows: np.ndarray) -> Record:
        found = links.fit(self.shots, self.seed, self.device, net | self.survey, rows)
        net.attrs["learning"]["links"] = bool(found.arrays)
        return families.described(net | found, _NET)

    def enter_mps(self, name: str, fit: Record) -> None:
        def finish() -> Record:
            model, rows = _fit(self.shots, _spec("mps"), self.seed, fit), np.arange(len(self.shots))
            return model | mps.refit(self.shots, _spec("mps"), self.seed, self.device, model, rows)

        self.losses[name], self._finish[name] = fit["held_out_losses"], finish

    def enter_trial(self, trial: Record) -> None:
        name = trial.attrs["name"]
        self.losses[name] = trial["held_out_losses"]
        self._finish[name] = lambda: _fit(self.shots, _spec(name), self.seed)

    def ranking(self) -> list[str]:
        """Best first."""
        best = min(self.losses.values(), key=np.sum)

        def score(name: str) -> float:
            lead = self.losses[name] - best
            is_tied = "mps" in name and not selection.clearly_positive(lead, _TIE)
            return lead.sum(dtype=float) - 1e9 * is_tied

        return sorted(self.losses, key=score)

    def grow(self, name: str) -> None:
        shots, invariance = self.shots, Invariance.from_record(self.survey)
        if name == "mps":
            return self.enter_mps(
                "grown mps", mps.search(shots, self.seed, self.device, invariance, 2)
            )
        shared = bloch.fit_shared(shots, _NET, self.seed, self.device, "grown")
        return self.enter_net("grown bloch", _fit(shots, _NET, self.seed, shared))

    def finished(self, name: str) -> Record:
        return self._finish[name]() | Orbits.from_record(self.survey).to_record()


def choose(
    shots: Shots,
    seed: int,
    device: str,
    survey: Record,
    fits: Mapping[str, Record],
    net: Record,
) -> Record:
    """The best model that passes the check, if need be after growing the best one.

    `net` is the better `bloch` candidate, with its spins refined.
    """
    if shots.probabilities is not None:
        return families.described(net, _NET)
    contest = Contest(shots, seed, device, survey)
    contest.enter_net("bloch", net)
    contest.enter_mps("mps", fits["mps"])
    if fits["convex"].arrays:
        contest.enter_trial(fits["convex"])
    check = Check(shots, PairTable(shots.n_sites, shots.povm.visible_axes))
    models: dict[str, Record] = {}
    failed: list[str] = []

    def passes(name: str) -> bool:
        if name not in models:
            models[name] = contest.finished(name)
            if not check.verdict(_pilot(shots, seed, device, models[name]))["passed"]:
                failed.append(name)
        return name not in failed

    if not passes(first := contest.ranking()[0]):
        contest.grow(first)
    ranking = contest.ranking()
    chosen = next(filter(passes, ranking), ranking[0])
    models[chosen].attrs["choice"] = _reasons(
        contest.losses, chosen, failed, survey.attrs["symmetries"]
    )
    return models[chosen]


def _pilot(shots: Shots, seed: int, device: str, model: Record) -> Draws:
    """One short chain, which is enough for the check."""
    fitted = families.Fitted(shots.to_record() | model, device)
    sweeps = np.clip(_PILOT_DRAWS_A_SHOT * len(shots) // 1024, 32, 256)
    spec = SamplingSpec(chains=1, walkers=1024, sweeps=int(sweeps))
    chain = chains.run_chain(fitted.model, shots, spec, seeds.stream(seed, "pilot"))
    return Draws(chains.join([chain]), fitted)


def _reasons(
    losses: Mapping[str, np.ndarray], chosen: str, failed: Sequence[str], symmetries: list[str]
) -> dict[str, Any]:
    behind = {
        name: float(f"{(each - losses[chosen]).mean(dtype=float):.2g}")
        for name, each in losses.items()
        if name != chosen
    }
    if chosen in failed:
        why = "No candidate passes the check; this one predicts held-out shots best."
    else:
        why = "Of the candidates that pass the check, none predicts held-out shots clearly better."
    return {
        "chosen": chosen,
        "why": why,
        "held_out_loss": round(float(losses[chosen].mean(dtype=float)), 6),
        "others_lose_more_by": behind,
        "failed_the_check": list(failed),
        "symmetries": symmetries,
    }
