"""Integer arithmetic that the sorts and searches share."""

from collections.abc import Callable

from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv, clz
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base.loops import Cell
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import simplify
from tvmlite._te.ir_builder import IRBuilder


def power_of_two(exponent: Size) -> PrimExpr:
    return as_index(const(1, "int64") << cast(exponent, "int64"))


def ceil_log2(size: PrimExpr) -> PrimExpr:
    return 64 - as_index(clz(cast(size - 1, "int64")))


def round_up(size: PrimExpr, unit: int) -> PrimExpr:
    return ceildiv(size, unit) * unit


def held(ib: IRBuilder, name: str, size: Size) -> PrimExpr:
    """Return `size` as a constant, or else as a variable whose formula the simplifier does not copy into each use."""
    value = simplify(size)
    return value if isinstance(value, IntImm) else ib.let(name, as_index(Cell(ib, name, value).value))


def first_failing(ib: IRBuilder, begin: Size, end: PrimExpr, holds: Callable[[PrimExpr], PrimExpr]) -> PrimExpr:
    """Return the first place from `begin` where `holds` is false, or `end`. It must be false at all later places."""
    low, remaining = Cell(ib, "low", begin), Cell(ib, "remaining", end - begin)
    # The number of steps depends on the length alone, so the processor predicts every branch.
    with ib.while_loop(remaining.value > 0):
        half = ib.let("half", remaining.value >> 1)
        low.add(cast(holds(low.value + half), "int64") * (remaining.value - half))
        remaining.set(half)
    return ib.let("place", as_index(low.value))
