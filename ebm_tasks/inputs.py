"""Everything that a spec points to, read and checked before any work starts."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ebm_tasks import families, paging, states, tracking
from ebm_tasks.io.readers import read_povm, read_shots
from ebm_tasks.lattice import Lattice
from ebm_tasks.povm import POVM
from ebm_tasks.shots import Shots, check_size
from ebm_tasks.specs import RunSpec
from ebm_tasks.specs.states import FileSpec
from ebm_tasks.states.base import check_enumerable


@dataclass(frozen=True)
class Inputs:
    spec: RunSpec
    povm: POVM
    lattice: Lattice
    n_shots: float
    """Infinite for the exact distribution."""
    shots: Shots | None = None
    """Those of a data file; simulated ones do not exist yet."""

    @classmethod
    def read(cls, spec: RunSpec) -> "Inputs":
        if spec.state is None:
            assert spec.data is not None
            shots = read_shots(**spec.data.model_dump())
            return cls(spec, shots.povm, shots.lattice, shots.n_measured, shots)
        povm = read_povm(spec.measure.povm, spec.seed).with_readout(spec.measure.readout)
        lattice = states.check(spec.state, povm)
        povm.confusion(lattice.n_sites)
        if math.isinf(spec.measure.shots):
            check_enumerable(lattice.n_sites, povm)
        inputs = cls(spec, povm, lattice, spec.measure.shots)
        check_size(inputs.n_rows, lattice.n_sites)
        return inputs

    @property
    def n_rows(self) -> int:
        is_exact = math.isinf(self.n_shots)
        return int(len(self.povm) ** self.lattice.n_sites if is_exact else self.n_shots)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.lattice.n_sites

    def check_learnable(self) -> None:
        """Refuse what would fail only after the shots were measured."""
        families.check(self.spec, self.povm, self.lattice, self.n_shots, self.shots)
        tracking.check(self.spec, self.povm, self.lattice)

    def facts(self) -> dict[str, Any]:
        """Sizes, and a digest that changes when the content of any input file does."""
        # Rounded, and without negative zeros, so that another machine finds the same digest.
        digest = hashlib.sha256((self.povm.coordinates.round(9) + 0.0).tobytes())
        digest.update(repr(self.lattice.edges).encode())
        if self.shots:
            # All that the store will hold: bases, unitaries, groups, design and readout errors too.
            record = self.shots.to_record()
            digest.update(self.shots.design.kind.encode())
            for name, array in sorted(record.arrays.items()):
                exact = array.dtype.kind in "iub" or name == "probabilities"
                digest.update(name.encode())
                for block in paging.contents(array if exact else array.round(6) + 0.0):
                    digest.update(block)
        if isinstance(self.spec.state, FileSpec):
            digest.update(Path(self.spec.state.path).expanduser().read_bytes())
        sizes = {"n_sites": self.lattice.n_sites, "n_rows": self.n_rows}
        return sizes | {"digest": digest.hexdigest()}
