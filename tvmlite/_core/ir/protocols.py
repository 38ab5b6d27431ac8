"""What Python values IR accepts, and what a class that is not a node defines in order to take part.

The functions that convert, such as `as_expr` and `get_dtype`, take any object, since they are the check. Whatever
passes a value on to them says what it takes with one of the unions here.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy

from tvmlite._core.ir.dtype import DType
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.stmt import Stmt


class SupportsExpr:
    """An object that `as_expr` converts."""

    __slots__ = ()
    # An expression leaves `expression + self` to such an object, as it does to a whole tensor.
    _broadcasts: ClassVar[bool] = False

    def _as_expr(self) -> PrimExpr:
        raise NotImplementedError


ExprLike = PrimExpr | SupportsExpr | int | float | numpy.number | numpy.bool_
# An expression stands for the statement that evaluates it.
StmtLike = Stmt | PrimExpr | int
# One bare value stands for a sequence of one.
IndicesLike = Sequence[ExprLike] | ExprLike
DTypeLike = str | DType | numpy.dtype | type[numpy.generic]


class Structured:
    """An object without children that structural equality takes apart. The members mean what those of `Record` do."""

    __slots__ = ()
    _is_variable: ClassVar[bool] = False
    _is_dataflow: ClassVar[bool] = False

    def _declared(self) -> Sequence[object]:
        return ()

    def _structure(self) -> object:
        raise NotImplementedError


def _forward(name: str) -> Callable[..., PrimExpr]:
    method = getattr(PrimExpr, name)

    def operator(self: "ExprProxy", *operands: object) -> PrimExpr:
        return method(self._as_expr(), *operands)

    return operator


class ExprProxy(SupportsExpr):
    """An axis or an element of a tensor: it has the operators of its expression, except == and !=."""

    __slots__ = ()
    __array_ufunc__ = None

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
    __lt__, __le__, __gt__, __ge__ = map(_forward, ("__lt__", "__le__", "__gt__", "__ge__"))
