"""Long float sums are taken in blocks, so that their error does not grow with their length.

    S[i] = 0.0                      S[i] = high = low = 0.0
    for k in 0..n:                  for block in 0..ceildiv(n, 64):
        S[i] = S[i] + A[i, k]           for k in block * 64..min(block * 64 + 64, n):
                                            S[i] = S[i] + A[i, k]
                                        if the block is full:
                                            high, low = high + (low + S[i]), what that addition rounded away
                                            S[i] = 0.0
                                    S[i] = high + S[i]

The innermost loop stays as the schedule made it, and `low` keeps what `high` has no digits for. The error is therefore
that of one block, as in the leaves of a pairwise sum.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.buffer import decl_buffer
from tvmlite._core.ir.expr import Add, PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.intrinsics import ceildiv, isfinite, select
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import has_effects, is_pure
from tvmlite._core.ir.operators import as_index, const, is_const, maximum, minimum
from tvmlite._core.ir.stmt import Allocate, BufferStore, For, ForKind, IfThenElse, Stmt, sequence
from tvmlite._core.ir.walk import collect, rewrite, uses
from tvmlite._lower.loops import Loop, iteration_number
from tvmlite._lower.nests.nest import Nest
from tvmlite._lower.nests.plan import Element


class _Lengths(NamedTuple):
    """How many additions one accumulator takes in a block, and in a sum that is too short to gain from blocks."""

    block: int
    short_sum: int


# A product runs at the speed of its arithmetic, and so would feel the ends of short blocks. A 16-bit float has too few
# digits for long ones.
_OF_SUM, _OF_PRODUCT, _OF_HALVES = _Lengths(64, 256), _Lengths(512, 4096), _Lengths(8, 32)


def with_sums_in_blocks(loops: Stmt, nest: Nest, reduction: Reduce, results: Sequence[Element]) -> Stmt:
    """Return `loops`, the part of `nest` from its first reduction loop on, with its long float sums in blocks."""
    sums = [place for position, place in enumerate(results) if _is_float_sum(reduction, position)]
    if not sums:
        return loops
    is_product = _is_product(reduction, nest.stage.op.axis)
    lengths = _OF_PRODUCT if is_product else _OF_SUM
    if any("float16" in buffer.dtype for buffer, _ in sums):
        lengths = _OF_HALVES
    cut = _choose_cut(nest, lengths)
    if cut is None:
        return loops
    totals = [_Totals(place, nest, cut.depth) for place in sums]
    end_of_block = sequence(each.take_block() for each in totals)
    before = IfThenElse(cut.may_be_reached, sequence(each.clear() for each in totals))
    after = IfThenElse(cut.may_be_reached, sequence(each.hand_over() for each in totals))
    body = sequence([before, rewrite(loops, For, lambda loop: cut.apply(loop, end_of_block, is_product)), after])
    for buffer in (buffer for each in totals for buffer in each.buffers):
        body = Allocate(buffer.data, buffer.dtype, buffer.shape, True, body)
    extent = nest.loops[cut.depth].extent
    if len(nest.reduction_depths) == 1 and not is_pure(extent) and not has_effects(extent):
        # A range that data decides, as a sparse row's, is mostly short.
        return IfThenElse(extent < cut.length, loops, body)
    return body


def rounded_away(term: PrimExpr, before: PrimExpr, after: PrimExpr, zero: PrimExpr) -> PrimExpr:
    """Return the part of `term` that the addition `after = before + term` lost, or `zero` if the sum is infinite."""
    lost = term - (after - before)
    return select(isfinite(lost), lost, zero)


def _is_float_sum(reduction: Reduce, position: int) -> bool:
    """Return whether one value of a reducer is a plain sum of floats, which no other value reads."""
    combiner = reduction.combiner
    result, total, term = combiner.result[position], combiner.lhs[position], combiner.rhs[position]
    if not isinstance(result, Add) or not result.type.is_float:
        return False
    is_plain = {id(result.a), id(result.b)} == {id(total), id(term)}
    return is_plain and sum(uses(other, total) for other in combiner.result) == 1


def _is_product(reduction: Reduce, axes: Sequence[IterVar]) -> bool:
    """Return whether several operands move with the sum, and one of them serves several results."""
    reduced = {axis.var for axis in reduction.axis}
    operands = [load for load in collect(reduction.source, ProducerLoad) if uses(load, reduced)]
    varying = [axis.var for axis in axes if not is_const(axis.dom.extent, 1)]
    return len(operands) > 1 and any(not uses(load, variable) for load in operands for variable in varying)


class _Cut(NamedTuple):
    """The reduction loop at `depth`, whose variable is `var`, in blocks of `length` iterations."""

    depth: int
    var: Var
    length: int
    # How often the loop has run before, for the same result.
    earlier_runs: PrimExpr
    # False only if no block can end. It is tested outside the reduction's loops.
    may_be_reached: PrimExpr

    def apply(self, loop: For, end_of_block: Stmt, is_product: bool) -> Stmt | None:
        if loop.loop_var is not self.var:
            return None
        block = Var(f"{self.var.name}.block", self.var.type)
        done, extent = block * self.length, constant(loop.extent)
        is_even = extent is not None and extent % self.length == 0
        count = as_index(self.length) if is_even else minimum(loop.extent - done, self.length)

        def ending_after(iterations: PrimExpr) -> Stmt:
            # Short runs of the loop make up a block together.
            is_full = self.earlier_runs * loop.extent % self.length + iterations >= self.length
            return IfThenElse(is_full, end_of_block) if extent is None else end_of_block

        steps = sequence([For(self.var, loop.min + done, count, loop.kind, loop.body), ending_after(count)])
        blocks = For(block, 0, ceildiv(loop.extent, self.length), ForKind.SERIAL, steps)
        # A loop with little to do would feel the cost of counting blocks, so a short run of it has its own copy.
        if extent is not None or ((is_product or not is_pure(loop.extent)) and is_const(self.earlier_runs, 0)):
            return blocks
        return IfThenElse(loop.extent < self.length, sequence([loop, ending_after(loop.extent)]), blocks)


def _choose_cut(nest: Nest, lengths: _Lengths) -> _Cut | None:
    """Cut the innermost reduction loop that may run for more than a block, unless the whole sum is short."""
    depths = nest.reduction_depths
    loops = [nest.loops[depth] for depth in depths]
    most = [max(nest.analyzer.const_int_bound(loop.extent).max_value, 0) for loop in loops]
    if math.prod(most) <= lengths.short_sum:
        return None
    for position in reversed(range(len(loops))):
        if loops[position].kind == ForKind.SERIAL and math.prod(most[position:]) > lengths.block:
            length = max(lengths.block // math.prod(most[position + 1 :]), 1)
            iterations = product(loop.extent for loop in loops[: position + 1])
            is_known_outside = is_pure(iterations) and nest.depth_of(iterations) <= nest.first_reduction
            may_be_reached = iterations >= length if is_known_outside else const(True)
            return _Cut(
                depths[position], loops[position].var, length, iteration_number(loops[:position]), may_be_reached
            )
    return None


class _Totals:
    """The sums of the finished blocks, as `high + low`, for all the results that a reduction has under way.

    They lie in memory, and plain loops update them. That leaves the registers to the tile, and adds little code.
    """

    def __init__(self, result: Element, nest: Nest, cut_depth: int) -> None:
        self.result, self.position = result
        self.nest, self.cut_depth = nest, cut_depth
        self.outside_cut = nest.data_loops(nest.first_reduction, cut_depth)
        self.inside_cut = nest.data_loops(cut_depth)
        tile = [*self.outside_cut, *self.inside_cut]
        name, dtype = self.result.name, self.result.dtype
        self.buffers = [decl_buffer([_count(tile)], dtype, f"{name}.{part}") for part in ("block", "high", "low")]
        self.block, self.high, self.low = self.buffers
        self.element = iteration_number(tile)
        # This zero changes no sum, not even one of -0.0.
        self.zero = const(-0.0, dtype)

    def clear(self) -> Stmt:
        element = Var("element", self.element.type)
        stores = [BufferStore(buffer, self.zero, [element]) for buffer in self.buffers]
        return For(element, 0, self.block.shape[0], ForKind.SERIAL, sequence(stores))

    def take_block(self) -> Stmt:
        set_aside = BufferStore(self.block, self.result.vload(self.position), [self.element])
        restart = BufferStore(self.result, self.zero, self.position)
        element, count = Var("element", self.element.type), _count(self.inside_cut)
        adding = For(
            element, iteration_number(self.outside_cut) * count, count, ForKind.SERIAL, self._add_block(element)
        )
        return sequence([self.nest.around_data_loops(sequence([set_aside, restart]), self.cut_depth), adding])

    def _add_block(self, element: Var) -> Stmt:
        block, high, low = (buffer.vload([element]) for buffer in self.buffers)
        steps = [
            (self.low, low + block),
            (self.block, high + low),
            (self.low, rounded_away(low, high, block, self.zero)),
            (self.high, block),
        ]
        return sequence(BufferStore(buffer, value, [element]) for buffer, value in steps)

    def hand_over(self) -> Stmt:
        # What is left in `low` is less than the last digit of `high`.
        total = self.high.vload([self.element]) + self.result.vload(self.position)
        return self.nest.around_data_loops(BufferStore(self.result, total, self.position), self.nest.first_reduction)


def _count(loops: Sequence[Loop]) -> PrimExpr:
    return product(maximum(loop.extent, 0) for loop in loops)
