"""Converters of calls, branches, loops, tuples and assertions."""

from collections.abc import Iterator, Sequence
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._frontends.building import apply
from tvmlite._frontends.mlir.syntax import Region, operations_in
from tvmlite._frontends.stablehlo.node import Node, Table
from tvmlite._frontends.stablehlo.types import is_same, items_of
from tvmlite._graph.build import dtype, shape
from tvmlite._graph.infer_types import type_of
from tvmlite._graph.known_values import known_values
from tvmlite._graph.loops import computed_before, while_loop
from tvmlite._graph.nodes import Constant, Expr, Function, If, Tuple, Var
from tvmlite._graph.types import TensorType, TupleType, is_unknown, same_structure


def _call(node: Node, *arguments: Expr) -> list[Expr]:
    callee = node.importer.function(node.text("callee"))
    return node.importer.run(callee, node.importer.assertions.guard_inputs(arguments), {})


def _require_scalar(value: Expr, element: str, subject: str) -> None:
    if type_of(value) != TensorType((), element):
        raise TVMTypeError(f"{subject} must be a scalar of {element}, got {type_of(value)}")


def _branches(node: Node, regions: Sequence[Region], given: Sequence[Expr]) -> list[Expr]:
    """Return the results of each region. Until 2021 each took an operand, where now they use outer values."""
    if given and len(given) != len(regions):
        raise TVMValueError(f"expected no operands for the branches, or one for each, got {len(given)}")
    return [Tuple(node.run(region, given[number : number + 1])) for number, region in enumerate(regions)]


def _if(node: Node, condition: Expr, *given: Expr) -> Sequence[Expr]:
    _require_scalar(condition, "bool", "the condition")
    if_true, if_false = _branches(node, node.regions(2), given)
    return items_of(If(condition, if_true, if_false))


def _case(node: Node, index: Expr, *given: Expr) -> Sequence[Expr]:
    """An index out of range takes the last branch."""
    _require_scalar(index, "int32", "the index")
    *others, result = _branches(node, node.operation.regions or node.regions(1), given)
    for number, branch in reversed(list(enumerate(others))):
        result = If(apply("equal", index, number), branch, result)
    return items_of(result)


def _leaves(values: Sequence[Expr]) -> list[Expr]:
    """Return the tensors in some tensors and tuples."""
    return [
        leaf
        for value in values
        for leaf in (_leaves(items_of(value)) if isinstance(type_of(value), TupleType) else [value])
    ]


def _nested_like(models: Sequence[Expr], leaves: Iterator[Expr]) -> list[Expr]:
    return [
        Tuple(_nested_like(items_of(model), leaves)) if isinstance(type_of(model), TupleType) else next(leaves)
        for model in models
    ]


def _while(node: Node, *operands: Expr) -> Sequence[Expr]:
    test, step = node.regions(2)
    start = _leaves(operands)
    # The sizes of each value that the loop carries, with -1 for one that changes. JAX also passes constants and
    # sizes through a loop; those are found on the first round, and then read from outside.
    carried = {n: [-1 if is_unknown(size) else size for size in type_of(x).shape] for n, x in enumerate(start)}

    def state(values: Sequence[Expr]) -> list[Expr]:
        given = dict(zip(carried, values))
        return _nested_like(operands, (given.get(n, x) for n, x in enumerate(start)))

    def condition(*values: Expr) -> Expr:
        verdicts = node.run(test, state(values))
        _require_scalar(verdicts[0] if len(verdicts) == 1 else Tuple(verdicts), "bool", "the condition's result")
        return verdicts[0]

    while True:
        params = [Var("state", TensorType(sizes, dtype(start[n]))) for n, sizes in carried.items()]
        results = node.run(step, state(params))
        if not same_structure(type_of(Tuple(results)), type_of(Tuple(operands))):
            raise TVMTypeError(f"the body must return {type_of(Tuple(operands))}, got {type_of(Tuple(results))}")
        following = _leaves(results)
        if not _revise(carried, params, following):
            break
    body = Function(params, Tuple([following[n] for n in carried]))
    loop = while_loop(condition, params, lambda *values: items_of(body(*values)))
    outer = [x for n, x in enumerate(start) if n not in carried] + _captured(node)
    computed = [x for x in dict.fromkeys(outer) if not isinstance(x, Constant | Var)]
    return state(items_of(computed_before(computed, loop(*(start[n] for n in carried)))))


def _revise(carried: dict[int, list[Any]], params: Sequence[Var], following: Sequence[Expr]) -> bool:
    """Correct the guess at what a loop carries from what its body returned, and return whether it was wrong."""
    was_wrong = False
    for (n, sizes), param in zip(list(carried.items()), params):
        if following[n] is param:
            del carried[n]
            was_wrong = True
        for axis, (old, new) in enumerate(zip(shape(param), shape(following[n]))):
            if not is_same(old, new) and not isinstance(old, int) and not isinstance(sizes[axis], int):
                sizes[axis], was_wrong = -1, True
    return was_wrong


def _captured(node: Node) -> list[Expr]:
    """Return the values from outside that the node's regions use."""
    regions = node.operation.regions
    inner = [operation for region in regions for operation in operations_in(region)]
    regions = [*regions, *(region for operation in inner for region in operation.regions)]
    own = {*(value for region in regions for value in region.arguments), *(v for step in inner for v in step.results)}
    return [node.values[value] for operation in inner for value in operation.operands if value not in own]


def _get_tuple_element(node: Node, value: Expr) -> Expr:
    items, position = items_of(value), node.integer("index")
    if not 0 <= position < len(items):
        raise TVMValueError(f"a tuple of {len(items)} has no element {position}")
    return items[position]


def _shape_assertion(node: Node, condition: Expr, *values: Expr) -> list[Expr]:
    _require_scalar(condition, "bool", "the condition")
    known = [
        known_values(value) if not shape(value) and "float" not in dtype(value) else None
        for value in (condition, *values)
    ]
    scalars = [items[0] for items in known if items is not None]
    if len(scalars) < len(known):
        raise TVMValueError("an assertion may depend on the shapes of the inputs, and on nothing else")
    node.importer.assertions.add(scalars[0], node.text("error_message"), scalars[1:])
    return []


# These say something to another compiler or to its runtime, and leave the value as it is.
_ANNOTATIONS = (
    *("copy", "tensor.cast", "tf.Identity", "sdy.sharding_constraint", "@Sharding", "@LayoutConstraint"),
    *("iree_input.cast.buffer_view_to_tensor", "iree_input.cast.tensor_to_buffer_view"),
)
CONVERTERS: Table = {
    **dict.fromkeys(_ANNOTATIONS, lambda node, x: x),
    "@shape_assertion": _shape_assertion,
    "case": _case,
    "func.call": _call,
    "get_tuple_element": _get_tuple_element,
    "if": _if,
    "optimization_barrier": lambda node, *operands: operands,
    "tuple": lambda node, *operands: Tuple(operands),
    "while": _while,
}
