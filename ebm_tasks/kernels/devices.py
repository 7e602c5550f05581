"""Torch's devices, by the names that users give."""

import torch

from ebm_tasks.errors import InputError


def available(device: str) -> torch.device:
    try:
        return torch.empty(0, device=device).device
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"The device {device!r} is not available: {error}") from error
