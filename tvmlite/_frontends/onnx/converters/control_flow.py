"""If, Loop and Scan."""

from collections.abc import Sequence

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.building import (
    apply,
    cast,
    constant,
    fields,
    move_axis,
    numbers,
    rank,
    scalar,
)
from tvmlite._frontends.onnx.loops import run_loop, scan_rows
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import NodeView, Table
from tvmlite._graph.ir.nodes import Expr, If, Tuple
from tvmlite._ops.base.registry import Size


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
