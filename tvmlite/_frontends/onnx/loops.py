"""The one kind of loop that Loop, Scan and the recurrent layers need: it carries values, and stacks others."""

from collections.abc import Callable, Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.onnx.building import apply, constant, fields, flat, full, pick, reshape
from tvmlite._frontends.onnx.node import Node
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._graph.build import dtype, shape, size_tensor
from tvmlite._graph.infer_types import type_of
from tvmlite._graph.loops import computed_before, while_loop
from tvmlite._graph.nodes import Expr, Function, Tuple, Var
from tvmlite._graph.types import TensorType, is_unknown
from tvmlite._ops.registry import Size

# Both take the number of the iteration and the carried values. A step returns their next values, then those to stack.
Condition = Callable[..., Expr]
Step = Callable[..., Sequence[Expr]]


def run_loop(
    node: Node,
    start: Sequence[Expr],
    condition: Condition,
    step: Step,
    outer: Sequence[Expr],
    trips: Size | None = None,
) -> tuple[list[Expr], list[Expr]]:
    """Return the last carried values, and the others stacked along a new first axis, whose length may be `trips`.

    `outer` lists what the loop reads from outside, which is then computed once and not on each trip.
    """
    counted = [constant(0, "int64"), *start]
    body, elements = _body(counted, step)
    count = len(counted)
    # A stack grows as a flat vector, beside the shape of its elements: neither needs that shape before the first trip.
    empty_stacks = [full([0], 0, element.dtype) for element in elements]
    first_shapes = [size_tensor([0 if is_unknown(n) else n for n in element.shape]) for element in elements]
    kinds = [param.type_annotation for param in body.params]
    kinds += [TensorType([-1], element.dtype) for element in elements] + list(map(type_of, first_shapes))

    def advance(*state: Expr) -> list[Expr]:
        results = fields(body(*state[:count]))
        following, new = results[: count - 1], results[count - 1 :]
        stacks = [apply("concatenate", [stack, flat(item)], axis=0) for stack, item in zip(state[count:], new)]
        return [apply("add", state[0], 1), *following, *stacks, *(size_tensor(shape(item)) for item in new)]

    loop = while_loop(lambda *state: condition(*state[:count]), [Var("state", kind) for kind in kinds], advance)
    last = fields(computed_before(outer, loop(*counted, *empty_stacks, *first_shapes)))
    length = node.sizes(last[0])[0] if trips is None else trips
    stacked = []
    for element, stack, last_shape in zip(elements, last[count:], last[count + len(elements) :]):
        sizes = list(element.sizes)
        if any(map(is_unknown, element.shape)):
            sizes = [seen if is_unknown(n) else n for n, seen in zip(element.shape, node.sizes(last_shape))]
        stacked.append(reshape(stack, (length, *sizes)))
    return list(last[1:count]), stacked


def _body(counted: Sequence[Expr], step: Step) -> tuple[Function, list[TensorType]]:
    """Return `step` as a function, and the types that it stacks. A size stays known unless a step changes it."""
    assumed = [[-1 if is_unknown(size) else size for size in type_of(value).shape] for value in counted]
    while True:
        params = [Var("state", TensorType(sizes, dtype(value))) for sizes, value in zip(assumed, counted)]
        results = list(step(*params))
        if len(results) < len(params) - 1:
            raise TVMValueError(f"the body must give {len(params) - 1} carried values, got {len(results)}")
        changed = False
        for sizes, before, after in zip(assumed[1:], params[1:], results):
            if len(sizes) != len(shape(after)):
                raise Unsupported("that changes the rank of a carried value")
            for axis, (old, new) in enumerate(zip(type_of(before).shape, type_of(after).shape)):
                if old is not new and not isinstance(sizes[axis], int):
                    sizes[axis], changed = -1, True
        if not changed:
            return Function(params, Tuple(results)), [type_of(result) for result in results[len(params) - 1 :]]


def scan_rows(
    node: Node, start: Sequence[Expr], sequences: Sequence[Expr], step: Step, outer: Sequence[Expr]
) -> tuple[list[Expr], list[Expr]]:
    """Run `step(*carried, *rows)` on each row of `sequences`, and return what `run_loop` does."""
    trips = shape(sequences[0])[0]
    return run_loop(
        node,
        start,
        lambda trip, *carried: trip < size_tensor([trips], shape=()),
        lambda trip, *carried: step(*carried, *(pick(sequence, trip) for sequence in sequences)),
        [*sequences, *outer],
        trips,
    )
