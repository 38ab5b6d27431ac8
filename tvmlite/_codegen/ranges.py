"""Constant bounds of indices, which let an emitter choose narrow lanes and unsigned division."""

from math import prod

from tvmlite._core.arith.analyzer import Analyzer, ConstIntBound
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.stmt import Allocate, For
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._runtime.signature import ArrayParam, Symbol

UNBOUNDED = 2**63 - 1


class Ranges:
    """The bounds of the variables in scope.

    It learns nothing from conditions, so a bound holds wherever the emitter moves the expression.
    """

    def __init__(self, kernel: LoweredKernel) -> None:
        self._analyzer = Analyzer()
        params = kernel.signature.params
        extents = [size for param in params if isinstance(param, ArrayParam) for size in param.shape]
        for extent in extents:
            if isinstance(extent, Symbol):
                self._set(kernel.slots[len(params) + extent.index], 0, UNBOUNDED)

    def of(self, expr: PrimExpr) -> tuple[int, int]:
        """Return the least and the greatest value that any lane of an integer expression may have."""
        if type(expr) is IntImm:
            return expr.value, expr.value
        bound = self._analyzer.const_int_bound(expr)
        return bound.min_value, bound.max_value

    def fits_int32(self, expr: PrimExpr) -> bool:
        least, greatest = self.of(expr)
        return least > -(2**31) and greatest < 2**31

    def is_natural(self, expr: PrimExpr) -> bool:
        return self.of(expr)[0] >= 0

    def enter_loop(self, loop: For) -> tuple[int, int]:
        """Bound the loop's variable, and return the bounds of its extent."""
        (first, last), extent = self.of(loop.min), self.of(loop.extent)
        self._set(loop.loop_var, first, min(last + max(extent[1] - 1, 0), UNBOUNDED))
        return extent

    def bind(self, var: Var, value: PrimExpr) -> None:
        if var.type.is_index:
            self._set(var, *self.of(value))

    def forget(self, var: Var) -> None:
        if var.type.is_index:
            self._set(var, -UNBOUNDED, UNBOUNDED)

    def greatest_bytes(self, allocation: Allocate) -> int:
        """Return a bound on the size of `allocation`."""
        elements = prod(max(self.of(extent)[1], 0) for extent in allocation.extents)
        return elements * get_dtype(allocation.dtype).itemsize

    def _set(self, var: Var, least: int, greatest: int) -> None:
        greatest = UNBOUNDED if greatest >= UNBOUNDED - 1 else greatest
        self._analyzer.update(var, ConstIntBound(least, greatest), override=True)
