"""A learned model, as users hold it."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks import families, observables, pipeline, seeds, steps
from ebm_tasks.direct import shadows
from ebm_tasks.direct.purity import Purity, Renyi2
from ebm_tasks.energies import couplings
from ebm_tasks.energies.protocol import Machine
from ebm_tasks.errors import InputError
from ebm_tasks.estimate import Estimate
from ebm_tasks.estimators import metrics
from ebm_tasks.estimators.answers import Answers
from ebm_tasks.io.zarr_store import read_record, write_record
from ebm_tasks.record import Record
from ebm_tasks.results import Results, resolve
from ebm_tasks.sampling.chains import draw_shots
from ebm_tasks.shots import Shots, check_size
from ebm_tasks.tasks import Task, Workspace, in_threads

if TYPE_CHECKING:
    import pandas as pd


class Model:
    """Made by `learn` or `load`. The first estimate runs the chains; later ones reuse them."""

    def __init__(self, workspace: Workspace, device: str = "cpu") -> None:
        self._workspace, self._device = workspace, device
        self.spec = workspace.spec
        self._fitted = families.Fitted(workspace.read(steps.MODEL), device)
        self.family, self.shots = self._fitted.spec.family, self._fitted.shots
        self.energy = self._fitted.model
        """A `LocalEnergy`, or a Born `Machine`."""
        self.povm, self.lattice = self.shots.povm, self.shots.lattice

    def __repr__(self) -> str:
        return f"Model({self.family}, from {self.shots})"

    @cached_property
    def _results(self) -> Results:
        stages = [pipeline.sampling(self.spec), pipeline.estimation()]
        missing = [stage for stage in stages if not self._workspace.has(stage.result)]
        pipeline.execute(self._workspace, missing, in_threads(self._device))
        return Results(self._workspace, self._fitted)

    @property
    def _answers(self) -> Answers:
        return self._results.answers

    def expect(self, observable: Any) -> Estimate:
        """Of Pauli strings, a weighted sum of them, or a quimb MPO.

        This is the model's estimate where the shots bear it out, and the direct one elsewhere.
        """
        row = self.row(observable)
        return Estimate(row["value"], row["error"])

    def fidelity(self, target: Any) -> Estimate:
        """<psi|rho|psi> for ``ghz``, ``ghz-``, a state vector, its .npy file, or a quimb MPS."""
        return self.expect(observables.projector(target, self.shots.n_sites, self.povm))

    def purity(self, sites: Sequence[int]) -> Estimate:
        """Tr(rho^2) of a subsystem."""
        shadows.check_subsystem(sites, self.shots.n_sites, self.povm, self.shots.n_sites)
        return self.expect(Purity(tuple(sites)))

    def renyi2(self, sites: Sequence[int]) -> Estimate:
        return Renyi2(tuple(sites)).from_purity(self.purity(sites))

    def row(self, observable: Any) -> dict[str, Any]:
        """The answer beside the model's own estimate, the direct one and any exact value."""
        self._check(observable)
        return self._results.row(observable)

    def _check(self, observable: Any) -> None:
        """Refuse a bad question before the chains run."""
        if not self._workspace.has(steps.ESTIMATES):
            self.shots.require_determined(resolve(observable, self.shots, self.spec))

    def observables(self) -> "pd.DataFrame":
        """The table of ``observables.csv``: every one- and two-site string."""
        return self._results.table().dropna(subset="direct", ignore_index=True)

    def reduced_state(self, sites: Sequence[int], physical: bool = True) -> np.ndarray:
        """A density matrix; `sites[0]` is its most significant bit.

        The raw estimate may have negative eigenvalues; `physical` gives the nearest state.
        """
        return self._answers.reduced_state(sites, physical)

    @property
    def diagnostics(self) -> dict[str, Any]:
        """What was learned, how the chains mixed, and the verdict of the check."""
        return self._results.diagnostics()

    @property
    def effective_temperature(self) -> float:
        return metrics.effective_temperature(self.energy, self.shots)

    def couplings(self) -> "pd.DataFrame":
        """A polynomial model's terms: the table of ``couplings.csv``."""
        if "term_sites" not in (record := self._fitted.record).arrays:
            raise InputError("Only polynomial models have couplings.")
        return couplings.table(record)

    def sample(self, n_shots: int, seed: int = 0, fixed: Mapping[int, int] | None = None) -> Shots:
        """New draws. Those of one Gibbs walker form a group, which their errors allow for.

        A Born machine's are independent, and may be given the outcomes of some `fixed` sites.
        """
        if not float(n_shots).is_integer() or n_shots < 2:
            raise InputError(f"Draw a whole number of shots, at least 2, not {n_shots}.")
        n_shots, spec = int(n_shots), self.spec.sampling
        check_size(n_shots, self.shots.n_sites)
        if fixed or isinstance(self.energy, Machine):
            drawn = self._machine.draw(
                n_shots, seeds.stream(seed, "sample"), self._checked(fixed or {})
            )
            origin = "Drawn from a learned Born machine."
            return Shots(drawn.T, self.povm, self.lattice, origin, settings="independent")
        chains = min(spec.chains, math.ceil(n_shots / spec.walkers))
        sweeps = math.ceil(n_shots / (chains * spec.walkers))
        outcomes = np.empty((sweeps, chains, spec.walkers, self.shots.n_sites), np.uint8)

        def fill(workspace: Workspace, chain: int, device: str) -> Record | None:
            rng = seeds.stream(seed, "sample", chain)
            energy = self._fitted.for_chain(chain)
            outcomes[:, chain] = draw_shots(energy, self.shots, spec, rng, sweeps)
            return None

        tasks = [Task(f"chain {c}", "draws in memory", fill, (c,), True) for c in range(chains)]
        in_threads(self._device)(self._workspace, "sample", tasks)
        return Shots(
            outcomes.reshape(-1, self.shots.n_sites)[:n_shots],
            self.povm,
            self.lattice,
            "Drawn from a learned model by Gibbs sampling.",
            groups=np.arange(n_shots, dtype=np.int32) % (chains * spec.walkers),
        )

    def probabilities(self) -> np.ndarray:
        """A small model's whole distribution, with one axis a site, found without sampling."""
        if not isinstance(self.energy, Machine):
            return metrics.stationary(self.energy, self.shots)
        shape = metrics.outcome_shape(self.shots)
        state = np.indices(shape, np.uint8).reshape(len(shape), -1)
        return np.exp(self._machine.log_probabilities(state)).reshape(shape)

    def log_probability(self, outcomes: ArrayLike | Shots) -> np.ndarray:
        """Under a Born machine, of one configuration or of each row of shots x sites."""
        rows = outcomes.outcomes if isinstance(outcomes, Shots) else np.asarray(outcomes)
        if rows.ndim not in (1, 2) or rows.shape[-1] != self.shots.n_sites:
            raise InputError(f"Expected shots x {self.shots.n_sites} sites, not {rows.shape}.")
        if not np.isin(rows, np.arange(len(self.povm))).all():
            raise InputError(f"Outcomes are 0 to {len(self.povm) - 1}; spin +1 is outcome 0.")
        state = np.ascontiguousarray(np.atleast_2d(rows).T, np.uint8)
        return self._machine.log_probabilities(state).reshape(rows.shape[:-1])

    @property
    def _machine(self) -> Machine:
        if not isinstance(self.energy, Machine):
            raise InputError(f"This needs a Born machine (mps, ttn or peps), not {self.family}.")
        return self.energy

    def _checked(self, fixed: Mapping[int, int]) -> dict[int, int]:
        if not isinstance(fixed, Mapping):
            raise InputError(f"fixed maps sites to outcomes, as in {{0: 1}}, not {fixed!r}.")
        for site, outcome in fixed.items():
            if site not in range(self.shots.n_sites) or outcome not in range(len(self.povm)):
                raise InputError(
                    f"Cannot fix site {site} at {outcome}: the sites are 0 to "
                    f"{self.shots.n_sites - 1}, and the outcomes 0 to {len(self.povm) - 1}."
                )
        return {int(site): int(outcome) for site, outcome in fixed.items()}

    def total_variation(
        self, reference: Shots, draws: int | None = None, seed: int = 0
    ) -> metrics.TotalVariation:
        """From the reference's distribution: of the model itself, or of so many of its draws."""
        alike = (reference.n_sites, len(reference.povm)) == (self.shots.n_sites, len(self.povm))
        if not alike or not np.allclose(reference.povm.effects, self.povm.effects, atol=1e-4):
            raise InputError("The reference must have the same sites and POVM as the model.")
        metrics.outcome_shape(reference)  # refuses a large system
        target = reference.frequencies()
        if draws is None:
            return metrics.total_variation(self.probabilities(), target, math.inf)
        return metrics.total_variation(self.sample(draws, seed).frequencies(), target, draws)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write a Zarr store that `load` reads. `overwrite` replaces only a saved model."""
        path, record = Path(path).expanduser(), self._workspace.read(steps.MODEL)
        if path.exists() and not (overwrite and "spec" in read_record(path).attrs):
            raise InputError(f"{path} exists. To replace a saved model, pass overwrite=True.")
        write_record(path, record, replace=overwrite)
