"""At the edge of a tensor of constant size, a vector's mask and its lanes' distances are known, and need no gather."""

from itertools import pairwise

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir.expr import Add, Broadcast, BufferLoad, Call, Cast, IntImm, PrimExpr, Ramp, Shuffle, Var
from tvmlite._core.ir.node import NodeMap, children_of
from tvmlite._core.ir.operators import as_index, cast, const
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
        return type(node)(*operands) if node.type.lanes > 1 else node

    values: NodeMap[PrimExpr] = NodeMap()
    for node in post_order(vector):
        values[node] = scalar(node)
    return values[vector]


def _start_and_offsets(index: PrimExpr) -> tuple[PrimExpr, list[int] | None]:
    count = index.type.lanes
    if isinstance(index, Ramp) and isinstance(index.stride, IntImm):
        return index.base, [lane * index.stride.value for lane in range(count)]
    if isinstance(index, Add):
        for uniform, rest in (index.a, index.b), (index.b, index.a):
            if isinstance(uniform, Broadcast):
                return uniform.value, _known(rest, count)
    return as_index(0), _known(index, count)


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


def _store(store: BufferStore, start: PrimExpr, offsets: dict[int, int]) -> BufferStore | None:
    first = min(offsets.values())
    if list(offsets.values()) != list(range(first, first + len(offsets))):
        return None
    return BufferStore(store.buffer, Shuffle([store.value], list(offsets)), _stretch(start + first, len(offsets)))
