"""Pieces of a typed graph that become one kernel each, and the operators that stand in for them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.stmt import Stmt
from tvmlite._graph.ir import build
from tvmlite._graph.ir.infer_types import definition_of, type_of
from tvmlite._graph.ir.nodes import Call, Expr, Function, Op, Tuple, TupleGetItem
from tvmlite._graph.ir.traverse import graph_nodes, operands
from tvmlite._graph.ir.types import TensorType, TupleType, Type
from tvmlite._lower.pipeline import lower_to_function
from tvmlite._ops.base.registry import Input, Operator, get_operator
from tvmlite._schedule.firmware import schedule_for_c
from tvmlite._te.declare import extern, placeholder
from tvmlite._te.tensor import Tensor, as_list

# From the tensors that something reads to those that it writes.
Define = Callable[[list[Tensor]], list[Tensor]]
# From a call, and a tensor or a list for each of its arguments, to its result.
DefineCall = Callable[[Call, list[Any]], Any]


def library_definition(call: Call, arguments: list[Any]) -> Any:
    return definition_of(call).apply(arguments, call.attrs.as_dict(), ())


class Piece(NamedTuple):
    """The nodes `covered`, each after those that it reads, which compute `root` from `operands`."""

    operands: Sequence[Expr]
    covered: Sequence[Expr]
    root: Expr

    @property
    def input_types(self) -> list[TensorType]:
        return [kind for node in self.operands for kind in type_of(node).tensors()]

    def placeholders(self, prefix: str) -> list[Tensor]:
        return [placeholder(kind.shape, kind.dtype, f"{prefix}{n}") for n, kind in enumerate(self.input_types)]

    def define(self, inputs: list[Tensor], define_call: DefineCall = library_definition) -> list[Tensor]:
        """Return the results. Each is a tensor of its own, since each has an array to fill."""
        remaining = iter(inputs)
        values: dict[Expr, Any] = {}
        for node in self.operands:
            values.setdefault(node, _nested(type_of(node), remaining, list))
        for node in self.covered:
            parts = [values[operand] for operand in operands(node)]
            if isinstance(node, Call):
                values[node] = define_call(node, parts)
            else:
                values[node] = parts[0][node.index] if isinstance(node, TupleGetItem) else parts
        tensors = dict.fromkeys(inputs)
        for result in _flattened(values[self.root]):
            tensors[get_operator("copy").define(result) if result in tensors else result] = None
        return list(tensors)[len(set(inputs)) :]

    def replacement(self, name: str, define: Define, arguments: Sequence[Expr]) -> tuple[Op, Expr]:
        """Return a new operator, and its use on `arguments`. Results beyond those of the piece go unread."""
        parameters = tuple(Input(f"in{n}", is_list=False, optional=False) for n in range(len(self.input_types)))
        op = Op(name, Operator(name, lambda **tensors: define(list(tensors.values())), parameters, {}))
        call = build.call(op, *(tensor for argument in arguments for tensor in _tensors(argument)))
        return op, _nested(type_of(self.root), iter(build.fields_of(call)), Tuple)


def _nested(kind: Type, items: Iterator[Any], group: Callable[[list[Any]], object]) -> Any:
    """Take an item for each tensor in `kind`, and group them as it does."""
    if not isinstance(kind, TupleType):
        return next(items)
    return group([_nested(field, items, group) for field in kind.fields])


def _flattened(value: Any) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else [tensor for field in value for tensor in _flattened(field)]


def _tensors(node: Expr) -> list[Expr]:
    """Return a tensor alone, or the tensors in a tuple."""
    if not isinstance(type_of(node), TupleType):
        return [node]
    return [tensor for field in build.fields_of(node) for tensor in _tensors(field)]


def running(name: str, body: Stmt, ins: list[Buffer], outs: list[Buffer]) -> Define:
    """Return the definition in which `body` fills `outs`."""
    shapes = [buffer.shape for buffer in outs]
    return lambda inputs: as_list(extern(shapes, inputs, lambda *_: body, name, in_buffers=ins, out_buffers=outs))


def default_loops(inputs: list[Tensor], outputs: list[Tensor], buffers: list[Buffer]) -> Stmt:
    """Return a loop nest that computes `outputs`, on a buffer for each input and output. Its indices are flat."""
    binds = dict(zip([*inputs, *outputs], buffers))
    return lower_to_function(schedule_for_c(outputs), list(binds), "default", binds, simple_mode=True, lanes=1).body


def depending_on_inputs(function: Function) -> set[Expr]:
    """Return the nodes that a driver may compute. The rest is left to constant folding, which cannot call one."""
    found: set[Expr] = set(function.params)
    for node in graph_nodes(function.body):
        if not found.isdisjoint(operands(node)):
            found.add(node)
    return found
