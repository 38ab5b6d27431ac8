"""If, Loop and Scan, and the one kind of loop that they and the recurrent layers need."""

from collections.abc import Callable, Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import move_axis, pick, scalar
from tvmlite._frontends.common.building import apply, cast, constant, fields, full, numbers, rank
from tvmlite._frontends.common.carried import Carried, convert_loop
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import NodeView, Table
from tvmlite._graph.ir.build import call, dtype, shape, size_tensor
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Expr, If, Tuple, Var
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


def branch(node: NodeView, condition: Expr) -> tuple[Expr, ...]:
    known = numbers(condition)
    if known is not None:
        # The other branch need not even fit these shapes.
        return tuple(node["then_branch" if known[0] else "else_branch"]())
    taken, other = node["then_branch"](), node["else_branch"]()
    if len(taken) != len(other):
        raise TVMValueError(f"the branches must have as many outputs, got {len(taken)} and {len(other)}")
    if list(map(rank, taken)) != list(map(rank, other)):
        raise Unsupported("whose branches give different ranks (fixed input shapes may decide it)")
    return fields(If(scalar(condition), Tuple(taken), Tuple(other)))


def loop(node: NodeView, limit: Expr | None = None, keep_going: Expr | None = None, *start: Expr) -> tuple[Expr, ...]:
    first = [constant(True) if keep_going is None else scalar(keep_going), *start]
    body_may_stop = True

    def condition(trip: Expr, goes_on: Expr, *carried: Expr) -> Expr:
        return goes_on if limit is None else apply("logical_and", goes_on, trip < cast(scalar(limit), "int64"))

    def step(trip: Expr, goes_on: Expr, *carried: Expr) -> list[Expr]:
        nonlocal body_may_stop
        again, *results = node["body"](trip, goes_on, *carried)
        body_may_stop = again is not goes_on and numbers(again) != [True]
        if limit is None and keep_going is None and not body_may_stop:
            raise TVMValueError("it needs a trip count or a condition, or it would never end")
        return [scalar(again), *results]

    def count_trips() -> Size | None:
        if limit is None or body_may_stop or numbers(first[0]) != [True]:
            return None
        return node.sizes(apply("maximum", cast(scalar(limit), "int64"), 0))[0]

    outer = [*node["body"].captured, *([] if limit is None else [limit])]
    last, stacked = run_loop(node, first, condition, step, outer, count_trips)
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
        return [apply("reverse", x, axis=0) if back else x for x, back in zip(values, listed(directions, len(values)))]

    axes = listed("scan_input_axes", len(inputs) - carried)
    sequences = turned([move_axis(x, axis, 0) for x, axis in zip(inputs[carried:], axes)], "scan_input_directions")
    last, stacked = scan_rows(node, inputs[:carried], sequences, node["body"], node["body"].captured)
    stacked, axes = turned(stacked, "scan_output_directions"), listed("scan_output_axes", len(stacked))
    return *last, *(move_axis(x, 0, axis) for x, axis in zip(stacked, axes))


def batched_scan(node: NodeView, lengths: Expr | None, *inputs: Expr) -> tuple[Expr, ...]:
    """In opset 8 every input and output has a batch axis in front."""
    if lengths is not None:
        raise Unsupported("with sequence_lens")
    inner = NodeView({**node.attributes, "scan_input_directions": node["directions"]}, node.outputs)
    return tuple(scan_rows(node, [], inputs, lambda *rows: scan(inner, *rows), node["body"].captured)[1])


CONVERTERS: Table = {"If": branch, "Loop": loop, "Scan": {8: batched_scan, 9: scan}}
LIMITS = {
    "If": "The branches must give equal ranks, unless the condition is known when compiling.",
    "Loop": "A carried value keeps its rank.",
    "Scan": "No `sequence_lens` (opset 8).",
}
