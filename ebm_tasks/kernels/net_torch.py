"""The nets in torch, for any device. A test holds them equal to the compiled form."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ebm_tasks.kernels.devices import available
from ebm_tasks.kernels.net import LEAST_PROBABILITY, SOFTENING, Net, layers

_EVALUATION_CELLS = 2**19
"""Shots times sites in one pass, which bounds the memory of an evaluation."""


class TorchEngine:
    def __init__(self, net: Net, device: str) -> None:
        self.device = available(device)
        self.net = net
        self.embedding, self.far, self.marks, self.born, self.links = map(
            self.put, (net.embedding, net.far, net.marks, net.born, net.links)
        )
        self.near = self.put(net.near).long().clamp(min=0)
        self.present = self.put(net.near >= 0).float()[..., None]
        self._sweeps: dict[tuple[int, int], tuple[Tensor, Tensor, Callable[[], Tensor]]] = {}

    def put(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device)

    def get(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy().copy()

    def _embed(self, state: Tensor, sites: slice = slice(None)) -> Tensor:
        """(site, walker) outcomes as (site, component * walker)."""
        labels = state[sites, None].long().expand(-1, self.embedding.shape[1], -1)
        return self.embedding[sites].gather(2, labels).flatten(1)

    def _energies(self, weights: Tensor, sites: Tensor, embedded: Tensor) -> Tensor:
        """(fit, site, outcome, walker)"""
        n_walkers = embedded.shape[1] // self.embedding.shape[1]
        seen = torch.cat(
            [embedded[self.near[sites]] * self.present[sites], self.far[sites] @ embedded], dim=2
        )
        marks = self.marks[sites][..., None].expand(-1, -1, -1, n_walkers)
        units = torch.cat([seen.reshape(*sites.shape, -1, n_walkers), marks], dim=2)
        for depth, (matrix, bias) in enumerate(layers(self.net, weights)):
            units = torch.nn.functional.silu(units) if depth else units
            units = matrix[:, None] @ units + bias[:, None, :, None]
        if len(self.links):
            links = self.links[sites]
            units = units + links[..., :-1] @ embedded.view(-1, n_walkers) + links[..., -1:]
        if not len(self.born):
            return units
        norm = (units.square().sum(dim=2, keepdim=True) + SOFTENING).sqrt()
        born = self.born[sites]
        probabilities = born[..., :1] + born[..., 1:] @ (units * norm.tanh() / norm)
        return probabilities.clamp(min=LEAST_PROBABILITY).log()

    def _losses(self, weights: Tensor, sites: Tensor, shots: Tensor, screening: bool) -> Tensor:
        state = shots.T.long()
        energies = self._energies(weights, sites, self._embed(state))
        own = energies.gather(2, state[sites][:, :, None]).squeeze(2)
        if screening:
            return (energies.mean(dim=2) - own).clamp(max=60).exp().sum(dim=1)
        return (energies.logsumexp(dim=2) - own).sum(dim=1)

    def losses(
        self, weights: Tensor, sites: Tensor, outcomes: Tensor, rows: Tensor, screening: bool
    ) -> Tensor:
        parts = rows.split(_EVALUATION_CELLS // sites.numel())
        return torch.cat([self._losses(weights, sites, outcomes[p], screening) for p in parts], 1)

    def gradient(
        self,
        weights: Tensor,
        sites: Tensor,
        outcomes: Tensor,
        rows: Tensor,
        mass: Tensor,
        screening: bool,
    ) -> tuple[Tensor, Tensor]:
        weights = weights.detach().requires_grad_()
        losses = self._losses(weights, sites, outcomes[rows], screening)
        (gradient,) = torch.autograd.grad((losses @ mass).sum(), weights)
        return losses.detach(), gradient

    def energies(self, weights: Tensor, site: int, state: np.ndarray) -> np.ndarray:
        where = self.put(np.array([[site]]))
        parts = [
            self._energies(weights[site, None], where, self._embed(part))[0, 0]
            for part in self.put(state).split(_EVALUATION_CELLS, dim=1)
        ]
        return self.get(torch.cat(parts, dim=1))

    def sweep_on_device(self, weights: Tensor, state: Tensor, uniforms: Tensor) -> Tensor:
        embedded, result = self._embed(state), []
        for site, where in enumerate(torch.arange(len(state), device=self.device).view(-1, 1, 1)):
            probabilities = self._energies(weights[site, None], where, embedded)[0, 0].softmax(0)
            state[site] = (uniforms[site] >= probabilities[:-1].cumsum(0)).sum(0)
            embedded[site] = self._embed(state, slice(site, site + 1))[0]
            result.append(probabilities)
        return torch.stack(result)

    def sweep(self, weights: Tensor, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        key = (weights.data_ptr(), state.shape[1])
        if key not in self._sweeps:
            buffers = self.put(state), self.put(uniforms)
            run = partial(self.sweep_on_device, weights, *buffers)
            self._sweeps[key] = (*buffers, _as_graph(run) if self.device.type == "cuda" else run)
        device_state, device_uniforms, replay = self._sweeps[key]
        device_state.copy_(torch.from_numpy(state))
        device_uniforms.copy_(torch.from_numpy(uniforms))
        probabilities = replay()
        state[:] = self.get(device_state)
        return self.get(probabilities)


def _as_graph(run: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record a sweep's many small launches as one CUDA graph, which replays at the cost of one."""
    warm_up = torch.cuda.Stream()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        run()
    torch.cuda.current_stream().wait_stream(warm_up)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = run()

    def replay() -> Tensor:
        graph.replay()
        return result

    # The graph reads the tensors that `run` holds, so they must live as long as it does.
    replay.inputs = run  # type: ignore[attr-defined]
    return replay
