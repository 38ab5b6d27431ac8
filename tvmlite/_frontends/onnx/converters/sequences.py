"""Sequences and optional values. Where lengths and positions are known, they exist only during conversion."""

from dataclasses import replace
from typing import Any

from tvmlite._core.arith.indices import product
from tvmlite._frontends.common.axes import axis_of, flat, move_axis, pick, positions, reshape, scalar, section
from tvmlite._frontends.common.building import apply, cast, constant, full, numbers, rank, size, where
from tvmlite._frontends.onnx.converters.control_flow import scan_rows
from tvmlite._frontends.onnx.values import SEQUENCE, Items, Packed, Value, appended, packed, tensors_of
from tvmlite._frontends.onnx.view import MAX_SIZES, Maybe, NodeView, Table
from tvmlite._graph.ir.build import call, fields_of, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size


def _known(position: Maybe, default: int) -> int | None:
    return default if position is None else (numbers(position) or [None])[0]


def _checked(position: Maybe, items: Packed, may_be_end: bool = False) -> Expr:
    """Return a position, by default the last, counted from the start."""
    given = constant(-1) if position is None else cast(scalar(position), "int64")
    return call("sequence.position", given, items.length, may_be_end=may_be_end)


def _located(node: NodeView, items: Packed, position: Expr) -> tuple[Expr, list[Size]]:
    """Return where the elements of one tensor start, and its shape."""
    row = pick(items.table, _checked(position, items))
    return pick(row, 0), [node.sizes(pick(row, 1 + axis))[0] if n is None else n for axis, n in enumerate(items.sizes)]


def _length(items: Items) -> Expr:
    return items.length if isinstance(items, Packed) else constant(len(items), "int64")


def item_at(node: NodeView, items: Items, position: Expr) -> Expr:
    if isinstance(items, list) and (known := _known(position, -1)) is not None:
        return items[axis_of(known, len(items), "the position")]
    whole = packed(items)
    start, sizes = _located(node, whole, position)
    elements = call("hlo.dynamic_slice", whole.data, [start], sizes=[size(product(sizes))], strides=[1])
    return reshape(elements, sizes)


def insert(node: NodeView, items: Items, item: Expr, position: Maybe = None) -> Items:
    if isinstance(items, list) and (known := _known(position, len(items))) is not None:
        place = known if known == len(items) else axis_of(known, len(items), "the position")
        return [*items[:place], item, *items[place:]]
    before = packed(items, [item])
    longer = appended(before, item)
    if position is None:
        return longer
    new, rows = _checked(position, before, may_be_end=True), positions(shape(longer.table)[0])
    order = where(apply("equal", rows, new), before.length, rows - cast(rows > new, "int64"))
    return replace(longer, table=pick(longer.table, order))


def erase(node: NodeView, items: Items, position: Maybe = None) -> Items:
    if isinstance(items, list) and (known := _known(position, -1)) is not None:
        place = axis_of(known, len(items), "the position")
        return [*items[:place], *items[place + 1 :]]
    whole = packed(items)
    gone, rows = _checked(position, whole), positions(shape(whole.table)[0])
    if _known(position, -1) == -1:
        return replace(whole, length=gone)
    table = apply("take", whole.table, rows + cast(rows >= gone, "int64"), axis=0, mode="clip")
    return replace(whole, table=table, length=_checked(None, whole))


def concatenate(node: NodeView, items: Items) -> Expr:
    if isinstance(items, list):
        return apply("stack" if node["new_axis"] else "concatenate", items, axis=node["axis"])
    whole = packed(items)
    (count,), (_, sizes) = node.sizes(whole.length), _located(node, whole, constant(0))
    table: Expr = call("loop.first_rows", whole.table, count=count)
    axis = axis_of(node["axis"], len(sizes) + bool(node["new_axis"]))
    if node["new_axis"]:
        before, after = section(table, 1, 0, 1 + axis), section(table, 1, 1 + axis, 1 + len(sizes))
        table = apply("concatenate", [before, full((count, 1), 1, "int64"), after], axis=1)
        sizes.insert(axis, count)
    else:
        (sizes[axis],) = node.sizes(apply("sum", pick(table, 1 + axis, axis=1)))
    return call("sequence.concatenate", whole.data, table, shape=sizes, axis=axis)


def split_to_sequence(node: NodeView, x: Expr, split: Maybe = None) -> Value:
    axis = axis_of(node["axis"], rank(x))
    total = shape(x)[axis]
    if split is not None and not rank(split) and numbers(split) == [1]:
        # The standard ignores keepdims here. ONNX Runtime does not, and torch's unbind relies on that.
        split = None
    if split is not None and rank(split):
        if not isinstance(count := shape(flat(split))[0], int) or count > MAX_SIZES:
            return _split_by_loop(node, x, axis, cast(split, "int64"))
        lengths = node.sizes(split)
    else:
        (each,) = [1] if split is None else node.sizes(split)
        if split is None and not (isinstance(total, int) and total <= MAX_SIZES):
            rows = move_axis(x if not node["keepdims"] else apply("expand_dims", x, axis=axis + 1), axis, 0)
            return scan_rows(node, [[]], [rows], lambda items, row: [insert(node, items, row)], [])[0][0]
        if not isinstance(total, int) or not isinstance(each, int) or total > each * MAX_SIZES:
            step, end = size_tensor([each], shape=()), size_tensor([total], shape=())
            starts = apply("dyn.arange", constant(0), end, step, dtype="int64")
            return _split_by_loop(node, x, axis, apply("minimum", end - starts, step))
        lengths = [min(each, total - start) for start in range(0, total, each)]
    parts = fields_of(apply("split_by_lengths", x, lengths=tuple(lengths), axis=axis)) if lengths else ()
    return [apply("squeeze", part, axis=(axis,)) if split is None and not node["keepdims"] else part for part in parts]


def _split_by_loop(node: NodeView, x: Expr, axis: int, lengths: Expr) -> Value:
    sizes = list(shape(x))
    (sizes[axis],) = node.sizes(apply("sum", lengths))
    whole = call("check_shape", x, shape=sizes, subject="a tensor that is split by these lengths")

    def step(items: Items, start: Expr, length: Expr) -> list[Value]:
        (sizes[axis],) = node.sizes(length)
        starts = [start if other == axis else constant(0) for other in range(rank(x))]
        return [insert(node, items, call("hlo.dynamic_slice", whole, starts, sizes=sizes, strides=[1] * rank(x)))]

    return scan_rows(node, [[]], [apply("cumsum", lengths, exclusive=True), lengths], step, [whole])[0][0]


def sequence_map(node: NodeView, items: Items, *others: Items | Expr) -> tuple[Value, ...]:
    def step(position: Expr, *results: Items) -> list[Value]:
        inputs = [item_at(node, x, position) if isinstance(x, SEQUENCE) else x for x in (items, *others)]
        return [insert(node, *pair) for pair in zip(results, node["body"].convert(*inputs), strict=True)]

    results: list[Any] = [[] for _ in node.outputs]
    sequences = [x for x in (items, *others) if isinstance(x, SEQUENCE)]
    if isinstance(items, list) and all(isinstance(x, list) and len(x) == len(items) for x in sequences):
        for position in range(len(items)):
            results = step(constant(position), *results)
        return tuple(results)
    counters = [positions(node.sizes(_length(x))[0]) for x in sequences]
    outer = [*node["body"].captured, *tensors_of([items, *others])]
    return tuple(
        scan_rows(node, results, counters, lambda *values: step(values[-1], *values[: len(results)]), outer)[0]
    )


CONVERTERS: Table = {
    "ConcatFromSequence": concatenate,
    **dict.fromkeys(("Identity", "Optional", "OptionalGetElement"), lambda node, value=None: value),
    "OptionalHasElement": lambda node, value=None: constant(value is not None),
    "SequenceAt": item_at,
    "SequenceConstruct": lambda node, *items: list(items),
    "SequenceEmpty": lambda node: [],
    "SequenceErase": erase,
    "SequenceInsert": insert,
    "SequenceLength": lambda node, items: _length(items),
    "SequenceMap": sequence_map,
    "SplitToSequence": split_to_sequence,
}
