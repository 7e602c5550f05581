"""A learned chain in use."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from ebm_tasks.born.chain_scores import Scorer
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.errors import InputError
from ebm_tasks.pauli import MATRICES, PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.states import PurifiedMPS, collapse, tensor_chains

_LEAST_PROBABILITY = 1e-12
_MOST_CELLS_KEPT = 2**20


class ChainMachine:
    """Outcomes are those of `povm`, readout errors included. `state` is the one before readout."""

    def __init__(self, chain: Chain, povm: POVM, device: str) -> None:
        self.chain, self.povm, self.device = chain, povm, device
        self.coordinates = povm.site_coordinates(len(chain.tensors))
        self._last: tuple[np.ndarray, Iterable[np.ndarray]] = np.empty(0), []
        """A state and its conditionals. One pass gives every site's, and callers ask for each."""

    @cached_property
    def state(self) -> PurifiedMPS:
        return self.chain.state()

    def draw(self, count: int, rng: np.random.Generator, fixed: Mapping[int, int]) -> np.ndarray:
        """A fixed site is acted on by the root of its effect, then measured to no purpose."""
        chain = list(self.state.tensors)
        for site, outcome in fixed.items():
            sizes, vectors = np.linalg.eigh(
                np.tensordot(self.coordinates[site, outcome], MATRICES, 1)
            )
            root = np.sqrt(sizes.clip(0))[:, None] * vectors.conj().T
            chain[site] = np.einsum("ts,lsar->ltar", np.real_if_close(root), chain[site])
        if fixed:
            try:
                with np.errstate(invalid="raise"):
                    chain, _ = tensor_chains.right_canonical(chain)
            except FloatingPointError:
                raise InputError("The model rules out these fixed outcomes.") from None
        outcomes = self.povm.misread(collapse.measure(chain, self.povm.effects, count, rng), rng)
        outcomes[:, list(fixed)] = list(fixed.values())
        return np.ascontiguousarray(outcomes.T)

    def log_probabilities(self, state: np.ndarray) -> np.ndarray:
        return self._scorer(state).log_probabilities(self.chain, np.arange(state.shape[1]))

    def energies(self, site: int, state: np.ndarray) -> np.ndarray:
        seen, parts = self._last
        if not np.array_equal(seen, state):
            parts = self._scorer(state).conditionals(self.chain, np.arange(state.shape[1]))
            if state.size <= _MOST_CELLS_KEPT:
                self._last = state.copy(), (parts := list(parts))
        chances = self.coordinates[site] @ np.hstack([part[site] for part in parts])
        chances /= chances.sum(axis=0).clip(_LEAST_PROBABILITY)
        return np.log(chances.clip(_LEAST_PROBABILITY)).astype(np.float32)

    def pair_moments(self) -> np.ndarray:
        return self.state.pair_moments()

    def expect(self, terms: PauliSum) -> float:
        return self.state.expect(terms)

    def _scorer(self, state: np.ndarray) -> Scorer:
        outcomes = np.array(state.T, np.uint8, order="C")
        return Scorer(self.coordinates[None], np.empty(0), outcomes, self.device)
