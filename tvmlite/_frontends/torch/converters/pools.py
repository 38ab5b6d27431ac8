"""Pools and their gradients."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from operator import mul

from tvmlite._frontends.common.axes import has_no_elements, positions, reshape
from tvmlite._frontends.common.building import apply, cast, full, is_float, rank, size, where
from tvmlite._frontends.torch.converters.convolutions import Sizes, for_each_axis, spread, windows_of
from tvmlite._frontends.torch.promotion import in_full
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import dtype, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.nn.windows import Window, window_attributes


def _scalar(value: Size) -> Expr:
    return size_tensor([size(value)], shape=())


def _area(sizes: Sizes) -> Size:
    return size(math.prod(sizes))


def _batched(x: Expr, count: int) -> Expr:
    """Return an image of `count` spatial axes with a batch axis, which it may lack."""
    return x if rank(x) == count + 2 else reshape(x, (1, *shape(x)))


def _like(result: Expr, x: Expr) -> Expr:
    """Undo `_batched(x)` on a result."""
    return reshape(result, shape(result)[-rank(x) :])


def _windows(count: int, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = (1,)) -> list[Window]:
    return windows_of(for_each_axis(kernel, count), stride or kernel, padding, dilation)


def _pool(kind: str, x: Expr, windows: Sequence[Window], **options: object) -> Expr:
    kernel = [window.size for window in windows]
    return apply(f"nn.{kind}_pool{len(windows)}d", x, pool_size=kernel, **window_attributes(windows), **options)


def max_pool(
    count: int, node: NodeView, x: Expr, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> tuple[Expr, Expr | None]:
    image, windows = _batched(x, count), _windows(count, kernel, stride, padding, dilation)
    pooled = _pool("max", image, windows, ceil_mode=ceil_mode)
    if not node.wants(1):
        return _like(pooled, x), None
    space, options = shape(x)[-count:], {"kernel": for_each_axis(kernel, count), **window_attributes(windows)}
    in_batch = apply("windows.max_indices", image, pooled, column_major=False, **options)
    indices = apply("floor_mod", in_batch, _scalar(_area(space)))
    if is_float(x):
        # Eager mode finds the first of equal numbers, but the last NaN.
        of_nans = where(apply("isnan", image), reshape(positions(_area(space)), space), 0)
        indices = apply("maximum", indices, _pool("max", of_nans, windows, ceil_mode=ceil_mode))
    return _like(pooled, x), _like(indices, x)


def max_pool_backward(count: int, node: NodeView, gradient: Expr, x: Expr, *others: Expr) -> Expr:
    """Add each gradient where its maximum was. The indices are the last argument."""

    def in_rows(tensor: Expr) -> Expr:
        return reshape(tensor, (*shape(tensor)[:-count], _area(shape(tensor)[-count:])))

    terms = in_rows(in_full(gradient))
    zeros = full(shape(in_rows(x)), 0, dtype(terms))
    return reshape(apply("scatter_add", zeros, in_rows(others[-1]), terms, axis=rank(x) - count), shape(x))


def _divisors(windows: Sequence[Window], x: Expr, pooled: Expr, counts_padding: bool) -> Expr:
    """Return the number of elements that each window's mean is over."""
    lengths = []
    for axis, window in enumerate(windows):
        extent, places = (shape(tensor)[axis - len(windows)] for tensor in (x, pooled))
        margin = window.before if counts_padding else 0
        start = positions(places, axis, len(windows)) * _scalar(window.stride) - _scalar(window.before)
        end = apply("minimum", start + _scalar(window.size), _scalar(extent + margin))
        lengths.append(end - apply("maximum", start, _scalar(-margin)))
    return cast(reduce(mul, lengths), dtype(pooled))


def average_pool(
    count: int, node: NodeView, x: Expr, kernel: Sizes, stride: Sizes, padding: Sizes, ceil_mode: bool,
    counts_padding: bool, divisor: int | None,
) -> Expr:  # fmt: skip
    windows = _windows(count, kernel, stride, padding)
    means = _pool("avg", _batched(in_full(x), count), windows, ceil_mode=ceil_mode, count_include_pad=counts_padding)
    if divisor is not None:
        if not is_float(x):
            raise Unsupported("with a divisor on integers")
        means = means * apply("divide", _divisors(windows, x, means, counts_padding), divisor)
    return _like(means, x)


def average_pool_backward(
    count: int, node: NodeView, gradient: Expr, x: Expr, kernel: Sizes, stride: Sizes, padding: Sizes, ceil_mode: bool,
    counts_padding: bool, divisor: int | None,
) -> Expr:  # fmt: skip
    gradient, windows = in_full(gradient), _windows(count, kernel, stride, padding)
    shares = apply("divide", gradient, divisor or _divisors(windows, x, gradient, counts_padding))
    planes = reshape(shares, (_area(shape(x)[:-count]), 1, *shape(shares)[-count:]))
    ones = full((1, 1, *for_each_axis(kernel, count)), 1, dtype(shares))
    return reshape(spread(planes, ones, windows, 1, shape(x)[-count:]), shape(x))


def _adaptive_pool(kind: str, x: Expr, sizes: Sizes) -> Expr:
    if has_no_elements(sizes):
        return full((*shape(x)[: -len(sizes)], *sizes), 0, dtype(x))
    return _like(apply(f"nn.adaptive_{kind}_pool{len(sizes)}d", _batched(x, len(sizes)), output_size=tuple(sizes)), x)


def adaptive_average_pool(count: int, node: NodeView, x: Expr, sizes: Sizes) -> Expr:
    return _adaptive_pool("avg", in_full(x), for_each_axis(sizes, count))


def adaptive_max_pool(count: int, node: NodeView, x: Expr, sizes: Sizes) -> tuple[Expr, None]:
    if node.wants(1):
        raise Unsupported("whose indices are used")
    return _adaptive_pool("max", x, for_each_axis(sizes, count)), None


def _adaptive_areas(old: Sizes, new: Sizes, element: str) -> Expr:
    """Return the number of elements in each window of an adaptive pool."""
    lengths = []
    for axis, (n, m) in enumerate(zip(old, new)):
        start = positions(m, axis, len(new)) * _scalar(n)
        end = apply("floor_divide", start + _scalar(n + m - 1), _scalar(m))
        lengths.append(end - apply("floor_divide", start, _scalar(m)))
    return cast(reduce(mul, lengths), element)


def adaptive_average_pool_backward(count: int, node: NodeView, gradient: Expr, x: Expr) -> Expr:
    """The windows that hold an element are themselves a window of the adaptive pool that goes the other way."""
    gradient, old, new = in_full(gradient), shape(x)[-count:], shape(gradient)[-count:]
    if has_no_elements(new):
        return full(shape(x), 0, dtype(x))
    shares = gradient / _adaptive_areas(old, new, dtype(gradient))
    return _adaptive_pool("avg", shares, old) * _adaptive_areas(new, old, dtype(gradient))


_BY_RANK: Table = {
    "_adaptive_avg_pool{}d": adaptive_average_pool,
    "_adaptive_avg_pool{}d_backward": adaptive_average_pool_backward,
    "adaptive_max_pool{}d": adaptive_max_pool,
    "adaptive_max_pool{}d_backward": max_pool_backward,
    "avg_pool{}d": average_pool,
    "avg_pool{}d_backward": average_pool_backward,
    "max_pool{}d_with_indices": max_pool,
    "max_pool{}d_with_indices_backward": max_pool_backward,
}
CONVERTERS: Table = {
    name.format(count): partial(convert, count) for name, convert in _BY_RANK.items() for count in (2, 3)
}
