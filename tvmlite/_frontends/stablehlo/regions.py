"""Turns the region of a sort, a reduction or a scatter into a function on scalars.

The region is converted as any other, to a graph on tensors of rank 0, and its operators are then applied to scalars.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import expr as tir
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.intrinsics import if_then_else, select
from tvmlite._core.ir.node import may_fail
from tvmlite._core.ir.operators import const
from tvmlite._core.ir.walk import collect
from tvmlite._frontends.common.building import cast
from tvmlite._frontends.mlir.syntax import DTYPES, Ranked, Region, outer_values
from tvmlite._frontends.stablehlo.view import OpView
from tvmlite._graph.ir.attributes import ScalarFunction, SourcedSize
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.infer_types import application_of, operator_of, type_of
from tvmlite._graph.ir.known_values import known_array
from tvmlite._graph.ir.nodes import Call, Expr, If, Tuple, TupleGetItem, Var, is_operator_call
from tvmlite._graph.ir.traverse import operands
from tvmlite._graph.ir.types import TensorType


class Body:
    """A region on scalars, as a graph from `params` to `results`. It may depend on the `implicit` variables too."""

    def __init__(self, op: OpView, region: Region, implicit: Sequence[Var] = ()) -> None:
        kinds = [argument.type for argument in region.arguments]
        elements = [kind.element for kind in kinds if isinstance(kind, Ranked) and not kind.shape]
        if len(elements) < len(kinds) or not DTYPES.keys() >= set(elements):
            raise TVMTypeError(f"a region's arguments must be real scalars, got {', '.join(map(str, kinds))}")
        self.params = [Var("element", TensorType((), DTYPES[element])) for element in elements]
        self.results = op.run(region, self.params)
        # The steps are the nodes that depend on the parameters, and the lookups, which a branch may guard.
        own: set[Expr] = {*self.params, *implicit}
        around = {op.values[value] for value in outer_values(region.blocks)}
        steps: dict[Expr, None] = {}
        self.lookups: list[Call] = []
        for node in collect(self.results, Expr, stop=lambda node: node in around or isinstance(node, SourcedSize)):
            is_lookup = is_operator_call(node, "slices.element") and node not in around
            if is_lookup or not own.isdisjoint(operands(node)):
                # A tuple of outer scalars, such as the results of a branch, is made here.
                steps |= dict.fromkeys([*(part for part in operands(node) if isinstance(part, Tuple)), node])
                own.add(node)
                self.lookups += [node] if isinstance(node, Call) and is_lookup else []
        self._steps = list(steps)
        parts = [operands(step)[is_operator_call(step, "slices.element") :] for step in steps]
        read = dict.fromkeys([*(operand for part in parts for operand in part), *self.results])
        self._outer = [value for value in read if value not in own and value not in steps]
        self.used = [param in read for param in self.params]

    def expect(self, params: Sequence[str], results: Sequence[str]) -> "Body":
        """Refuse a region with other dtypes than these."""
        for what, values, wanted in ("take", self.params, params), ("return", self.results, results):
            if [(dtype(value), shape(value)) for value in values] != [(element, ()) for element in wanted]:
                given = ", ".join(str(type_of(value)) for value in values)
                raise TVMTypeError(f"the region must {what} the scalars ({', '.join(wanted)}), got ({given})")
        return self

    @property
    def operator(self) -> str | None:
        """The name of the operator, if the region only applies one to its two arguments."""
        step = self._steps[0] if len(self._steps) == 1 and self.results == self._steps else None
        is_plain = is_operator_call(step) and len(self.params) == 2 and set(operands(step)) == set(self.params)
        return step.op.name if isinstance(step, Call) and is_plain else None

    @property
    def captured(self) -> list[Expr]:
        """The scalars from outside the region that only a run decides."""
        return [value for value in self._outer if known_scalar(value) is None]

    def function(self, inputs: Sequence[Expr] | None = None, single: bool = False) -> ScalarFunction:
        """Return the results, or the `single` one, as a function of `inputs`: parameters and captured values."""
        given = self.params if inputs is None else inputs
        variables = [tir.Var("x", get_dtype(dtype(value))) for value in given]
        scalars = self.scalars(dict(zip(given, variables)))
        results = [scalars[result] for result in self.results]
        return ScalarFunction(variables, results[0] if single else results)

    def scalars(self, given: Mapping[Expr, tir.Var]) -> dict[Expr, Any]:
        """Return each node of the region as an expression, over the variables that are `given` for some."""
        scalars: dict[Expr, Any] = {**{value: known_scalar(value) for value in self._outer}, **given}
        if any(scalar is None for scalar in scalars.values()):
            raise TVMValueError("the region may use constants from outside it, but no other values")
        for step in self._steps:
            if step not in given:
                scalars[step] = _applied(step, [scalars.get(operand) for operand in operands(step)], bool(self.lookups))
        return scalars


class Combiner(Body):
    """A region that combines two sets of `count` scalars into one. Its dtypes may be wider than the operands'."""

    def __init__(self, op: OpView, region: Region, count: int) -> None:
        super().__init__(op, region)
        if len(self.params) != 2 * count:
            raise TVMTypeError(f"the region must take {2 * count} arguments, got {len(self.params)}")
        self._dtypes = list(map(dtype, self.params[:count]))
        self.expect(self._dtypes * 2, self._dtypes)

    def converted(self, operands: Sequence[Expr]) -> list[Expr]:
        return list(map(cast, operands, self._dtypes))


def known_scalar(value: Expr) -> Any:
    """Return the scalar that a node is known to hold, or a list of them for a tuple, or None."""
    if isinstance(value, Tuple):
        items = list(map(known_scalar, value.fields))
        return None if any(item is None for item in items) else items
    if not isinstance(type_of(value), TensorType) or shape(value):
        return None
    # A bfloat16 is a float32 constant and a cast.
    array = known_array(operands(value)[0] if dtype(value) == "bfloat16" and is_operator_call(value, "cast") else value)
    return None if array is None else const(array.item(), dtype(value))


def _applied(step: Expr, arguments: list[Any], has_lookups: bool) -> Any:
    if isinstance(step, Tuple):
        return arguments
    if isinstance(step, TupleGetItem):
        return arguments[0][step.index]
    if isinstance(step, If):
        pairs = zip(arguments[1], arguments[2])
        return [
            (if_then_else if has_lookups or may_fail(a) or may_fail(b) else select)(arguments[0], a, b)
            for a, b in pairs
        ]
    if isinstance(step, Call) and is_operator_call(step, "elementwise.map") and not shape(step):
        return step.attrs.function(*arguments[0])
    if isinstance(step, Call) and is_operator_call(step) and operator_of(step).is_elementwise and not shape(step):
        return application_of(step).definition.apply(arguments, dict(step.attrs.items()), ())
    raise TVMValueError("the region may hold elementwise operations, calls and branches on scalars, but nothing else")
