"""Shots under any design, drawn from a dense state without the product's help."""

from functools import reduce
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import unitary_group

DATA = Path(__file__).parents[1].parent / "shared" / "data"
PAULIS = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
TURNS = {"X": np.array([[1, 1], [1, -1]]) / 2**0.5, "Y": np.array([[1, -1j], [1, 1j]]) / 2**0.5}
TURNS["Z"] = np.eye(2)


def shared(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in ../shared/data")
    return DATA / name


def random_state(n, seed=0):
    """Complex and asymmetric, and polarised enough that a bias shows."""
    rng = np.random.default_rng(seed)
    one = [unitary_group.rvs(2, random_state=rng)[0] for _ in range(n)]
    psi = reduce(np.kron, one) + 0.7 * rng.normal(size=(2**n, 2)) @ [1, 1j] / 2 ** (n / 2 + 0.5)
    return psi / np.linalg.norm(psi)


def expectation(psi, letters):
    return np.vdot(psi, reduce(np.kron, [PAULIS[letter] for letter in letters]) @ psi).real


def reduced(psi, sites):
    rows = np.moveaxis(psi.reshape((2,) * int(np.log2(len(psi)))), sites, range(len(sites)))
    rows = rows.reshape(2 ** len(sites), -1)
    return rows @ rows.conj().T


def purity(psi, sites):
    return np.linalg.norm(reduced(psi, sites)) ** 2


def all_bases(n):
    return np.array(list(product("XYZ", repeat=n)))


def unitaries_of(bases):
    return np.array([TURNS[letter] for letter in "XYZ"])[np.searchsorted(list("XYZ"), bases)]


def haar(rng, *shape):
    return np.linalg.qr(rng.normal(size=(*shape, 2, 2, 2)) @ [1, 1j]).Q.swapaxes(-1, -2)


def measure(psi, unitaries, repeats, rng):
    """(shot, site) bits, and each shot's setting."""
    count, n = unitaries.shape[:2]
    states = np.broadcast_to(psi, (count, len(psi)))
    for site in range(n):
        states = (unitaries[:, site] @ states.reshape(count, 2, -1)).swapaxes(1, 2)
    limits = (np.abs(states.reshape(count, -1)) ** 2).cumsum(axis=1)[:, :-1]
    setting = np.repeat(np.arange(count), repeats)
    drawn = (rng.random((len(setting), 1)) > limits[setting]).sum(axis=1)
    return (drawn[:, None] >> np.arange(n)[::-1]) & 1, setting
