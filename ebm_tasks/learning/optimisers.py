"""Update rules for (fit, weight) arrays.

They use only operators that NumPy and torch share, which spares a CPU run the import of torch.
"""

import math
from typing import Any

import numpy as np

from ebm_tasks.kernels.engines import Engine
from ebm_tasks.kernels.net import Net, layers, weight_count

_MEAN_MEMORY, _SQUARE_MEMORY = 0.9, 0.99
# Keeps the running averages of an unused weight from becoming subnormal numbers, which are slow.
_FLOOR = 1e-16
_STEPS_A_ROTATION = 25
_MOST_ROTATED_INPUTS = 260
"""Their eigenbasis costs the cube of their number, and beyond this far more than the gradient."""


class Adam:
    """Turns each gradient into a direction whose entries are of order one."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Any = 0.0
        self.square: Any = 0.0

    def direction(self, gradient: Any) -> Any:
        self.count += 1
        self.mean = _blend(self.mean, gradient + _FLOOR**2, _MEAN_MEMORY)
        unbiased = math.sqrt(1 - _SQUARE_MEMORY**self.count) / (1 - _MEAN_MEMORY**self.count)
        return self._scaled_mean(gradient) * unbiased

    def _scaled_mean(self, gradient: Any) -> Any:
        self.square = _blend(self.square, gradient * gradient + _FLOOR, _SQUARE_MEMORY)
        return self.mean / self.square**0.5


class Soap(Adam):
    """Adam in the eigenbases of each layer's gradient covariances (the SOAP method).

    It finds the weak directions, such as edge effects and far fields, that Adam takes ages over.
    """

    def __init__(self, net: Net, engine: Engine) -> None:
        super().__init__()
        positions = layers(net, np.arange(weight_count(net)))
        self.layers = [_Layer(engine, np.column_stack(layer)) for layer in positions]

    def _scaled_mean(self, gradient: Any) -> Any:
        rotate = self.count < _STEPS_A_ROTATION or self.count % _STEPS_A_ROTATION == 0
        scaled = gradient * 0
        for layer in self.layers:
            where = (slice(None), layer.positions)
            scaled[where] = layer.scaled_mean(gradient[where], self.mean[where], rotate)
        return scaled


class _Layer:
    def __init__(self, engine: Engine, positions: np.ndarray) -> None:
        self.engine, self.positions = engine, engine.put(positions)
        self.turns_inputs = positions.shape[1] <= _MOST_ROTATED_INPUTS
        self.outputs: Any = 0.0
        self.inputs: Any = 0.0
        self.square: Any = 0.0

    def scaled_mean(self, gradient: Any, mean: Any, rotate: bool) -> Any:
        self.outputs = _blend(self.outputs, gradient @ gradient.mT, _SQUARE_MEMORY)
        if rotate:
            self.left = self._eigenbasis(self.outputs)
        rotated, mean = self.left.mT @ gradient, self.left.mT @ mean
        if self.turns_inputs:
            self.inputs = _blend(self.inputs, gradient.mT @ gradient, _SQUARE_MEMORY)
            if rotate:
                self.right = self._eigenbasis(self.inputs)
            rotated, mean = rotated @ self.right, mean @ self.right
        self.square = _blend(self.square, rotated * rotated + _FLOOR, _SQUARE_MEMORY)
        size = self.square**0.5
        size += 1e-3 * size.mean((1, 2))[:, None, None]
        scaled = self.left @ (mean / size)
        return scaled @ self.right.mT if self.turns_inputs else scaled

    def _eigenbasis(self, covariance: Any) -> Any:
        matrix = np.nan_to_num(self.engine.get(covariance).astype(float), posinf=0, neginf=0)
        return self.engine.put(np.linalg.eigh(matrix)[1].astype(np.float32))


def _blend(old: Any, new: Any, memory: float) -> Any:
    return old * memory + new * (1 - memory)
