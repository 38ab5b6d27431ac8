"""What every definition needs: stages, axes, and arithmetic on sizes that may be symbolic."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from numbers import Integral
from typing import Any

import numpy

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.intrinsics import all_of, select, trunc
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import reads_memory
from tvmlite._core.ir.operators import as_expr, as_index, cast, const, is_const
from tvmlite._ops.base.registry import Size, analyzer, refuse, require, vouched
from tvmlite._ops.base.tags import INJECTIVE
from tvmlite._te.declare import compute, reduce_axis
from tvmlite._te.tensor import Tensor

Index = list[Any]
_FLOAT_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}
# Later proofs can use an equality that has a check of its own, but each check is code to compile.
_SEPARATE_CHECKS = 8


def stage(shape: Sequence[Size], element: Callable[[Index], Any], name: str, tag: str = INJECTIVE) -> Any:
    """Return the tensor whose elements `element(index)` gives. The caller vouches that its reads are in bounds."""
    if any(reads_memory(as_index(extent)) for extent in shape):
        raise refuse("a size must not be read from a tensor: pass a te.var, or use the operator in a Relay graph")
    result = compute(list(shape), lambda *index: element(list(index)), name=name, attrs=vouched())
    op = (result if isinstance(result, Tensor) else result[0]).op
    # Passing the tag to `compute` would be an error inside a user's `tag_scope`.
    op.tag = op.tag or tag
    return result


def read(tensor: Tensor, index: Sequence[Any]) -> PrimExpr:
    """Return an element of `tensor`, as an expression."""
    return tensor(*index)


def reduce_axes(extents: Iterable[Size], name: str = "k") -> list[IterVar]:
    """Return a reduction axis for each of the `extents`."""
    return [reduce_axis((0, extent), f"{name}{position}") for position, extent in enumerate(extents)]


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


def fits(value: Any, dtype: str) -> PrimExpr:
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


def require_rank(tensor: Tensor, rank: int, what: str) -> None:
    require(tensor.ndim == rank, "{0} must have rank {1}, got rank {2}", what, rank, tensor.ndim)


def simplify(size: Size) -> PrimExpr:
    """Return `size` as a simplified index."""
    expr = as_index(size)
    return expr if isinstance(expr, IntImm | Var) else analyzer().simplify(expr)


def constant(size: Any) -> int | None:
    """Return the value of an integer, or None if it is symbolic."""
    expr = as_index(size)
    return expr.value if isinstance(expr, IntImm) else None


def proves(condition: Any) -> bool:
    """Return whether `condition` holds for all sizes."""
    test = as_expr(condition)
    return bool(test.value) if isinstance(test, IntImm) else analyzer().can_prove(test)


def same_size(a: Size, b: Size) -> bool:
    """Return whether two sizes are provably equal."""
    return a is b or proves(as_index(a) == as_index(b))


def agree(a: Size, b: Size, what: str) -> PrimExpr:
    """Require two sizes to be equal, and return the one that says more."""
    first, second = as_index(a), as_index(b)
    require(first is second or first == second, "{0} must be equal, got {1} and {2}", what, first, second)
    return second if isinstance(second, IntImm) else first


def agree_all(sizes: Iterable[PrimExpr], what: str) -> PrimExpr:
    """Do as `agree` for any number of sizes, with one check for all of them."""
    distinct = {id(size): size for size in sizes}.values()
    first, *others = sorted(distinct, key=lambda size: not isinstance(size, IntImm))
    if len(others) <= _SEPARATE_CHECKS:
        return reduce(lambda a, b: agree(a, b, what), distinct)
    differing = first
    for size in reversed(others):
        differing = select(size == first, differing, size)
    agree(first, differing, what)
    return first


def require_shape(tensor: Tensor, shape: Sequence[Size], what: str) -> None:
    """Require `tensor` to have `shape`."""
    template = "{0} must have shape {1}, got {2}"
    require(tensor.ndim == len(shape), template, what, shape, tensor.shape)
    for extent, wanted in zip(tensor.shape, shape):
        require(extent is wanted or extent == as_index(wanted), template, what, shape, tensor.shape)


def product(sizes: Iterable[Size]) -> PrimExpr:
    return as_index(math.prod(map(as_index, sizes)))


def as_list(values: Any) -> list[Any]:
    """Return a sequence as a list, and anything else as a list of one."""
    plain = values.tolist() if isinstance(values, numpy.ndarray) else values
    return list(plain) if isinstance(plain, list | tuple | range) else [plain]


def as_sizes(values: Any, what: str = "a shape") -> list[PrimExpr]:
    """Return one size or several as indices, which must not be negative."""
    sizes = [simplify(value) for value in as_list(values)]
    for size in sizes:
        require(size >= 0, "{0} must not be negative, got {1}", what, sizes)
    return sizes


def as_int(value: Any, what: str) -> int:
    """Return an attribute that must be a constant integer."""
    if not isinstance(value, Integral | IntImm):
        raise TVMTypeError(f"{what} must be a constant integer, got {value!r}")
    return int(value)


def normalize_axis(axis: Any, rank: int) -> int:
    """Return `axis` counted from the front."""
    position = as_int(axis, "an axis")
    if not -rank <= position < rank:
        raise refuse("axis {0} is out of range for rank {1}", position, rank)
    return position % rank


def normalize_axes(axes: Any, rank: int) -> list[int]:
    """Return one axis or several, counted from the front, in the order given."""
    positions = [normalize_axis(axis, rank) for axis in as_list(axes)]
    if len(set(positions)) < len(positions):
        raise refuse("the axes {0} name one axis twice", as_list(axes))
    return positions


def replaced(items: Sequence[Any], changes: dict[int, Any]) -> list[Any]:
    """Return a shape or an index with some of its entries changed."""
    return [changes.get(position, item) for position, item in enumerate(items)]


def flatten_index(index: Sequence[Any], shape: Sequence[Size]) -> PrimExpr:
    """Return the row-major position of `index` in `shape`."""
    flat = as_index(0)
    for coordinate, extent in zip(index, shape):
        flat = flat * extent + coordinate
    return flat


def unflatten_index(flat: Any, shape: Sequence[Size]) -> Index:
    """Return the index at the row-major position `flat`, which must lie inside `shape`."""
    index: Index = [0] * len(shape)
    axes = [axis for axis, extent in enumerate(shape) if not is_const(as_index(extent), 1)]
    rest = as_index(flat)
    for axis in reversed(axes):
        index[axis], rest = (rest, rest) if axis == axes[0] else (rest % shape[axis], rest // shape[axis])
    return index
