"""One interface over the compiled and the torch form of the nets."""

from typing import Any, Protocol

import numpy as np

from ebm_tasks.kernels import net_backward, net_forward
from ebm_tasks.kernels.net import Net


class Engine(Protocol):
    """Several fits advance together: `weights` is (fit, weight) and `sites` is (fit, site).

    Arguments typed Any live on the engine's device; `put` and `get` move them there and back.
    """

    def put(self, array: np.ndarray) -> Any: ...

    def get(self, array: Any) -> np.ndarray: ...

    def losses(self, weights: Any, sites: Any, outcomes: Any, rows: Any, screening: bool) -> Any:
        """(fit, row): each shot's loss, summed over the fit's sites."""

    def gradient(
        self, weights: Any, sites: Any, outcomes: Any, rows: Any, mass: Any, screening: bool
    ) -> tuple[Any, Any]:
        """The losses, and the (fit, weight) gradient of their sum weighted by each row's `mass`."""

    def energies(self, weights: Any, site: int, state: np.ndarray) -> np.ndarray: ...

    def sweep(self, weights: Any, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray: ...


def engine_for(net: Net, device: str) -> Engine:
    """``cpu`` runs compiled code; any other name, such as ``cuda`` or ``cpu:0``, goes to torch."""
    if device == "cpu":
        return CompiledEngine(net)
    # Importing torch takes longer than a small run does.
    from ebm_tasks.kernels.net_torch import TorchEngine

    return TorchEngine(net, device)


class CompiledEngine:
    def __init__(self, net: Net) -> None:
        self.net = net

    def put(self, array: np.ndarray) -> np.ndarray:
        return array

    get = put

    def losses(
        self, weights: Any, sites: Any, outcomes: Any, rows: Any, screening: bool
    ) -> np.ndarray:
        nothing = np.empty((len(weights), 0), np.float32)
        return self._run(weights, sites, outcomes, rows, nothing[0], screening, nothing)

    def gradient(
        self, weights: Any, sites: Any, outcomes: Any, rows: Any, mass: Any, screening: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        gradient = np.empty_like(weights)
        return self._run(weights, sites, outcomes, rows, mass, screening, gradient), gradient

    def _run(
        self,
        weights: Any,
        sites: Any,
        outcomes: Any,
        rows: Any,
        mass: Any,
        screening: bool,
        out: Any,
    ) -> np.ndarray:
        return np.array(
            [
                net_backward.losses(self.net, own, outcomes, rows, mass, where, screening, slope)
                for own, where, slope in zip(weights, sites, out, strict=True)
            ]
        )

    def energies(self, weights: Any, site: int, state: np.ndarray) -> np.ndarray:
        return net_forward.energies(self.net, weights[site], site, state)

    def sweep(self, weights: Any, state: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        return net_forward.sweep(self.net, weights, state, uniforms)
