"""Turning the gathers of an unrolled loop into plain loads and shuffles, when together they read a square tile."""

from tvmlite._core.analyzer import Analyzer
from tvmlite._core.expr import Broadcast, BufferLoad, PrimExpr, Ramp, Shuffle, Var
from tvmlite._core.intrinsics import is_call
from tvmlite._core.node import is_pure
from tvmlite._core.operators import is_const
from tvmlite._core.stmt import BufferStore, For
from tvmlite._core.walk import collect, substitute, uses
from tvmlite._lower.loops import constant

Definitions = list[tuple[Var, PrimExpr]]


def transposed_loads(loop: For, count: int, definitions: Definitions) -> list[tuple[BufferLoad, list[Var]]]:
    """Return each load of `loop` that reads the columns of a tile, with a variable for its value in each iteration.

    The variables are added to `definitions`, which must come before the loop.
    """
    store = loop.body
    if not isinstance(store, BufferStore) or store.value._type.lanes != count or count < 4 or count & (count - 1):
        return []
    certain = collect(store.value, BufferLoad, lambda node: is_call(node, "tir.if_then_else"))
    return [
        (load, _columns(load, loop, count, definitions))
        for load in certain
        if load.buffer.data is not store.buffer.data and _reads_columns(load, loop.loop_var)
    ]


def _reads_columns(load: BufferLoad, variable: Var) -> bool:
    index, mask = load.indices[0], load.predicate
    if not isinstance(index, Ramp) or not is_pure(index) or constant(index.stride) in (-1, 0, 1):
        return False
    if uses(index.stride, variable) or (mask is not None and (uses(mask, variable) or not is_pure(mask))):
        return False
    analyzer = Analyzer()
    line = analyzer._linear(analyzer.simplify(index.base), variable)
    return line is not None and is_const(line[0], 1)


def _columns(load: BufferLoad, loop: For, count: int, definitions: Definitions) -> list[Var]:
    def define(value: PrimExpr) -> Var:
        definitions.append((Var(load.buffer.name, value._type), value))
        return definitions[-1][0]

    index, mask = load.indices[0], load.predicate
    corner = substitute(index.base, {loop.loop_var: loop.min})
    rows = []
    for row in range(count):
        is_on = None if mask is None else Broadcast(Shuffle([mask], [row]), count)
        rows.append(define(BufferLoad(load.buffer, [Ramp(corner + index.stride * row, 1, count)], is_on)))
    # Swap the off-diagonal blocks of each size in turn.
    size = count // 2
    while size:
        upper = [lane + count - size if lane & size else lane for lane in range(count)]
        lower = [lane + count if lane & size else lane + size for lane in range(count)]
        for row in (row for row in range(count) if not row & size):
            pair = rows[row], rows[row + size]
            rows[row], rows[row + size] = define(Shuffle(pair, upper)), define(Shuffle(pair, lower))
        size //= 2
    return rows
