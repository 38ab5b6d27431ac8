"""Statements that ask for memory before it is needed. A prefetch never faults, so its address needs no guard."""

from collections.abc import Sequence

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.buffer import Buffer, pointer_to
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Call, PrimExpr, Var
from tvmlite._core.ir.intrinsics import ceildiv, select
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._core.ir.stmt import NOTHING, Evaluate, Stmt, sequence
from tvmlite._core.ir.walk import substitute
from tvmlite._lower.loops import Loop, iteration_number, loops_between, loops_down_to, nested
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.plan import KernelPlan
from tvmlite._lower.nests.region import region
from tvmlite._te.tensor import Tensor

_CACHE_LINE_BYTES = 64
_MOST_LINES_PER_STEP = 2


def prefetches(plan: KernelPlan, nest: Nest, loop: Loop) -> list[Stmt]:
    """Return what the schedule asks to fetch in each iteration of `loop`. With A at a distance of 2:

    for i in 0..n:                  for i in 0..n:
        for j in 0..32:                 for line in 0..2:
            B[i, j] = A[i, j]               prefetch(A[i + 2, line * 16])
                                        for j in 0..32:
                                            B[i, j] = A[i, j]
    """
    depth = nest.loops.index(loop)
    attributes, stored_as = nest.attributes(depth), plan.definitions.stored_as
    hints = []
    for tensor, distance in zip(attributes.prefetch_data, attributes.prefetch_offset):
        hints.append(_box_ahead(plan, stored_as(tensor), loop, distance))
    for tensor, lead in attributes.streams:
        buffer = plan.arguments.buffers[stored_as(tensor)]
        hints.append(_even_sweep(buffer, lead, loops_down_to(nest.parent), nest.loops[: depth + 1]))
    return hints


def _line_of(buffer: Buffer) -> int:
    return max(1, _CACHE_LINE_BYTES // get_dtype(buffer.dtype).itemsize)


def _touch(buffer: Buffer, offset: PrimExpr) -> Stmt:
    return Evaluate(Call("int32", "tir.prefetch", [pointer_to(buffer.dtype, buffer.data, offset)]))


def _box_ahead(plan: KernelPlan, tensor: Tensor, loop: Loop, distance: PrimExpr) -> Stmt:
    """Touch each cache line of `tensor` that `loop` reads `distance` iterations later."""
    inside = ((demand.indices, loops_between(loop, demand.loop)) for demand in plan.demands[tensor])
    sweeps = [(indices, loops) for indices, loops in inside if loops is not None]
    if not sweeps:
        return NOTHING
    producer = plan.placed.get(plan.schedule[tensor])
    if producer is not None and loops_between(loop, producer.loop) is not None:
        return NOTHING
    box = region(tensor.shape, sweeps, plan.analyzer)
    buffer, corner = plan.locate(tensor, [substitute(span.min, {loop.var: loop.var + distance}) for span in box])
    loops, position = [], []
    for axis, (start, span) in enumerate(zip(corner, box)):
        step = _line_of(buffer) if axis == len(box) - 1 else 1
        loops.append(Loop(Var(f"prefetch.{axis}", "int32"), as_index(0), ceildiv(span.extent, step)))
        position.append(start + loops[-1].var * step)
    return nested(loops, _touch(buffer, buffer.flat_offset(position)))


def _even_sweep(buffer: Buffer, lead: PrimExpr, tiles: Sequence[Loop], steps: Sequence[Loop]) -> Stmt:
    """Sweep all of `buffer` once, at an even pace over the loops `tiles` and then `steps`, `lead` elements ahead.

    A weight that each tile reads again comes from memory on the first reading only. Fetching the next part during
    all the readings of this one keeps memory and arithmetic busy together.
    """
    per_tile = product(buffer.shape) // product(loop.extent for loop in tiles)
    per_step = ceildiv(per_tile, product(loop.extent for loop in steps))
    # At a faster pace the loop just streams, which the processor's own prefetcher does best alone.
    is_useful = per_step <= _MOST_LINES_PER_STEP * _line_of(buffer)
    if is_const(is_useful, 0):
        return NOTHING
    start = select(is_useful, lead + iteration_number(tiles) * per_tile, 0)
    offset = start + iteration_number(steps) * select(is_useful, per_step, 0)
    lines = 1 if (constant(per_step) or 0) <= _line_of(buffer) else _MOST_LINES_PER_STEP
    return sequence([_touch(buffer, offset + line * _line_of(buffer)) for line in range(lines)])
