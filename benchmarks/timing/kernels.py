"""The paper's net (49 labels in, three swish layers of 25, four energies out) on one core, beside
eager torch and large matrix products. Only the multiplications and additions that it needs count.
"""

from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

from ebm_tasks.kernels.engines import engine_for
from ebm_tasks.kernels.net import Net, layers, weight_count
from ebm_tasks.learning.descent import Trainer
from ebm_tasks.learning.recipe import Recipe
from ebm_tasks.learning.rows import Rows
from ebm_tasks.shots import Shots
from timing.clocks import Table, least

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
FLOPS_AN_EXAMPLE = 3 * FLOPS_AN_UPDATE - 2 * int(NET.widths[:2].prod())
"""Forwards, the weights' gradient, and that of every layer's input but the first."""
RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(0, 0.2, (SITES, weight_count(NET))).astype(np.float32)
ENGINE = engine_for(NET, "cpu")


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
        state.size / least(lambda: ENGINE.sweep(WEIGHTS, state, RNG.random(state.shape, "f"))),
        state.size / least(lambda: peer.sweep(RNG.random(state.shape, "f"))),
    )


def training_rates() -> tuple[float, float]:
    """Examples a second by Interaction Screening and Adam: ours, with shuffling, and torch's."""
    shots = RNG.integers(OUTCOMES, size=(20 * BATCH, SITES), dtype=np.uint8)
    recipe = Recipe(objective="screening", optimiser="adam", batch=BATCH, epochs=1)
    rows = Rows.all(measured := Shots(shots, "tetrahedral"))
    trainer = Trainer(NET, measured, np.array([[0]]), recipe, "cpu")
    net = [torch.tensor(a, requires_grad=True) for pair in layers(NET, WEIGHTS[0]) for a in pair]
    inputs, adam = torch.tensor(LABELS[shots[:BATCH, 1:]].T.copy()), torch.optim.Adam(net)
    targets = torch.eye(OUTCOMES)[:, shots[:BATCH, 0].tolist()] - 1 / OUTCOMES

    def peer() -> None:
        units = inputs
        for depth, (matrix, bias) in enumerate(zip(net[::2], net[1::2], strict=True)):
            units = torch.nn.functional.silu(units) if depth else units
            units = torch.addmm(bias[:, None], matrix, units)
        adam.zero_grad()
        (-(units * targets).sum(0)).exp().mean().backward()
        adam.step()

    ours = least(lambda: trainer.descend(WEIGHTS[:1], rows, RNG))
    return len(rows) / ours, BATCH / least(peer)


def rows(scratch: Path, options: Namespace) -> Table:
    torch.set_num_threads(1)
    square = RNG.random((1024, 1024), np.float32)
    products = {
        name: 2 * 1024**3 / least(lambda matrix=matrix: matrix @ matrix)
        for name, matrix in (("NumPy", square), ("torch", torch.tensor(square)))
    }
    for name, flops in products.items():
        yield {"Product of 1024 x 1024 matrices": name, "GFLOP/s": flops / 1e9}
    gibbs = {walkers: gibbs_rates(walkers) for walkers in (512, 1024, 2048, 4096, 8192, 16384)}
    for name, ours, peer, flops in (
        ("Gibbs updates", gibbs[512][0], max(peer for _, peer in gibbs.values()), FLOPS_AN_UPDATE),
        ("Training examples", *training_rates(), FLOPS_AN_EXAMPLE),
    ):
        yield {
            "Work": name,
            "Million a second": ours / 1e6,
            "Eager torch at its best": peer / 1e6,
            "Ratio": ours / peer,
            "GFLOP/s": ours * flops / 1e9,
            **{f"Of {k}'s product": f"{ours * flops / v:.0%}" for k, v in products.items()},
        }
