"""The functions that define what to tune, their arguments as a log holds them, and the work that they describe."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy

from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.dtype import DType
from tvmlite._core.ir.expr import BinaryOp, FloatImm, IntImm, Not, PrimExpr, ProducerLoad, Reduce, Select, StringImm
from tvmlite._core.ir.node import Node, children_of
from tvmlite._core.ir.walk import post_order
from tvmlite._deploy.vm.interface import TensorInfo, convert
from tvmlite._te.declare import placeholder
from tvmlite._te.operations import ComputeOp
from tvmlite._te.tensor import Operation, Tensor, post_order_ops
from tvmlite._tuning.samples import deciding_inputs, evaluated
from tvmlite._tuning.trials import Argument, MadeUp

T = TypeVar("T")
Plain = tuple[Hashable, ...]

_DEEPEST_ARGUMENT = 32


class Registry(Generic[T]):
    """Functions by name. A notebook may run a definition again, but another function cannot take its name."""

    def __init__(self, kind: str, decorator: str) -> None:
        self._kind, self._decorator = kind, decorator
        self.functions: dict[str, Callable[..., T]] = {}

    def add(self, name: object, function: Callable[..., T], override: bool = False) -> None:
        if not isinstance(name, str) or not callable(function):
            raise TVMTypeError(f"a {self._kind} needs a name and a function, got {name!r} and {function!r}")
        if not override and _origin(self.functions.get(name, function)) != _origin(function):
            raise TVMValueError(f"another function is already registered as the {self._kind} {name!r}")
        self.functions[name] = function

    def __getitem__(self, name: str) -> Callable[..., T]:
        if name not in self.functions:
            raise self._absence(name)
        return self.functions[name]

    def name_of(self, function: object) -> str:
        """Return the name of a function that is registered, or of its wrapper. A name stands for itself."""
        wanted = function, getattr(function, "__wrapped__", None)
        names = (name for name, known in self.functions.items() if known in wanted)
        name = next(names, str(getattr(function, "__name__", function)))
        if name not in self.functions:
            raise self._absence(name)
        return name

    def _absence(self, name: str) -> TVMValueError:
        return TVMValueError(f"there is no {self._kind} {name!r}: mark its function with @{self._decorator}")


def _origin(function: object) -> tuple[object, object]:
    return getattr(function, "__module__", None), getattr(function, "__qualname__", function)


def plain(values: Iterable[object], depth: int = 0) -> Plain:
    """Return arguments as nested tuples of numbers and strings. A tensor is ("TENSOR", shape, dtype)."""
    if not isinstance(values, Iterable) or isinstance(values, str):
        raise TVMTypeError(f"the arguments of a workload must be a tuple, got {values!r}")
    if depth > _DEEPEST_ARGUMENT:
        raise TVMValueError(f"the arguments of a workload may be nested {_DEEPEST_ARGUMENT} deep at most")
    return tuple(_plain(value, depth) for value in values)


def _plain(value: object, depth: int) -> Hashable:
    match value:
        case Tensor():
            return "TENSOR", plain(value.shape), value.dtype
        case list() | tuple():
            return plain(value, depth + 1)
        case IntImm() | FloatImm() | StringImm():
            return value.value
        case numpy.generic():
            return value.item()
        case numpy.dtype() | DType():
            return str(value)
        case str() | int() | float() | PrimExpr() | None:
            return value
    raise TVMTypeError(f"a workload takes numbers, strings, tensors and lists of those, got {type(value).__name__}")


def with_placeholders(args: Iterable[object]) -> list[object]:
    """Return the arguments to call a workload's function with: each tensor is a new placeholder."""

    def argument(value: object) -> object:
        match _plain(value, 0):
            case "TENSOR", tuple(shape), str(dtype):
                return placeholder(shape, dtype)
        return value

    return list(map(argument, args))


def trial_arguments(tensors: Sequence[Tensor], given: Mapping[Tensor, object]) -> list[Argument]:
    """Return the arrays to time a kernel of `tensors` on. Those that are not `given` are made up."""
    deciding, arguments = deciding_inputs(tensors), list[Argument]()
    for tensor in tensors:
        if (shape := evaluated(tensor.shape, {})) is None:
            raise TVMValueError(
                f"a task needs constant sizes, but {tensor.name!r} has the shape {tensor.shape}. "
                "te.auto_schedule(outputs, tune=seconds, samples=...) tunes symbolic ones"
            )
        if tensor in given:
            arguments += convert(tensor.name, TensorInfo(tensor.name, shape, tensor.dtype), given[tensor])
        else:
            arguments.append(MadeUp(shape, tensor.dtype, tensor in deciding))
    return arguments


def count_flop(outputs: Iterable[Operation]) -> int | None:
    """Return the arithmetic on data behind `outputs`, or None if a size is unknown. Only `te.compute` has any."""
    total = 0
    for op in post_order_ops(outputs):
        if isinstance(op, ComputeOp):
            extents: list[Any] = [constant(axis.dom.extent) for axis in op.root_axes()]
            if None in extents:
                return None
            total += math.prod(max(extent, 0) for extent in extents) * _flop_of_a_step(op)
    return total


def _flop_of_a_step(op: ComputeOp) -> int:
    first = op.body[0]
    if not isinstance(first, Reduce):
        return _flop_of(op.body, [])
    combiner = first.combiner
    return _flop_of([*first.source, *combiner.result], [*combiner.lhs, *combiner.rhs])


def _flop_of(values: Sequence[PrimExpr], accumulators: Iterable[Node]) -> int:
    # Only what depends on data gets a count.
    counts: dict[Node, int] = dict.fromkeys(accumulators, 0)
    for node in post_order(values, lambda node: isinstance(node, ProducerLoad)):
        parts = children_of(node)
        if isinstance(node, ProducerLoad | FloatImm):
            counts[node] = 0
        elif any(part in counts for part in parts):
            own = [counts.get(part, 0) for part in parts]
            counts[node] = own[0] + max(own[1:]) if isinstance(node, Select) else sum(own)
            counts[node] += isinstance(node, BinaryOp | Not)
    return sum(counts.get(value, 0) for value in values)
