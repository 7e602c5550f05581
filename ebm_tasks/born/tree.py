"""A binary tree of isometries, made by halving the lattice across its longer side."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.born.network import AT_A_TIME
from ebm_tasks.born.pieces import codes
from ebm_tasks.kernels.devices import available
from ebm_tasks.lattice import Lattice

_LEAF_SITES = 4
_SOFTNESS = 0.01


@dataclass(frozen=True, eq=False)
class Node:
    """Its tensor is (left, right, up). A leaf's is (the `codes` of its sites, up)."""

    sites: list[int]
    children: tuple["Node", ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, sites: np.ndarray, n_sites: int, bond: int) -> "Node":
        children: tuple[Node, ...] = ()
        # No bond between the halves of a leaf would cut anything.
        if sites.size <= _LEAF_SITES and 2 ** math.ceil(sites.size / 2) <= bond:
            own, below = sites.ravel().tolist(), [2**sites.size]
        else:
            halves = np.array_split(sites, 2, axis=int(np.argmax(sites.shape)))
            children = tuple(cls.of(half, n_sites, bond) for half in halves)
            own, below = children[0].sites + children[1].sites, [c.shape[-1] for c in children]
        return cls(own, children, (*below, min(bond, math.prod(below), 2 ** (n_sites - len(own)))))

    def upwards(self) -> Iterator["Node"]:
        for child in self.children:
            yield from child.upwards()
        yield self


Tensors = dict[Node, Tensor]


class Tree:
    """A `Network`. Each tensor is its parameters made orthonormal, so Z is 1."""

    rate = 0.02

    def __init__(self, lattice: Lattice, bond: int, device: str, is_positive: bool = False) -> None:
        self.is_positive = is_positive
        sites = np.arange(lattice.n_sites).reshape(lattice.shape or -1)
        self.root, self.device = Node.of(sites, lattice.n_sites, bond), str(available(device))
        self.nodes = list(self.root.upwards())
        self.lengths = [math.prod(node.shape) for node in self.nodes]
        wide = [math.prod(node.shape[1:]) for node in self.nodes if len(node.sites) > 8]
        self.row_cost = lattice.n_sites + sum(wide)
        self.rows_at_a_time = max(1, AT_A_TIME // (4 * self.row_cost))

    def tensors(self, entries: Tensor) -> Tensors:
        parts = entries.split(self.lengths)
        return {node: part.view(node.shape) for node, part in zip(self.nodes, parts, strict=True)}

    def isometries(self, parameters: Tensor) -> Tensors:
        """All tensors of one shape are done at once."""
        tensors = self.tensors(parameters)
        for shape in {node.shape for node in self.nodes}:
            alike = [node for node in self.nodes if node.shape == shape]
            isometries, _ = _split(torch.stack([tensors[node] for node in alike]).flatten(1, -2))
            tensors |= zip(alike, isometries.reshape(-1, *shape), strict=True)
        return tensors

    def canonical(self, tensors: Tensors) -> Tensors:
        """The same state, normalised, as isometries."""
        isometries, rests = {}, dict[Node, Tensor]()
        for node, tensor in tensors.items():
            if node.children:
                left, right = (rests[child] for child in node.children)
                tensor = right @ (left @ tensor.flatten(1)).view(node.shape)
            isometry, rest = _split(tensor.flatten(0, -2))
            isometries[node], rests[node] = isometry.reshape(node.shape), rest / rest.norm()
        return isometries

    def log_weights(self, parameters: Tensor, state: Tensor) -> Tensor:
        cosines, log_scales = self.amplitudes(self.isometries(parameters), state)
        if self.is_positive and parameters.requires_grad:
            # A shot whose amplitude has turned negative would stay so, behind the wall of log 0.
            sums = cosines.abs() + (cosines**2 + _SOFTNESS**2).sqrt()
            cosines = torch.where(cosines > 0, sums, _SOFTNESS**2 / sums) / 2
        return 2 * (cosines.abs().log() + log_scales)

    def log_norm(self, parameters: Tensor) -> Tensor:
        return 0 * parameters[0]

    def amplitudes(self, tensors: Tensors, state: Tensor) -> tuple[Tensor, Tensor]:
        """psi of each shot, as a factor between -1 and 1 and the logarithm of a scale."""

        def direction(node: Node) -> tuple[Tensor, Tensor]:
            if node.children and 2 ** len(node.sites) > state.shape[1]:
                vectors, log_scales = joined(node)
                norms = torch.linalg.vector_norm(vectors, dim=1, keepdim=True)
                return vectors / norms, log_scales + norms[:, 0].log()
            vectors, seen = table(tensors, node), codes(state[node.sites])
            norms = torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp(min=1e-30)
            return (vectors / norms).index_select(0, seen), norms[:, 0].log().index_select(0, seen)

        def joined(node: Node) -> tuple[Tensor, Tensor]:
            (left, one), (right, other) = map(direction, node.children)
            return upwards(tensors[node], left, right), one + other

        factors, log_scales = (joined if self.root.children else direction)(self.root)
        return factors[:, 0], log_scales


def _split(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """Q and R, with the signs that leave an isometry as it is."""
    q, r = torch.linalg.qr(matrices)
    signs = torch.where(r.diagonal(dim1=-2, dim2=-1) < 0, -1, 1)
    return q * signs[..., None, :], r * signs[..., None]


def table(tensors: Tensors, node: Node) -> Tensor:
    """(code, up): the node's vector for every configuration of its sites."""
    if not node.children:
        return tensors[node]
    left, right = (table(tensors, child) for child in node.children)
    half = (left @ tensors[node].flatten(1)).unflatten(1, node.shape[1:])
    return torch.einsum("bru,cr->bcu", half, right).flatten(0, 1)


def upwards(tensor: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """(shot, up), from the children's vectors."""
    half = (left @ tensor.flatten(1)).unflatten(1, tensor.shape[1:])
    return (right[:, :, None] * half).sum(1)
