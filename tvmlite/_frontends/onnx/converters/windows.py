"""Convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import flat, reshape
from tvmlite._frontends.common.building import apply, at_least, cast, constant, full, is_same, rank, size
from tvmlite._frontends.onnx.converters.reductions import lp_norm, reduced
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, direct, in_float32
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.nn.windows import Window, window_attributes

_AUTO_PADS = {"NOTSET": None, "": None, "VALID": "valid", "SAME_UPPER": "upper", "SAME_LOWER": "lower"}


def _stated_windows(node: NodeView, kernel: Sequence[Size]) -> list[Window]:
    """Return the windows that the attributes of `node` give, apart from `auto_pad`."""
    count = len(kernel)

    def listed(name: str, default: int, length: int) -> list[int]:
        values = node[name] or [default] * length
        if len(values) != length or min(values, default=default) < default:
            raise TVMValueError(f"{name} must be {length} numbers of at least {default}, got {values}")
        return values

    pads = listed("pads", 0, 2 * count)
    return list(map(Window, kernel, listed("strides", 1, count), listed("dilations", 1, count), pads, pads[count:]))


def _windows(node: NodeView, x: Expr, kernel: Sequence[Size]) -> list[Window]:
    """Return the windows of `node` on `x`, with the padding worked out."""
    _require_spatial_axes(x, len(kernel))
    windows, mode = _stated_windows(node, kernel), node.choice("auto_pad", _AUTO_PADS)
    if mode is None:
        return windows
    if mode == "valid":
        return [replace(window, before=0, after=0) for window in windows]
    return [window.padded_same(n, odd_cell_last=mode == "upper") for window, n in zip(windows, shape(x)[2:])]


def _require_spatial_axes(x: Expr, count: int) -> None:
    if rank(x) != count + 2 or not count:
        raise TVMValueError(f"a kernel with {count} spatial axes cannot move over data of shape {shape(x)}")
    if count > 3:
        raise Unsupported("with more than 3 spatial axes")


def _biased(x: Expr, bias: Maybe) -> Expr:
    return x if bias is None else apply("nn.bias_add", x, bias, axis=1)


def _kernel(node: NodeView, weight: Expr) -> Sequence[Size]:
    kernel, stated = shape(weight)[2:], node["kernel_shape"]
    if stated and all(isinstance(length, int) for length in kernel) and tuple(stated) != kernel:
        raise TVMValueError(f"kernel_shape is {stated}, but the weight has shape {shape(weight)}")
    return kernel


def conv(node: NodeView, x: Expr, weight: Expr, bias: Maybe = None) -> Expr:
    options = window_attributes(_windows(node, x, _kernel(node, weight)))
    return _biased(apply(f"nn.conv{rank(x) - 2}d", x, weight, groups=node["group"], **options), bias)


def conv_transpose(node: NodeView, x: Expr, weight: Expr, bias: Maybe = None) -> Expr:
    count, mode = rank(weight) - 2, node.choice("auto_pad", _AUTO_PADS)
    _require_spatial_axes(x, count)
    windows, grown = _stated_windows(node, _kernel(node, weight)), node["output_padding"] or [0] * count
    axes = list(zip(windows, shape(x)[2:], grown))
    wanted = node["output_shape"]
    if not wanted and mode in ("upper", "lower"):
        wanted = [n * window.stride for window, n, _ in axes]
    if wanted:
        surplus = [window.reach(n) + more - goal for (window, n, more), goal in zip(axes, wanted[-count:])]
        windows = [window.padded_by(at_least(0, cells), mode == "upper") for window, cells in zip(windows, surplus)]
    options = window_attributes(windows)
    result = apply(f"nn.conv{count}d_transpose", x, weight, groups=node["group"], output_padding=grown, **options)
    if node["output_shape"]:
        missing = [0, 0, *(at_least(0, -cells) for cells in surplus)]
        if not all(is_same(cells, 0) for cells in missing):
            result = apply("nn.pad", result, pad_value=constant(0, dtype(x)), pad_width=[(0, n) for n in missing])
    return _biased(result, bias)


def deform_conv(node: NodeView, x: Expr, weight: Expr, offset: Expr, bias: Maybe = None, mask: Maybe = None) -> Expr:
    if rank(x) != 4:
        raise Unsupported("with other than 2 spatial axes")
    options = window_attributes(_stated_windows(node, _kernel(node, weight)))
    groups = {"groups": node["group"], "deformable_groups": node["offset_group"]}
    return _biased(apply("nn.deformable_conv2d", x, offset, weight, mask, fades_in=True, **groups, **options), bias)


def _pool(kind: str, x: Expr, windows: Sequence[Window], **options: object) -> Expr:
    kernel = [window.size for window in windows]
    return apply(f"nn.{kind}_pool{rank(x) - 2}d", x, pool_size=kernel, **window_attributes(windows), **options)


def max_pool(node: NodeView, x: Expr) -> tuple[Expr, ...]:
    windows = _windows(node, x, node["kernel_shape"])
    pooled = _pool("max", x, windows, **node.flags("ceil_mode"))
    if not node.wants(1):
        return (pooled,)
    options = {"kernel": node["kernel_shape"], "column_major": bool(node["storage_order"])}
    return pooled, apply("windows.max_indices", x, pooled, **options, **window_attributes(windows))


def average_pool(node: NodeView, x: Expr) -> Expr:
    return _pool("avg", x, _windows(node, x, node["kernel_shape"]), **node.flags("ceil_mode", "count_include_pad"))


def lp_pool(node: NodeView, x: Expr) -> Expr:
    windows = _windows(node, x, node["kernel_shape"])
    if node["ceil_mode"]:
        # Pad up to the end of the last window, so that every mean is over a whole kernel.
        axes = zip(windows, shape(x)[2:], shape(_pool("avg", x, windows, ceil_mode=True))[2:])
        windows = [replace(w, after=at_least(0, w.reach(count) - length - w.before)) for w, length, count in axes]
    # The powers of float32 values would soon overflow or vanish in float32.
    powers = apply("power", apply("abs", cast(x, "float64")), node["p"])
    sums = apply("multiply", _pool("avg", powers, windows, count_include_pad=True), math.prod(node["kernel_shape"]))
    return cast(apply("power", sums, 1 / node["p"]), dtype(x))


def global_pool(kind: str, reduction: str, node: NodeView, x: Expr) -> Expr:
    return apply(f"nn.global_{kind}_pool2d", x) if rank(x) == 4 else reduced(range(2, rank(x)), reduction, x)


def max_unpool(node: NodeView, x: Expr, indices: Expr, output_shape: Maybe = None) -> Expr:
    axes = zip(_stated_windows(node, node["kernel_shape"]), shape(x)[2:])
    sizes = [*shape(x)[:2], *(size(window.reach(n) - window.before - window.after) for window, n in axes)]
    if output_shape is not None:
        sizes = node.sizes(output_shape)
    zeros, places = full([size(product(sizes))], 0, dtype(x)), apply("expand_dims", flat(indices), axis=0)
    return reshape(apply("scatter_nd", zeros, places, flat(x), mode="update"), sizes)


def col2im(node: NodeView, columns: Expr, image_shape: Expr, block_shape: Expr) -> Expr:
    kernel = node.sizes(block_shape)
    options = window_attributes(_stated_windows(node, kernel))
    return apply("windows.col2im", columns, image=tuple(node.sizes(image_shape)), kernel=kernel, **options)


CONVERTERS: Table = {
    "AveragePool": in_float32(average_pool),
    "Col2Im": in_float32(col2im),
    "Conv": in_float32(conv),
    "ConvTranspose": in_float32(conv_transpose),
    "DeformConv": in_float32(deform_conv),
    "GlobalAveragePool": in_float32(partial(global_pool, "avg", "mean")),
    "GlobalLpPool": in_float32(lambda node, x: lp_norm(range(2, rank(x)), x, node["p"])),
    "GlobalMaxPool": in_float32(partial(global_pool, "max", "max")),
    "LpPool": in_float32(lp_pool),
    "LRN": in_float32(direct("nn.lrn", "size", "bias", "alpha", "beta")),
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
}
LIMITS = dict.fromkeys(("AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool"), "Up to 3 spatial axes.")
LIMITS["DeformConv"] = "2 spatial axes."
