"""What can be measured. quimb, numba and SciPy load only in the methods that use them."""

from ebm_tasks.record import Record
from ebm_tasks.states.base import State
from ebm_tasks.states.dense import DenseState
from ebm_tasks.states.given import given
from ebm_tasks.states.ising import IsingState
from ebm_tasks.states.monte_carlo import MonteCarloState
from ebm_tasks.states.mps import PurifiedMPS
from ebm_tasks.states.recipes import check, hamiltonian, prepare

__all__ = [
    "DenseState",
    "IsingState",
    "PurifiedMPS",
    "State",
    "check",
    "from_record",
    "given",
    "hamiltonian",
    "prepare",
]


def from_record(record: Record) -> State:
    match record.attrs["form"]:
        case "dense":
            return DenseState.from_record(record)
        case "ising":
            return IsingState.from_record(record)
        case "monte carlo":
            return MonteCarloState.from_record(record)
    return PurifiedMPS.from_record(record)
