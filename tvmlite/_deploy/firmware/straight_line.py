"""A graph of static shapes without control flow, as a list of kernels and the tensors between them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.ir_module import GlobalVar
from tvmlite._graph.ir.dataflow import Dataflow, Port
from tvmlite._graph.ir.infer_types import type_of
from tvmlite._graph.ir.nodes import Call, Constant, Function, If, Let, is_operator_call
from tvmlite._graph.ir.traverse import graph_nodes
from tvmlite._graph.ir.types import is_dynamic
from tvmlite._graph.passes.fuse import is_sized_by_values, partition
from tvmlite._graph.passes.kernels import describe
from tvmlite._graph.passes.pipeline import is_fusion_on
from tvmlite._te.tensor import Tensor


@dataclass(eq=False)
class Value:
    """A tensor. A reshape is no step: its result is a view of another value."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    constant: numpy.ndarray | None = field(default=None, repr=False)
    view_of: "Value | None" = None

    @property
    def storage(self) -> "Value":
        """The value that owns the bytes."""
        return self.view_of or self

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * get_dtype(self.dtype).itemsize


class Step(NamedTuple):
    """One kernel. `define` gives its placeholders and outputs, and steps of equal `key` can share their code."""

    name: str
    calls: list[Call]
    inputs: list[Value]
    outputs: list[Value]
    key: Any
    define: Callable[[], tuple[list[Tensor], list[Tensor]]]


class StraightLine(NamedTuple):
    inputs: list[Value]
    outputs: list[Value]
    steps: list[Step]


def require_static(function: Function) -> None:
    """Refuse a typed function unless all its shapes and all its steps are known before it runs."""
    for param in function.params:
        if is_dynamic(type_of(param)):
            raise TVMValueError(
                f"expected static shapes, but the input {param.name_hint!r} is dynamic: {type_of(param)}"
            )
    for node in graph_nodes(function.body):
        if isinstance(node, If | Let | Function | GlobalVar):
            raise TVMValueError("expected a graph without control flow, got one with an If, a loop or a recursion")
        if is_operator_call(node) and is_sized_by_values(node):
            raise TVMValueError(f"expected static shapes, but that of {node.op.name} is dynamic: it depends on values")


def straight_line(function: Function) -> StraightLine:
    """Return the steps of an optimised function."""
    require_static(function)
    flow = Dataflow(function)
    groups = partition(flow, is_fusion_on())
    values: dict[Port, Value] = {}

    def declare(node: Any, name: str, **fields: Any) -> list[Value]:
        ports = flow.ports(node)
        for port in ports:
            full_name = name if len(ports) == 1 else f"{name}.{port.position}"
            values[port] = Value(full_name, port.type.sizes, port.type.dtype, **fields)
        return [values[port] for port in ports]

    inputs = [value for param in function.params for value in declare(param, param.name_hint)]
    steps: list[Step] = []
    for node in flow.order:
        if isinstance(node, Constant):
            declare(node, f"constant{len(values)}", constant=node.array)
        elif node in groups and groups[node].is_view:
            base = values[flow.inputs(node)[0]].storage
            constant = None if base.constant is None else base.constant.reshape(type_of(node).sizes)
            declare(node, base.name, constant=constant, view_of=base)
        elif node in groups:
            kernel, ports, _ = describe(groups[node], flow)
            read, written = [values[port] for port in ports], declare(node, f"{kernel.name}{len(steps)}")
            steps.append(Step(kernel.name, groups[node].calls, read, written, kernel, kernel.define))
    return StraightLine(inputs, [values[port] for port in flow.ports(function.body)], steps)
