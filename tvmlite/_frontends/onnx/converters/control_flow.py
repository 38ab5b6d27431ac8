"""If, Loop and Scan, and the one kind of loop that they and the recurrent layers need."""

from collections.abc import Callable, Sequence
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import move_axis, pick, reverse, scalar
from tvmlite._frontends.common.building import apply, cast, constant, full, numbers, rank
from tvmlite._frontends.common.carried import Carried, convert_loop
from tvmlite._frontends.onnx.converters.random import on_trip
from tvmlite._frontends.onnx.forks import Fork, forked, joined
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.values import Value, form_of, in_one_form, tensors_of, with_tensors
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table
from tvmlite._graph.ir.build import call, dtype, shape, size_tensor
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr, If, Var
from tvmlite._graph.ir.types import TensorType, is_unknown
from tvmlite._ops.base.registry import Size

# The body of a loop. It returns the next carried values, and then those to stack.
Step = Callable[..., Sequence[Any]]

# The rows that a stack of unknown length begins with. Each time that it is full, it doubles.
_FIRST_ROOM = 4


class _Outgrown(Exception):
    """A trip has given sequences that the loop cannot carry in their form. Its argument is a start that can."""


def _run_loop(
    node: NodeView,
    start: Sequence[Value],
    condition: Callable[..., Expr],
    step: Step,
    outer: Sequence[Expr],
    count_trips: Callable[[], Size | None],
) -> tuple[list[Any], list[Expr]]:
    """Do what `_run_on_tensors` does, with sequences among the carried values."""

    def on_tensors(trip: Expr, *tensors: Expr) -> list[Expr]:
        results = step(trip, *with_tensors(start, iter(tensors)))
        if len(results) < len(start):
            raise TVMValueError(f"the body must give {len(start)} carried values, got {len(results)}")
        if not all(isinstance(row, Expr) for row in results[len(start) :]):
            raise TVMValueError("the outputs that a loop stacks must be tensors")
        pairs = list(map(in_one_form, start, results))
        if any(form_of(old) != form_of(new) for old, (new, _) in zip(start, pairs)):
            raise _Outgrown([new for new, _ in pairs])
        return [*tensors_of(result for _, result in pairs), *results[len(start) :]]

    while True:
        try:
            last, stacked = _run_on_tensors(node, tensors_of(start), condition, on_tensors, outer, count_trips)
            return with_tensors(start, iter(last)), stacked
        except _Outgrown as outgrown:
            (start,) = outgrown.args


def _run_on_tensors(
    node: NodeView,
    start: Sequence[Expr],
    condition: Callable[..., Expr],
    step: Step,
    outer: Sequence[Expr],
    count_trips: Callable[[], Size | None],
) -> tuple[list[Expr], list[Expr]]:
    """Return the last carried values, and the others stacked along a new first axis.

    `condition` and `step` take the number of the trip and the carried values. `outer` lists what the loop reads from
    outside, which is then computed once and not on each trip. `count_trips` is asked once the body is converted, and
    gives None if only the loop itself can tell.
    """

    def trip(values: list[Expr]) -> tuple[Expr, list[Expr]]:
        with on_trip(values[0]):
            results = step(*values)
        for old, new in zip(start, results):
            if rank(old) != rank(new):
                raise Unsupported("that changes the rank of a carried value")
            if dtype(old) != dtype(new):
                raise TVMValueError(f"a carried value must keep its type, got {dtype(old)} and then {dtype(new)}")
        return condition(*values), [apply("add", values[0], 1), *results]

    counted = [constant(0, "int64"), *start]
    loop = convert_loop((tuple(node.outputs), tuple(map(rank, start))), counted, trip)
    trips = count_trips() if loop.others else None
    last = loop.run(outer, [_stack(row, loop.values[0].before, trips) for row in loop.others])
    carried, stacks = last[1 : len(counted)], last[len(counted) :]
    if trips is None and stacks:
        (length,) = node.sizes(last[0])
        return carried, [call("loop.first_rows", stack, count=length) for stack in stacks]
    # The stacks are full, and only their types may lack the length.
    shapes = [[trips, *[None] * rank(row)] for row in loop.others]
    return carried, [call("check_shape", x, shape=s, subject="a stacked output") for x, s in zip(stacks, shapes)]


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
    node: NodeView, start: Sequence[Value], sequences: Sequence[Expr], step: Step, outer: Sequence[Expr]
) -> tuple[list[Any], list[Expr]]:
    """Run `step(*carried, *rows)` on each row of `sequences`, and return what `_run_loop` does."""
    count = call("loop.count_rows", sequences)

    def on_rows(trip: Expr, *carried: Expr) -> Sequence[Expr]:
        return step(*carried, *(pick(sequence, trip) for sequence in sequences))

    outer = [count, *sequences, *outer]
    return _run_loop(node, start, lambda trip, *carried: trip < count, on_rows, outer, lambda: shape(sequences[0])[0])


def branch(node: NodeView, condition: Expr) -> tuple[Value, ...] | Fork:
    taken, other = node["then_branch"].outcome, node["else_branch"].outcome
    if (known := numbers(condition)) is not None:
        outcome = taken() if known[0] else other()
    else:
        outcome = joined(forked(scalar(condition), taken, other))
    return outcome if isinstance(outcome, Fork) else tuple(outcome)


def loop(node: NodeView, limit: Maybe = None, keep_going: Maybe = None, *start: Value) -> tuple[Value, ...]:
    first: list[Any] = [constant(True) if keep_going is None else scalar(keep_going), *start]
    body_may_stop = True

    def condition(trip: Expr, goes_on: Expr, *carried: Expr) -> Expr:
        return goes_on if limit is None else apply("logical_and", goes_on, trip < cast(scalar(limit), "int64"))

    def step(trip: Expr, goes_on: Expr, *carried: Expr) -> list[Expr]:
        nonlocal body_may_stop
        again, *results = node["body"].convert(trip, goes_on, *carried)
        body_may_stop = again is not goes_on and numbers(again) != [True]
        if limit is None and keep_going is None and not body_may_stop:
            raise TVMValueError("it needs a trip count or a condition, or it would never end")
        return [scalar(again), *results]

    def count_trips() -> Size | None:
        if limit is None or body_may_stop or numbers(first[0]) != [True]:
            return None
        return node.sizes(apply("maximum", cast(scalar(limit), "int64"), 0))[0]

    outer = [*node["body"].captured, *([] if limit is None else [limit])]
    last, stacked = _run_loop(node, first, condition, step, outer, count_trips)
    return *last[1:], *stacked


def scan(node: NodeView, *inputs: Expr) -> tuple[Expr, ...]:
    carried = len(inputs) - node["num_scan_inputs"]
    if not 0 <= carried < len(inputs):
        raise TVMValueError(f"num_scan_inputs must be from 1 to {len(inputs)}, got {node['num_scan_inputs']}")

    def listed(name: str, count: int) -> Sequence[int]:
        values = node[name] or [0] * count
        if len(values) != count:
            raise TVMValueError(f"{name} must have {count} entries, got {values}")
        return values

    def turned(values: Sequence[Expr], directions: str) -> list[Expr]:
        return [reverse(x, [0]) if back else x for x, back in zip(values, listed(directions, len(values)))]

    axes = listed("scan_input_axes", len(inputs) - carried)
    sequences = turned([move_axis(x, axis, 0) for x, axis in zip(inputs[carried:], axes)], "scan_input_directions")
    last, stacked = scan_rows(node, inputs[:carried], sequences, node["body"].convert, node["body"].captured)
    stacked, axes = turned(stacked, "scan_output_directions"), listed("scan_output_axes", len(stacked))
    return *last, *(move_axis(x, 0, axis) for x, axis in zip(stacked, axes))


def batched_scan(node: NodeView, lengths: Maybe, *inputs: Expr) -> tuple[Expr, ...]:
    """In opset 8 every input and output has a batch axis in front."""
    if lengths is not None:
        raise Unsupported("with sequence_lens")
    inner = NodeView({**node.attributes, "scan_input_directions": node["directions"]}, node.outputs)
    return tuple(scan_rows(node, [], inputs, lambda *rows: scan(inner, *rows), node["body"].captured)[1])


CONVERTERS: Table = {"If": branch, "Loop": loop, "Scan": {8: batched_scan, 9: scan}}
LIMITS = {
    "If": "An output of the model whose rank depends on the branch must declare its rank.",
    "Loop": "A carried value keeps its rank.",
    "Scan": "No `sequence_lens` (opset 8).",
}
