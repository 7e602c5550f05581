"""Which way a lattice's network is contracted."""

from ebm_tasks.born.boundary import Boundary
from ebm_tasks.born.exact import Exact
from ebm_tasks.born.network import AT_A_TIME
from ebm_tasks.errors import InputError
from ebm_tasks.lattice import Lattice

_LARGEST_TENSOR = 2**23


def contraction(
    lattice: Lattice, size: int, boundary: int | None, most: float = AT_A_TIME
) -> Exact | Boundary:
    """Exact while that holds at `most` so many numbers, or where there is no other way."""
    exact, has_rows = Exact(lattice, size), len(lattice.shape) == 2
    if exact.cost <= most:
        return exact
    if has_rows and (network := Boundary(lattice, size, boundary)).largest <= _LARGEST_TENSOR:
        return network
    if exact.cost <= AT_A_TIME:
        return exact
    advice = "Lower model.bond or model.boundary" if has_rows else "Give a lattice such as grid:8x8"
    raise InputError(
        f"A PEPS with this bond on {lattice} is too large for memory. {advice}, or use the family "
        "ttn or mps."
    )
