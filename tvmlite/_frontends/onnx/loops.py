"""The one kind of loop that Loop, Scan and the recurrent layers need: it carries values, and stacks others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.building import apply, constant, fields, flat, full, pick, reshape
from tvmlite._frontends.onnx.node import Node
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._graph.build import dtype, shape, size_tensor
from tvmlite._graph.infer_types import type_of
from tvmlite._graph.loops import computed_before, while_loop
from tvmlite._graph.nodes import Expr, Function, If, Tuple, Var
from tvmlite._graph.types import TensorType, is_unknown
from tvmlite._ops.registry import Size

# Both take the number of the iteration and the carried values. A step returns their next values, then those to stack.
Condition = Callable[..., Expr]
Step = Callable[..., Sequence[Expr]]


class _Stack(NamedTuple):
    """The tensors that trips have given so far, as flat vectors, and the shape of the last one.

    Joining copies, so new ones gather in `recent` until their number is the square root of those in `settled`.
    """

    settled: Expr
    recent: Expr
    last_shape: Expr

    @staticmethod
    def empty(kind: TensorType) -> "_Stack":
        nothing = full([0], 0, kind.dtype)
        return _Stack(nothing, nothing, size_tensor([0 if is_unknown(size) else size for size in kind.shape]))

    def types(self) -> list[TensorType]:
        return [*[TensorType([-1], dtype(self.recent))] * 2, type_of(self.last_shape)]

    def pushed(self, item: Expr) -> "_Stack":
        recent = _joined(self.recent, flat(item))
        old, new, one = (size_tensor(shape(vector), shape=()) for vector in (self.settled, recent, flat(item)))
        merged = Tuple([_joined(self.settled, recent), full([0], 0, dtype(item))])
        settled, recent = fields(If(new * new > old * one, merged, Tuple([self.settled, recent])))
        return _Stack(settled, recent, size_tensor(shape(item)))

    def stacked(self, node: Node, kind: TensorType, count: Size) -> Expr:
        sizes = list(kind.sizes)
        if any(map(is_unknown, kind.shape)):
            sizes = [seen if is_unknown(size) else size for size, seen in zip(kind.shape, node.sizes(self.last_shape))]
        return reshape(_joined(self.settled, self.recent), (count, *sizes))


def _joined(a: Expr, b: Expr) -> Expr:
    return apply("concatenate", [a, b], axis=0)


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
    (body, elements), count = _body(counted, step), len(counted)

    def stacks_in(state: Sequence[Expr]) -> list[_Stack]:
        width = len(_Stack._fields)
        return [_Stack(*state[first : first + width]) for first in range(count, len(state), width)]

    def advance(*state: Expr) -> list[Expr]:
        results = fields(body(*state[:count]))
        stacks = map(_Stack.pushed, stacks_in(state), results[len(start) :])
        return [apply("add", state[0], 1), *results[: len(start)], *(part for stack in stacks for part in stack)]

    empties = list(map(_Stack.empty, elements))
    kinds = [param.type_annotation for param in body.params] + [kind for stack in empties for kind in stack.types()]
    loop = while_loop(lambda *state: condition(*state[:count]), [Var("state", kind) for kind in kinds], advance)
    last = fields(computed_before(outer, loop(*counted, *(part for stack in empties for part in stack))))
    length = node.sizes(last[0])[0] if trips is None else trips
    return list(last[1:count]), [stack.stacked(node, kind, length) for stack, kind in zip(stacks_in(last), elements)]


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
