"""The likelihood of `chain_likelihood` in torch, for any device."""

import numpy as np
import torch

from ebm_tasks.kernels.chain_likelihood import TINY
from ebm_tasks.kernels.devices import available


def likelihood(
    tensors: np.ndarray,
    effects: np.ndarray,
    amplitudes: bool,
    mass: np.ndarray,
    rivals: np.ndarray,
    tied: bool,
    gradient: np.ndarray,
    pulls: np.ndarray,
    device: str,
) -> np.ndarray:
    """Tied sites each keep their own gradient, whose sum is the same."""
    chain = torch.tensor(tensors, device=available(device), requires_grad=bool(len(gradient)))
    seen = torch.tensor(effects, device=device, requires_grad=bool(len(pulls)))
    numbers, bond = seen.transpose(2, 3).flatten(1, 2), tensors.shape[1]
    if amplitudes:
        operators = torch.complex(numbers[..., ::2], numbers[..., 1::2])
        matrices = chain[:, :, :, 0].transpose(1, 2).flatten(1, 2)
    else:
        one, x, y, z = numbers.unbind(-1)
        operators = torch.stack([one + z + 0j, x + 1j * y, x - 1j * y, one - z + 0j], -1)
        matrices = torch.einsum("nksar,nmtaq->nstkmrq", chain, chain.conj())
        matrices = matrices.reshape(len(chain), -1, bond**2)
    edge = torch.eye(1, matrices.shape[2], dtype=chain.dtype, device=device)
    logs = torch.zeros(len(rivals), device=device)
    for operator, matrix in zip(operators, matrices, strict=True):
        edge = (operator[:, :, None] * edge[:, None]).flatten(1) @ matrix
        square = torch.view_as_real(edge).square().sum((1, 2)) + TINY
        edge, logs = edge * square.rsqrt()[:, None], logs + square.log() / (1 if amplitudes else 2)
    if logs.requires_grad:
        mixed = logs.logaddexp(torch.tensor(rivals, device=device))
        (mixed[: len(mass)] @ torch.tensor(mass, device=device)).backward()
    for source, target in (chain, gradient), (seen, pulls):
        if source.grad is not None:
            target[:] = source.grad.resolve_conj().cpu().numpy()
    return logs.detach().cpu().numpy()
