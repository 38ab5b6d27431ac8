"""Statements that ask for memory before it is needed. A prefetch never faults, so its address needs no guard."""

from collections.abc import Sequence

from tvmlite._core.ir.buffer import Buffer, pointer_to
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Call, PrimExpr, Var
from tvmlite._core.ir.intrinsics import ceildiv, select
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import NOTHING, Evaluate, For, ForKind, Stmt, sequence
from tvmlite._lower.loops import Loop, constant, product

_CACHE_LINE_BYTES = 64
_MOST_LINES_PER_STEP = 2


def _line_of(buffer: Buffer) -> int:
    return max(1, _CACHE_LINE_BYTES // get_dtype(buffer.dtype).itemsize)


def _touch(buffer: Buffer, offset: PrimExpr) -> Stmt:
    return Evaluate(Call("int32", "tir.prefetch", [pointer_to(buffer.dtype, buffer.data, offset)]))


def prefetch_box(buffer: Buffer, corner: Sequence[PrimExpr], extents: Sequence[PrimExpr]) -> Stmt:
    """Touch each cache line of a box of `buffer`."""
    steps = [_line_of(buffer) if axis == len(corner) - 1 else 1 for axis in range(len(corner))]
    variables = [Var(f"prefetch.{axis}", "int32") for axis in range(len(corner))]
    stmt = _touch(
        buffer, buffer.flat_offset([start + var * step for start, var, step in zip(corner, variables, steps)])
    )
    for extent, variable, step in reversed(list(zip(extents, variables, steps))):
        stmt = For(variable, 0, ceildiv(extent, step), ForKind.SERIAL, stmt)
    return stmt


def prefetch_evenly(buffer: Buffer, lead: PrimExpr, tiles: Sequence[Loop], steps: Sequence[Loop]) -> Stmt:
    """Sweep all of `buffer` once, at an even pace over the loops `tiles` and then `steps`, `lead` elements ahead.

    A weight that each tile reads again comes from memory on the first reading only. Fetching the next part during
    all the readings of this one keeps memory and arithmetic busy together.
    """

    def position(loops: Sequence[Loop]) -> PrimExpr:
        index = as_index(0)
        for loop in loops:
            index = index * loop.extent + (loop.var - loop.min)
        return index

    per_tile = product(buffer.shape) // product(loop.extent for loop in tiles)
    per_step = per_tile // product(loop.extent for loop in steps)
    # At a faster pace the loop just streams, which the processor's own prefetcher does best alone.
    is_useful = per_step <= _MOST_LINES_PER_STEP * _line_of(buffer)
    if is_const(is_useful, 0):
        return NOTHING
    start, pace = select(is_useful, lead + position(tiles) * per_tile, 0), select(is_useful, per_step, 0)
    offset = start + position(steps) * pace
    lines = 1 if (constant(per_step) or 0) <= _line_of(buffer) else _MOST_LINES_PER_STEP
    return sequence([_touch(buffer, offset + line * _line_of(buffer)) for line in range(lines)])
