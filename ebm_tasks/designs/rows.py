"""Telling equal rows of large tables, in little memory."""

import numpy as np

from ebm_tasks import seeds
from ebm_tasks.paging import blocks


def row_keys(table: np.ndarray, shift: int = 0) -> np.ndarray:
    """A 64-bit hash of each row of integers, less their `shift` lowest bits."""
    factors = seeds.stream(0, "row keys").integers(2**64, size=table.shape[1], dtype=np.uint64)
    keys = np.empty(len(table), np.uint64)
    for rows in blocks(table):
        keys[rows] = np.einsum("ks,s", (table[rows] >> shift).astype(np.uint64), factors)
    return keys


def axis_keys(axes: np.ndarray) -> np.ndarray:
    """A hash of each row of axes, which is equal where they differ only by rounding."""
    return row_keys(np.rint(axes * 1e5).astype(np.int32).reshape(len(axes), -1))


def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct keys, and a row of each."""
    _, examples, labels = np.unique(keys, return_index=True, return_inverse=True)
    return labels.astype(np.int32), examples


def numbered_rows(table: np.ndarray, shift: int) -> tuple[np.ndarray, np.ndarray]:
    """`numbered(row_keys(table, shift))` in a quarter of the memory, for twice the hashing."""
    keys = row_keys(table, shift)
    keys.sort()
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    labels, examples = np.empty(len(table), np.int32), np.empty(len(keys), np.int32)
    for rows in blocks(table, 4):
        labels[rows] = np.searchsorted(keys, row_keys(table[rows], shift))
        examples[labels[rows]] = rows.start + np.arange(len(labels[rows]))
    return labels, examples
