"""Qiskit's and PennyLane's results, each in that library's conventions. Neither is imported."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ebm_tasks.designs import sources
from ebm_tasks.errors import InputError


def qiskit_bits(
    data: Any, bases: Any, n_sites: int | None
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """(shot, site) bits for each setting, and the settings' codes. Qiskit puts qubit 0 last."""
    if isinstance(data, Mapping) and not all(isinstance(n, Real) for n in data.values()):
        if bases is not None:
            raise InputError("Counts by setting have their bases as keys. Give no others.")
        data, bases = list(data.values()), list(data)
    parts = data if isinstance(data, Sequence) and not isinstance(data, str) else [data]
    codes = None if bases is None else sources.basis_codes(bases)[:, ::-1]
    n_sites = n_sites or (None if codes is None else codes.shape[1])
    tables = [table for part in parts for table in _tables(part, n_sites)]
    if len({table.shape[1] for table in tables}) != 1:
        raise InputError("Expected results that are all of the same number of bits.")
    if codes is None and len(tables) > 1:
        raise InputError(
            f"These are the results of {len(tables)} circuits. Give each one's `bases`, such as "
            "'XZ', which is Z on qubit 0."
        )
    return tables, codes


def _tables(result: Any, n_sites: int | None) -> list[np.ndarray]:
    if isinstance(result, Mapping):
        return [_counted(result, n_sites or getattr(result, "memory_slots", None))]
    if not hasattr(result, "num_bits"):
        raise InputError(
            "Expected Qiskit's counts or a BitArray, such as result[0].data.meas, "
            f"not a {type(result).__name__}."
        )
    bits = np.unpackbits(result.array[..., ::-1], -1, result.num_bits, bitorder="little")
    return list(bits.reshape(-1, *bits.shape[-2:]))


def _counted(counts: Mapping[Any, Any], n_sites: int | None) -> np.ndarray:
    if not counts or not all(
        isinstance(n, Real) and float(n) >= 0 and n % 1 == 0 for n in counts.values()
    ):
        raise InputError("Counts are whole numbers of shots, not probabilities, and not empty.")
    keys = [_bit_string(key, n_sites) for key in counts]
    if odd := [key for key in keys if key.strip("01") or len(key) != (n_sites or len(keys[0]))]:
        raise InputError(f"The key {odd[0]!r} is not {n_sites or len(keys[0])} bits.")
    repeats = np.array(list(counts.values()), int)
    sources.check_size(int(repeats.sum()), len(keys[0]))
    bits = np.frombuffer("".join(keys).encode(), np.uint8).reshape(len(keys), -1) - ord("0")
    return bits[:, ::-1].repeat(repeats, axis=0)


def _bit_string(key: Any, n_sites: int | None) -> str:
    if isinstance(key, str) and not key.lower().startswith(("0x", "0b")):
        return key.replace(" ", "").replace("_", "")
    if not n_sites:
        raise InputError(f"Keys such as {key!r} have lost their leading zeros. Give `n_sites`.")
    try:
        return f"{int(key, 0) if isinstance(key, str) else key:0{n_sites}b}"
    except (TypeError, ValueError):
        raise InputError(f"The key {key!r} is neither bits nor a whole number.") from None


def pennylane_codes(recipes: Any) -> np.ndarray:
    """PennyLane's recipes 0, 1 and 2 are X, Y and Z."""
    recipes = np.asarray(recipes)
    if recipes.ndim != 2 or not np.isin(recipes, range(3)).all():
        raise InputError("PennyLane's recipes are a table, shots x wires, of 0, 1 and 2.")
    return np.array([1, 2, 0], np.uint8)[recipes.astype(np.uint8)]
