"""A trained tree."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.born.network import AT_A_TIME, NetworkMachine
from ebm_tasks.born.pieces import choose, digits, sizes
from ebm_tasks.born.tree import Node, Tree, upwards
from ebm_tasks.record import Record

_CHEAP_MEANS = 2e10
"""The multiplications that the exact means of all pairs may take."""


class TreeMachine(NetworkMachine):
    def __init__(self, model: Record, tree: Tree) -> None:
        super().__init__(model, tree.device)
        self.tree, self.tensors = tree, tree.tensors(self.put(model["entries"]))
        self.rows_at_a_time = tree.rows_at_a_time
        widest = max(max(node.shape) for node in tree.nodes)
        self.draws_at_a_time = max(256, 2**18 // widest**2)
        is_cheap = sum(tree.lengths) * widest * self.n_sites <= _CHEAP_MEANS
        self.means_at_a_time = is_cheap * max(1, AT_A_TIME // (8 * sum(tree.lengths)))

    def log_chances(self, state: Tensor) -> Tensor:
        factors, log_scales = self.tree.amplitudes(self.tensors, state)
        return 2 * (factors.abs().log() + log_scales)

    def _products(self, leaf: Node, weights: Tensor) -> Tensor:
        """(batch, code)"""
        return weights[:, self.put(np.c_[leaf.sites]), self.put(digits(leaf.sites, 2))].prod(1)

    def means(self, weights: Tensor) -> Tensor:
        def operator(node: Node) -> Tensor:
            """(batch, up, up)"""
            tensor = self.tensors[node]
            if not node.children:
                return tensor.T * self._products(node, weights)[:, None] @ tensor
            left, right = map(operator, node.children)
            ket = right[:, None] @ (left @ tensor.flatten(1)).unflatten(2, node.shape[1:])
            return tensor.flatten(0, 1).T @ ket.flatten(1, 2)

        return operator(self.tree.root).flatten()

    def draws(
        self, weights: Tensor, counts: Iterator[int], rng: np.random.Generator
    ) -> Iterator[Tensor]:
        leaves = [node for node in self.tensors if not node.children]
        kept = {leaf: self._products(leaf, weights[None]).T * self.tensors[leaf] for leaf in leaves}
        tensors = self.tree.canonical(self.tensors | kept)

        def drawn(node: Node, above: Tensor, state: Tensor) -> Tensor:
            """Draw the node's sites from the pure (draw, up) states; their own vectors."""
            tensor = tensors[node]
            below = (above / sizes(above)) @ tensor.flatten(0, -2).T
            if not node.children:
                chosen = choose(below.square().T, rng)
                state[node.sites] = self.put(digits(node.sites, 2)).to(state)[:, chosen]
                return tensor[chosen]
            # Measuring the right branch in any basis leaves the left one pure, and as likely.
            below = below.unflatten(1, node.shape[:2])
            seen = choose(below.square().sum(1).T, rng)
            left = drawn(node.children[0], below[torch.arange(len(seen)), :, seen], state)
            right = drawn(node.children[1], (left[:, :, None] * below).sum(1), state)
            joined = upwards(tensor, left, right)
            return joined / sizes(joined)

        for count in counts:
            state = weights.new_empty((self.n_sites, count), dtype=torch.uint8)
            drawn(self.tree.root, weights.new_ones(count, 1), state)
            yield state
