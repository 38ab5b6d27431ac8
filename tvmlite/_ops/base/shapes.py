"""Stages, indices, and arithmetic on sizes that may be symbolic."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from tvmlite._core.ir.expr import IntImm, PrimExpr, Var
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.node import reads_memory
from tvmlite._core.ir.operators import as_expr, as_index, is_const, maximum, minimum
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.requirements import analyzer, in_bounds_attrs, refuse
from tvmlite._ops.base.tags import INJECTIVE
from tvmlite._te.declare import compute, reduce_axis
from tvmlite._te.tensor import Tensor

# What a stage's function gets, and what else a tensor can be read at.
Index = list[PrimExpr]
Coordinate = PrimExpr | IterVar | int
Item = TypeVar("Item")
Change = TypeVar("Change")
# No array is this long, and sums of such lengths do not overflow.
HUGE = 2**61


def stage(shape: Sequence[Size], element: Callable[[Index], PrimExpr], name: str, tag: str = INJECTIVE) -> Tensor:
    """Return the tensor whose elements `element(index)` gives; of a reduction of tuples, the first.

    Its reads get no checks, so the operator's requirements must keep them in bounds.
    """
    if any(reads_memory(as_index(extent)) for extent in shape):
        raise refuse("a size must not be read from a tensor: pass a te.var, or use the operator in a Relay graph")
    results = compute(list(shape), lambda *index: element(list(index)), name=name, attrs=in_bounds_attrs())
    result = results if isinstance(results, Tensor) else results[0]
    # Passing the tag to `compute` would be an error inside a user's `tag_scope`.
    result.op.tag = result.op.tag or tag
    return result


def reduce_axes(extents: Iterable[Size], name: str = "k") -> list[IterVar]:
    """Return a reduction axis for each of the `extents`."""
    return [reduce_axis((0, extent), f"{name}{position}") for position, extent in enumerate(extents)]


def simplify(size: Size) -> PrimExpr:
    """Return `size` as a simplified index."""
    expr = as_index(size)
    return expr if isinstance(expr, IntImm | Var) else analyzer().simplify(expr)


def proves(condition: PrimExpr | bool) -> bool:
    """Return whether `condition` holds for all sizes."""
    test = as_expr(condition)
    return bool(test.value) if isinstance(test, IntImm) else analyzer().can_prove(test)


def same_size(a: Size, b: Size) -> bool:
    """Return whether two sizes are provably equal."""
    return a is b or proves(as_index(a) == as_index(b))


def replaced(items: Sequence[Item], changes: Mapping[int, Change]) -> list[Item | Change]:
    """Return a shape or an index with some of its entries changed."""
    return [changes.get(position, item) for position, item in enumerate(items)]


def clamp_position(position: PrimExpr, extent: PrimExpr) -> PrimExpr:
    """Return the nearest position in an axis of `extent`."""
    return maximum(minimum(position, extent - 1), 0)


def flatten_index(index: Sequence[Coordinate], shape: Sequence[Size]) -> PrimExpr:
    """Return the row-major position of `index` in `shape`."""
    flat = as_index(0)
    for coordinate, extent in zip(index, shape):
        flat = flat * extent + coordinate
    return flat


def unflatten_index(flat: Size, shape: Sequence[Size]) -> Index:
    """Return the index at the row-major position `flat`, which must lie inside `shape`."""
    index = [as_index(0)] * len(shape)
    axes = [axis for axis, extent in enumerate(shape) if not is_const(as_index(extent), 1)]
    rest = as_index(flat)
    for axis in reversed(axes):
        index[axis] = rest if axis == axes[0] else rest % shape[axis]
        rest //= shape[axis]
    return index
