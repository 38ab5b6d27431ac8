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
from tvmlite._graph.ir.nodes import Call, Expr, Function, If, Tuple, TupleGetItem, Var, is_operator_call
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
        around = {op.values[value] for value in outer_values(region.blocks)}
        self._steps = _steps(self.results, {*self.params, *implicit}, around)
        # The reads of single elements from outer tensors. Those tensors are no scalars, and so not among the captured.
        self.lookups = [step for step in self._steps if is_operator_call(step, "slices.element")]
        parts = (step.args[1:] if is_operator_call(step, "slices.element") else operands(step) for step in self._steps)
        read = dict.fromkeys([*(operand for part in parts for operand in part), *self.results])
        own = {*self.params, *implicit, *self._steps}
        self._outer = [value for value in read if value not in own]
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


def _steps(results: Sequence[Expr], params: set[Expr], around: set[Expr]) -> list[Expr]:
    """Return the nodes of a region that depend on `params`, or that may fail and so must stay under their guards."""
    own, steps = set(params), dict[Expr, None]()
    for node in collect(results, Expr, stop=lambda node: node in around or isinstance(node, SourcedSize)):
        if isinstance(node, Function):
            raise TVMValueError("the region may not hold a loop")
        if not own.isdisjoint(operands(node)) or (node not in around and _has_check(node)):
            own.add(node)
            # A tuple is made anew even of outer scalars, as the results of a branch may be.
            steps |= dict.fromkeys([*(part for part in operands(node) if isinstance(part, Tuple)), node])
    return list(steps)


def _has_check(node: Expr) -> bool:
    if is_operator_call(node, "elementwise.map"):
        return may_fail(node.attrs.function)
    return is_operator_call(node, "slices.element")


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
        condition, if_true, if_false = arguments
        # A select computes both sides.
        is_guard = has_lookups or any(map(may_fail, [*if_true, *if_false]))
        return [(if_then_else if is_guard else select)(condition, a, b) for a, b in zip(if_true, if_false)]
    if isinstance(step, Call) and is_operator_call(step, "elementwise.map") and not shape(step):
        return step.attrs.function(*arguments[0])
    if isinstance(step, Call) and is_operator_call(step) and operator_of(step).is_elementwise and not shape(step):
        return application_of(step).definition.apply(arguments, dict(step.attrs.items()), ())
    raise TVMValueError("the region may hold elementwise operations, calls and branches on scalars, but nothing else")
