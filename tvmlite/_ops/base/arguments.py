"""Reading the attributes of an operator, and checking the shapes of its inputs."""

from collections.abc import Iterable, Sequence
from functools import reduce
from numbers import Integral
from typing import Any

import numpy

from tvmlite._core.arith.indices import distinct
from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import IntImm, PrimExpr
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.operators import as_index
from tvmlite._ops.base.registry import Arguments, Size
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.shapes import simplify
from tvmlite._te.tensor import Tensor

Axes = int | Sequence[int] | None
# Later proofs can use an equality that has a check of its own, but each check is code to compile.
_SEPARATE_CHECKS = 8


def as_list(values: object) -> list[Any]:
    """Return a sequence as a list, and anything else as a list of one."""
    plain = values.tolist() if isinstance(values, numpy.ndarray) else values
    return list(plain) if isinstance(plain, list | tuple | range) else [plain]


def as_sizes(values: object, what: str = "a shape") -> list[PrimExpr]:
    """Return one size or several as indices, which must not be negative."""
    sizes = [simplify(value) for value in as_list(values)]
    for size in sizes:
        require(size >= 0, "{0} must not be negative, got {1}", what, sizes)
    return sizes


def as_int(value: object, what: str) -> int:
    """Return an attribute that must be a constant integer."""
    if not isinstance(value, Integral | IntImm):
        raise TVMTypeError(f"{what} must be a constant integer, got {value!r}")
    return int(value)


def normalize_axis(axis: object, rank: int) -> int:
    """Return `axis` counted from the front."""
    position = as_int(axis, "an axis")
    if not -rank <= position < rank:
        raise refuse("axis {0} is out of range for rank {1}", position, rank)
    return position % rank


def normalize_axes(axes: object, rank: int) -> list[int]:
    """Return one axis or several, counted from the front, in the order given."""
    positions = [normalize_axis(axis, rank) for axis in as_list(axes)]
    if len(set(positions)) < len(positions):
        raise refuse("the axes {0} name one axis twice", as_list(axes))
    return positions


def require_rank(tensor: Tensor, rank: int, what: str) -> None:
    require(tensor.ndim == rank, "{0} must have rank {1}, got rank {2}", what, rank, tensor.ndim)


def require_shape(tensor: Tensor, shape: Sequence[Size], what: str) -> None:
    """Require `tensor` to have `shape`."""
    template = "{0} must have shape {1}, got {2}"
    require(tensor.ndim == len(shape), template, what, shape, tensor.shape)
    for extent, wanted in zip(tensor.shape, shape):
        require(extent is wanted or extent == as_index(wanted), template, what, shape, tensor.shape)


def agree(a: Size, b: Size, what: str) -> PrimExpr:
    """Require two sizes to be equal, and return the one that says more."""
    first, second = as_index(a), as_index(b)
    require(first is second or first == second, "{0} must be equal, got {1} and {2}", what, first, second)
    return second if isinstance(second, IntImm) else first


def agree_all(sizes: Iterable[PrimExpr], what: str) -> PrimExpr:
    """Do as `agree` for any number of sizes, with one check for all of them."""
    different = distinct(sizes)
    first, *others = sorted(different, key=lambda size: not isinstance(size, IntImm))
    if len(others) <= _SEPARATE_CHECKS:
        return reduce(lambda a, b: agree(a, b, what), different)
    differing = first
    for size in reversed(others):
        differing = select(size == first, differing, size)
    agree(first, differing, what)
    return first


def permute_axis(attributes: Arguments, order: list[int]) -> Arguments:
    """The `permute` of an operator with the attribute `axis`."""
    return attributes | {"axis": order.index(attributes["axis"] % len(order))}
