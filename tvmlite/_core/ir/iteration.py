"""Ranges, axes and reducers: what a computation iterates over, and how it combines values."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.node import Child, PayloadItem, Record
from tvmlite._core.ir.operators import as_data, as_index
from tvmlite._core.ir.protocols import ExprLike, ExprProxy


class Range(Record):
    """The integers from `begin` up to `end`, which is left out. One argument is the end of a range from 0."""

    __slots__ = ()

    min = Child[PrimExpr](0)
    extent = Child[PrimExpr](1)

    def __init__(self, begin: ExprLike, end: ExprLike | None = None, span: None = None) -> None:
        if end is None:
            begin, end = 0, begin
        first = as_index(begin)
        self._assemble((first, as_index(end) - first))

    @classmethod
    def from_min_extent(cls, min_value: ExprLike, extent: ExprLike, span: None = None) -> "Range":
        """Return the range of `extent` integers from `min_value`."""
        made = cls.__new__(cls)
        made._assemble((as_index(min_value), as_index(extent)))
        return made


# A range, or its begin and its end.
Domain = Range | Sequence[ExprLike]


class IterVar(ExprProxy, Record):
    """An axis: a variable, its range and its kind. It acts as its variable in arithmetic, but == is identity.

    An axis that a schedule makes has no range, since that depends on where its stage is computed.
    """

    __slots__ = ()
    DataPar, ThreadIndex, CommReduce, Ordered, DimInfo, Unrolled, Vectorized, Parallelized, Tensorized = range(9)

    var = Child[Var](0)
    dom = Child[Range | Any](1)  # not `Range | None`, since the axes of an operation all have one
    iter_type = PayloadItem[int](0)
    thread_tag = PayloadItem[str](1)

    def __init__(
        self, dom: Domain | None, var: Var | str | None, iter_type: int, thread_tag: str = "", span: None = None
    ):
        if isinstance(dom, list | tuple):
            if len(dom) != 2:
                raise TVMValueError(f"an axis's domain is (begin, end), got {len(dom)} values")
            dom = Range(*dom)
        if dom is not None and not isinstance(dom, Range):
            raise TVMTypeError(f"an axis's domain is a Range or (begin, end), got {type(dom).__name__}")
        if not isinstance(var, Var):
            var = Var("iter" if var is None else var, "int32" if dom is None else dom.extent.dtype)
        self._assemble((var,) if dom is None else (var, dom), (iter_type, thread_tag))

    def _as_expr(self) -> PrimExpr:
        return self._children[0]

    def _declared(self) -> list[Var]:
        return [self.var]

    def __bool__(self) -> bool:
        return bool(self.var)


class CommReducer(Record):
    """A commutative, associative operator: `result`, in terms of the variables `lhs` and `rhs`, and its identity."""

    __slots__ = ()

    def __init__(
        self,
        lhs: Sequence[Var],
        rhs: Sequence[Var],
        result: Sequence[ExprLike],
        identity_element: Sequence[ExprLike],
        span: None = None,
    ) -> None:
        counts = [len(part) for part in (lhs, rhs, result, identity_element)]
        if len(set(counts)) > 1:
            raise TVMValueError(f"a reducer needs equally many operands, results and identities, got {counts}")
        self._assemble((*lhs, *rhs, *map(as_data, result), *map(as_data, identity_element)))

    def _declared(self) -> list[Var]:
        return self.lhs + self.rhs

    def _quarter(self, position: int) -> list[Any]:
        children = self._children
        size = len(children) // 4
        return list(children[position * size : (position + 1) * size])

    @property
    def lhs(self) -> list[Var]:
        return self._quarter(0)

    @property
    def rhs(self) -> list[Var]:
        return self._quarter(1)

    @property
    def result(self) -> list[PrimExpr]:
        return self._quarter(2)

    @property
    def identity_element(self) -> list[PrimExpr]:
        return self._quarter(3)
