"""quimb's two-site DMRG, with a bond that grows until the energy is known to be good enough."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ebm_tasks.errors import TomographyError
from ebm_tasks.hamiltonians import mpo
from ebm_tasks.pauli import PauliSum
from ebm_tasks.states.mps import PurifiedMPS
from ebm_tasks.states.tensor_chains import Chain, sandwich

_BONDS = (16, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 768)
_CHEAP_BOND = 64  # up to here a larger bond costs too little to settle for `tolerance`
_CUTOFF = 1e-13
_MAX_SWEEPS = 60


@dataclass(frozen=True)
class Dmrg:
    max_bond: int
    tolerance: float

    def __call__(
        self, terms: PauliSum, n_sites: int, start: np.ndarray | None, rng: np.random.Generator
    ) -> PurifiedMPS:
        """From the product state `start`, as (site, 2), or else from a random chain."""
        import quimb.tensor as qtn

        offset = terms.get((), 0.0)
        operator = mpo({string: weight for string, weight in terms.items() if string}, n_sites)
        first = _random_chain(n_sites, rng) if start is None else list(start[:, None, :, None])
        first = [tensor.astype(operator[0].dtype) for tensor in first]
        search = qtn.DMRG2(
            qtn.MatrixProductOperator(_open_ended(operator), shape="ldur"),
            p0=qtn.MatrixProductState(_open_ended(first), shape="lpr"),
        )
        search.opts.update(local_eig_tol=1e-6, local_eig_ncv=16, local_eig_ham_dense=False)
        error, previous = np.inf, None
        for bond in [b for b in _BONDS if b < self.max_bond] + [self.max_bond]:
            lost = _settle(search, bond)
            state = PurifiedMPS.from_quimb(search.state)
            energy = sandwich(state.tensors, [operator])
            variance = sandwich(state.tensors, [operator] * 2) - energy**2
            if state.bond < bond or lost < 10 * _CUTOFF:
                error = 0.0
            elif previous:
                # The energy's error is close to proportional to its variance.
                slope = abs((previous[0] - energy) / (previous[1] - variance))
                error = abs(slope * variance / (energy + offset))
            if error <= (self.tolerance if bond >= min(_CHEAP_BOND, self.max_bond) else 0):
                state.diagnostics.update(
                    method="DMRG",
                    sweeps=len(search.total_energies),
                    truncation_error=lost,
                    relative_energy_error=error,
                )
                return state
            previous = energy, variance
            # The last bonds cost the most, and the error seldom falls faster than this.
            if bond >= _CHEAP_BOND and error * (bond / self.max_bond) ** 4 > self.tolerance:
                break
        raise TomographyError(
            f"DMRG does not reach a relative energy error of {self.tolerance:g} within max_bond = "
            f"{self.max_bond} (about {error:.1e} at bond {bond}). Raise max_bond or tolerance, or "
            "take a narrower lattice."
        )


class _LargestCut(dict[str, Any]):
    """quimb enters each cut's error here, over the last one's."""

    weight = 0.0

    def __setitem__(self, key: str, error: Any) -> None:
        self.weight = max(self.weight, float(error or 0) ** 2)


def _settle(search: Any, bond: int) -> float:
    """Sweep until the energy moves by less than truncation blurs it; the largest weight cut."""
    energies = []
    for _ in range(_MAX_SWEEPS):
        cut = _LargestCut(error=None)
        direction = "RL"[len(search.total_energies) % 2]
        options = {"max_bond": bond, "cutoff": _CUTOFF, "cutoff_mode": "sum2", "method": "svd"}
        search.sweep(direction, canonize=not search.total_energies, info=cut, **options)
        # There is no use in solving a pair of sites much better than the cut then leaves it.
        search.opts["local_eig_tol"] = max(1e-10, 1e-3 * cut.weight**0.5)
        energies.append(np.real(search.total_energies[-1][-1]))
        if len(energies) > 1 and abs(energies[-2] - energies[-1]) < search.L * (1e-11 + cut.weight):
            return cut.weight
    raise TomographyError(
        f"DMRG did not converge in {_MAX_SWEEPS} sweeps at bond {bond}: the Hamiltonian has states "
        "very close to its ground state. Take fewer sites, or a finite beta."
    )


def _random_chain(n_sites: int, rng: np.random.Generator) -> Chain:
    bonds = [min(8, 2**cut, 2 ** (n_sites - cut)) for cut in range(n_sites + 1)]
    return [rng.normal(size=(bonds[s], 2, bonds[s + 1])) / bonds[s] ** 0.5 for s in range(n_sites)]


def _open_ended(chain: Chain) -> Chain:
    return [chain[0][0], *chain[1:-1], chain[-1][..., 0]]
