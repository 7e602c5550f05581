"""Matrix products for small matrices against a block of walkers.

BLAS repacks its operands on every call, which costs half of its speed at these sizes. These
products keep a tile of the result in vector registers and read the operands where they lie.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ebm_tasks.kernels.vector_math import kernel

BLOCK = 64
"""Walkers, or shots, that the kernels work on at a time."""
LANES = 16 if binding.get_host_cpu_features().get("avx512f") else 8
_FAST = ("fast",)


class _Matrices:
    """Emits reads and writes of an intrinsic's leading arguments, which are 2D arrays."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arrays = [
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        ]
        self.context, self.kinds = context, signature.args

    def at(self, which: int, row: Any, column: Any, element: Any = None) -> Any:
        pointer = cgutils.get_item_pointer(
            self.context, self.builder, self.kinds[which], self.arrays[which], [row, column]
        )
        return self.builder.bitcast(pointer, element.as_pointer()) if element else pointer

    def size(self, which: int, axis: int) -> Any:
        return self.builder.extract_value(self.arrays[which].shape, axis)

    def following(self, index: Any, count: int) -> list[Any]:
        return [self.builder.add(index, index.type(step)) for step in range(count)]

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        product = self.builder.fmul(left, right, flags=_FAST)
        self.builder.store(self.builder.fadd(self.builder.load(total), product, flags=_FAST), total)


@intrinsic(prefer_literal=True)
def _row_tile(_: Any, a: Any, b: Any, out: Any, row: Any, column: Any, rows: Any) -> Any:
    """`rows` rows and two registers' worth of columns of out = a @ b."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = _Matrices(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), 2 * LANES)
        first_lane = ir.VectorType(ir.IntType(32), 2 * LANES)(None)
        indices, start = m.following(arguments[3], rows.literal_value), arguments[4]
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in indices]
        with cgutils.for_range(builder, m.size(0, 1)) as inner:
            right = builder.load(m.at(1, inner.index, start, vector), align=4)
            for index, total in zip(indices, totals, strict=True):
                left = builder.load(m.at(0, index, inner.index))
                left = builder.insert_element(vector(None), left, ir.IntType(32)(0))
                m.add_product(total, builder.shuffle_vector(left, left, first_lane), right)
        for index, total in zip(indices, totals, strict=True):
            builder.store(builder.load(total), m.at(2, index, start, vector), align=4)

    return types.void(a, b, out, types.intp, types.intp, rows), emit


@intrinsic(prefer_literal=True)
def _dot_tile(_: Any, a: Any, b: Any, out: Any, i: Any, j: Any, rows: Any, columns: Any) -> Any:
    """`rows` by `columns` entries of `add_outer_sums`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = _Matrices(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), LANES)
        lefts = m.following(arguments[3], rows.literal_value)
        rights = m.following(arguments[4], columns.literal_value)
        cells = [(left, right) for left in lefts for right in rights]
        zero, step = arguments[3].type(0), arguments[3].type(LANES)
        targets = [m.at(2, left, builder.mul(right, step), vector) for left, right in cells]
        totals = [cgutils.alloca_once_value(builder, builder.load(t, align=4)) for t in targets]
        with cgutils.for_range_slice(builder, zero, zero.type(BLOCK), step) as (start, _):
            for (left, right), total in zip(cells, totals, strict=True):
                m.add_product(
                    total,
                    builder.load(m.at(0, left, start, vector), align=4),
                    builder.load(m.at(1, right, start, vector), align=4),
                )
        for target, total in zip(targets, totals, strict=True):
            builder.store(builder.load(total), target, align=4)

    return types.void(a, b, out, types.intp, types.intp, rows, columns), emit


@kernel
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a @ b, where b and out are contiguous, with a multiple of BLOCK columns."""
    row = 0
    while row < len(a):
        # Five or six rows fill the registers; fewer leave the multipliers waiting.
        left = len(a) - row
        rows = 5 if left % 5 == 0 else 6 if left >= 6 else 3 if left >= 3 else 1
        for column in range(0, b.shape[1], 2 * LANES):
            if rows == 6:
                _row_tile(a, b, out, row, column, 6)
            elif rows == 5:
                _row_tile(a, b, out, row, column, 5)
            elif rows == 3:
                _row_tile(a, b, out, row, column, 3)
            else:
                _row_tile(a, b, out, row, column, 1)
        row += rows


@kernel
def add_outer_sums(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out += a @ b.T, where a and b are contiguous, with BLOCK columns.

    Each entry of `out` is LANES partial sums side by side, which the caller adds up at the end.
    """
    whole_rows, whole_columns = len(a) - len(a) % 3, len(b) - len(b) % 3
    for i in range(0, whole_rows, 3):
        for j in range(0, whole_columns, 3):
            _dot_tile(a, b, out, i, j, 3, 3)
        for j in range(whole_columns, len(b)):
            _dot_tile(a, b, out, i, j, 3, 1)
    for i in range(whole_rows, len(a)):
        for j in range(0, whole_columns, 3):
            _dot_tile(a, b, out, i, j, 1, 3)
        for j in range(whole_columns, len(b)):
            _dot_tile(a, b, out, i, j, 1, 1)
