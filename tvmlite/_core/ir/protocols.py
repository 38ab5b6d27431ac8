"""Objects that stand for an expression in arithmetic: an axis, or an element of a tensor."""

from collections.abc import Callable
from typing import Any

from tvmlite._core.ir.expr import PrimExpr


def _forward(name: str) -> Callable[..., PrimExpr]:
    method = getattr(PrimExpr, name)

    def operator(self: "ExprProxy", *operands: Any) -> PrimExpr:
        return method(self._as_expr(), *operands)

    return operator


class ExprProxy:
    """Gives a class the operators of the expression that its `_as_expr` returns, except == and !=."""

    __slots__ = ()
    __array_ufunc__ = None

    def _as_expr(self) -> PrimExpr:
        raise NotImplementedError

    @property
    def dtype(self) -> str:
        return self._as_expr().dtype

    astype, equal = _forward("astype"), _forward("equal")
    __neg__, __invert__ = _forward("__neg__"), _forward("__invert__")
    __add__, __radd__ = _forward("__add__"), _forward("__radd__")
    __sub__, __rsub__ = _forward("__sub__"), _forward("__rsub__")
    __mul__, __rmul__ = _forward("__mul__"), _forward("__rmul__")
    __truediv__, __rtruediv__ = _forward("__truediv__"), _forward("__rtruediv__")
    __floordiv__, __rfloordiv__ = _forward("__floordiv__"), _forward("__rfloordiv__")
    __mod__, __rmod__ = _forward("__mod__"), _forward("__rmod__")
    __lshift__, __rlshift__ = _forward("__lshift__"), _forward("__rlshift__")
    __rshift__, __rrshift__ = _forward("__rshift__"), _forward("__rrshift__")
    __and__, __rand__ = _forward("__and__"), _forward("__rand__")
    __or__, __ror__ = _forward("__or__"), _forward("__ror__")
    __xor__, __rxor__ = _forward("__xor__"), _forward("__rxor__")
    __lt__, __le__, __gt__, __ge__ = (_forward(name) for name in ("__lt__", "__le__", "__gt__", "__ge__"))
