"""Arithmetic on widened bytes runs in narrow lanes where its values fit them, so that a register holds more."""

from tvmlite._core.arith.analyzer import Analyzer
from tvmlite._core.ir import expr
from tvmlite._core.ir.dtype import DType, get_dtype
from tvmlite._core.ir.expr import BinaryOp, Broadcast, Call, Cast, IntImm, PrimExpr, Select
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.operators import cast
from tvmlite._core.ir.walk import collect, rewrite
from tvmlite._lower.kernel import LoweredKernel
from tvmlite._targets.target import Target

_BYTES, _HALF_WORDS = (get_dtype("uint8"), get_dtype("int8")), (get_dtype("int16"), get_dtype("uint16"))
# The low bits of their results need only the low bits of their operands.
_MODULAR = (expr.Add, expr.Sub, expr.Mul)
# x86 neither multiplies nor shifts bytes, and their sums seldom fit.
_ON_BYTES = (expr.Comparison, expr.Min, expr.Max, Select)
_ON_BITS = ("tir.bitwise_and", "tir.bitwise_or", "tir.bitwise_xor", "tir.shift_left", "tir.shift_right")


def narrow_lanes(kernel: LoweredKernel, target: Target) -> LoweredKernel:
    """Move each widening cast of a vector past the operators that do not need it. No result changes.

    uint8((int32(a) + int32(b)) >> 1)           uint8((int16(a) + int16(b)) >> 1)
    """
    if not any(_is_widened(node) and node.value.type.bits <= 8 for node in collect(kernel.body, Cast)):
        return kernel
    return kernel._replace(body=rewrite(kernel.body, (BinaryOp, Call, Cast, Select), _Narrower().narrowed))


def _is_wide(value: PrimExpr) -> bool:
    return value.type.lanes > 1 and value.type.is_integer and not value.type.is_index and value.type.bits > 16


def _is_widened(value: PrimExpr) -> bool:
    if not isinstance(value, Cast) or not _is_wide(value):
        return False
    source = value.value.type
    return source.bits <= 16 and not source.is_float and not source.is_index


def _is_uniform(value: PrimExpr) -> bool:
    return isinstance(value, Broadcast) or value.type.lanes == 1


class _Narrower:
    def __init__(self) -> None:
        self.analyzer = Analyzer()

    def narrowed(self, node: PrimExpr) -> PrimExpr | None:
        if isinstance(node, Cast):
            # The cast in between keeps the value, unless it makes a negative one unsigned.
            inner = node.value
            is_detour = isinstance(inner, Cast) and _is_widened(inner) and self._fits(inner.value, inner.type)
            return cast(children_of(inner)[0], node.type) if is_detour else None
        operands = children_of(node)[1:] if isinstance(node, Select) else children_of(node)
        if isinstance(node, Call) and node.op.name not in _ON_BITS:
            return None
        if not any(map(_is_widened, operands)) or not all(_is_widened(x) or _is_uniform(x) for x in operands):
            return None
        if isinstance(node, Call) and "shift" in node.op.name and not self._is_small_count(operands[1]):
            return None
        exact = [node] if isinstance(node, _MODULAR) else [node, *operands]
        elements = (*_BYTES, *_HALF_WORDS) if isinstance(node, _ON_BYTES) else _HALF_WORDS
        for element in elements:
            if all(value.type.is_bool or self._fits(value, element) for value in exact):
                return self._in(element.with_lanes(node.type.lanes), node, operands)
        return None

    def _fits(self, value: PrimExpr, dtype: DType) -> bool:
        bound = self.analyzer.const_int_bound(value)
        return dtype.min_value <= bound.min_value and bound.max_value <= dtype.max_value

    def _is_small_count(self, count: PrimExpr) -> bool:
        value = count.value if isinstance(count, Broadcast) else count
        return isinstance(value, IntImm) and 0 <= value.value < 16

    def _in(self, dtype: DType, node: PrimExpr, operands: tuple[PrimExpr, ...]) -> PrimExpr:
        narrow = [_as_narrow(operand, dtype) for operand in operands]
        if isinstance(node, Call):
            return Cast(node.type, Call(dtype, node.op, narrow))
        result = Select(node.condition, narrow[0], narrow[1]) if isinstance(node, Select) else type(node)(*narrow)
        return cast(result, node.type)


def _as_narrow(operand: PrimExpr, dtype: DType) -> PrimExpr:
    if isinstance(operand, Broadcast):
        return Broadcast(cast(operand.value, dtype.element), dtype.lanes)
    return cast(operand.value if isinstance(operand, Cast) and _is_widened(operand) else operand, dtype)
