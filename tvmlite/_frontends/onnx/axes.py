"""Axes that a model gives as a tensor. Ranks must be known when compiling, but which axes are meant may wait."""

from collections.abc import Callable

from tvmlite._frontends.common.building import apply, axis_of, flat, full, numbers, pick, rank, reshape
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import NodeView
from tvmlite._graph.ir.build import shape, size_tensor
from tvmlite._graph.ir.nodes import Expr, If


def length(vector: Expr) -> int:
    """Return the number of elements of a list of axes or bounds."""
    (count,) = shape(flat(vector))
    if not isinstance(count, int):
        raise Unsupported("with a number of axes that only a run decides")
    return count


def axis_mask(axes: Expr, count: int) -> Expr:
    """Return for each of `count` axes whether `axes` lists it."""
    return apply("sizes.spread", full([length(axes)], True, "bool"), flat(axes), full([count], False, "bool"))


def without_axes(node: NodeView, x: Expr, axes: Expr) -> Expr:
    """Return `x` without `axes`, which have length 1."""
    known = numbers(axes)
    if known is not None:
        return apply("squeeze", x, axis=tuple(known)) if known else x
    sizes = apply("sizes.drop", size_tensor(shape(x)), axis_mask(axes, rank(x)), count=length(axes))
    return reshape(x, node.sizes(sizes))


def with_axes(node: NodeView, x: Expr, axes: Expr) -> Expr:
    """Return `x` with new `axes` of length 1, which count as in the result."""
    known, count = numbers(axes), rank(x) + length(axes)
    if known is None:
        return reshape(x, node.sizes(apply("sizes.insert_ones", size_tensor(shape(x)), axis_mask(axes, count))))
    sizes = list(shape(x))
    for axis in sorted(axis_of(axis, count) for axis in known):
        sizes.insert(axis, 1)
    return reshape(x, sizes)


def on_axis(axis: Expr, count: int, convert: Callable[[int], Expr]) -> Expr:
    """Return `convert(axis)` for one of `count` axes, by branching if `axis` is not known."""
    known = numbers(axis)
    if known is not None:
        return convert(axis_of(known[0], count))
    mask, last = axis_mask(axis, count), count - 1
    result = convert(last)
    for candidate in range(last):
        result = If(pick(mask, candidate), convert(candidate), result)
    return result
