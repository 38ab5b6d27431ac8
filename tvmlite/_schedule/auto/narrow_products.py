"""Sums of products of narrow integers, restated on 32-bit words so that one instruction takes a word's worth.

    C[i, j] = sum(int32(A[i, k]) * int32(B[k, j]), k)       a[i, w] = the int16s A[i, 2 * w] and A[i, 2 * w + 1]
                                                            b[w, j] = the int16s B[2 * w, j] and B[2 * w + 1, j]
                                                            C[i, j] = sum(dot(a[i, w], b[w, j]), w)

That is then scheduled as any other product is. Bytes of the wrong sign for an instruction are shifted into its range:

    sum(a * b) = sum((a + 128) * b) - 128 * sum(b)
"""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import permutations
from operator import or_
from typing import NamedTuple

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import Add, IntImm, Mul, PrimExpr, ProducerLoad, Reduce, Var
from tvmlite._core.ir.intrinsics import ceildiv, if_then_else, is_call
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.node import is_pure
from tvmlite._core.ir.operators import as_data, cast, const, is_const
from tvmlite._core.ir.walk import collect, post_order, rewrite, substitute, uses
from tvmlite._schedule.auto.analysis import Context, axes_reusing, count_of, extent_of, size_of
from tvmlite._schedule.storing import may_inline
from tvmlite._targets.dot_products import DotProduct, dot_products
from tvmlite._targets.target import TargetLike, as_target
from tvmlite._te import reducers
from tvmlite._te.operations import ComputeOp, data_axis, like_reduction
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage

# Making the words pays if each is used this often, in a sum at least this long.
_FEWEST_USES, _SHORTEST_SUM = 8, 8


class _Way(NamedTuple):
    """An instruction, the factors in its order, and what is added to each so that it fits."""

    instruction: DotProduct
    factors: tuple[PrimExpr, ...]
    shifts: tuple[int, ...]


def use_dot_products(schedule: Schedule, stage: Stage, target: TargetLike) -> None:
    """Have a sum of products of narrow integers use the dot instruction of `target`, if there is one that fits."""
    restate_on_words(Context(schedule, as_target(target).machine), stage)


def restate_on_words(context: Context, stage: Stage) -> None:
    """Do so to `stage`, if it is such a sum and the machine has such an instruction."""
    op = stage.op
    reduction = op.body[0]
    if not _is_sum_of_products(reduction):
        return
    if any(not is_pure(axis) or uses(axis.dom, {own.var for own in op.root_axes()}) for axis in op.reduce_axis):
        return
    factors = reduction.source[0].a, reduction.source[0].b
    axes = [axis for axis in op.reduce_axis if all(_operand(factor, axis, op) is not None for factor in factors)]
    axis = max(axes, key=lambda axis: count_of([axis]), default=None)
    if axis is None or count_of([axis]) < _SHORTEST_SUM:
        return
    sharing = [axes_reusing(load, op) for factor in factors if (load := _operand(factor, axis, op)) is not None]
    if context.expects_small and not all(isinstance(extent_of(axes), IntImm) for axes in sharing):
        return
    way = min(_ways(context, op, factors), key=lambda way: (-way.instruction.group, any(way.shifts)), default=None)
    if way is None:
        return
    instruction, init = way.instruction, reduction.init
    words = IterVar(Range(ceildiv(axis.dom.extent, instruction.group)), "word", IterVar.CommReduce)
    operands = []
    for factor, shift, other in zip(way.factors, way.shifts, reversed(way.factors)):
        operands.append(_in_words(factor + shift, axis, words, op, instruction))
        if shift:
            init = [(init or reduction.combiner.identity_element)[0] - _total(other, axis, op) * shift]
    summed = [words if other is axis else other for other in op.reduce_axis]
    body = like_reduction(op.body, [instruction.on_words(*operands)], summed, None, init)
    context.schedule.restate(stage, ComputeOp(op.name, op.tag, op.attrs, op.axis, body))
    for rows in sharing:
        context.note_rows(rows)


def _is_sum_of_products(reduction: PrimExpr) -> bool:
    if not isinstance(reduction, Reduce) or len(reduction.source) > 1 or reduction.dtype != "int32":
        return False
    combiner, term = reduction.combiner, reduction.source[0]
    total = combiner.result[0]
    is_sum = isinstance(total, Add) and {id(total.a), id(total.b)} == {id(*combiner.lhs), id(*combiner.rhs)}
    return is_sum and isinstance(term, Mul) and is_const(reduction.condition, 1)


def _operand(factor: PrimExpr, axis: IterVar, op: ComputeOp) -> ProducerLoad | None:
    """Return the read along all of one dimension of which `factor` is a function, such as that less a zero point."""
    loads = [load for load in collect(factor, ProducerLoad) if uses(load, axis.var)]
    if len(loads) != 1 or not all(map(is_pure, loads[0].indices)) or not is_const(axis.dom.min, 0):
        return None
    (load,) = loads
    places = [(index, size) for index, size in zip(load.indices, load.producer.shape) if uses(index, axis.var)]
    if len(places) != 1 or places[0][0] is not axis.var or places[0][1] is not axis.dom.extent:
        return None
    others = [node for node in post_order(factor, lambda node: node is load) if node is not load]
    # Every element of the operand is converted, so nothing else in the factor may vary, or guard the read.
    if any(isinstance(node, Var) or is_call(node, "tir.if_then_else") for node in others):
        return None
    if any(isinstance(node, ProducerLoad) and node.indices for node in others):
        return None
    is_reused = count_of(op.root_axes()) >= _FEWEST_USES * math.prod(map(size_of, load.producer.shape))
    return load if is_reused and count_of(axes_reusing(load, op)) >= _FEWEST_USES else None


def _ways(context: Context, op: ComputeOp, factors: tuple[PrimExpr, PrimExpr]) -> Iterator[_Way]:
    bounds = {id(one): Analyzer().const_int_bound(context.written_out(one, may_inline)) for one in factors}

    def shift_for(factor: PrimExpr, dtype: str) -> int | None:
        bound, kind = bounds[id(factor)], get_dtype(dtype)
        shift = max(kind.min_value - bound.min_value, min(kind.max_value - bound.max_value, 0))
        return shift if bound.max_value + shift <= kind.max_value else None

    for instruction in dot_products(context.machine):
        for a, b in permutations(factors):
            match shift_for(a, instruction.operands[0]), shift_for(b, instruction.operands[1]):
                case 0, 0:
                    yield _Way(instruction, (a, b), (0, 0))
                case int(shift), 0 if _has_total(b, op):
                    yield _Way(instruction, (a, b), (shift, 0))
                case 0, int(shift) if _has_total(a, op):
                    yield _Way(instruction, (a, b), (0, shift))


def _has_total(factor: PrimExpr, op: ComputeOp) -> bool:
    """Return whether the reduction runs over whole dimensions of a factor, as it does for weights."""
    loads = [_operand(factor, axis, op) for axis in op.reduce_axis]
    return all(load is not None and load is loads[0] for load in loads)


def _total(factor: PrimExpr, axis: IterVar, op: ComputeOp) -> PrimExpr:
    """Return the read of a new stage that holds the sum of such a factor."""
    load = _operand(factor, axis, op)
    assert load is not None
    tensor = load.producer
    summed = {id(own.var): IterVar(own.dom, own.var.name, own.iter_type) for own in op.reduce_axis}
    axes = [summed.get(id(index), data_axis(f"ax{n}", tensor.shape[n])) for n, index in enumerate(load.indices)]
    kept = [(own, index) for own, index in zip(axes, load.indices) if id(index) not in summed]
    term = rewrite(factor, ProducerLoad, None, lambda read: tensor(*axes) if read is load else None)
    body = reducers.sum(term, axis=[*summed.values()])
    total = ComputeOp(f"{tensor.name}.total", "", None, [own for own, _ in kept], [body])
    return total.output(0)(*(index for _, index in kept))


def _in_words(factor: PrimExpr, axis: IterVar, words: IterVar, op: ComputeOp, instruction: DotProduct) -> PrimExpr:
    """Return the read of a new stage that holds `factor` for each group of values of `axis`. Zeros fill the last."""
    load = _operand(factor, axis, op)
    assert load is not None
    tensor, group = load.producer, instruction.group
    along = next(position for position, index in enumerate(load.indices) if index is axis.var)
    axes = [data_axis(f"ax{n}", words.dom.extent if n == along else size) for n, size in enumerate(tensor.shape)]
    bits = 32 // group

    def part(number: int) -> PrimExpr:
        position = axes[along].var * group + number
        element = tensor(*(position if n == along else other for n, other in enumerate(axes)))
        value = rewrite(factor, ProducerLoad, None, lambda read: element if read is load else None)
        value = cast(cast(as_data(value), f"uint{bits}"), "int32") << bits * number
        is_whole = number == 0 or is_const(axis.dom.extent % group, 0)
        return value if is_whole else if_then_else(position < axis.dom.extent, value, const(0, "int32"))

    packed = ComputeOp(f"{tensor.name}.words", "", None, axes, [reduce(or_, map(part, range(group)))]).output(0)
    return packed(*(substitute(index, {axis.var: words.var}) for index in load.indices))
