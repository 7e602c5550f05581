"""Matrix products for small matrices against a block of walkers.

BLAS repacks its operands on every call, which costs half of its speed at these sizes. These
products keep a tile of the result in vector registers and read the operands where they lie.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from ebm_tasks.kernels.lanes import BLOCK, LANES, Emitter, intrinsic
from ebm_tasks.kernels.vector_math import bare_kernel


@intrinsic(prefer_literal=True)
def _product_rows(
    _: Any, a: Any, b: Any, out: Any, bias: Any, picks: Any, row: Any, rows: Any
) -> Any:
    """`rows` rows of `multiply`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        # Eight to twelve registers of sums keep the multipliers from waiting.
        vector = ir.VectorType(ir.FloatType(), LANES * (2 if rows.literal_value > 3 else 4))
        indices, count = m.following(arguments[5], rows.literal_value), arguments[5].type
        totals = {index: cgutils.alloca_once(builder, vector) for index in indices}
        columns = count(0), m.size(1, 1), count(vector.count)
        with cgutils.for_range_slice(builder, *columns) as (start, _):
            for index, total in totals.items():
                first = ir.FloatType()(0) if bias == types.none else builder.load(m.at(3, index))
                builder.store(m.spread(first, vector), total)
            with cgutils.for_range(builder, m.size(0, 1)) as inner:
                pick = inner.index if picks == types.none else builder.load(m.at(4, inner.index))
                right = m.load(vector, 1, pick, start)
                for index, total in totals.items():
                    left = m.spread(builder.load(m.at(0, index, inner.index)), vector)
                    m.add_product(total, left, right)
            for index, total in totals.items():
                m.store(builder.load(total), 2, index, start)

    return types.void(a, b, out, bias, picks, types.intp, rows), emit


@intrinsic(prefer_literal=True)
def _dot_tile(
    _: Any, a: Any, b: Any, out: Any, picks: Any, i: Any, j: Any, rows: Any, columns: Any
) -> Any:
    """`rows` by `columns` entries of `add_outer_sums`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), LANES)
        lefts = m.following(arguments[4], rows.literal_value)
        rights = m.following(arguments[5], columns.literal_value)
        picked = {k: k if picks == types.none else builder.load(m.at(3, k)) for k in rights}
        cells = [(left, right) for left in lefts for right in rights]
        zero, step = arguments[4].type(0), arguments[4].type(LANES)
        targets = [(2, left, builder.mul(right, step)) for left, right in cells]
        totals = [cgutils.alloca_once_value(builder, m.load(vector, *t)) for t in targets]
        with cgutils.for_range_slice(builder, zero, zero.type(BLOCK), step) as (start, _):
            for (left, right), total in zip(cells, totals, strict=True):
                factors = m.load(vector, 0, left, start), m.load(vector, 1, picked[right], start)
                m.add_product(total, *factors)
        for target, total in zip(targets, totals, strict=True):
            m.store(builder.load(total), *target)

    return types.void(a, b, out, picks, types.intp, types.intp, rows, columns), emit


@intrinsic
def matrix_at(_: Any, weights: Any, start: Any, rows: Any, columns: Any) -> Any:
    """A view of a flat array that does not keep it alive. Unlike reshape, it makes no call."""
    kind = weights.copy(ndim=2, layout="C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = Emitter(context, builder, signature, arguments).at(0, arguments[1])
        matrix, size = context.make_array(kind)(context, builder), arguments[1].type(4)
        strides = builder.mul(arguments[3], size), size
        populate_array(matrix, first, arguments[2:], strides, size, meminfo=None)
        return matrix._getvalue()

    return kind(weights, types.intp, types.intp, types.intp), emit


@intrinsic
def look_up(_: Any, table: Any, labels: Any, out: Any, site: Any) -> Any:
    """out[site] = table[:, labels[site]], for rows of BLOCK bytes in `labels`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        site, count = arguments[3], arguments[3].type
        kinds = ir.FloatType(), ir.IntType(8), ir.IntType(32)
        floats, narrow, wide = (ir.VectorType(kind, 4 * LANES) for kind in kinds)
        found = cgutils.alloca_once(builder, floats)
        for start in map(count, range(0, BLOCK, floats.count)):
            seen = builder.zext(builder.load(m.at(1, site, start, vector=narrow), align=1), wide)
            with cgutils.for_range(builder, m.size(0, 0)) as row:
                builder.store(m.spread(builder.load(m.at(0, row.index, count(0))), floats), found)
                with cgutils.for_range(builder, m.size(0, 1), start=count(1)) as label:
                    wanted = m.spread(builder.trunc(label.index, wide.element), wide)
                    value = m.spread(builder.load(m.at(0, row.index, label.index)), floats)
                    is_it = builder.icmp_signed("==", seen, wanted)
                    builder.store(builder.select(is_it, value, builder.load(found)), found)
                m.store(builder.load(found), 2, site, row.index, start)

    return types.void(table, labels, out, types.intp), emit


@bare_kernel
def multiply(
    a: np.ndarray, b: np.ndarray, out: np.ndarray, bias: np.ndarray | None, picks: np.ndarray | None
) -> None:
    """out = a @ b[picks] + bias, for contiguous b and out with a multiple of BLOCK columns."""
    row = 0
    while row < len(a):
        left = len(a) - row
        rows = 5 if left % 5 == 0 else 6 if left >= 6 else 1 if left < 3 else left
        if rows == 6:
            _product_rows(a, b, out, bias, picks, row, 6)
        elif rows == 5:
            _product_rows(a, b, out, bias, picks, row, 5)
        elif rows == 4:
            _product_rows(a, b, out, bias, picks, row, 4)
        elif rows == 3:
            _product_rows(a, b, out, bias, picks, row, 3)
        else:
            _product_rows(a, b, out, bias, picks, row, 1)
        row += rows


@bare_kernel
def add_outer_sums(a: np.ndarray, b: np.ndarray, out: np.ndarray, picks: np.ndarray | None) -> None:
    """out += a @ b[picks].T, where a and b are contiguous, with BLOCK columns.

    Each entry of `out` is LANES partial sums side by side, which the caller adds up at the end.
    """
    columns = out.shape[1] // LANES
    whole_rows, whole_columns = len(a) - len(a) % 3, columns - columns % 3
    for i in range(0, whole_rows, 3):
        for j in range(0, whole_columns, 3):
            _dot_tile(a, b, out, picks, i, j, 3, 3)
        for j in range(whole_columns, columns):
            _dot_tile(a, b, out, picks, i, j, 3, 1)
    for i in range(whole_rows, len(a)):
        for j in range(0, whole_columns, 3):
            _dot_tile(a, b, out, picks, i, j, 1, 3)
        for j in range(whole_columns, columns):
            _dot_tile(a, b, out, picks, i, j, 1, 1)
