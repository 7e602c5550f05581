"""Energies that depend only on how often each outcome occurs.

Both objectives are least where each conditional is the empirical one, pooled over spins. Those
conditionals come from one joint distribution, which shares each class's frequency equally among
its arrangements. That is what is stored, for the classes that occur.
"""

import numpy as np
from scipy.special import gammaln

from ebm_tasks import symmetry
from ebm_tasks.errors import InputError
from ebm_tasks.kernels.vector_math import draw
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.rows import Rows
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import SymmetricSpec

_SHOTS_OF_AN_EXACT_DISTRIBUTION = 1e15
_MOST_LISTED_KEYS = 2**22


def check(spec: SymmetricSpec, povm: POVM, lattice: Lattice) -> None:
    if (lattice.n_sites + 1) ** (len(povm) - 1) >= 2**63:
        raise InputError(
            f"{lattice.n_sites} sites with {len(povm)} outcomes have too many classes for the "
            "symmetric family. Use bloch."
        )


def fit_shared(shots: Shots, spec: SymmetricSpec, seed: int, device: str, candidate: str) -> Record:
    strides = np.append((shots.n_sites + 1) ** np.arange(len(shots.povm) - 1), 0)
    classes = np.empty(0, np.int64)
    for part in Rows.all(shots):
        classes = np.union1d(classes, _seen(shots, spec, strides, part))
    model = Record({"learning": {"classes_seen": len(classes)}}).add("strides", "outcome", strides)
    model.add("classes", "class", classes)
    return model | refit(shots, spec, seed, device, model, Rows.all(shots))


def refit(
    shots: Shots, spec: SymmetricSpec, seed: int, device: str, model: Record, rows: Rows
) -> Record:
    n, strides, classes = shots.n_sites, model["strides"], model["classes"]
    frequencies = np.zeros(len(classes))
    for part in rows:
        members = classes.searchsorted(_seen(shots, spec, strides, part))
        mass = np.tile(shots.mass[part], len(members))
        frequencies += np.bincount(members.ravel(), mass, len(classes)) / len(members) / len(rows)
    counts = classes[:, None] // strides[:-1] % (n + 1)
    arrangements = gammaln(n + 1) - gammaln(counts + 1).sum(1) - gammaln(n - counts.sum(1) + 1)
    # Energies are counted from that of an unseen class, which has only the prior's weight.
    odds = frequencies * min(shots.n_measured, _SHOTS_OF_AN_EXACT_DISTRIBUTION) / spec.prior
    with np.errstate(divide="ignore"):
        energies = np.logaddexp(0, np.log(odds) - arrangements + n * np.log(len(strides)))
    return Record().add("class_energies", "class", energies)


def _seen(shots: Shots, spec: SymmetricSpec, strides: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(move, row): the class of each image of each shot."""
    names = {"flip", "conjugation"} & set(spec.symmetries)
    moves = symmetry.group(names, shots.povm, shots.lattice)
    return np.array([_keys(strides[move.outcomes], shots.outcomes[rows].T) for move in moves])


def combine(shots: Shots, spec: SymmetricSpec, shared: Record, spins: list[Record]) -> Record:
    return shared


class SymmetricEnergy:
    """A class's key is the sum over sites of the stride of their outcome."""

    def __init__(self, model: Record, device: str) -> None:
        self.strides, self.classes = model["strides"], model["classes"]
        self.values = model["class_energies"]
        self.by_key = None
        if self.classes[-1] < _MOST_LISTED_KEYS:  # looking up is far quicker than searching
            self.by_key = np.bincount(self.classes, self.values, self.classes[-1] + 2)

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        return self._given(_keys(self.strides, state) - self.strides.take(state[site]))

    def sweep(self, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        keys = _keys(self.strides, state)
        result = np.empty((len(state), len(self.strides), state.shape[1]), np.float32)
        for site, outcomes in enumerate(state):
            keys -= self.strides.take(outcomes)
            draw(self._given(keys).astype(np.float32), uniforms[site], result[site], outcomes)
            keys += self.strides.take(outcomes)
        return result

    def _given(self, others: np.ndarray) -> np.ndarray:
        wanted = others + self.strides[:, None]
        if self.by_key is not None:
            return self.by_key.take(wanted, mode="clip")
        found = self.classes.searchsorted(wanted)
        is_seen = self.classes.take(found, mode="clip") == wanted
        return self.values.take(found, mode="clip") * is_seen


load = SymmetricEnergy


def _keys(strides: np.ndarray, state: np.ndarray) -> np.ndarray:
    return sum((strides.take(outcomes) for outcomes in state), np.zeros(state.shape[1], np.int64))
