"""Which stages run inside a scan's time loop."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeVar

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.expr import IntImm, PrimExpr, ProducerLoad
from tvmlite._core.ir.iteration import IterVar, Range
from tvmlite._core.ir.operators import maximum, minimum
from tvmlite._core.ir.walk import collect
from tvmlite._te.operations import ComputeOp, ScanOp
from tvmlite._te.schedule import Schedule
from tvmlite._te.stage import Stage
from tvmlite._te.tensor import Operation, post_order_ops, producers_first

_T = TypeVar("_T")


def _body(updates: Sequence[_T], states: Sequence[_T], inputs_of: Callable[[_T], Sequence[_T]]) -> list[_T]:
    """Return the updates, and all between them and the states, producers first."""
    inside = set(states)
    body = []
    for item in producers_first(updates, inputs_of):
        if item in updates or any(source in inside for source in inputs_of(item)):
            inside.add(item)
            body.append(item)
    return body


def stages_in_scan(schedule: Schedule, scan: ScanOp) -> list[Stage]:
    """Return the stages that run in each step of `scan`."""
    updates, states = [schedule[t] for t in scan.update], [schedule[t] for t in scan.state_placeholder]
    return _body(updates, states, schedule.producers)


class Time(NamedTuple):
    """An axis of an operation that is always the present step of its scan, plus `least` to `most`."""

    axis: IterVar
    least: int
    most: int

    def domain(self, steps: Range) -> Range:
        """Return the values that the axis takes over `steps`."""
        if self.least == self.most == 0:
            return steps
        end = minimum(steps.min + steps.extent + self.most, self.axis.dom.extent)
        return Range(maximum(steps.min + self.least, 0), end)

    def known_steps(self, steps: Range) -> PrimExpr:
        """Return how many steps of a state are sure to be stored by now."""
        return self.axis.var if self.least == self.most == 0 else maximum(self.axis.var - self.most, steps.min)


# For some dimensions of a tensor, the least and the greatest distance of its reads from the present step.
_Distances = dict[int, tuple[int, int]]


def time_axes(scan: ScanOp) -> dict[Operation, Time | None]:
    """Return, for each operation in the body of `scan`, the axis that follows the present step, if it has one."""
    updates, states = [tensor.op for tensor in scan.update], [tensor.op for tensor in scan.state_placeholder]
    distances: dict[Operation, _Distances] = {op: {0: (0, 0)} for op in updates}
    times: dict[Operation, Time | None] = {}
    for op in reversed(_body(updates, states, lambda op: [tensor.op for tensor in op.input_tensors])):
        if not isinstance(op, ComputeOp):
            times[op] = None
            distances.update((tensor.op, {}) for tensor in op.input_tensors)
            continue
        first = min(distances[op], default=None)
        time = times[op] = None if first is None else Time(op.axis[first], *distances[op][first])
        for load in collect(op.body, ProducerLoad):
            found = {} if time is None else _distances_of(load, time)
            distances[load.producer.op] = {
                axis: (min(least, found[axis][0]), max(most, found[axis][1]))
                for axis, (least, most) in distances.get(load.producer.op, found).items()
                if axis in found
            }
    return times


def _distances_of(load: ProducerLoad, time: Time) -> _Distances:
    gaps = (Analyzer().simplify(index - time.axis.var) for index in load.indices)
    return {
        axis: (time.least + gap.value, time.most + gap.value)
        for axis, gap in enumerate(gaps)
        if isinstance(gap, IntImm)
    }


def check_enclosed(scan: ScanOp, body: Collection[Operation], ops: Sequence[Operation]) -> None:
    """Refuse a read, by any of `ops` outside the `body` of `scan`, of what has a value only during a step."""
    inside = {*body, *(state.op for state in scan.state_placeholder)}
    for reader in ops:
        if reader in inside:
            continue
        for tensor in scan.init if reader is scan else reader.input_tensors:
            if tensor.op in inside and not _is_free_of(tensor.op, scan):
                raise TVMValueError(
                    f"{reader.name!r} reads {tensor.name!r}, which has a value only within a step of the scan "
                    f"{scan.name!r}. Read the scan's result, and give each scan a state_placeholder of its own."
                )


def _is_free_of(op: Operation, scan: ScanOp) -> bool:
    return not any(source is state.op for source in post_order_ops([op]) for state in scan.state_placeholder)
