"""Checked outcomes: as they are given, or from bits with their bases or unitaries."""

from typing import Any

import numpy as np

from ebm_tasks.designs.rows import axis_keys, numbered
from ebm_tasks.errors import InputError
from ebm_tasks.paging import blocks

MAX_CELLS = 2_000_000_000
"""Shots times sites. They take a byte each, in a file."""
_UNITARY_WITHIN = 2e-3  # admits entries typed to three decimals


def check_size(n_shots: int, n_sites: int) -> None:
    if n_shots * n_sites > MAX_CELLS:
        raise InputError(
            f"{n_shots:,} shots of {n_sites} sites are past the limit of {MAX_CELLS:,} outcomes."
        )


def checked(given: Any, n_outcomes: int) -> np.ndarray:
    try:
        outcomes = np.asarray(given)
    except ValueError:
        raise InputError("The shots differ in their number of sites.") from None
    if outcomes.ndim != 2 or len(outcomes) < 2 or not outcomes.size:
        raise InputError(f"Expected at least two shots, as shots x sites; got {outcomes.shape}.")
    check_size(*outcomes.shape)
    if outcomes.dtype.kind not in "biuf":
        raise InputError(f"Outcomes must be numbers from 0, not of type {outcomes.dtype}.")
    for rows in blocks(outcomes):
        block, kind = outcomes[rows], outcomes.dtype.kind
        if kind == "f" or (kind == "i" and block.min() < 0) or block.max() >= n_outcomes:
            for shot, site in np.argwhere(~np.isin(block, np.arange(n_outcomes)))[:1]:
                raise InputError(
                    f"Shot {rows.start + shot}, site {site} holds {block[shot, site]}, "
                    f"but this POVM's outcomes are 0 to {n_outcomes - 1}."
                )
    return np.ascontiguousarray(outcomes, dtype=np.uint8)


def pauli_outcomes(bits: Any, codes: np.ndarray) -> np.ndarray:
    """`codes`, from `basis_codes`, has a row for each shot or setting, or one row for all."""
    table, rows = _by_setting(bits, len(codes), codes.shape[1], "bases")
    for block in blocks(table):
        table[block] += 2 * codes[rows[block]]
    return table


def basis_codes(bases: Any) -> np.ndarray:
    """(row, site) places in ZXY, from texts such as ``XZY`` or from tables of letters."""
    try:
        letters = np.atleast_1d(bases)
    except ValueError:
        raise InputError("The rows of bases differ in length.") from None
    if letters.dtype.kind not in "USO" or letters.ndim > 2 or not letters.size:
        raise InputError(
            "Bases are the letters X, Y and Z, a row of them for each shot or setting. Libraries "
            "number them differently: for 0, 1, 2 = X, Y, Z pass np.array(list('XYZ'))[numbers]."
        )
    letters = np.ascontiguousarray(letters.astype(str, copy=False))
    points = letters.view(np.uint32).reshape(len(letters), -1)
    is_letter = (points > ord(" ")) & (points != ord(","))
    if np.ptp(is_letter.sum(axis=1)):
        raise InputError("The rows of bases differ in length.")
    places = np.full(128, 3, np.uint8)
    places[list(b"ZXYzxy")] = [0, 1, 2] * 2
    points = points[is_letter].reshape(len(letters), -1)
    codes = places.take(points, mode="clip")
    for row, site in np.argwhere(codes == 3)[:1]:
        found = chr(points[row, site])
        raise InputError(f"Row {row}, site {site} of the bases is {found!r}, not X, Y or Z.")
    return codes


def rotated_outcomes(bits: Any, unitaries: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(shot, site) bits, the distinct (frame, site, 3) axes of bit 0, and each shot's frame."""
    try:
        given = np.asarray(unitaries)
        if given.dtype == object:  # as MATLAB's cells arrive
            given = np.array(given.tolist(), complex)
    except (TypeError, ValueError):
        raise InputError("The unitaries must all be 2 x 2 matrices of numbers.") from None
    if given.shape[2:] != (2, 2) or given.dtype.kind not in "iufc" or not given.size:
        raise InputError(f"Unitaries are (shot or setting, site, 2, 2) numbers, not {given.shape}.")
    table, rows = _by_setting(bits, len(given), given.shape[1], "unitaries")
    axes = np.empty((*given.shape[:2], 3), np.float32)
    for block in blocks(given, 8 * given.shape[1]):
        (a, b), (c, d) = np.moveaxis(given[block], (2, 3), (0, 1))
        size = abs(a) ** 2 + abs(b) ** 2
        miss = abs(size - 1) + abs(abs(c) ** 2 + abs(d) ** 2 - 1) + abs(a * c.conj() + b * d.conj())
        for row, site in np.argwhere(~(miss < 3 * _UNITARY_WITHIN))[:1]:
            raise InputError(f"The matrix of row {block.start + row}, site {site} is not unitary.")
        # Bit 0 finds the state U^dagger |0>, which is the conjugate of U's first row.
        across = 2 * a * b.conj()
        axes[block] = np.stack([across.real, across.imag, abs(a) ** 2 - abs(b) ** 2], 2)
        axes[block] /= size[..., None]
    used = np.flatnonzero(np.bincount(rows, minlength=len(axes)))
    frames = np.zeros(len(axes), np.int32)
    keys = axis_keys(axes)
    frames[used], examples = numbered(keys[used])
    return table, axes[used[examples]], frames[rows]


def batch_starts(bits: Any) -> np.ndarray | None:
    """The first row of each setting, where the bits come setting by setting."""
    if np.ndim(bits[0]) < 2:
        return None
    sizes = np.array([len(part) for part in bits if len(part)])
    return sizes.cumsum() - sizes if np.median(sizes) > 1 else None


def _by_setting(bits: Any, n_rows: int, n_sites: int, what: str) -> tuple[np.ndarray, np.ndarray]:
    """A new (shot, site) table of the bits, and the row of the settings that each shot has."""
    try:
        is_split = len(bits) > 0 and np.ndim(bits[0]) == 2
        parts = [np.asarray(part) for part in (bits if is_split else [bits])]
    except (TypeError, ValueError, KeyError):
        raise InputError("Bits are a table of shots x sites, or one table a setting.") from None
    for part in parts:
        if part.dtype.kind in "US":
            raise InputError(
                "Bits are numbers, not texts. Bit strings need their order: pass counts to "
                "Shots.from_qiskit, or a file to read_shots with `bit_order`."
            )
        if part.shape[1:] != (n_sites,):
            raise InputError(
                f"The {what} are of {n_sites} sites, so the bits must be shots x {n_sites}, "
                f"not {part.shape}."
            )
        for block in blocks(part):
            if part.dtype.kind not in "biuf" or ((part[block] != 0) & (part[block] != 1)).any():
                raise InputError("Bits are 0 and 1. For spins of +1 and -1, pass spins < 0.")
    check_size(sum(map(len, parts)), n_sites)
    table = np.concatenate(parts, dtype=np.uint8, casting="unsafe")
    if is_split and len(parts) == n_rows:
        return table, np.repeat(np.arange(n_rows, dtype=np.int32), list(map(len, parts)))
    if not is_split and n_rows in (1, len(table)):
        return table, np.arange(len(table), dtype=np.int32) % n_rows
    raise InputError(
        f"There are {n_rows:,} rows of {what} for {len(parts) if is_split else len(table):,} "
        f"{'settings' if is_split else 'shots'}. Give a row for each shot or, with bits shaped "
        "(setting, shot, site), for each setting."
    )
