"""Convolutions and their gradients."""

from collections.abc import Sequence
from dataclasses import replace

from tvmlite._frontends.common.axes import has_no_elements, move_axis, reshape, section, transpose
from tvmlite._frontends.common.building import apply, full, is_same, rank, size
from tvmlite._frontends.torch.promotion import in_full
from tvmlite._frontends.torch.view import NodeView, Table, Unsupported
from tvmlite._graph.ir.build import shape
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.nn.layouts import spatial_letters
from tvmlite._ops.nn.windows import Window, window_attributes

Sizes = Sequence[Size]


def for_each_axis(values: Sizes, count: int) -> list[Size]:
    """Return a size for each of `count` axes, where one may stand for all."""
    return list(values) * (count // len(values))


def windows_of(kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes = (1,)) -> list[Window]:
    if not all(isinstance(step, int) for step in (*stride, *dilation)):
        raise Unsupported("with a symbolic stride or dilation")
    steps, gaps, widths = (for_each_axis(values, len(kernel)) for values in (stride, dilation, padding))
    return list(map(Window, kernel, steps, gaps, widths, widths))


def _convolved(x: Expr, weight: Expr, windows: Sequence[Window], groups: Size, **layouts: str) -> Expr:
    return apply(f"nn.conv{len(windows)}d", x, weight, groups=groups, **layouts, **window_attributes(windows))


def spread(x: Expr, weight: Expr, windows: Sequence[Window], groups: Size, sizes: Sizes) -> Expr:
    """Return the transposed convolution that has the spatial `sizes`."""
    fitted, extra = [], []
    for window, count, length in zip(windows, shape(x)[2:], sizes):
        surplus = size(window.reach(count) - window.before - length)
        # What is added at the end must be constant, but what is cut off again need not be.
        extra.append(max(-surplus, 0) if isinstance(surplus, int) else max(window.stride, window.dilation))
        fitted.append(replace(window, after=size(surplus + extra[-1])))
    options = {"groups": groups, "output_padding": extra, **window_attributes(fitted)}
    return apply(f"nn.conv{len(windows)}d_transpose", x, weight, **options)


def convolution(
    node: NodeView, x: Expr, weight: Expr, bias: Expr | None, stride: Sizes, padding: Sizes, dilation: Sizes,
    is_transposed: bool, output_padding: Sizes, groups: Size,
) -> Expr:  # fmt: skip
    if has_no_elements(node.shape):
        return full(node.shape, 0, node.dtype)
    x, weight, windows = in_full(x), in_full(weight), windows_of(shape(weight)[2:], stride, padding, dilation)
    if is_transposed:
        result = spread(x, weight, windows, groups, node.shape[2:])
    else:
        result = _convolved(x, weight, windows, groups)
    return result if bias is None else apply("nn.bias_add", result, in_full(bias), axis=1)


def _cropped(x: Expr, sizes: Sizes) -> Expr:
    for axis, length in enumerate(sizes):
        if not is_same(shape(x)[axis], length):
            x = section(x, axis, 0, length)
    return x


def _depthwise_filter_gradient(image: Expr, gradient: Expr, swapped: Sequence[Window]) -> Expr:
    """Convolve each plane apart, with the planes last so that they fill the vectors, and then sum over the batch."""

    def planes_last(x: Expr) -> Expr:
        planes = reshape(x, (1, size(shape(x)[0] * shape(x)[1]), *shape(x)[2:]))
        return apply("annotation.stop_fusion", move_axis(planes, 1, -1))

    data, letters = planes_last(image), spatial_letters(len(swapped))
    layouts = {"data_layout": f"N{letters}C", "kernel_layout": f"I{letters}O"}
    planes = _convolved(data, planes_last(gradient), swapped, shape(data)[-1], **layouts)
    by_item = reshape(planes, (*shape(planes)[:-1], *shape(gradient)[:2]))
    return move_axis(apply("sum", by_item, axis=(-2,)), -1, 0)


def _filter_gradient(image: Expr, gradient: Expr, windows: Sequence[Window], groups: Size) -> Expr:
    """Convolve the image with the gradient of the result. The batch takes the place of the channels."""
    (batch, channels, *space), later = shape(image), range(2, rank(image))
    each = size(channels // groups)
    swapped = [replace(window, stride=window.dilation, dilation=window.stride) for window in windows]
    if is_same(each, 1) and not is_same(groups, 1) and isinstance(batch, int) and batch:
        return _depthwise_filter_gradient(image, gradient, swapped)
    by_channel = transpose(reshape(image, (batch, groups, each, *space)), 2, 1, 0, *(axis + 1 for axis in later))
    data = reshape(by_channel, (each, size(groups * batch), *space))
    return transpose(_convolved(data, transpose(gradient, 1, 0, *later), swapped, groups), 1, 0, *later)


def convolution_backward(
    node: NodeView, gradient: Expr, x: Expr, weight: Expr, bias_sizes: Sizes | None, stride: Sizes, padding: Sizes,
    dilation: Sizes, is_transposed: bool, output_padding: Sizes, groups: Size, mask: Sequence[bool],
) -> list[Expr | None]:  # fmt: skip
    gradient, x, weight = map(in_full, (gradient, x, weight))
    windows = windows_of(shape(weight)[2:], stride, padding, dilation)
    results: list[Expr | None] = [None] * 3
    if mask[0] and is_transposed:
        results[0] = _cropped(_convolved(gradient, weight, windows, groups), shape(x))
    elif mask[0]:
        results[0] = spread(gradient, weight, windows, groups, shape(x)[2:])
    if mask[1]:
        large, small = (gradient, x) if is_transposed else (x, gradient)
        results[1] = _cropped(_filter_gradient(large, small, windows, groups), shape(weight))
    if mask[2]:
        results[2] = apply("sum", gradient, axis=(1,), exclude=True)
    return results


def col2im(
    node: NodeView, columns: Expr, image: Sizes, kernel: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Expr:
    options = window_attributes(windows_of(kernel, stride, padding, dilation))
    batch = in_full(columns if rank(columns) == 3 else reshape(columns, (1, *shape(columns))))
    return reshape(apply("windows.col2im", batch, image=tuple(image), kernel=kernel, **options), node.shape)


CONVERTERS: Table = {"col2im": col2im, "convolution": convolution, "convolution_backward": convolution_backward}
