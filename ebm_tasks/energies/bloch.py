"""Nets that output a qubit's state given the other outcomes, so every conditional is physical.

The net's field v gives the Bloch vector r = tanh|v| v / |v|, and the local energy of outcome a is
log Tr(M_a rho(r)). One net is fitted for all spins; each spin then refines its own copy.
"""

from collections.abc import Sequence

import numpy as np

from ebm_tasks.energies import nets
from ebm_tasks.energies.surroundings import surroundings
from ebm_tasks.lattice import Lattice
from ebm_tasks.learning.geometry import working_lattice
from ebm_tasks.learning.refinement import refine
from ebm_tasks.povm import POVM
from ebm_tasks.record import Record
from ebm_tasks.shots import Shots
from ebm_tasks.specs.models import BlochSpec

load = nets.NetEnergy


def check(spec: BlochSpec, povm: POVM, lattice: Lattice) -> None:
    """Every POVM and lattice will do."""


def fit_shared(shots: Shots, spec: BlochSpec, seed: int, device: str) -> Record:
    lattice, povm = working_lattice(shots), shots.povm
    born = povm.coordinates[:, :1] * np.hstack([np.ones((len(povm), 1)), povm.directions])
    wiring = nets.build(spec, povm.directions.T, *surroundings(lattice, spec.reach), born)
    all_together = np.arange(shots.n_sites)[None]
    fit = nets.fit_from_scratch(shots, spec, seed, device, nets.net_of(wiring), all_together)
    return wiring | nets.shared_record(fit) | Record({"learning": {"geometry": repr(lattice)}})


def fit_spins(
    shots: Shots, spec: BlochSpec, seed: int, device: str, shared: Record, sites: Sequence[int]
) -> list[Record]:
    fits = refine(shots, spec, seed, device, nets.net_of(shared), shared["shared_weights"], sites)
    return list(map(nets.spin_record, fits.weights, fits.curves))


def combine(shots: Shots, spec: BlochSpec, shared: Record, spins: Sequence[Record]) -> Record:
    model = nets.combine(shared, spins)
    moved = (model["weights"] != shared["shared_weights"]).any(axis=1)
    model.attrs["learning"]["refined_spins"] = int(moved.sum())
    return model
