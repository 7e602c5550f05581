"""Pauli strings, weighted sums of them, and the table of all one- and two-site strings."""

import cmath
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Complex
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError

LETTERS = "XYZ"
MATRICES = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
"""The identity, X, Y and Z."""

PauliString = tuple[tuple[int, int], ...]
"""(site, axis) factors by ascending site; axes 0, 1, 2 are X, Y, Z. Empty for the identity."""
PauliSum = dict[PauliString, float]
Observable = str | Mapping[str, float]
"""What users type: ``"Z0 Z1"``, ``"0.5 X0 - Z0 Z1"`` or ``{"X0": 0.5, "Z0 Z1": -1}``."""

_FACTOR = re.compile(r"([XYZ])_?(\d+)[\s*]*")
_TERM = re.compile(
    rf"\s*(?P<sign>[+-]?)\s*(?P<weight>[+-]?(?:\d+\.?\d*|\.\d+)(?:E[+-]?\d+)?)?[\s*]*"
    rf"(?P<factors>(?:{_FACTOR.pattern})*)(?=[+-]|$)"
)


def parse(observable: Observable, n_sites: int) -> PauliSum:
    """Read a weighted sum of Pauli strings on `n_sites` sites.

    >>> parse("0.5 Z1 X0 - y2", 3)
    {((0, 0), (1, 2)): 0.5, ((2, 1),): -1.0}
    """
    total: PauliSum = {}
    scales: Mapping[str, Any] = {observable: 1.0} if isinstance(observable, str) else observable
    for text, scale in scales.items():
        if not isinstance(text, str):
            raise InputError(f"Cannot read the key {text!r}. Keys are strings such as 'Z0 Z1'.")
        if not isinstance(scale, Complex) or scale.imag or not cmath.isfinite(scale):
            raise InputError(f"The weight of {text!r} must be a finite real number, not {scale}.")
        for string, weight in _terms(text, n_sites):
            total[string] = total.get(string, 0.0) + weight * complex(scale).real
    return total


def _terms(text: str, n_sites: int) -> Iterable[tuple[PauliString, float]]:
    plain, position = text.upper().replace("\N{MINUS SIGN}", "-"), 0
    while True:
        term = _TERM.match(plain, position)
        if not term or not (term["weight"] or term["factors"]):
            raise InputError(
                f"Cannot read the observable {text!r}. Give each Pauli its site, counted from 0, "
                "as in 'Z0 Z1' or '0.5 X0 - Z0 Z1'."
            )
        factors = _FACTOR.findall(term["factors"])
        string = tuple(sorted((int(site), LETTERS.index(letter)) for letter, site in factors))
        check_sites([site for site, _ in string], n_sites, repr(text))
        if math.isinf(weight := float(term["weight"] or 1)):
            raise InputError(f"The weights in {text!r} must be finite.")
        yield string, -weight if term["sign"] == "-" else weight
        if (position := term.end()) == len(plain):
            return


def check_sites(sites: Sequence[int], n_sites: int, subject: str) -> None:
    for site in sites:
        if not 0 <= site < n_sites:
            raise InputError(f"{subject} names site {site}, but the sites are 0 to {n_sites - 1}.")
    if len(set(sites)) < len(sites):
        raise InputError(f"{subject} names a site twice.")


def name_of(string: PauliString) -> str:
    return " ".join(f"{LETTERS[axis]}{site}" for site, axis in string)


def density_matrix(expectations: np.ndarray, physical: bool) -> np.ndarray:
    """The state with these expectations, given with one axis of I, X, Y, Z for each qubit."""
    n = expectations.ndim
    tensor = expectations.astype(complex)
    for _ in range(n):
        tensor = np.tensordot(tensor, MATRICES / 2, axes=(0, 0))
    matrix = tensor.transpose(*range(0, 2 * n, 2), *range(1, 2 * n, 2)).reshape(2**n, 2**n)
    return _nearest_state(matrix) if physical else matrix


def _nearest_state(matrix: np.ndarray) -> np.ndarray:
    """In the Frobenius norm: lower all eigenvalues alike until the positive ones sum to one."""
    values, vectors = np.linalg.eigh(matrix)
    shift = ((np.cumsum(values[::-1]) - 1) / np.arange(1, len(values) + 1)).max()
    return (vectors * np.maximum(values - shift, 0)) @ vectors.conj().T


class PairTable:
    """The rows of ``observables.csv``: every one- and two-site string along the given axes.

    Values are computed as a square matrix of moments over the operators ``3 * site + axis``, with
    the identity last. A row is the entry (`first`, `second`); `second` acts on the higher site.
    """

    def __init__(self, n_sites: int, axes: Sequence[int] = (0, 1, 2)) -> None:
        self.identity = 3 * n_sites
        operators = 3 * np.arange(n_sites)[:, None] + np.array(axes)
        low, high = np.triu_indices(n_sites, 1)
        first, second = np.broadcast_arrays(operators[low, :, None], operators[high, None, :])
        self.first = np.concatenate([np.full(operators.size, self.identity), first.ravel()])
        self.second = np.concatenate([operators.ravel(), second.ravel()])

    def __len__(self) -> int:
        return len(self.first)

    def pick(self, moments: np.ndarray) -> np.ndarray:
        """The rows' entries from the last two axes of `moments`."""
        return moments[..., self.first, self.second]

    @cached_property
    def strings(self) -> list[PauliString]:
        return [
            tuple(divmod(operator, 3) for operator in pair if operator != self.identity)
            for pair in zip(self.first.tolist(), self.second.tolist(), strict=True)
        ]

    @cached_property
    def rows(self) -> dict[PauliString, int]:
        return {string: row for row, string in enumerate(self.strings)}
