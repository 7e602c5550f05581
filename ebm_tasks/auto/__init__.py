"""``family = "auto"``: candidates are fitted side by side, and held-out shots choose."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ebm_tasks import families, seeds
from ebm_tasks.auto.candidates import NET, fit_candidate
from ebm_tasks.auto.contest import Contest
from ebm_tasks.estimators.check import Check
from ebm_tasks.estimators.draws import Draws
from ebm_tasks.pauli import PairTable
from ebm_tasks.record import Record
from ebm_tasks.sampling import chains
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import SamplingSpec

__all__ = ["choose", "fit_candidate", "judged"]

_PILOT_DRAWS_A_SHOT = 2


def judged(shots: Shots, seed: int, device: str, survey: Record, net: Record) -> Record:
    """The better `bloch` candidate with its spins refined, made ready for `choose`."""
    is_exact = shots.probabilities is not None
    return net if is_exact else Contest(shots, seed, device, survey).judged(net)


def choose(
    shots: Shots,
    seed: int,
    device: str,
    survey: Record,
    fits: Mapping[str, Record],
    net: Record,
) -> Record:
    """The best model that the check does not refute, if need be after growing the best one."""
    if shots.probabilities is not None:
        return families.described(net, NET)
    contest = Contest(shots, seed, device, survey)
    contest.enter_net("bloch", net)
    contest.enter_mps("mps", fits["mps"])
    if fits["convex"].arrays:
        contest.enter_trial(fits["convex"])
    check = Check(shots, PairTable(shots.n_sites, shots.povm.visible_axes))
    models: dict[str, Record] = {}
    verdicts: dict[str, dict[str, Any]] = {}

    def verdict(name: str) -> dict[str, Any]:
        if name not in models:
            models[name] = contest.finished(name)
            verdicts[name] = check.verdict(_pilot(shots, seed, device, models[name]))
        return verdicts[name]

    def is_usable(name: str) -> bool:
        """A small shift of whole pools is mended in `value` at little cost."""
        return len(verdict(name)["failed_kinds"]) == len(verdict(name)["only_shifted"])

    if not verdict(first := contest.ranking()[0])["passed"]:
        contest.grow(first, fits)
    ranking = contest.ranking()
    chosen = next(filter(is_usable, ranking), ranking[0])
    failed = [name for name in verdicts if not verdicts[name]["passed"]]
    models[chosen].attrs["choice"] = _reasons(
        contest.losses, chosen, failed, survey.attrs["symmetries"]
    )
    return models[chosen]


def _pilot(shots: Shots, seed: int, device: str, model: Record) -> Draws:
    """One short chain, which is enough for the check."""
    fitted = families.Fitted(shots.to_record() | model, device)
    sweeps = np.clip(_PILOT_DRAWS_A_SHOT * len(shots) // 1024, 32, 256)
    spec = SamplingSpec(chains=1, walkers=1024, sweeps=int(sweeps))
    if fitted.spec.family == "mps":  # its moments are exact
        spec = SamplingSpec(chains=1, walkers=64, sweeps=8)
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
        why = "It fails the check, but no candidate that predicts held-out shots as well passes."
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
