"""The ways to make `Shots` from what an experiment or another library returns."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ebm_tasks.designs import libraries, sources
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.measurements import Measurements
from ebm_tasks.povm import POVM


class Constructors(Measurements):
    """Each takes the keywords of `Shots`, such as `settings` and `readout`."""

    @classmethod
    def exact(
        cls, distribution: np.ndarray, povm: POVM, lattice: Lattice, origin: str = ""
    ) -> Self:
        """Infinitely many shots, from a distribution with one axis a site."""
        outcomes = np.indices(distribution.shape, np.uint8).reshape(distribution.ndim, -1).T
        return cls(outcomes, povm, lattice, origin, probabilities=distribution.ravel().clip(0))

    @classmethod
    def from_bases(
        cls, bits: ArrayLike, bases: Any, lattice: Lattice | str = "complete", **keywords: Any
    ) -> Self:
        """From (shot, site) bits and each shot's letters, such as ``XZY``.

        With one row of bases a setting, `bits` is (setting, shot, site) or a list of tables.
        """
        return cls._from_codes(bits, sources.basis_codes(bases), lattice, **keywords)

    @classmethod
    def from_unitaries(
        cls, bits: ArrayLike, unitaries: Any, lattice: Lattice | str = "complete", **keywords: Any
    ) -> Self:
        """From bits and the (shot or setting, site, 2, 2) unitaries applied before measuring Z."""
        outcomes, axes, frames = sources.rotated_outcomes(bits, unitaries)
        return cls(outcomes, "pauli", lattice, axes=axes, frames=frames, **keywords)._batched(bits)

    @classmethod
    def from_qiskit(
        cls,
        data: Any,
        bases: Any = None,
        lattice: Lattice | str = "complete",
        *,
        n_sites: int | None = None,
        **keywords: Any,
    ) -> Self:
        """From counts or a BitArray, a list of these, or a dictionary of them by setting.

        As in Qiskit, the last bit of a key and the last letter of a setting belong to qubit 0.
        Without bases, the shots are computational. Hexadecimal keys may need `n_sites`.
        """
        tables, codes = libraries.qiskit_bits(data, bases, n_sites)
        keywords.setdefault("origin", "From Qiskit: its rightmost bit is site 0.")
        if codes is None:
            return cls(tables[0], "computational", lattice, **keywords)
        return cls._from_codes(tables, codes, lattice, **keywords)

    @classmethod
    def from_pennylane(
        cls, bits: Any, recipes: Any, lattice: Lattice | str = "complete", **keywords: Any
    ) -> Self:
        """From the two arrays of ``classical_shadow``."""
        codes = libraries.pennylane_codes(recipes)
        if np.shape(bits) != codes.shape:
            raise InputError(f"The bits are {np.shape(bits)}, but the recipes {codes.shape}.")
        keywords.setdefault("origin", "From PennyLane: recipes 0, 1, 2 are X, Y, Z.")
        return cls._from_codes(np.asarray(bits), codes, lattice, **keywords)

    @classmethod
    def _from_codes(
        cls, bits: Any, codes: np.ndarray, lattice: Lattice | str, **keywords: Any
    ) -> Self:
        return cls(sources.pauli_outcomes(bits, codes), "pauli", lattice, **keywords)._batched(bits)

    def _batched(self, bits: Any) -> Self:
        if (starts := sources.batch_starts(bits)) is not None:
            if self._settings == "auto" and self.design.kind == "independent":
                # Few settings hide their repeats, which are known here.
                self._settings = "fixed"
                del self.design
            self.design = self.design.in_batches(self.outcomes, starts)
        return self
