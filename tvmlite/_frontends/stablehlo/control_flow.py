"""Converters of calls, branches, loops, tuples and assertions."""

from collections.abc import Iterator, Sequence

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.common.building import apply, as_result
from tvmlite._frontends.common.carried import convert_loop
from tvmlite._frontends.mlir.syntax import Region, outer_values
from tvmlite._frontends.stablehlo.types import items_of, require_scalar
from tvmlite._frontends.stablehlo.view import OpView, Table
from tvmlite._graph.ir.build import dtype, fields_of, shape
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Expr, If, Tuple
from tvmlite._graph.ir.types import TupleType, same_structure


def _call(op: OpView, *arguments: Expr) -> list[Expr]:
    callee = op.importer.function(op.text("callee"))
    return op.importer.run(callee, op.importer.assertions.guard_inputs(arguments), {})


def _branches(op: OpView, regions: Sequence[Region], given: Sequence[Expr]) -> list[Expr]:
    """Return the results of each region. Until 2021 each took an operand, where now they use outer values."""
    if given and len(given) != len(regions):
        raise TVMValueError(f"expected no operands for the branches, or one for each, got {len(given)}")
    return [Tuple(op.run(region, given[number : number + 1])) for number, region in enumerate(regions)]


def _if(op: OpView, condition: Expr, *given: Expr) -> Sequence[Expr]:
    require_scalar(condition, "bool", "the condition")
    if_true, if_false = _branches(op, op.regions(2), given)
    return items_of(If(condition, if_true, if_false))


def _case(op: OpView, index: Expr, *given: Expr) -> Sequence[Expr]:
    """An index out of range takes the last branch."""
    require_scalar(index, "int32", "the index")
    *others, result = _branches(op, op.operation.regions or op.regions(1), given)
    for number, branch in reversed(list(enumerate(others))):
        result = If(apply("equal", index, number), branch, result)
    return items_of(result)


def _leaves(value: Expr) -> list[Expr]:
    """Return the tensors in a tensor or a tuple."""
    is_tuple = isinstance(type_of(value), TupleType)
    return [leaf for field in fields_of(value) for leaf in _leaves(field)] if is_tuple else [value]


def _nested_like(model: Expr, leaves: Iterator[Expr]) -> Expr:
    is_tuple = isinstance(type_of(model), TupleType)
    return Tuple([_nested_like(field, leaves) for field in fields_of(model)]) if is_tuple else next(leaves)


def _while(op: OpView, *operands: Expr) -> Sequence[Expr]:
    test, step = op.regions(2)
    start = Tuple(operands)

    def trip(values: list[Expr]) -> tuple[Expr, list[Expr]]:
        state = fields_of(_nested_like(start, iter(values)))
        following, verdict = Tuple(op.run(step, state)), as_result(op.run(test, state))
        if not same_structure(type_of(following), type_of(start)):
            raise TVMTypeError(f"the body must return {type_of(start)}, got {type_of(following)}")
        require_scalar(verdict, "bool", "the condition's result")
        return verdict, _leaves(following)

    loop = convert_loop(step, _leaves(start), trip)
    outer = [op.values[value] for value in outer_values([*test.blocks, *step.blocks])]
    return fields_of(_nested_like(start, iter(loop.run(outer))))


def _get_tuple_element(op: OpView, value: Expr) -> Expr:
    items, position = items_of(value), op.integer("index")
    if not 0 <= position < len(items):
        raise TVMValueError(f"a tuple of {len(items)} has no element {position}")
    return items[position]


def _shape_assertion(op: OpView, condition: Expr, *values: Expr) -> list[Expr]:
    require_scalar(condition, "bool", "the condition")
    known = [None if shape(x) or "float" in dtype(x) else known_values(x) for x in (condition, *values)]
    scalars = [items[0] for items in known if items is not None]
    if len(scalars) < len(known):
        raise TVMValueError("an assertion may depend on the shapes of the inputs, and on nothing else")
    op.importer.assertions.add(scalars[0], op.text("error_message"), scalars[1:])
    return []


# These say something to another compiler or to its runtime, and leave the value as it is.
_ANNOTATIONS = ("copy", "tensor.cast", "tf.Identity", "sdy.sharding_constraint", "@Sharding", "@LayoutConstraint")
# IREE's casts from a buffer view and to one. Further operands repeat the tensor's dynamic sizes.
IMPORTS = ("hal.tensor.cast", "hal.tensor.import", "iree_input.cast.buffer_view_to_tensor", "iree_input.tensor.import")
_EXPORTS = ("hal.tensor.export", "iree_input.cast.tensor_to_buffer_view", "iree_input.tensor.export")
CONVERTERS: Table = {
    **dict.fromkeys(_ANNOTATIONS, lambda op, x: x),
    **dict.fromkeys((*IMPORTS, *_EXPORTS), lambda op, x, *sizes: x),
    "@shape_assertion": _shape_assertion,
    "case": _case,
    "func.call": _call,
    "get_tuple_element": _get_tuple_element,
    "if": _if,
    "optimization_barrier": lambda op, *operands: operands,
    "tuple": lambda op, *operands: Tuple(operands),
    "while": _while,
}
