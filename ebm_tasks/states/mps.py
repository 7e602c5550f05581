"""States held as matrix products, pure or purified."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ebm_tasks.errors import InputError
from ebm_tasks.hamiltonians import PHASES, REAL_MATRICES, mpo
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.states import tensor_chains
from ebm_tasks.states.base import Diagnostics, check_enumerable, moments_from
from ebm_tasks.states.tensor_chains import Chain, through

ROUNDING = 1e-10
"""Schmidt values below this are taken for rounding errors."""
_MAX_HALF = 2**26  # numbers held for half of the sites while a distribution is enumerated


@dataclass(frozen=True, eq=False, repr=False)
class PurifiedMPS:
    """rho is the trace over the ancillas of a matrix product state."""

    tensors: Chain
    """(left, physical, ancilla, right), normalised, as isometries from the right."""
    diagnostics: Diagnostics = field(default_factory=dict)

    @classmethod
    def from_tensors(cls, tensors: Sequence[np.ndarray], method: str) -> "PurifiedMPS":
        """From tensors of any gauge and norm."""
        chain, _ = tensor_chains.compressed(list(tensors), ROUNDING)
        return cls(chain, {"method": method, "bond": tensor_chains.bond_of(chain)})

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> "PurifiedMPS":
        """From 2^n amplitudes of any norm; site 0 is the most significant bit."""
        rest, tensors = vector.reshape(1, -1), []
        while rest.shape[1] > 1:
            left, rest, _ = tensor_chains.split(rest.reshape(2 * len(rest), -1), ROUNDING)
            tensors.append(left.reshape(-1, 2, 1, len(rest)))
        tensors[-1] = tensors[-1] * rest
        return cls.from_tensors(tensors, "state vector")

    @classmethod
    def from_quimb(cls, mps: Any) -> "PurifiedMPS":
        """From a MatrixProductState of any norm."""
        from quimb.tensor import MatrixProductState

        is_open_chain = isinstance(mps, MatrixProductState) and mps.num_tensors == mps.L
        if not is_open_chain or mps.cyclic or {mps.phys_dim(s) for s in range(mps.L)} != {2}:
            raise InputError("Expected a quimb MPS with open ends and one qubit a tensor.")
        mps = mps.fuse_multibonds()
        mps.permute_arrays("lpr")
        tensors, left = [], 1
        for site in range(mps.L):
            data = np.asarray(mps[site].data)
            tensors.append(data.astype(np.result_type(data, float)).reshape(left, 2, 1, -1))
            left = tensors[-1].shape[3]
        try:
            with np.errstate(invalid="raise"):
                return cls.from_tensors(tensors, "quimb MPS")
        except (FloatingPointError, np.linalg.LinAlgError):
            raise InputError("The MPS is zero, or has entries that are not finite.") from None

    @classmethod
    def ghz(cls, n_sites: int, p: float = 0.0, sign: int = 1) -> "PurifiedMPS":
        """(|0..0> + sign |1..1>) / sqrt(2), whose sign is flipped with probability `p`."""
        copy = np.einsum("ls,sr->lsr", np.eye(2), np.eye(2))[:, :, None, :]
        # The last site's ancilla tells the two signs apart, unless one of them has no weight.
        branches = np.array([[1, 1], [sign, -sign]]) * np.sqrt([1 - p, p])
        branches = branches[:, [p < 1, p > 0]]
        tensors = [copy] * (n_sites - 1) + [copy.sum(axis=3, keepdims=True) * branches[..., None]]
        tensors[0] = tensors[0].sum(axis=0, keepdims=True)
        return cls.from_tensors(tensors, "GHZ")

    def __repr__(self) -> str:
        return f"PurifiedMPS({self.n_sites} sites, bond {self.bond})"

    @property
    def n_sites(self) -> int:
        return len(self.tensors)

    @property
    def bond(self) -> int:
        return tensor_chains.bond_of(self.tensors)

    def measure(self, povm: POVM, n_shots: int, rng: np.random.Generator) -> np.ndarray:
        from ebm_tasks.states.collapse import measure

        return measure(self.tensors, povm.effects, n_shots, rng)

    def expect(self, terms: PauliSum) -> float:
        return tensor_chains.sandwich(self.tensors, [mpo(terms, self.n_sites)])

    def overlap(self, pure: "PurifiedMPS") -> float:
        """<psi|rho|psi>, for a state psi with no ancilla."""
        return tensor_chains.overlap(self.tensors, pure.tensors)

    def purity(self, sites: Sequence[int]) -> float:
        """Tr rho^2 of the reduced state of any sites."""
        return tensor_chains.purity(self.tensors, set(sites))

    def pauli_expectations(self, sites: Sequence[int]) -> np.ndarray:
        """Of every string on `sites`, with an axis of I, X, Y, Z for each, in the order given."""
        ascending = tensor_chains.string_expectations(self.tensors, set(sites))
        return ascending.transpose(np.argsort(np.argsort(sites)))

    def pair_moments(self) -> np.ndarray:
        n, paulis, phases = self.n_sites, REAL_MATRICES[1:], PHASES[1:]
        closers = [
            through(np.eye(tensor.shape[3]), tensor.swapaxes(0, 3), paulis).reshape(3, -1)
            for tensor in self.tensors
        ]
        singles, pairs = np.zeros((n, 3), complex), np.zeros((n, 3, n, 3), complex)
        edge = np.ones((1, 1))
        for low, tensor in enumerate(self.tensors):
            singles[low] = closers[low] @ edge.ravel()
            opened = through(edge, tensor, paulis)
            for high in range(low + 1, n):
                pairs[low, :, high] = opened.reshape(3, -1) @ closers[high].T
                opened = through(opened, self.tensors[high])
            edge = through(edge, tensor)
        return moments_from((singles * phases).real, (pairs * phases[:, None, None] * phases).real)

    def probabilities(self, povm: POVM) -> np.ndarray:
        check_enumerable(self.n_sites, povm)
        middle = self.n_sites // 2
        halves = []
        for half in self.tensors[:middle], tensor_chains.mirrored(self.tensors[middle:]):
            edges: np.ndarray = np.ones((1, 1, 1))
            for tensor in half:
                if len(edges) * len(povm) * tensor.shape[3] ** 2 > _MAX_HALF:
                    raise InputError(f"{self} is too entangled to list its exact distribution.")
                edges = through(edges[:, None], tensor, povm.effects)
                edges = edges.reshape(-1, *edges.shape[2:])
            halves.append(edges.reshape(len(edges), -1))
        joint = (halves[0] @ halves[1].T).real.clip(0).reshape((len(povm),) * self.n_sites)
        return joint.transpose(*range(middle), *reversed(range(middle, self.n_sites)))

    def to_record(self) -> Record:
        record = Record({"form": "mps", "diagnostics": self.diagnostics})
        record.add("shapes", "site leg", np.array([tensor.shape for tensor in self.tensors]))
        return record.add("entries", "entry", np.concatenate(self.tensors, axis=None))

    @classmethod
    def from_record(cls, record: Record) -> "PurifiedMPS":
        shapes = record["shapes"]
        entries = np.split(record["entries"], shapes.prod(axis=1).cumsum()[:-1])
        return cls(list(map(np.reshape, entries, shapes)), record.attrs["diagnostics"])
