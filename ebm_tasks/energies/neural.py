"""The paper's family: for each spin, a swish net from all other outcomes to its energies."""

from collections.abc import Sequence

import numpy as np

from ebm_tasks.energies import nets
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import NeuralSpec

load = nets.NetEnergy


def check(spec: NeuralSpec, povm: POVM, lattice: Lattice) -> None:
    """Every POVM and lattice will do."""


def fit_shared(shots: Shots, spec: NeuralSpec, seed: int, device: str) -> Record:
    n, povm = shots.n_sites, shots.povm
    embedding = povm.directions.T if spec.encoding == "direction" else [np.linspace(-1, 1, len(povm))]
    others = (np.arange(n)[:, None] + np.arange(1, n)) % n
    return nets.build(spec, np.array(embedding), others, np.empty((n, 0, n)), np.empty((n, 0)))


def fit_spins(
    shots: Shots, spec: NeuralSpec, seed: int, device: str, shared: Record, sites: Sequence[int]
) -> list[Record]:
    each_alone = np.array(sites)[:, None]
    fits = nets.fit_from_scratch(shots, spec, seed, device, nets.net_of(shared), each_alone)
    return list(map(nets.spin_record, fits.weights, fits.curves))


def combine(shots: Shots, spec: NeuralSpec, shared: Record, spins: Sequence[Record]) -> Record:
    return nets.combine(shared, spins)
