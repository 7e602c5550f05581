"""The choice of a direct estimator: shadows where the settings are random, and else matching."""

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import pdtr, pdtrc

from ebm_tasks import hamiltonians
from ebm_tasks.designs.design import BASIS_AXES
from ebm_tasks.direct import matching, shadows
from ebm_tasks.estimate import Estimate
from ebm_tasks.operators import ChainOperator
from ebm_tasks.paging import blocks
from ebm_tasks.pauli import PauliString, PauliSum
from ebm_tasks.statistic import Statistic

if TYPE_CHECKING:
    from ebm_tasks.observables import Quantity
    from ebm_tasks.shots import Shots

_FALSE_ALARMS = 1e-6


def estimate(shots: "Shots", quantity: "Quantity") -> Estimate:
    """With the error that the readout's calibration adds."""
    found = sampled(shots, quantity)
    moves = [sampled(other, quantity).value - found.value for other in shots.recalibrated()]
    calibration = np.linalg.norm(moves) / np.sqrt(max(len(moves), 1))
    return Estimate(found.value, float(np.hypot(found.error, calibration)))


def sampled(shots: "Shots", quantity: "Quantity") -> Estimate:
    """With the error of the shots alone."""
    if isinstance(quantity, Statistic):
        return quantity.of(shots)
    if isinstance(quantity, ChainOperator):
        return _of_operator(shots, quantity)
    shots.povm.require_visible(quantity)
    terms = {string: weight for string, weight in quantity.items() if weight} or {(): 0.0}
    if not _suits_shadows(shots, terms):
        letters = hamiltonians.letters_of(terms, shots.n_sites)
        return matching.expect(shots, letters, np.array(list(terms.values())))
    return _of_strings(shots, terms)


def _of_strings(shots: "Shots", terms: PauliSum) -> Estimate:
    sizes = (abs(w) * shadows.largest_value(shots.povm, s) for s, w in terms.items() if s)
    if shots.axes is None or shots.frames is None:
        values = shadows.shot_values(shots.outcomes, shots.povm, terms)
        return shots.mean(values, max(sizes, default=0.0))
    values = np.zeros(len(shots))
    for string, weight in terms.items():
        seen, product = np.full(len(shots.axes), weight * 3.0 ** len(string)), np.ones(())
        for site, axis in string:
            seen *= shots.axes[:, site, axis]
            product = product * shots.signs[site].take(shots.outcomes[:, site])
        values += seen[shots.frames] * product
    return shots.mean(values, max(sizes, default=0.0))


def _suits_shadows(shots: "Shots", terms: PauliSum) -> bool:
    """Settings that look random on every pair of sites may have been chosen for longer strings."""
    is_suited = shots.suits_shadows(max(2, *map(len, terms)))
    if not is_suited or not shots.has_settings or shots.axes is not None:
        return is_suited
    strings = [string for string in terms if string]
    if not any(len(string) > 2 for string in strings):
        return True
    found, sites = np.zeros(len(strings)), {site for string in strings for site, _ in string}
    for rows in blocks(shots.outcomes, 4):
        bases = {site: shots.outcomes[rows, site] >> 1 for site in sites}
        found += [_matches(bases, string) for string in strings]
    expected = len(shots) / 3.0 ** np.array(list(map(len, strings)))
    if shots.clusters is not None:
        repeats = np.square(np.bincount(shots.clusters)).sum() / len(shots)
        found, expected = np.rint(found / repeats), expected / repeats
    chances = np.fmin(pdtr(found, expected), pdtrc(found - 1, expected))
    return bool(found.any() and chances.min() > _FALSE_ALARMS / len(strings))


def _matches(bases: dict[int, np.ndarray], string: PauliString) -> int:
    wanted = BASIS_AXES.argsort().tolist()
    return int(np.all([bases[site] == wanted[axis] for site, axis in string], axis=0).sum())


def _of_operator(shots: "Shots", operator: ChainOperator) -> Estimate:
    design, weight = shots.design, 2 if shots.axes is None else shots.n_sites
    # Where every setting has equally many shots, matching gives the shadows' value.
    if not design.is_uniform or not (design.kind == "fixed" or shots.suits_shadows(weight)):
        try:
            if strings := operator.strings():
                return matching.expect(shots, *strings)
            raise matching.NotDeterminedError(
                "This operator has too many Pauli strings for settings that are not uniformly "
                "random to determine it."
            )
        except matching.NotDeterminedError:
            if not design.allows_shadows:
                raise
    values = operator.values(shots.outcomes, shots.duals, shots.axes, shots.frames)
    return shots.mean(values, operator.bound)
