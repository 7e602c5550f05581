"""The MPS Born machine beside the plain way in quimb: one contraction or one sample at a time."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import quimb.tensor as qtn
import torch

from ebm_tasks.born import chain_tensors
from ebm_tasks.born.chain_descent import Schedule, Trainer
from ebm_tasks.born.chain_machine import ChainMachine
from ebm_tasks.born.chain_tensors import Chain
from ebm_tasks.learning.rows import Rows
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots
from timing.clocks import Table, least

BATCH, STEPS, DRAWS, PLAIN_DRAWS = 256, 50, 100_000, 50


def compare(n: int, bond: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    chain = Chain(chain_tensors.grown(chain_tensors.blank(n, 1), bond, 1, False, rng))
    machine = ChainMachine(chain, POVM.named("computational"), "cpu")
    shots = Shots(machine.draw(BATCH, rng, {}).T, machine.povm)
    trainer, schedule = Trainer(shots, "cpu", rng), Schedule(BATCH, np.full(STEPS, 0.01), 1)
    problem = chain, Rows.all(shots), schedule, False, trainer.scorer.still
    step = least(lambda: trainer.descend(*problem)) / STEPS
    draw = least(lambda: machine.draw(DRAWS, rng, {})) / DRAWS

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
    slow_step = least(plain_step, 1)
    slow_draw = least(lambda: list(psi.sample(PLAIN_DRAWS, seed=0)), 1) / PLAIN_DRAWS
    return {
        "Sites": n,
        "Bond": bond,
        f"A step of {BATCH} shots, ms": 1e3 * step,
        "Times quimb's speed": slow_step / step,
        "A draw, microseconds": 1e6 * draw,
        "Times quimb's sampler": slow_draw / draw,
    }


def rows(scratch: Path, options: Namespace) -> Table:
    torch.set_num_threads(1)
    yield from (compare(16, 8), compare(64, 16))
