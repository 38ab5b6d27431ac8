"""Torch's rules for operands of different dtypes, and for numbers among tensors."""

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._frontends.common.building import cast, constant, is_float, rank
from tvmlite._graph.ir.build import dtype, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.dtypes import accumulator_dtype

# A tensor, a symbolic size or a number.
Operand = Expr | PrimExpr | float


def as_tensor(value: Operand, element: str) -> Expr:
    if isinstance(value, PrimExpr):
        value = size_tensor([value], "int64", ())
    if not isinstance(value, Expr):
        return constant(value, element)
    # Torch wraps a float around a short integer, where a cast would saturate.
    wraps = is_float(value) and element in ("int8", "uint8", "int16", "uint16")
    return cast(cast(value, "int32") if wraps else value, element)


def computing_dtype(element: str) -> str:
    """Return the dtype in which torch does the arithmetic of `element`."""
    return "uint8" if element == "bool" else accumulator_dtype(element)


def widened(value: Operand, element: str) -> Expr:
    """Return `value` rounded to `element`, in the dtype in which that is computed."""
    rounded = as_tensor(value, element) if isinstance(value, Expr | PrimExpr) else constant(value, element).array.item()
    return as_tensor(rounded, computing_dtype(element))


def in_full(x: Expr) -> Expr:
    """Return a tensor in the dtype in which it is computed. A whole layer works in that, and rounds only once."""
    return widened(x, dtype(x))


def common_dtype(a: Operand, b: Operand) -> str:
    """Return the dtype in which two operands are compared.

    Floats beat integers, which beat bools. Within a kind, a tensor with axes beats one without, which beats a number.
    """
    (first, this), (second, that) = sorted(map(_standing, (a, b)), key=lambda pair: (pair[0], get_dtype(pair[1]).bits))
    if first < second or this == that:
        return that
    narrow, wide = get_dtype(this), get_dtype(that)
    if wide.is_float:
        return "float32" if narrow.bits == wide.bits else that
    return "int16" if {this, that} == {"int8", "uint8"} else that


def _standing(value: Operand) -> tuple[tuple[int, int], str]:
    if isinstance(value, Expr):
        element, weight = dtype(value), 2 if rank(value) else 1
    else:
        element, weight = "bool" if isinstance(value, bool) else "float32" if isinstance(value, float) else "int64", 0
    kind = get_dtype(element)
    return (2 if kind.is_float else int(kind.is_integer), weight), element
