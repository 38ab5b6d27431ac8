"""Sequences and optional values. They exist only during conversion: a sequence is a Python list of tensors."""

from tvmlite._frontends.common.axes import axis_of
from tvmlite._frontends.common.building import apply, constant, numbers, rank
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import MAX_SIZES, Maybe, NodeView, Table
from tvmlite._graph.ir.build import fields_of, shape
from tvmlite._graph.ir.nodes import Expr


def _position(position: Expr, count: int) -> int:
    known = numbers(position)
    if known is None:
        raise Unsupported("at a position that only a run decides")
    return known[0] + count if known[0] < 0 else known[0]


def _existing(position: Maybe, items: list[Expr]) -> int:
    return axis_of(-1 if position is None else _position(position, 0), len(items))


def insert(node: NodeView, items: list[Expr], item: Expr, position: Maybe = None) -> list[Expr]:
    place = len(items) if position is None else axis_of(_position(position, len(items)), len(items) + 1)
    return [*items[:place], item, *items[place:]]


def erase(node: NodeView, items: list[Expr], position: Maybe = None) -> list[Expr]:
    place = _existing(position, items)
    return [*items[:place], *items[place + 1 :]]


def split_to_sequence(node: NodeView, x: Expr, split: Maybe = None) -> list[Expr]:
    axis = axis_of(node["axis"], rank(x))
    total, lengths = shape(x)[axis], [1] if split is None else node.sizes(split)
    if split is None or not rank(split):
        (each,) = lengths
        if not isinstance(total, int) or not isinstance(each, int) or total > each * MAX_SIZES:
            raise Unsupported(f"into a number of parts that only a run decides, or into more than {MAX_SIZES}")
        lengths = [min(each, total - start) for start in range(0, total, each)]
    parts = fields_of(apply("split_by_lengths", x, lengths=tuple(lengths), axis=axis)) if lengths else ()
    return [apply("squeeze", part, axis=(axis,)) if split is None and not node["keepdims"] else part for part in parts]


CONVERTERS: Table = {
    "ConcatFromSequence": lambda node, xs: apply("stack" if node["new_axis"] else "concatenate", xs, axis=node["axis"]),
    **dict.fromkeys(("Identity", "Optional", "OptionalGetElement"), lambda node, value=None: value),
    "OptionalHasElement": lambda node, value=None: constant(value is not None),
    "SequenceAt": lambda node, items, position: items[_existing(position, items)],
    "SequenceConstruct": lambda node, *items: list(items),
    "SequenceEmpty": lambda node: [],
    "SequenceErase": erase,
    "SequenceInsert": insert,
    "SequenceLength": lambda node, items: constant(len(items), "int64"),
    "SplitToSequence": split_to_sequence,
}
LIMITS = {
    **dict.fromkeys(("SequenceAt", "SequenceErase", "SequenceInsert"), "The position must be a constant."),
    "SplitToSequence": f"The number of parts must be a constant, at most {MAX_SIZES}.",
}
