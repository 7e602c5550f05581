"""The swish and the softmax of a block.

An exponential is one long chain of steps, on which a processor mostly waits unless it is handed
several independent ones at once. The compiler does not see to that.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils

from ebm_tasks.kernels.lanes import BLOCK, LANES, Emitter, intrinsic

# Fast mathematics would cancel the adding and subtracting of _ROUNDER.
_STRICT: dict[str, Any] = {"cache": True, "nogil": True, "fastmath": False, "_nrt": False}
_strict_kernel = njit(**_STRICT)
_MOST_TWOS = 60
_ROUNDER = 1.5 * 2**23 + 127
"""Adding it leaves the nearest whole number, as a float's exponent, in the lowest bits."""
# exp(x) = (x^2 + _EVEN + _ODD x) / (x^2 + _EVEN - _ODD x), to 5e-7 for |x| <= log(2) / 2.
_EVEN, _ODD = 12.0300539, 6.0149895


def _bounded(m: Emitter, value: Any, order: str, limit: Any) -> Any:
    return m.builder.select(m.builder.fcmp_ordered(order, value, limit), value, limit)


def _reduce(m: Emitter, z: Any) -> tuple[Any, Any]:
    """exp(-z) = power * exp(-rest), with a power of two and a small rest."""
    floats, integers = z.type, ir.VectorType(ir.IntType(32), z.type.count)
    rounded = m.times_plus(z, floats(-1 / math.log(2)), floats(_ROUNDER))
    twos = m.builder.fsub(rounded, floats(_ROUNDER))
    bits = m.builder.bitcast(rounded, integers)
    # Bounding the power as an integer keeps this off the longest chain.
    for order, most in ("<", _MOST_TWOS), (">", -_MOST_TWOS):
        limit = integers(int(np.float32(_ROUNDER + most).view(np.int32)))
        bits = m.builder.select(m.builder.icmp_signed(order, bits, limit), bits, limit)
    power = m.builder.bitcast(m.builder.shl(bits, integers(23)), floats)
    return power, m.times_plus(twos, floats(math.log(2)), z)


def _fraction(m: Emitter, rest: Any) -> list[Any]:
    """The numerator and the denominator of exp(-rest)."""
    even = m.times_plus(rest, rest, rest.type(_EVEN))
    return [m.times_plus(rest, rest.type(odd), even) for odd in (-_ODD, _ODD)]


def _gate(m: Emitter, power: Any, rest: Any) -> tuple[Any, Any]:
    """The numerator and the denominator of 1 / (1 + exp(-z))."""
    above, below = _fraction(m, rest)
    return below, m.times_plus(power, above, below)


@intrinsic
def _swish(_: Any, units: Any, slopes: Any) -> Any:
    """Each turn of the loop takes three groups of numbers a third of the way further."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        end = builder.mul(m.size(0, 0), m.size(0, 1))
        floats = ir.VectorType(ir.FloatType(), 2 * LANES)
        zero, step = end.type(0), end.type(floats.count)
        first, second = (_reduce(m, m.load(floats, 0, zero, at)) for at in (zero, step))
        held = [cgutils.alloca_once_value(builder, v) for v in (*_gate(m, *first), *second)]
        with cgutils.for_range_slice(builder, zero, end, step) as (start, _):
            numerator, denominator, power, rest = map(builder.load, held)
            ahead = builder.add(start, end.type(2 * floats.count))
            ahead = builder.select(builder.icmp_signed("<", ahead, end), ahead, zero)
            later = *_gate(m, power, rest), *_reduce(m, m.load(floats, 0, zero, ahead))
            for place, value in zip(held, later, strict=True):
                builder.store(value, place)
            z = m.load(floats, 0, zero, start)
            if slopes == types.none:
                m.store(builder.fdiv(builder.fmul(z, numerator), denominator), 0, zero, start)
            else:
                gate = builder.fdiv(numerator, denominator)
                value = builder.fmul(z, gate)
                m.store(value, 0, zero, start)
                m.store(m.times_plus(value, builder.fsub(floats(1.0), gate), gate), 1, zero, start)

    return types.void(units, slopes), emit


@intrinsic
def _softmax(_: Any, energies: Any, probabilities: Any, norms: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        floats, outcomes = ir.VectorType(ir.FloatType(), 4 * LANES), m.size(0, 0)
        count, running = outcomes.type, cgutils.alloca_once(builder, floats)
        for start in map(count, range(0, BLOCK, floats.count)):
            builder.store(m.load(floats, 0, count(0), start), running)
            with cgutils.for_range(builder, outcomes, start=count(1)) as a:
                energy = m.load(floats, 0, a.index, start)
                builder.store(_bounded(m, energy, ">", builder.load(running)), running)
            largest = builder.load(running)
            builder.store(floats(None), running)
            with cgutils.for_range(builder, outcomes) as a:
                gap = builder.fsub(largest, m.load(floats, 0, a.index, start))
                power, rest = _reduce(m, _bounded(m, gap, "<", floats(float(_MOST_TWOS))))
                weight = builder.fmul(power, builder.fdiv(*_fraction(m, rest)))
                m.store(weight, 1, a.index, start)
                builder.store(builder.fadd(builder.load(running), weight), running)
            share = builder.fdiv(floats(1.0), builder.load(running))
            with cgutils.for_range(builder, outcomes) as a:
                m.store(builder.fmul(m.load(floats, 1, a.index, start), share), 1, a.index, start)
            m.store(largest, 2, count(0), start)
            m.store(share, 2, count(1), start)

    return types.void(energies, probabilities, norms), emit


@_strict_kernel
def softmax(energies: np.ndarray, probabilities: np.ndarray, norms: np.ndarray) -> None:
    """Over the first axis of contiguous (outcome, BLOCK) arrays.

    `norms` is (2, BLOCK), and takes the largest energy and the probability that goes with it.
    """
    _softmax(energies, probabilities, norms)


@_strict_kernel
def swish(units: np.ndarray, slopes: np.ndarray) -> None:
    """Activate a block's contiguous rows in place. If it has rows, `slopes` takes d/dz."""
    if len(slopes):
        _swish(units, slopes)
    else:
        _swish(units, None)
