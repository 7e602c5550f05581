"""The MPS Born machine beside the plain way in quimb: one contraction or one sample at a time."""

import time
from collections.abc import Callable

import numpy as np
import quimb.tensor as qtn
import torch

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_descent import Schedule, Trainer
from ebm_tasks.born.chain_machine import ChainMachine
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots

BATCH, STEPS, DRAWS, PLAIN_DRAWS = 256, 50, 100_000, 50


def seconds(work: Callable[[], object]) -> float:
    work()
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(n: int, bond: int) -> None:
    rng = np.random.default_rng(0)
    chain = Chain(chain_tensors.grown(chain_tensors.blank(n, 1), bond, 1, False, rng))
    machine = ChainMachine(chain, POVM.named("computational"), "cpu")
    shots = Shots(machine.draw(BATCH, rng, {}).T, machine.povm)
    trainer, schedule = Trainer(shots, "cpu", rng), Schedule(BATCH, np.full(STEPS, 0.01), 1)
    problem = chain, np.arange(BATCH), schedule, False, trainer.scorer.still
    step = seconds(lambda: trainer.descend(*problem)) / STEPS
    draw = seconds(lambda: machine.draw(DRAWS, rng, {})) / DRAWS

    first, *middle, last = chain.tensors[:, :, :, 0]
    arrays = [first[0], *middle, last[..., 0]]
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    adam = torch.optim.Adam(leaves)

    def plain_step() -> None:
        psi = qtn.MatrixProductState(leaves, shape="lpr")
        logs = [psi.amplitude(shot).abs().log() for shot in shots.outcomes.tolist()]
        adam.zero_grad()
        ((psi.H @ psi).abs().log() - 2 * torch.stack(logs).mean()).backward()
        adam.step()

    psi = qtn.MatrixProductState([array.astype(complex) for array in arrays], shape="lpr")
    psi.normalize()
    slow_step = seconds(plain_step)
    slow_draw = seconds(lambda: list(psi.sample(PLAIN_DRAWS, seed=0))) / PLAIN_DRAWS
    print(
        f"{n} sites, bond {bond}: a step of {BATCH} shots takes {1e3 * step:.2f} ms "
        f"({slow_step / step:,.0f} times as fast as quimb), a draw {1e6 * draw:.2f} us "
        f"({slow_draw / draw:,.0f} times)"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for size in (16, 8), (64, 16):
        compare(*size)
