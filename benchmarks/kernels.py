"""The compiled kernels beside eager torch, on one thread: python benchmarks/kernels.py

The net is the paper's: 49 labels in, three swish layers of 25, four energies out. Rates are the
best of several timings, in CPU time.
"""

import time
from collections.abc import Callable

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from ebm_tasks.kernels.engines import engine_for
from ebm_tasks.kernels.net import Net, layers, weight_count

SITES, OUTCOMES, BATCH = 50, 4, 5000
LABELS = np.linspace(-1, 1, OUTCOMES, dtype=np.float32)
NET = Net(
    embedding=np.tile(LABELS, (SITES, 1, 1)),
    near=np.array([np.delete(np.arange(SITES), site) for site in range(SITES)]),
    far=np.empty((SITES, 0, SITES), np.float32),
    marks=np.empty((SITES, 0), np.float32),
    widths=np.array([SITES - 1, 25, 25, 25, OUTCOMES]),
    born=np.empty((0, 0, 0), np.float32),
)
FLOPS_AN_UPDATE = 2 * int(NET.widths[:-1] @ NET.widths[1:])
RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(0, 0.2, (SITES, weight_count(NET))).astype(np.float32)
ENGINE = engine_for(NET, "cpu")


def rate(work: Callable[[], object], count: float) -> float:
    """`count` things are done by each call."""
    work()
    best = 0.0
    for _ in range(5):
        started, calls = time.process_time(), 0
        while (elapsed := time.process_time() - started) < 0.1:
            work()
            calls += 1
        best = max(best, calls * count / elapsed)
    return best


class TorchGibbs:
    """The state is (features, walkers), and a layer is one addmm.

    A zero column hides each site from itself, so that no input is ever gathered.
    """

    def __init__(self, state: np.ndarray) -> None:
        self.labels, self.inputs = torch.tensor(LABELS), torch.tensor(LABELS[state])
        self.nets = []
        for site, weights in enumerate(WEIGHTS):
            (first, bias), *rest = layers(NET, weights)
            net = [(np.insert(first, site, 0, axis=1), bias), *rest]
            self.nets.append([(torch.tensor(m), torch.tensor(b[:, None])) for m, b in net])

    @torch.inference_mode()
    def sweep(self, uniforms: np.ndarray) -> None:
        for net, row, chance in zip(
            self.nets, self.inputs, torch.from_numpy(uniforms), strict=True
        ):
            units = self.inputs
            for matrix, bias in net[:-1]:
                units = torch.nn.functional.silu(torch.addmm(bias, matrix, units), inplace=True)
            below = torch.addmm(net[-1][1], net[-1][0], units).softmax(0)
            for outcome in range(1, OUTCOMES - 1):  # faster than cumsum along this axis
                below[outcome] += below[outcome - 1]
            torch.index_select(self.labels, 0, (chance >= below[:-1]).sum(0), out=row)


def gibbs_rates(walkers: int) -> tuple[float, float]:
    """Ours and torch's, each with its random numbers, once they have made the same draws."""
    state = RNG.integers(OUTCOMES, size=(SITES, walkers), dtype=np.uint8)
    peer, uniforms = TorchGibbs(state), RNG.random(state.shape, np.float32)
    peer.sweep(uniforms)
    ENGINE.sweep(WEIGHTS, state, uniforms)
    assert (peer.inputs.numpy() == LABELS[state]).mean() > 0.999
    return (
        rate(lambda: ENGINE.sweep(WEIGHTS, state, RNG.random(state.shape, np.float32)), state.size),
        rate(lambda: peer.sweep(RNG.random(state.shape, np.float32)), state.size),
    )


def training_rates() -> tuple[float, float]:
    """Examples a second through the screening loss and its gradient: ours and torch's."""
    shots = RNG.integers(OUTCOMES, size=(BATCH, SITES), dtype=np.uint8)
    problem = np.array([[0]]), shots, np.ones(BATCH, np.float32), RNG.permutation(BATCH), True
    net = [torch.tensor(a, requires_grad=True) for pair in layers(NET, WEIGHTS[0]) for a in pair]
    inputs = torch.tensor(LABELS[shots[:, 1:]].T.copy())
    targets = torch.eye(OUTCOMES)[:, shots[:, 0].tolist()] - 1 / OUTCOMES

    def peer() -> object:
        units = inputs
        for depth, (matrix, bias) in enumerate(zip(net[::2], net[1::2], strict=True)):
            units = torch.nn.functional.silu(units) if depth else units
            units = torch.addmm(bias[:, None], matrix, units)
        return torch.autograd.grad((-(units * targets).sum(0)).exp().sum(), net)

    return rate(lambda: ENGINE.gradient(WEIGHTS[:1], *problem), BATCH), rate(peer, BATCH)


def main() -> None:
    square = RNG.random((1024, 1024), np.float32)
    peak = rate(lambda: square @ square, 2 * 1024**3)
    print(f"NumPy's product of large matrices: {peak / 1e9:.0f} GFLOP/s")
    rates = {walkers: gibbs_rates(walkers) for walkers in (256, 512, 1024, 2048, 4096, 8192, 16384)}
    for walkers, (ours, peer) in rates.items():
        print(f"{walkers:6} walkers: {ours / 1e6:.1f} million updates/s, torch {peer / 1e6:.1f}")
    ours, peer = rates[512][0], max(peer for _, peer in rates.values())
    print(
        f"Gibbs, at the default 512 walkers: {ours / peer:.2f} x torch at its best (the aim is "
        f"2.5), and {ours * FLOPS_AN_UPDATE / peak:.0%} of the matrix-product rate"
    )
    ours, peer = training_rates()
    print(f"Training: {ours / 1e6:.1f} million examples/s, torch {peer / 1e6:.1f}")


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        main()
