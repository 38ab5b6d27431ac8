"""Orders in which rows are sorted: by value as NumPy has it, or by a user's comparator."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr, Var
from tvmlite._core.ir.intrinsics import isnan, max_value, reinterpret, select
from tvmlite._core.ir.node import reads_memory
from tvmlite._core.ir.operators import as_condition, cast
from tvmlite._core.ir.walk import substitute, uses

Values = Sequence[PrimExpr]
Comparator = Callable[[tuple[PrimExpr, ...], tuple[PrimExpr, ...]], PrimExpr | bool]


class Order(NamedTuple):
    """`keys` turns one element of each operand into what is compared, and `before` compares two such results."""

    keys: Callable[[Values], list[PrimExpr]]
    before: Callable[[Values, Values], PrimExpr]
    # Whether `before` reads tensors of its own, at places that need checks.
    reads_tensors: bool = False
    # Whether there is one key, an integer, and the lesser comes first.
    is_by_key: bool = False
    # The direction, if it is the order of the first operand's values.
    ascending: bool | None = None


def sort_key(value: PrimExpr) -> PrimExpr:
    """Return an integer that sorts as `value` does in NumPy: -0.0 equals 0.0, and NaN is above everything."""
    if not value.type.is_float:
        return cast(value, "int32") if value.type.bits < 32 else value
    number = cast(value, "float32") if value.type.bits < 32 else value
    integer = f"int{number.type.bits}"
    bits = reinterpret(integer, number)
    magnitude = bits & max_value(integer)
    return select(isnan(number), max_value(integer), select(bits < 0, -magnitude, magnitude))


def by_key(key: Callable[[PrimExpr], PrimExpr]) -> Order:
    """Return the order of the integers that `key` makes of the first operand's values."""
    return Order(lambda values: [key(values[0])], lambda a, b: a[0] < b[0], is_by_key=True)


def by_value(ascending: bool) -> Order:
    """Return the order of the first operand's values. Integer keys make every comparison one instruction."""
    return by_key(lambda value: sort_key(value) if ascending else ~sort_key(value))._replace(ascending=ascending)


def by_comparator(before: Comparator, dtypes: Sequence[str]) -> Order:
    """Return the order that `before` defines. Only the operands that it looks at are moved while sorting."""
    if not callable(before):
        raise TVMTypeError(f"the comparator must be a function before(a, b), got {type(before).__name__}")
    left, right = (tuple(Var(side, get_dtype(dtype)) for dtype in dtypes) for side in "ab")
    verdict = as_condition(before(left, right))
    used = [n for n in range(len(dtypes)) if uses(verdict, {left[n], right[n]})]

    def compare(a: Values, b: Values) -> PrimExpr:
        variables = [side[n] for side in (left, right) for n in used]
        return substitute(verdict, dict(zip(variables, [*a, *b])))

    return Order(lambda values: [values[n] for n in used], compare, reads_memory(verdict))
