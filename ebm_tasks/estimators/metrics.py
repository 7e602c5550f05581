"""Figures of merit for a whole model."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ebm_tasks import seeds
from ebm_tasks.energies.protocol import Conditionals
from ebm_tasks.errors import InputError, TomographyError
from ebm_tasks.pauli import MATRICES, PairTable
from ebm_tasks.shots import Shots

MAX_OUTCOMES = 2**20
_SHOTS_FOR_TEMPERATURE = 4096
_MOST_SWEEPS = 20_000


def effective_temperature(energy: Conditionals, shots: Shots) -> float:
    """One over the rms strength of a spin's interactions: its local energy without the field."""
    if not isinstance(energy, Conditionals):
        return math.nan
    state = shots.resample(_SHOTS_FOR_TEMPERATURE, seeds.stream(0, "temperature")).T.copy()
    variances = []
    for site, outcomes in enumerate(state):
        # Weighing outcomes by their frequency keeps one that hardly occurs from deciding it.
        shares = np.bincount(outcomes, minlength=len(shots.povm)) / len(outcomes)
        local = energy.energies(site, state).astype(float)
        variances.append(shares @ (local - shares @ local).var(axis=1))
    strength = math.sqrt(np.mean(variances))
    return 1 / strength if strength > 1e-9 else math.inf


def paper_errors(table: PairTable, misses: np.ndarray) -> list[float]:
    """The paper's metrics, for one and for two sites, from each row's distance to the truth.

    With all three axes, the mean trace distance of reduced states; else the mean absolute miss.
    """
    n, is_single = table.identity // 3, table.first == table.identity
    distances = [np.abs(misses[is_single]), np.abs(misses[~is_single])]
    if is_single.sum() == 3 * n:
        singles, (low, high) = misses[is_single].reshape(n, 3), np.triu_indices(n, 1)
        pairs = np.zeros((len(low), 4, 4))
        pairs[:, 1:, 1:] = misses[~is_single].reshape(-1, 3, 3)
        pairs[:, 1:, 0], pairs[:, 0, 1:] = singles[low], singles[high]
        products = np.array([[np.kron(a, b) for b in MATRICES] for a in MATRICES])
        spectra = np.linalg.eigvalsh(np.tensordot(pairs, products / 4))
        distances = [np.linalg.norm(singles, axis=1) / 2, np.abs(spectra).sum(axis=1) / 2]
    return [float(each.mean()) for each in distances if len(each)]


def stationary(energy: Conditionals, shots: Shots) -> np.ndarray:
    """The model's distribution without sampling: sweeps applied to that of the shots."""
    shape = outcome_shape(shots)
    state = np.indices(shape, np.uint8).reshape(len(shape), -1)
    conditionals = []
    for site in range(len(shape)):
        chances = softmax(energy.energies(site, state).astype(float), axis=0)
        conditionals.append(np.take_along_axis(chances, state[None, site], 0).reshape(shape))
    joint = shots.frequencies()
    for _ in range(_MOST_SWEEPS):
        before = joint
        for site, conditional in enumerate(conditionals):
            joint = joint.sum(axis=site, keepdims=True) * conditional
        if np.abs(joint - before).sum() < 1e-11:
            return joint
    raise TomographyError("The model's sweeps mix too slowly to list its distribution.")


def outcome_shape(shots: Shots) -> tuple[int, ...]:
    if len(shots.povm) ** shots.n_sites > MAX_OUTCOMES:
        raise InputError(
            f"{len(shots.povm)}^{shots.n_sites} outcomes are past the limit of {MAX_OUTCOMES:,} "
            "for listing a distribution."
        )
    return (len(shots.povm),) * shots.n_sites


@dataclass(frozen=True)
class TotalVariation:
    distance: float
    floor: float
    """The mean distance that as many independent draws from the reference itself would have."""


def total_variation(
    distribution: np.ndarray, reference: np.ndarray, draws: float
) -> TotalVariation:
    floor = 0.0
    if math.isfinite(draws):
        from scipy.stats import binom

        # De Moivre's mean absolute deviation of a binomial count.
        above = np.floor(draws * reference) + 1
        floor = float((above * (1 - reference) * binom.pmf(above, draws, reference)).sum() / draws)
    return TotalVariation(float(np.abs(distribution - reference).sum() / 2), floor)
