"""A chain under training: its tensors as one array in single precision.

The outer bonds use only their first index. In a tied chain, all sites but the two ends are equal.
"""

from typing import NamedTuple

import numpy as np

from ebm_tasks.kernels.chain_transfer import environments
from ebm_tasks.record import Record
from ebm_tasks.states import PurifiedMPS

_NOISE, _DAMPING = 0.2, 0.1


class Chain(NamedTuple):
    tensors: np.ndarray
    """(site, left, spin, ancilla, right)"""
    white: float = 0.0
    """The weight of an admixed maximally mixed state. With it, hardware's entangled states are
    held by pure tensors, which cost far less than purified ones."""

    def to_record(self) -> Record:
        record = Record().add("chain", "site left_bond spin ancilla right_bond", self.tensors)
        return record.add("white_noise", "admixture", np.array([self.white]))

    @classmethod
    def from_record(cls, record: Record) -> "Chain":
        return cls(np.array(record["chain"], np.complex64), float(record["white_noise"][0]))

    def state(self) -> PurifiedMPS:
        is_real = not self.tensors.imag.any()
        tensors = self.tensors.real.astype(float) if is_real else self.tensors.astype(complex)
        n, bond, _, ancilla, _ = tensors.shape
        ends = np.eye(bond)[[0, 0]]
        if self.white:
            # The noise takes one more index of each bond, and is marked by the first ancilla.
            tensors *= np.exp(-Metric.of(self.tensors).log_norm / n / 2)
            tensors = np.pad(tensors, [(0, 0), (0, 1), (0, 0), (0, int(ancilla == 1)), (0, 1)])
            tensors[:, -1, :, :2, -1] = np.eye(2) / np.sqrt(2)
            ends = np.c_[ends, np.ones(2)]
            ends[0] *= np.sqrt([1 - self.white] * bond + [self.white])
        chain = list(tensors)
        chain[-1] = chain[-1] @ ends[1, :, None]
        chain[0] = ends[0, :, None, None, None] * chain[0]
        if self.white:
            chain[0] = np.concatenate([chain[0][:1], chain[0][-1:, :, :2]], axis=2)
        return PurifiedMPS.from_tensors([chain[0][:1], *chain[1:]], "learned")


class Metric(NamedTuple):
    """Each site's block of the quantum metric is the product of its two environments."""

    lefts: np.ndarray
    rights: np.ndarray
    enclosed: np.ndarray
    """Each tensor between its environments."""
    norms: np.ndarray
    """Its inner product with the tensor."""
    log_norm: float

    @classmethod
    def of(cls, tensors: np.ndarray) -> "Metric":
        lefts, rights, enclosed, log_norm = environments(tensors)
        return cls(lefts, rights, enclosed, inner(tensors, enclosed), log_norm)

    def inverse(self, tied: bool, power: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """The left and right factor of a power of the damped inverse."""
        parts = self.lefts, self.rights, self.norms.reshape(-1, 1, 1)
        lefts, rights, norms = (pooled(part.copy()) for part in parts) if tied else parts
        n, bond = lefts.shape[:2]
        # Tied sites share one inverse.
        distinct, repeats = ([0, 1, n - 1], [1, n - 2, 1]) if tied else (slice(None), 1)
        damped = np.stack([lefts, rights])[:, distinct] + np.eye(bond, dtype="f") * _DAMPING / bond
        if power == 1:
            left, right = np.linalg.inv(damped)
        else:
            sizes, axes = np.linalg.eigh(damped)
            left, right = axes * sizes[..., None, :] ** -power @ axes.conj().mT
        return left.repeat(repeats, 0) * (norms / 4) ** power, right.repeat(repeats, 0)


def between(left: np.ndarray, tensors: np.ndarray, right: np.ndarray) -> np.ndarray:
    n, bond = tensors.shape[:2]
    half = (left @ tensors.reshape(n, bond, -1)).reshape(n, -1, bond)
    return (half @ right).reshape(tensors.shape)


def blank(n_sites: int, ancilla: int) -> np.ndarray:
    """Bond 1: every qubit is |+>, or with an ancilla maximally mixed."""
    tensors = np.zeros((n_sites, 1, 2, ancilla, 1), np.complex64)
    tensors[:, 0, 0, 0] = tensors[:, 0, 1, min(1, ancilla - 1)] = 1
    return tensors


def random(shape: tuple[int, ...], tied: bool, real: bool, rng: np.random.Generator) -> np.ndarray:
    """Entries from N(0, 1)."""
    tensors = rng.normal(size=(*shape, 2)) @ ([1, 0] if real else np.sqrt([0.5, -0.5 + 0j]))
    if tied:
        tensors[1:-1] = tensors[1]
    return tensors.astype(np.complex64)


def grown(
    tensors: np.ndarray, bond: int, ancilla: int, tied: bool, rng: np.random.Generator
) -> np.ndarray:
    """Nearly the same state, with small random entries in the new places."""
    n, old_bond, _, old_ancilla, _ = tensors.shape
    larger = (
        random((n, bond, 2, ancilla, bond), tied, False, rng)
        * (_NOISE**2 / 2 / ancilla / bond) ** 0.5
    )
    larger[:, :old_bond, :, :old_ancilla, :old_bond] = balanced(tensors, tied)
    return closed(larger)


def closed(tensors: np.ndarray) -> np.ndarray:
    tensors[0, 1:] = tensors[-1, ..., 1:] = 0
    return tensors


def balanced(tensors: np.ndarray, tied: bool) -> np.ndarray:
    """The same state, scaled so that no site changes the norm much."""
    sizes = Metric.of(tensors).norms
    return tensors / np.sqrt(pooled(sizes) if tied else sizes)


def inner(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each site's real inner product, shaped to scale its tensor."""
    flat = (array.reshape(len(array), -1).view(np.float32) for array in (ones, others))
    return np.vecdot(*flat).reshape(-1, 1, 1, 1, 1)


def pooled(values: np.ndarray) -> np.ndarray:
    """Give all sites but the ends their mean, in place."""
    values[1:-1] = values[1:-1].sum(axis=0) / (len(values) - 2)
    return values
