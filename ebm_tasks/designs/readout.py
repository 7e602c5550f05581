"""Readout errors: for each site, the chance of each reported outcome given the true one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.errors import InputError
from ebm_tasks.record import Record

RECALIBRATIONS = 32
_LEAST_CONTRAST = 0.05
_FORMS = (
    "one rate, the rates 0->1 and 1->0, either for each site, or a confusion matrix "
    "(reported, true) for all sites or for each"
)


@dataclass(frozen=True, eq=False)
class Readout:
    confusion: np.ndarray
    """(site, reported, true). One site stands for all. A 2 x 2 one acts on any basis's bit."""
    calibration: np.ndarray | None = None
    """Where the rates were measured: how many shots prepared all zeros, and all ones."""

    @classmethod
    def parse(cls, rates: Any, n_outcomes: int, has_bits: bool) -> "Readout":
        """From any of `_FORMS`. Without bits, one rate is that of reporting any other outcome."""
        try:
            given = np.asarray(rates, float)
        except (TypeError, ValueError):
            raise InputError(f"Readout errors are {_FORMS}; got {rates!r}.") from None
        if not given.size or not ((given >= 0) & (given <= 1)).all():
            raise InputError(f"Readout errors are chances from 0 to 1, as in 0.03; got {rates}.")
        size = 2 if has_bits else n_outcomes
        # Two sites' pairs of rates are small, where a confusion matrix's diagonal is large.
        is_square = given.ndim in (2, 3) and given.shape[-2:] == (size, size)
        if is_square and (given.ndim == 3 or size > 2 or given.trace() > 1):
            confusion = given.reshape(-1, size, size)
            if np.abs(confusion.sum(axis=1) - 1).max() > 1e-3:
                raise InputError(
                    "A confusion matrix is (reported, true), so each column sums to 1. "
                    "Transpose one whose rows do."
                )
            confusion = confusion / confusion.sum(axis=1, keepdims=True)
        elif given.size == 1 or (given.ndim == 1 and (len(given) > 2 or not has_bits)):
            rate = given.reshape(-1, 1, 1)
            confusion = np.where(np.eye(size), 1 - rate, rate / (size - 1))
        elif has_bits and given.ndim < 3 and given.shape[-1] == 2:
            confusion = _of_pairs(given.reshape(-1, 2))
        else:
            forms = _FORMS if has_bits else f"one rate, or {size} x {size} confusion matrices"
            raise InputError(f"Readout errors are {forms}; got the shape {given.shape}.")
        return cls(confusion)

    @classmethod
    def calibrated(cls, zeros: np.ndarray, ones: np.ndarray) -> "Readout":
        """From the (shot, site) bits reported with all qubits prepared in |0>, and in |1>."""
        zeros, ones = np.asarray(zeros), np.asarray(ones)
        for bits in zeros, ones:
            is_table = bits.ndim == 2 and bits.size and bits.shape[1:] == zeros.shape[1:]
            if not is_table or not ((bits == 0) | (bits == 1)).all():
                raise InputError(
                    "A calibration is two tables of bits, each shots x the same sites."
                )
        rates = np.stack([zeros.mean(axis=0), 1 - ones.mean(axis=0)], axis=1)
        return cls(_of_pairs(rates), np.array([len(zeros), len(ones)]))

    def __post_init__(self) -> None:
        contrast = np.linalg.eigvals(self.confusion).real.min(axis=1)
        if contrast.min() < _LEAST_CONTRAST:
            raise InputError(
                f"The readout of site {contrast.argmin()} is hardly better than chance, or worse, "
                "and cannot be corrected. Give the chances of error, and zeros before ones."
            )

    def __str__(self) -> str:
        errors = 1 - self.confusion.diagonal(axis1=1, axis2=2)
        span = " to ".join(dict.fromkeys(f"{100 * e:.2g}%" for e in (errors.min(), errors.max())))
        source = "taken as exact"
        if self.calibration is not None:
            source = f"from {self.calibration.sum():,} calibration shots"
        return f"Corrected for readout errors of {span}, {source}."

    def matrices(self, n_sites: int, n_outcomes: int) -> np.ndarray:
        """(site, reported, true) over all of a POVM's outcomes."""
        if len(self.confusion) not in (1, n_sites):
            is_pair = len(self.confusion) == 2 < self.confusion.shape[1]
            raise InputError(
                f"The readout errors are of {len(self.confusion)} sites, the shots of {n_sites}."
                + " A pair of rates, for 0 and for 1, needs a POVM of bits." * is_pair
            )
        full = np.kron(np.eye(n_outcomes // self.confusion.shape[1]), self.confusion)
        return np.broadcast_to(full, (n_sites, n_outcomes, n_outcomes))

    def recalibrations(self) -> list["Readout"]:
        """What other calibrations of this size might have given. Their scatter is its error."""
        if self.calibration is None:
            return []
        rates, rng = self.confusion[:, [1, 0], [0, 1]], seeds.stream(0, "recalibrations")
        # One more error is counted, since a rate that was seen as zero need not be.
        sizes = np.sqrt((rates + 1 / self.calibration) * (1 - rates) / self.calibration)
        # Orthogonal moves give nearby sites their exact variance.
        shape = (-(-rates.size // RECALIBRATIONS), RECALIBRATIONS, RECALIBRATIONS)
        moves = np.hstack(list(np.linalg.qr(rng.normal(size=shape)).Q))[:, : rates.size]
        moves = moves.reshape(RECALIBRATIONS, -1, 2) * sizes * np.sqrt(RECALIBRATIONS)
        return [Readout(_of_pairs(rates + move)) for move in moves]

    def to_record(self) -> Record:
        record = Record().add("readout", "readout_site reported true", self.confusion)
        if self.calibration is not None:
            record.add("calibration_shots", "prepared", self.calibration)
        return record

    @classmethod
    def from_record(cls, record: Record) -> "Readout | None":
        if "readout" not in record.arrays:
            return None
        return cls(record["readout"], record.arrays.get("calibration_shots"))


def _of_pairs(rates: np.ndarray) -> np.ndarray:
    up, down = rates.T
    return np.array([[1 - up, down], [up, 1 - down]]).transpose(2, 0, 1)
