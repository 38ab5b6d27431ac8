"""Which stages run inside a scan's time loop."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tvmlite._core.expr import ProducerLoad, Var
from tvmlite._core.walk import collect
from tvmlite._te.operations import ComputeOp, ScanOp
from tvmlite._te.tensor import Operation, producers_first

T = TypeVar("T")


def scan_body(updates: Sequence[T], states: Sequence[T], inputs_of: Callable[[T], Sequence[T]]) -> list[T]:
    """Return the updates, and all between them and the states, producers first."""
    inside = set(states)
    body = []
    for item in producers_first(updates, inputs_of):
        if item in updates or any(source in inside for source in inputs_of(item)):
            inside.add(item)
            body.append(item)
    return body


def time_variables(scan: ScanOp) -> dict[Operation, Var | None]:
    """Return, for each operation in the body of `scan`, its axis that is always the present step, if it has one."""
    updates, states = [tensor.op for tensor in scan.update], [tensor.op for tensor in scan.state_placeholder]
    body = scan_body(updates, states, lambda op: [tensor.op for tensor in op.input_tensors])
    # For each operation, the dimensions in which every reader so far asks for the present step.
    present: dict[Operation, set[int]] = {op: {0} for op in updates}
    times: dict[Operation, Var | None] = {}
    for op in reversed(body):
        if not isinstance(op, ComputeOp):
            times[op] = None
            present.update((tensor.op, set()) for tensor in op.input_tensors)
            continue
        time = times[op] = op.axis[min(present[op])].var if present[op] else None
        for load in collect(op.body, ProducerLoad):
            dimensions = {axis for axis, index in enumerate(load.indices) if index is time}
            present[load.producer.op] = present.get(load.producer.op, dimensions) & dimensions
    return times
