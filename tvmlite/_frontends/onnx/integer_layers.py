"""Products and convolutions of quantized operands, as ordinary layers on exact integers."""

from collections.abc import Callable
from typing import NamedTuple

from tvmlite._core.errors import TVMTypeError
from tvmlite._frontends.common.building import constant
from tvmlite._frontends.onnx.view import Maybe
from tvmlite._graph.ir.build import call, dtype
from tvmlite._graph.ir.nodes import Expr
from tvmlite._graph.passes.canonicalize_qnn import GraphBuilder
from tvmlite._ops.base.registry import Size
from tvmlite._ops.quantized.relay_elementwise import holding, reach, unless_zero

BYTES = ("int8", "uint8")
# Two operands to the sums of their products.
Layer = Callable[[Expr, Expr], Expr]


class Factor(NamedTuple):
    """The bytes that a layer multiplies. Their zero points run along `axis`, or broadcast if that is None."""

    values: Expr
    zero_point: Maybe = None
    axis: int | None = None

    @property
    def reach(self) -> int:
        """How far an element can be from its zero point."""
        return reach(GraphBuilder(), self.values, constant(0) if self.zero_point is None else self.zero_point)

    def centered(self, element: str) -> Expr:
        if dtype(self.values) not in BYTES:
            raise TVMTypeError(f"the operands must be int8 or uint8, got {dtype(self.values)}")
        # This refuses zero points of the wrong size, even if they are all 0.
        result = call("quantized.center", self.values, self.zero_point, axis=self.axis, dtype=element)
        if unless_zero(GraphBuilder(), self.zero_point) is None:
            return call("quantized.center", self.values, dtype=element)
        return result


def exact_sums(layer: Layer, a: Factor, b: Factor, terms: Size, bias_reach: int = 0) -> Expr:
    """Return the sums of `terms` products each: in int32 if that holds them and a bias, and otherwise in int64.

    If only a run decides their number, they are in int32, and a run that could overflow is refused.
    """
    largest = a.reach * b.reach
    if isinstance(terms, int) or bias_reach >= 2**30:
        element = holding(largest * terms + bias_reach) if isinstance(terms, int) else "int64"
        return layer(a.centered(element), b.centered(element))
    checked = call("quantized.check_terms", a.values, terms=terms, most=(2**31 - 1 - bias_reach) // largest)
    return layer(a._replace(values=checked).centered("int32"), b.centered("int32"))
