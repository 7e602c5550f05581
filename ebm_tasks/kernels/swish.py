"""The activation z / (1 + exp(-z)).

Its steps form one long chain, on which a processor mostly waits. So the chain is cut into three
stages, and each turn of the loop takes three different registers of numbers one stage further.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from ebm_tasks.kernels.lanes import LANES, Emitter

_WIDTH = 2 * LANES
_FLOATS, _INTEGERS = (ir.VectorType(kind, _WIDTH) for kind in (ir.FloatType(), ir.IntType(32)))
_LIMIT = 40.0
_ROUNDER = 1.5 * 2**23 + 127
"""Adding it leaves the nearest whole number, as a float's exponent, in the lowest bits."""
# exp(x) = (x^2 + _EVEN + _ODD x) / (x^2 + _EVEN - _ODD x), to 5e-7 for |x| <= log(2) / 2.
_EVEN, _ODD = 12.0300539, 6.0149895


def _reduce(m: Emitter, z: Any) -> tuple[Any, Any]:
    """exp(-z) = power * exp(-rest), with a power of two and a small rest."""
    for order, limit in ("<", _FLOATS(_LIMIT)), (">", _FLOATS(-_LIMIT)):
        z = m.builder.select(m.builder.fcmp_ordered(order, z, limit), z, limit)
    rounded = m.times_plus(z, _FLOATS(-1 / math.log(2)), _FLOATS(_ROUNDER))
    twos = m.builder.fsub(rounded, _FLOATS(_ROUNDER))
    bits = m.builder.shl(m.builder.bitcast(rounded, _INTEGERS), _INTEGERS(23))
    return m.builder.bitcast(bits, _FLOATS), m.times_plus(twos, _FLOATS(math.log(2)), z)


def _fraction(m: Emitter, power: Any, rest: Any) -> tuple[Any, Any]:
    """The numerator and the denominator of 1 / (1 + exp(-z))."""
    even = m.times_plus(rest, rest, _FLOATS(_EVEN))
    above, below = (m.times_plus(rest, _FLOATS(odd), even) for odd in (-_ODD, _ODD))
    return below, m.times_plus(power, above, below)


@intrinsic
def _swish(_: Any, units: Any, slopes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m = Emitter(context, builder, signature, arguments)
        end = builder.mul(m.size(0, 0), m.size(0, 1))
        zero, step = end.type(0), end.type(_WIDTH)
        first, second = (_reduce(m, m.load(_FLOATS, 0, zero, at)) for at in (zero, step))
        held = [cgutils.alloca_once_value(builder, v) for v in (*_fraction(m, *first), *second)]
        with cgutils.for_range_slice(builder, zero, end, step) as (start, _):
            numerator, denominator, power, rest = map(builder.load, held)
            ahead = builder.add(start, end.type(2 * _WIDTH))
            ahead = builder.select(builder.icmp_signed("<", ahead, end), ahead, zero)
            later = *_fraction(m, power, rest), *_reduce(m, m.load(_FLOATS, 0, zero, ahead))
            for place, value in zip(held, later, strict=True):
                builder.store(value, place)
            gate = builder.fdiv(numerator, denominator)
            value = builder.fmul(m.load(_FLOATS, 0, zero, start), gate)
            m.store(value, 0, zero, start)
            if slopes != types.none:
                m.store(m.times_plus(value, builder.fsub(_FLOATS(1.0), gate), gate), 1, zero, start)

    return types.void(units, slopes), emit


# Fast mathematics would cancel the adding and subtracting of _ROUNDER.
@njit(cache=True, nogil=True, fastmath=False, _nrt=False)
def swish(units: np.ndarray, slopes: np.ndarray) -> None:
    """Activate a block's contiguous rows in place. If it has rows, `slopes` takes d/dz."""
    if len(slopes):
        _swish(units, slopes)
    else:
        _swish(units, None)
