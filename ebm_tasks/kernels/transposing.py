"""Shots lie row by row, and the kernels want a block of them site by site."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from ebm_tasks.kernels.lanes import BLOCK, Emitter, intrinsic
from ebm_tasks.kernels.vector_math import bare_kernel

_SQUARE = 16
"""Processors interleave bytes within groups of so many."""


def _shuffled(m: Emitter, one: Any, other: Any, picks: list[int]) -> Any:
    return m.builder.shuffle_vector(one, other, ir.VectorType(ir.IntType(32), len(picks))(picks))


def _joined(m: Emitter, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    low, high = _joined(m, parts[: len(parts) // 2]), _joined(m, parts[len(parts) // 2 :])
    return _shuffled(m, low, high, list(range(2 * low.type.count)))


@intrinsic
def _take_squares(_: Any, outcomes: Any, rows: Any, out: Any, site: Any) -> Any:
    """`_SQUARE` sites of a whole block. Four perfect shuffles transpose a square of 16."""
    assert outcomes.layout == out.layout == "C"

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        m, first = Emitter(context, builder, signature, arguments), arguments[3]
        piece, half = ir.VectorType(ir.IntType(8), _SQUARE), _SQUARE // 2
        places = (builder.load(m.at(1, first.type(w))) for w in range(BLOCK))
        shots = [context.cast(builder, place, rows.dtype, types.intp) for place in places]
        pieces = [m.load(piece, 0, shot, first) for shot in shots]
        lines = [_joined(m, pieces[w::_SQUARE]) for w in range(_SQUARE)]
        lower = [w - w % _SQUARE + w % _SQUARE // 2 + w % 2 * BLOCK for w in range(BLOCK)]
        for _ in range(4):
            lines = [
                _shuffled(m, lines[k], lines[k + half], [pick + shift for pick in lower])
                for k in range(half)
                for shift in (0, half)
            ]
        for index, line in zip(m.following(first, _SQUARE), lines, strict=True):
            m.store(line, 2, index, first.type(0))

    return types.void(outcomes, rows, out, types.intp), emit


@intrinsic
def _prefetch(_: Any, outcomes: Any, shot: Any, site: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place = Emitter(context, builder, signature, arguments).at(0, *arguments[1:])
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place.type, flag, flag, flag])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(prefetch, [place, flag(0), flag(2), flag(1)])  # to read, into L2, as data

    return types.void(outcomes, types.intp, types.intp), emit


@bare_kernel
def take_rows(outcomes: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """out = outcomes[rows[:BLOCK]].T, for contiguous outcomes. The last row fills a short block."""
    n_sites = len(out)
    if len(rows) >= BLOCK and n_sites >= _SQUARE:
        for site in range(0, n_sites, _SQUARE):
            _take_squares(outcomes, rows, out, min(site, n_sites - _SQUARE))
    else:
        for w in range(BLOCK):
            shot = np.uintp(rows[min(w, len(rows) - 1)])
            for site in range(n_sites):
                out[site, w] = outcomes[shot, site]
    for shot in rows[BLOCK : 2 * BLOCK]:
        _prefetch(outcomes, shot, 0)
        _prefetch(outcomes, shot, n_sites - 1)
