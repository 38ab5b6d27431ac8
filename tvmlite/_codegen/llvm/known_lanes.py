"""At the edge of a tensor, a vector needs no gather if its lanes' distances are known, or it is only clamped."""

from itertools import pairwise

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.dtype import BOOL
from tvmlite._core.ir.expr import (
    Add,
    Broadcast,
    BufferLoad,
    Call,
    Cast,
    IntImm,
    Max,
    Min,
    PrimExpr,
    Ramp,
    Select,
    Shuffle,
    Sub,
    Var,
)
from tvmlite._core.ir.intrinsics import if_then_else
from tvmlite._core.ir.node import NodeMap, children_of, is_pure
from tvmlite._core.ir.operators import as_index, cast, const, is_const, maximum, minimum
from tvmlite._core.ir.stmt import BufferStore
from tvmlite._core.ir.walk import contains, post_order, rewrite
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._targets.target import Target

# A load is put together from at most so many stretches of memory.
_MOST_RUNS = 2


def use_known_lanes(kernel: LoweredKernel, target: Target) -> LoweredKernel:
    """Make plain accesses of those whose lanes are known. Masked stores are slow on some CPUs, and absent on others.

    B[i : i + 8] = v, in the lanes (0, ..., 7) < 3          B[i : i + 3] = v[0, 1, 2]
    A[i + max((-1, 0, ..., 6), 0)]                          A[i : i + 7][0, 0, 1, ..., 6]
    """
    machine = target.machine

    def plainer(access: BufferLoad | BufferStore) -> PrimExpr | BufferStore | None:
        index, mask = access.indices[0], access.predicate
        is_load, is_regular = isinstance(access, BufferLoad), isinstance(index, Ramp)
        if index.type.lanes == 1 or (is_regular and mask is None):
            return None
        # With masks for bytes, all masks are quick.
        if is_regular and machine.masks(access.buffer.dtype if is_load else "uint8"):
            return None
        # This comes first, since LLVM never finishes the maximum of 64 bytes that are shuffled to repeat a lane.
        if isinstance(access, BufferLoad) and machine.masks("uint8") and (clamped := _clamped_load(access)) is not None:
            return clamped
        is_on = [1] * index.type.lanes if mask is None else _known(mask, index.type.lanes)
        start, offsets = _start_and_offsets(index)
        if is_on is None or offsets is None or not any(is_on):
            return None
        lanes = {lane: offset for lane, offset in enumerate(offsets) if is_on[lane]}
        return _load(access, start, lanes) if isinstance(access, BufferLoad) else _store(access, start, lanes)

    return kernel._replace(body=rewrite(kernel.body, (BufferLoad, BufferStore), plainer))


def _known(vector: PrimExpr, count: int) -> list[int] | None:
    """Return the lanes of a vector of constants."""
    if contains(vector, (Var, Shuffle, Call, BufferLoad)):
        return None
    analyzer, values = Analyzer(), []
    for lane in range(count):
        value = analyzer.simplify(_lane(vector, lane))
        if not isinstance(value, IntImm):
            return None
        values.append(int(value.value))
    return values


def _lane(vector: PrimExpr, lane: int) -> PrimExpr:
    """Return one lane of a vector of indices or conditions, as an expression of scalars."""

    def scalar(node: PrimExpr) -> PrimExpr:
        operands = [values[child] for child in children_of(node)]
        if isinstance(node, Ramp):
            return operands[0] + operands[1] * lane
        if isinstance(node, Cast):
            return cast(operands[0], node.type.element)
        if isinstance(node, Broadcast):
            return operands[0]
        if isinstance(node, Min | Max):
            # Unlike the classes, these take indices of two widths.
            return minimum(*operands) if isinstance(node, Min) else maximum(*operands)
        return type(node)(*operands) if node.type.lanes > 1 else node

    values: NodeMap[PrimExpr] = NodeMap()
    for node in post_order(vector):
        values[node] = scalar(node)
    return values[vector]


def _start_and_offsets(index: PrimExpr) -> tuple[PrimExpr, list[int] | None]:
    count = index.type.lanes
    if isinstance(index, Ramp) and isinstance(index.stride, IntImm):
        return index.base, [lane * index.stride.value for lane in range(count)]
    start, rest = _without_uniform(index)
    return start, _known(rest, count)


def _without_uniform(index: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
    """Return the sum of the terms of an index that all lanes share, and the rest."""
    start = as_index(0)
    while isinstance(index, Add | Sub) and index.type.is_index:
        if isinstance(index.b, Broadcast):
            start, index = start + index.b.value if isinstance(index, Add) else start - index.b.value, index.a
        elif isinstance(index, Add) and isinstance(index.a, Broadcast):
            start, index = start + index.a.value, index.b
        else:
            break
    return start, index


def _stretch(first: PrimExpr, count: int) -> list[PrimExpr]:
    return [Ramp(first, 1, count) if count > 1 else first]


def _load(load: BufferLoad, start: PrimExpr, offsets: dict[int, int]) -> PrimExpr | None:
    wanted = sorted(set(offsets.values()))
    cuts = [0, *(n for n, (a, b) in enumerate(pairwise(wanted), 1) if b > a + 1), len(wanted)]
    if len(cuts) > _MOST_RUNS + 1:
        return None
    runs = [BufferLoad(load.buffer, _stretch(start + wanted[a], b - a)) for a, b in pairwise(cuts)]
    places = [wanted.index(offsets[lane]) if lane in offsets else len(wanted) for lane in range(load.type.lanes)]
    return Shuffle([*runs, const(0, load.type.element)], places)


def _clamped_load(load: BufferLoad) -> PrimExpr | None:
    """Return a load along a clamped row as a masked one, whose lanes beyond an edge repeat the element there."""
    start, clamped = _without_uniform(load.indices[0])
    line, count, mask = clamped, load.type.lanes, load.predicate
    while isinstance(line, Min | Max) and isinstance(line.a, Broadcast) != isinstance(line.b, Broadcast):
        line = line.a if isinstance(line.b, Broadcast) else line.b
    if line is clamped or not isinstance(line, Ramp) or not is_const(line.stride, 1):
        return None
    if not line.type.is_index or not is_pure(clamped):
        return None
    ends = _lane(clamped, 0), _lane(clamped, count - 1)
    beyond = [line < Broadcast(ends[0], count), line > Broadcast(ends[1], count)]
    is_inside = ~(beyond[0] | beyond[1]) if mask is None else mask & ~(beyond[0] | beyond[1])
    value: PrimExpr = BufferLoad(load.buffer, _stretch(start + line.base, count), is_inside)
    for end, is_beyond in zip(ends, beyond):
        edge: PrimExpr = BufferLoad(load.buffer, [start + end])
        if mask is not None:
            is_read = Call(BOOL, "tir.vector_reduce_or", [mask & is_beyond])
            edge = if_then_else(is_read, edge, const(0, edge.type))
        value = Select(is_beyond, Broadcast(edge, count), value)
    return value


def _store(store: BufferStore, start: PrimExpr, offsets: dict[int, int]) -> BufferStore | None:
    first = min(offsets.values())
    if list(offsets.values()) != list(range(first, first + len(offsets))):
        return None
    return BufferStore(store.buffer, Shuffle([store.value], list(offsets)), _stretch(start + first, len(offsets)))
