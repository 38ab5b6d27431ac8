"""What a converter is, and the view of a node that it gets."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeGuard, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import axis_of, flat
from tvmlite._frontends.common.building import apply, cast, constant, rank, run_time_sizes
from tvmlite._frontends.onnx.forks import Outcome, without_forks
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.values import Value
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.known_values import known_values
from tvmlite._graph.ir.nodes import Constant, Expr
from tvmlite._graph.passes.widening import HALVES
from tvmlite._ops.base.registry import Size

Key = TypeVar("Key")
Option = TypeVar("Option")
# An input that a node may leave out.
Maybe = Expr | None
# No shape is that long, and compiling a Split into that many parts is slow already.
MAX_SIZES = 1024


class Subgraph(NamedTuple):
    """A graph attribute. `outcome` gives its outputs for its inputs, and reads `captured` from outside."""

    outcome: Callable[..., Outcome]
    captured: list[Expr]

    def convert(self, *inputs: Value) -> list[Any]:
        """Return the outputs, which must have the same ranks on all paths through the graph."""
        return without_forks(self.outcome(*inputs))


@dataclass(frozen=True)
class NodeView:
    """A node's attributes, with the standard's defaults, and which of its outputs the model takes."""

    attributes: Mapping[str, Any]
    outputs: Sequence[str]
    # No other node of the model has this one, not even the same node in another call of its function.
    number: int = 0
    _givers: list[Expr] = field(default_factory=list)

    def __getitem__(self, name: str) -> Any:
        """Return an attribute, or None if it is not given and has no default in this opset."""
        return self.attributes.get(name)

    def get(self, name: str, default: object) -> Any:
        """Return an attribute, or else `default`."""
        return self.attributes.get(name, default)

    def choice(self, name: str, options: Mapping[Key, Option], default: Key | None = None) -> Option:
        """Return what `options` lists for the value of an attribute."""
        value = self.get(name, default)
        if value not in options:
            raise TVMValueError(f"the attribute {name!r} must be one of {list(options)}, got {value!r}")
        return options[value]

    def flags(self, *names: str) -> dict[str, bool]:
        """Return attributes as bools, for an operator that knows them by the same names."""
        return {name: bool(self[name]) for name in names}

    def axes(self, x: Expr) -> list[int]:
        """Return the axes of `x` that the attribute axes lists, by default all."""
        return [axis_of(axis, rank(x)) for axis in self["axes"] or range(rank(x))]

    def wants(self, index: int) -> bool:
        """Return whether the model names the optional output at `index`."""
        return index < len(self.outputs) and bool(self.outputs[index])

    def sizes(self, values: Expr) -> list[Size]:
        """Return the elements of a small integer tensor as sizes. Those that only a run decides become symbols."""
        (count,) = shape(flat(values))
        if not isinstance(count, int) or count > MAX_SIZES:
            raise Unsupported(f"with a number of sizes that only a run decides, or that is over {MAX_SIZES}")
        known = values.array.ravel().tolist() if isinstance(values, Constant) else known_values(values)
        if known is None:
            return run_time_sizes(flat(values), self._givers)
        if any(isinstance(value, float) or (isinstance(value, int) and value < 0) for value in known):
            raise TVMValueError(f"sizes must be integers of at least 0, got {known}")
        return known


# It takes a NodeView and the inputs, with None for one that is left out. It returns the output, or a tuple of them. An
# ONNX sequence is a list.
Converter = Callable[..., Any]
# Inner keys are the first opset that each converter serves. A bare converter serves all.
Table = dict[str, Converter | dict[int, Converter]]


def in_opset(versions: Converter | dict[int, Converter], opset: int) -> Converter:
    """Return the converter of a row of a `Table` that serves `opset`."""
    if not isinstance(versions, dict):
        return versions
    return versions[max((first for first in versions if first <= opset), default=min(versions))]


def is_given(x: Maybe) -> TypeGuard[Expr]:
    """Return whether an optional input is there. Some exporters leave one out by passing a tensor of no elements."""
    return x is not None and 0 not in shape(x)


def direct(operator: str, *passed: str, **fixed: object) -> Converter:
    """Return a converter to one of our operators, which gets the attributes named in `passed`, and those `fixed`."""
    return lambda node, *inputs: apply(operator, *inputs, **{name: node[name] for name in passed}, **fixed)


def from_attributes(convert: Converter, *names: str) -> Converter:
    """Return `convert` for the old opsets in which its last inputs were the attributes `names`."""

    def as_input(value: float | list[float]) -> Expr:
        is_float = isinstance(value, float) or (isinstance(value, list) and float in map(type, value))
        return constant(np.array(value, "float32" if is_float else "int64"))

    return lambda node, x: convert(node, x, *(None if node[name] is None else as_input(node[name]) for name in names))


# The float32 value behind each 16-bit result of `in_float32`.
_UNROUNDED: WeakKeyDictionary[Expr, Expr] = WeakKeyDictionary()


def in_float32(convert: Converter, dtypes: Callable[..., Sequence[str]] | None = None) -> Converter:
    """Return `convert`, made to compute on 16-bit floats in float32. As in ONNX Runtime, a chain rounds only once.

    Results have 16 bits if the first input has, unless `dtypes`, which takes what `convert` does, lists their types.
    """

    def widened(value: Maybe) -> Expr | None:
        if value is None or dtype(value) not in HALVES:
            return value
        if isinstance(value, Constant) and value.array.size == 1:
            # Idioms are known by their numbers.
            return constant(value.array, "float32")
        return _UNROUNDED[value] if value in _UNROUNDED else cast(value, "float32")

    def narrowed(value: Expr, element: str) -> Expr:
        if element not in HALVES:
            return cast(value, element)
        wide = cast(value, "float32")
        result = cast(wide, element)
        _UNROUNDED[result] = wide
        return result

    def convert_wide(node: NodeView, *inputs: Maybe) -> tuple[Expr, ...]:
        result = convert(node, *map(widened, inputs))
        results = result if isinstance(result, tuple) else (result,)
        if dtypes is not None:
            return tuple(map(narrowed, results, dtypes(node, *inputs)))
        first = next((dtype(value) for value in inputs if value is not None and dtype(value) != "bool"), None)
        return tuple(narrowed(x, first) if first in HALVES and dtype(x) == "float32" else x for x in results)

    return convert_wide
