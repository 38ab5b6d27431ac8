"""NumPy's broadcasting, on extents that may be known only at run time."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir.expr import EQ, IntImm, Min, PrimExpr, Select
from tvmlite._core.ir.intrinsics import any_of, if_then_else, select
from tvmlite._core.ir.node import children_of
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._ops.base.registry import Operand, Size
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, proves, same_size, stage
from tvmlite._ops.base.tags import BROADCAST, ELEMWISE
from tvmlite._te.tensor import Tensor


def _is_broadcast_extent(extent: PrimExpr) -> bool:
    if not (isinstance(extent, Select) and isinstance(extent.condition, EQ)):
        return False
    return extent.condition.a is extent.false_value and is_const(extent.condition.b, 1)


def _sources(extent: PrimExpr) -> set[int]:
    """Return the identities of the extents that were broadcast together to give `extent`."""
    seen, pending, sources = set(), [extent], set()
    while pending:
        node = pending.pop()
        if not _is_broadcast_extent(node):
            sources.add(id(node))
        elif id(node) not in seen:
            seen.add(id(node))
            pending.extend(children_of(node)[1:])
    return sources


def _is_capped(extent: PrimExpr, whole: PrimExpr) -> bool:
    """Return whether `extent` is min(whole, c) for a c above 1, and so broadcasts with `whole` only by equalling it."""
    if not isinstance(extent, Min):
        return False
    orders = (extent.a, extent.b), (extent.b, extent.a)
    return any(size is whole and isinstance(cap, IntImm) and cap.value > 1 for size, cap in orders)


def broadcast_extents(a: PrimExpr, b: PrimExpr) -> PrimExpr:
    """Return the extent that `a` and `b` broadcast to, and require that they do."""
    if is_const(a, 1):
        return b
    if is_const(b, 1) or same_size(a, b):
        return a
    template = "the sizes {0} and {1} do not broadcast"
    # Without these two cases an extent would grow at every operator of a chain.
    for whole, part in ((a, b), (b, a)):
        if _sources(part) <= _sources(whole):
            return whole
        if _is_capped(part, whole):
            require(a == b, template, a, b)
            return whole
    require(any_of(a == b, a == 1, b == 1), template, a, b)
    if isinstance(b, IntImm) or proves(b != 1):
        return b
    if isinstance(a, IntImm) or proves(a != 1):
        return a
    # The extent that is tested stands twice. Were that the longer one, a chain would double at every operator.
    tested, other = sorted((a, b), key=lambda extent: len(_sources(extent)))
    return select(tested == 1, other, tested)


def broadcast_shapes(*shapes: Sequence[Size]) -> list[PrimExpr]:
    """Return the shape that all `shapes` broadcast to, and require that they do."""
    rank = max(map(len, shapes), default=0)
    aligned = [[as_index(extent) for extent in (*[1] * (rank - len(shape)), *shape)] for shape in shapes]
    return [reduce(broadcast_extents, extents) for extents in zip(*aligned)]


def require_broadcasts_to(shape: Sequence[PrimExpr], target: Sequence[PrimExpr]) -> None:
    """Require that `shape` broadcasts to `target` and leaves it as it is."""
    template = "the shape {0} does not broadcast to {1}"
    require(len(shape) <= len(target), template, shape, target)
    for extent, wanted in zip(reversed(shape), reversed(target)):
        if not _sources(extent) <= _sources(wanted):
            require(any_of(extent == wanted, extent == 1), template, shape, target)


def _is_stretched(extent: PrimExpr, whole: PrimExpr) -> PrimExpr | bool:
    """Return whether an axis of `extent` repeats its one element along an axis of `whole`."""
    if constant(extent) is not None:
        return is_const(extent, 1)
    if same_size(extent, whole) or _is_capped(extent, whole) or proves(extent != 1):
        return False
    return extent == 1


def broadcast_index(extents: Sequence[PrimExpr], index: Sequence[PrimExpr], shape: Sequence[PrimExpr]) -> Index:
    """Return where a tensor of `extents`, broadcast to `shape`, holds the element `index`."""
    skipped = len(shape) - len(extents)
    aligned = zip(extents, index[skipped:], shape[skipped:])
    return [select(_is_stretched(extent, whole), 0, position) for extent, position, whole in aligned]


def read_broadcast(operand: Tensor, index: Sequence[PrimExpr], shape: Sequence[PrimExpr]) -> PrimExpr:
    """Return the element `index` of `operand` broadcast to `shape`."""
    if not operand.ndim:
        return operand()
    rows = broadcast_index(operand.shape[:-1], index[:-1], shape[:-1])
    # A select inside the last index would turn a vector load into a gather; a branch around the load does not.
    stretched = _is_stretched(operand.shape[-1], shape[-1])
    return if_then_else(stretched, operand(*rows, 0), operand(*rows, index[-1]))


def map_elements(function: Callable[..., Any], *operands: Operand, name: str) -> Any:
    """Apply `function` to the elements of broadcast tensors and scalars. Scalars alone give an expression."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    if not tensors:
        return function(*operands)
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))

    def element(index: Index) -> PrimExpr:
        return function(*(read_broadcast(x, index, shape) if isinstance(x, Tensor) else x for x in operands))

    return stage(shape, element, name, ELEMWISE if len(tensors) == 1 else BROADCAST)
