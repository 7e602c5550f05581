"""A state of a few sites that resembles a large one."""

import math
from itertools import product

import numpy as np

from ebm_tasks import states
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice
from ebm_tasks.pauli import PauliSum
from ebm_tasks.povm import POVM
from ebm_tasks.probing.exact_energy import MAX_TERM_VALUES
from ebm_tasks.shots import Shots
from ebm_tasks.specs.states import FileSpec, GhzSpec, IsingSpec, StateSpec
from ebm_tasks.states import dense, ground, recipes, thermal

_USUAL_SITES = {1: 6, 2: 9}
"""By the lattice's dimensions."""


class Original:
    """The state at its full size, which is never prepared."""

    def __init__(self, spec: StateSpec, povm: POVM) -> None:
        self.spec, self.povm = spec, povm
        self.lattice = recipes.lattice_of(spec)
        self.terms = states.hamiltonian(spec)
        self.shape = self.lattice.shape or (self.lattice.n_sites,)
        self.most_sites = min(dense.MAX_SITES, int(math.log(MAX_TERM_VALUES, len(povm) + 1)))

    def copy(self, sites: int | None) -> Shots:
        """The exact distribution of the same kind of state on a corner of the lattice."""
        spec, shape = self.spec, self._small_shape(sites)
        lattice, places = self._corner(shape)
        state: states.State
        if isinstance(spec, FileSpec):
            state = states.given(spec.path)
        elif isinstance(spec, GhzSpec):
            state = states.PurifiedMPS.ghz(lattice.n_sites, spec.p, spec.sign)
        elif not (terms := self._terms_on(places, shape)):
            raise InputError(f"No term of the Hamiltonian fits on {lattice}. Take more sites.")
        elif isinstance(spec, IsingSpec):
            state = thermal.diagonalised(terms, lattice.n_sites, 1 / spec.temperature)
        elif math.isinf(spec.beta):
            state = ground.lowest(terms, lattice.n_sites, spec.kind, None)
        else:
            state = thermal.diagonalised(terms, lattice.n_sites, spec.beta)
        return Shots.exact(state.probabilities(self.povm), self.povm, lattice)

    def _small_shape(self, sites: int | None) -> tuple[int, ...]:
        """The largest and squarest. By default, odd sides stay odd and even ones even."""
        n = self.lattice.n_sites
        if isinstance(self.spec, FileSpec):
            if n > (most := min(sites or n, self.most_sites)):
                raise InputError(
                    f"A state in a file has no smaller copy, and its {n} sites are more than the "
                    f"{most} to be probed."
                )
            return self.shape
        least = math.prod(min(side, 2) for side in self.shape)
        if sites is not None and not least <= sites <= self.most_sites:
            raise InputError(
                f"A copy of {self.lattice} has {least} to {self.most_sites} sites for the "
                f"{self.povm.name} POVM, not {sites}."
            )
        room = sites or min(_USUAL_SITES[len(self.shape)], self.most_sites)
        shapes = product(*(range(min(side, 2), side + 1) for side in self.shape))

        def merit(shape: tuple[int, ...]) -> tuple[bool, int, int]:
            is_alike = all((a - b) % 2 == 0 for a, b in zip(shape, self.shape, strict=True))
            return is_alike and sites is None, math.prod(shape), min(shape)

        return max((shape for shape in shapes if math.prod(shape) <= room), key=merit)

    def _corner(self, shape: tuple[int, ...]) -> tuple[Lattice, np.ndarray]:
        """The small lattice, and the (site, axis) place of each site of the large one."""
        lattice, n = self.lattice, math.prod(shape)
        if lattice.kind != "edges":
            small = Lattice.parse(f"{lattice.kind}:{'x'.join(map(str, shape))}")
            return small, np.array(list(np.ndindex(self.shape)))
        # Sites are numbered anew by their distance from site 0, and the nearest are kept.
        ranks = np.argsort(np.argsort(lattice.distances[0], kind="stable"))
        renamed = ranks[np.array(lattice.edges, int).reshape(-1, 2)]
        edges = sorted((min(edge), max(edge)) for edge in renamed.tolist())
        return Lattice("edges", n, tuple(e for e in edges if e[1] < n)), ranks[:, None]

    def _terms_on(self, places: np.ndarray, shape: tuple[int, ...]) -> PauliSum:
        """Those inside the corner; on a ring or torus those that begin in it, wrapped round."""
        kept: PauliSum = {}
        for string, weight in (self.terms or {}).items():
            if not string or not weight:
                continue
            at = places[[site for site, _ in string]]
            if self.lattice.periodic and shape != self.shape:
                spans = ((at[:, None] - at) % self.shape).max(axis=0)
                start = at[spans.argmin(axis=0), range(len(shape))]
                fits = (start < shape).all() and (spans.min(axis=0) < shape).all()
                at = (start + (at - start) % self.shape) % shape
            else:
                fits = (at < shape).all()
            if fits:
                sites = np.ravel_multi_index(tuple(at.T), shape).tolist()
                moved = tuple(sorted(zip(sites, (axis for _, axis in string), strict=True)))
                kept[moved] = kept.get(moved, 0) + weight
        return kept
