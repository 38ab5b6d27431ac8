"""The one kind of loop that Loop, Scan and the recurrent layers need: it carries values, and stacks others."""

from collections.abc import Callable, Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.building import apply, constant, full, pick, rank
from tvmlite._frontends.common.carried import Carried, convert_loop
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import NodeView
from tvmlite._graph.ir.build import call, dtype, shape, size_tensor
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr, If, Var
from tvmlite._graph.ir.types import TensorType, is_unknown
from tvmlite._ops.base.registry import Size

# Both take the number of the iteration and the carried values. A step returns their next values, then those to stack.
Condition = Callable[..., Expr]
Step = Callable[..., Sequence[Expr]]

# The rows that a stack of unknown length begins with. Each time that it is full, it doubles.
_FIRST_ROOM = 4


def run_loop(
    node: NodeView,
    start: Sequence[Expr],
    condition: Condition,
    step: Step,
    outer: Sequence[Expr],
    count_trips: Callable[[], Size | None],
) -> tuple[list[Expr], list[Expr]]:
    """Return the last carried values, and the others stacked along a new first axis.

    `outer` lists what the loop reads from outside, which is then computed once and not on each trip. `count_trips` is
    asked once the body is converted, and gives None if only the loop itself can tell.
    """

    def trip(values: list[Expr]) -> tuple[Expr, list[Expr]]:
        results = step(*values)
        _require_like(start, results)
        return condition(*values), [apply("add", values[0], 1), *results]

    counted = [constant(0, "int64"), *start]
    loop = convert_loop((tuple(node.outputs), tuple(map(rank, start))), counted, trip)
    trips = count_trips() if loop.others else None
    last = loop.run(outer, [_stack(row, loop.values[0].before, trips) for row in loop.others])
    stacks = last[len(counted) :]
    length = node.sizes(last[0])[0] if trips is None and stacks else trips
    return last[1 : len(counted)], [_cut(stack, length, is_full=trips is not None) for stack in stacks]


def _cut(stack: Expr, length: Size | None, is_full: bool) -> Expr:
    """Return the rows of `stack` that trips have filled, with `length` in its type."""
    if not is_full:
        return call("loop.first_rows", stack, count=length)
    return call("check_shape", stack, shape=[length, *[None] * (rank(stack) - 1)], subject="a stacked output")


def _require_like(start: Sequence[Expr], results: Sequence[Expr]) -> None:
    if len(results) < len(start):
        raise TVMValueError(f"the body must give {len(start)} carried values, got {len(results)}")
    for before, after in zip(start, results):
        if rank(before) != rank(after):
            raise Unsupported("that changes the rank of a carried value")
        if dtype(before) != dtype(after):
            raise TVMValueError(f"a carried value must keep its type, got {dtype(before)} and then {dtype(after)}")


def _stack(row: Expr, position: Expr, trips: Size | None) -> Carried:
    """Return the tensor that takes `row` at `position` on each trip. Without `trips` it ends with rows to spare."""
    sizes = type_of(row).shape
    # Of a size that only a trip decides, no trips give 0.
    first_sizes = [0 if is_unknown(size) else size for size in sizes]
    if trips is not None and not any(map(is_unknown, sizes)):
        rows = Var("rows", TensorType([trips, *sizes], dtype(row)))
        room: Expr = rows
        start = full([trips, *sizes], 0, dtype(row))
    else:
        rows = Var("rows", TensorType([-1, *sizes], dtype(row)))
        start, held = full([0, *first_sizes], 0, dtype(row)), shape(rows)[0]
        larger = call("loop.make_room", rows, row, count=2 * held + _FIRST_ROOM if trips is None else trips)
        room = If(position < size_tensor([held], shape=()), rows, larger)
    return Carried(start, rows, call("loop.set_row", room, row, position))


def scan_rows(
    node: NodeView, start: Sequence[Expr], sequences: Sequence[Expr], step: Step, outer: Sequence[Expr]
) -> tuple[list[Expr], list[Expr]]:
    """Run `step(*carried, *rows)` on each row of `sequences`, and return what `run_loop` does."""
    count = call("loop.count_rows", sequences)
    return run_loop(
        node,
        start,
        lambda trip, *carried: trip < count,
        lambda trip, *carried: step(*carried, *(pick(sequence, trip) for sequence in sequences)),
        [count, *sequences, *outer],
        lambda: shape(sequences[0])[0],
    )
