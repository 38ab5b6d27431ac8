"""Which dtype holds which values."""

from tvmlite._core.arith.indices import constant
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, trunc
from tvmlite._core.ir.operators import as_expr, as_index, cast, const
from tvmlite._ops.base.registry import Scalar, Size
from tvmlite._ops.base.requirements import require
from tvmlite._te.tensor import Tensor

_FLOAT_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def accumulator_dtype(dtype: str) -> str:
    """Return the dtype in which to add up many values of `dtype`: a 16-bit float would soon stop growing."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def position_dtype(extent: Size) -> str:
    """Return the narrower of int32 and int64 that holds every position up to `extent`."""
    size = constant(extent)
    return "int32" if size is not None and size < 2**31 else "int64"


def require_holds(dtype: str, greatest: Size) -> None:
    """Require that `dtype` holds every position up to `greatest` exactly."""
    kind = get_dtype(dtype)
    limit = 2 ** _FLOAT_DIGITS[kind.name] if kind.is_float else kind.max_value
    if kind.bits < 64:
        require(as_index(greatest) <= limit, "{0} cannot hold the position {1}; pass a wider dtype", dtype, greatest)


def fits(value: Scalar, dtype: str) -> PrimExpr:
    """Return the condition that `dtype`, if it is an integer type, holds the whole part of `value`."""
    number, kind = const(value, "float64") if type(value) is float else as_expr(value), get_dtype(dtype)
    if not kind.is_integer:
        return const(True)
    if number.type.is_float:
        # Both limits are powers of two, and so exact.
        whole = trunc(cast(number, "float64"))
        return (whole >= float(kind.min_value)) & (whole < float(kind.max_value + 1))
    source = get_dtype("int64") if number.type.is_index else number.type
    is_high_enough = source.min_value >= kind.min_value or number >= kind.min_value
    is_low_enough = source.max_value <= kind.max_value or number <= kind.max_value
    return all_of(is_high_enough, is_low_enough)


def require_integers(tensor: Tensor, what: str) -> None:
    if not get_dtype(tensor.dtype).is_integer:
        raise TVMTypeError(f"{what} must be integers, got {tensor.dtype}")


def require_floats(tensor: Tensor) -> None:
    if not get_dtype(tensor.dtype).is_float:
        raise TVMTypeError(f"expected floats, got {tensor.dtype}")


def summing_dtype(dtype: str) -> str:
    """Return a dtype that holds the sum of many values, from which their mean is taken."""
    if get_dtype(dtype).is_float:
        return accumulator_dtype(dtype)
    return "uint64" if dtype == "uint64" else "int64"
