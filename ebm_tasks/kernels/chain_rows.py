"""Products of rows of BLOCK shots with their effects, as whole vector registers.

An effect is four numbers. For amplitudes they are the real and imaginary parts of its bra, and
otherwise its coordinates along I, X, Y and Z.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ebm_tasks.kernels.lanes import BLOCK, LANES, Emitter, intrinsic
from ebm_tasks.kernels.vector_math import bare_kernel


@intrinsic
def set_row(_: Any, out: Any, a: Any, b: Any, row: Any, terms: Any) -> Any:
    """out[row] = the sum of sign * a[i] * b[j] over a tuple of (sign, i, j)."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), BLOCK)
        zero, total = arguments[3].type(0), vector([-0.0] * BLOCK)
        for k in range(len(terms)):
            sign, i, j = (builder.extract_value(arguments[4], (k, part)) for part in range(3))
            left = m.load(vector, 1, i, zero)
            left = builder.select(builder.icmp_signed("<", sign, zero), builder.fneg(left), left)
            total = m.times_plus(left, m.load(vector, 2, j, zero), total)
        m.store(total, 0, arguments[3], zero)

    return types.void(out, a, b, types.intp, terms), emit


@intrinsic
def add_to_row(_: Any, out: Any, a: Any, b: Any, row: Any, i: Any, j: Any) -> Any:
    """out[row] += a[i] * b[j]"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), BLOCK)
        zero = arguments[3].type(0)
        total, left, right = (m.load(vector, k, arguments[3 + k], zero) for k in range(3))
        m.store(m.times_plus(left, right, total), 0, arguments[3], zero)

    return types.void(out, a, b, types.intp, types.intp, types.intp), emit


@intrinsic
def take_sum(_: Any, numbers: Any, start: Any) -> Any:
    """The sum of LANES numbers, which are cleared."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        m = Emitter(context, builder, signature, arguments)
        vector = ir.VectorType(ir.FloatType(), LANES)
        total, index = m.load(vector, 0, arguments[1]), ir.IntType(32)
        m.store(vector(None), 0, arguments[1])
        while (half := total.type.count // 2) > 0:
            masks = (ir.VectorType(index, half)(list(range(k, k + half))) for k in (0, half))
            total = builder.fadd(*(builder.shuffle_vector(total, total, mask) for mask in masks))
        return builder.extract_element(total, index(0))

    return types.float32(numbers, types.intp), emit


@bare_kernel
def expand(vector: np.ndarray, c: np.ndarray, amplitudes: bool, out: np.ndarray) -> None:
    """The products of each of the effect's numbers, real or complex, with the carried vector."""
    width, bond = len(vector), len(vector) // 2
    if amplitudes:
        for spin in range(2):
            real, imag, row = 2 * spin, 2 * spin + 1, spin * width
            for j in range(bond):
                set_row(out, c, vector, row + j, ((1, real, j), (-1, imag, bond + j)))
                set_row(out, c, vector, row + bond + j, ((1, real, bond + j), (1, imag, j)))
    else:
        for p in range(4):
            for j in range(width):
                set_row(out, c, vector, p * width + j, ((1, p, j),))


@bare_kernel
def back_to_vector(back: np.ndarray, c: np.ndarray, amplitudes: bool, out: np.ndarray) -> None:
    """From slopes along the result of `expand` to those along its vector."""
    step = len(back) // 4
    for j in range(step):
        x, y, u, v = j, step + j, 2 * step + j, 3 * step + j
        set_row(out, c, back, j, ((1, 0, x), (1, 1, y), (1, 2, u), (1, 3, v)))
        if amplitudes:
            set_row(out, c, back, y, ((1, 0, y), (-1, 1, x), (1, 2, v), (-1, 3, u)))


@bare_kernel
def back_to_effect(back: np.ndarray, vector: np.ndarray, amplitudes: bool, out: np.ndarray) -> None:
    """Add the slopes along the effect to `out`."""
    step = len(back) // 4
    for p in range(4):
        for j in range(step):
            if not amplitudes:
                add_to_row(out, vector, back, p, j, p * step + j)
                continue
            x = p // 2 * 2 * step + j
            for w in range(BLOCK):
                real, imag = vector[j, w], vector[step + j, w]
                real, imag = (-imag, real) if p % 2 else (real, imag)
                out[p, w] += real * back[x, w] + imag * back[x + step, w]
