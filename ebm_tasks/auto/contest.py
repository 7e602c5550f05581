"""The candidates, ranked by how well they predict each held-out outcome from the others."""

from collections.abc import Callable, Mapping

import numpy as np

from ebm_tasks import families
from ebm_tasks.auto.candidates import NET, spec_of, whole_fit
from ebm_tasks.born import mps
from ebm_tasks.energies import bloch, links
from ebm_tasks.invariance import Invariance
from ebm_tasks.learning import selection
from ebm_tasks.learning.rows import Rows
from ebm_tasks.pooling.orbits import Orbits
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots

_ROUNDING = 1e-6
_TIE = 1.0
"""Standard errors by which a model must beat one that is simpler, or a true state."""


class Contest:
    """Models by name, each with its held-out losses and a way to finish it."""

    def __init__(self, shots: Shots, seed: int, device: str, survey: Record) -> None:
        self.shots, self.seed, self.device, self.survey = shots, seed, device, survey
        self.losses: dict[str, np.ndarray] = {}
        self._finish: dict[str, Callable[[], Record]] = {}

    def judged(self, refined: Record) -> Record:
        """The net with its held-out losses.

        Links learn disorder with less noise than the spins' own nets do, so those must gain.
        """
        rows, held_out = selection.split(self.shots, self.seed)
        has_moved = refined.attrs["learning"]["refined_spins"]
        nets = [bloch.unrefined(refined), refined] if has_moved else [refined]
        losses = [
            bloch.losses(self.shots, self.device, self._linked(net, rows), held_out) for net in nets
        ]
        kept = int(selection.clearly_positive(losses[0] - losses[-1], _TIE))
        return nets[kept].add("held_out_losses", "held_out_shot", losses[kept])

    def enter_net(self, name: str, judged: Record) -> None:
        net, self.losses[name] = judged.without("held_out_losses"), judged["held_out_losses"]
        self._finish[name] = lambda: self._linked(net, Rows.all(self.shots))

    def _linked(self, net: Record, rows: Rows) -> Record:
        found = links.fit(self.shots, self.seed, self.device, net | self.survey, rows)
        net.attrs["learning"]["links"] = bool(found.arrays)
        return families.described(net | found, NET)

    def enter_mps(self, name: str, fit: Record) -> None:
        def finish() -> Record:
            spec, rows = spec_of("mps"), Rows.all(self.shots)
            model = whole_fit(self.shots, spec, self.seed, fit)
            return model | mps.refit(self.shots, spec, self.seed, self.device, model, rows)

        self.losses[name], self._finish[name] = fit["held_out_losses"], finish

    def enter_trial(self, trial: Record) -> None:
        name = trial.attrs["name"]
        self.losses[name] = trial["held_out_losses"]
        self._finish[name] = lambda: whole_fit(self.shots, spec_of(name), self.seed)

    def ranking(self) -> list[str]:
        """Best first."""
        best = min(self.losses.values(), key=np.sum)

        def score(name: str) -> float:
            lead = self.losses[name] - best
            is_tied = "mps" in name and not selection.clearly_positive(lead - _ROUNDING, _TIE)
            return lead.sum(dtype=float) - 1e9 * is_tied

        return sorted(self.losses, key=score)

    def grow(self, name: str, fits: Mapping[str, Record]) -> None:
        """Enter a larger MPS if `name` is the MPS, and else a larger net."""
        given = self.shots, self.seed, self.device
        if name == "mps":
            invariance = Invariance.from_record(self.survey)
            self.enter_mps("grown mps", mps.search(*given, invariance, 2, start=fits["mps"]))
        else:
            shared = bloch.fit_shared(self.shots, NET, self.seed, self.device, "grown")
            grown = whole_fit(self.shots, NET, self.seed, shared)
            self.enter_net("grown bloch", self.judged(grown))

    def finished(self, name: str) -> Record:
        return self._finish[name]() | Orbits.from_record(self.survey).to_record()
