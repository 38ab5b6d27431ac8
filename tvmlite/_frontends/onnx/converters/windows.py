"""Convolution and pooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.building import (
    apply,
    at_least,
    cast,
    constant,
    flat,
    full,
    rank,
    reshape,
    size,
)  # fmt: skip
from tvmlite._frontends.onnx.converters.reductions import lp_norm, reducing
from tvmlite._frontends.onnx.node import Converter, Node, Table, in_float32
from tvmlite._frontends.onnx.reading import Unsupported
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.shapes import product

_AUTO_PADS = {"NOTSET": None, "": None, "VALID": "valid", "SAME_UPPER": "upper", "SAME_LOWER": "lower"}


@dataclass(frozen=True)
class Window:
    """How a kernel moves over the spatial axes. `befores` and `afters` are the padding."""

    kernel: tuple[Size, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    befores: tuple[Size, ...]
    afters: tuple[Size, ...]

    @staticmethod
    def stated(node: Node, kernel: Sequence[Size]) -> "Window":
        """Return the window that the attributes of `node` give, apart from `auto_pad`."""
        count = len(kernel)

        def listed(name: str, default: int, length: int) -> tuple[int, ...]:
            values = node[name] or [default] * length
            if len(values) != length or min(values, default=default) < default:
                raise TVMValueError(f"{name} must be {length} numbers of at least {default}, got {values}")
            return tuple(values)

        pads = listed("pads", 0, 2 * count)
        return Window(
            tuple(kernel), listed("strides", 1, count), listed("dilations", 1, count), pads[:count], pads[count:]
        )

    @staticmethod
    def over(x: Expr, node: Node, kernel: Sequence[Size]) -> "Window":
        """Return the window of `node` on `x`, with the padding worked out."""
        _require_spatial_axes(x, len(kernel))
        window, mode = Window.stated(node, kernel), node.choice("auto_pad", _AUTO_PADS)
        if mode is None:
            return window
        totals = [
            0 if mode == "valid" else at_least(0, span - 1 - (length - 1) % stride)
            for length, span, stride in zip(shape(x)[2:], window.spans, window.strides)
        ]
        return window.padded_by(totals, mode)

    @property
    def spans(self) -> list[Size]:
        return [(length - 1) * dilation + 1 for length, dilation in zip(self.kernel, self.dilations)]

    @property
    def options(self) -> dict[str, Any]:
        """The attributes that our convolutions and pools share."""
        return {"strides": self.strides, "dilation": self.dilations, "padding": self.befores + self.afters}

    def padded_by(self, totals: Sequence[Size], mode: str | None) -> "Window":
        """Return this window with `totals` of padding shared out. In the mode "upper" an odd cell comes last."""
        halves, rests = tuple(size(n // 2) for n in totals), tuple(size(n - n // 2) for n in totals)
        return (
            replace(self, befores=halves, afters=rests)
            if mode == "upper"
            else replace(self, befores=rests, afters=halves)
        )


def _require_spatial_axes(x: Expr, count: int) -> None:
    if rank(x) != count + 2 or not count:
        raise TVMValueError(f"a kernel with {count} spatial axes cannot move over data of shape {shape(x)}")
    if count > 3:
        raise Unsupported("with more than 3 spatial axes")


def _zero_padded(x: Expr, befores: Sequence[Size], afters: Sequence[Size]) -> Expr:
    if all(isinstance(width, int) and not width for width in (*befores, *afters)):
        return x
    return apply("nn.pad", x, pad_value=constant(0, dtype(x)), pad_width=((0, 0), (0, 0), *zip(befores, afters)))


def _biased(x: Expr, bias: Expr | None) -> Expr:
    return x if bias is None else apply("nn.bias_add", x, bias, axis=1)


def _kernel(node: Node, weight: Expr) -> Sequence[Size]:
    kernel, stated = shape(weight)[2:], node["kernel_shape"]
    if stated and all(isinstance(length, int) for length in kernel) and tuple(stated) != kernel:
        raise TVMValueError(f"kernel_shape is {stated}, but the weight has shape {shape(weight)}")
    return kernel


def conv(node: Node, x: Expr, weight: Expr, bias: Expr | None = None) -> Expr:
    window = Window.over(x, node, _kernel(node, weight))
    return _biased(apply(f"nn.conv{rank(x) - 2}d", x, weight, groups=node["group"], **window.options), bias)


def conv_transpose(node: Node, x: Expr, weight: Expr, bias: Expr | None = None) -> Expr:
    count, mode = rank(weight) - 2, node.choice("auto_pad", _AUTO_PADS)
    _require_spatial_axes(x, count)
    window, grown = Window.stated(node, _kernel(node, weight)), tuple(node["output_padding"] or [0] * count)
    axes = list(zip(shape(x)[2:], window.strides, window.spans, grown))
    wanted = node["output_shape"] or ([n * stride for n, stride, _, _ in axes] if mode in ("upper", "lower") else None)
    surplus: list[Size] = [0] * count
    if wanted is not None:
        surplus = [
            (n - 1) * stride + span + more - goal for (n, stride, span, more), goal in zip(axes, wanted[-count:])
        ]
        window = window.padded_by([at_least(0, cells) for cells in surplus], mode)
    result = apply(
        f"nn.conv{count}d_transpose", x, weight, groups=node["group"], output_padding=grown, **window.options
    )
    if node["output_shape"]:
        result = _zero_padded(result, [0] * count, [at_least(0, -cells) for cells in surplus])
    return _biased(result, bias)


def _pool(kind: str, x: Expr, window: Window, **options: Any) -> Expr:
    return apply(f"nn.{kind}_pool{rank(x) - 2}d", x, pool_size=window.kernel, **window.options, **options)


def max_pool(node: Node, x: Expr) -> tuple[Expr, ...]:
    window = Window.over(x, node, node["kernel_shape"])
    pooled = _pool("max", x, window, ceil_mode=bool(node["ceil_mode"]))
    if not node.wants(1):
        return (pooled,)
    options = {"kernel": window.kernel, "column_major": bool(node["storage_order"]), **window.options}
    return pooled, apply("windows.max_indices", x, pooled, **options)


def average_pool(node: Node, x: Expr) -> Expr:
    window = Window.over(x, node, node["kernel_shape"])
    return _pool("avg", x, window, ceil_mode=bool(node["ceil_mode"]), count_include_pad=bool(node["count_include_pad"]))


def lp_pool(node: Node, x: Expr) -> Expr:
    window = Window.over(x, node, node["kernel_shape"])
    if node["ceil_mode"]:
        # Pad up to the end of the last window, so that every mean is over a whole kernel.
        axes = zip(shape(x)[2:], shape(_pool("avg", x, window, ceil_mode=True))[2:], window.strides, window.spans)
        needs = [(count - 1) * stride + span - length for length, count, stride, span in axes]
        window = replace(
            window, afters=tuple(at_least(0, need - before) for need, before in zip(needs, window.befores))
        )
    # The powers of float32 values would soon overflow or vanish in float32.
    powers = apply("power", apply("abs", cast(x, "float64")), node["p"])
    sums = apply("multiply", _pool("avg", powers, window, count_include_pad=True), math.prod(node["kernel_shape"]))
    return cast(apply("power", sums, 1 / node["p"]), dtype(x))


def global_pool(kind: str, reduction: str) -> Converter:
    def convert(node: Node, x: Expr) -> Expr:
        return apply(f"nn.global_{kind}_pool2d", x) if rank(x) == 4 else reducing(range(2, rank(x)))(reduction, x)

    return in_float32(convert)


def global_lp_pool(node: Node, x: Expr) -> Expr:
    return lp_norm(reducing(range(2, rank(x))), x, node["p"])


def max_unpool(node: Node, x: Expr, indices: Expr, output_shape: Expr | None = None) -> Expr:
    window = Window.stated(node, node["kernel_shape"])
    axes = zip(shape(x)[2:], window.strides, window.kernel, window.befores, window.afters)
    sizes = [
        *shape(x)[:2],
        *(size((n - 1) * stride + span - before - after) for n, stride, span, before, after in axes),
    ]
    if output_shape is not None:
        sizes = node.sizes(output_shape)
    zeros, places = full([size(product(sizes))], 0, dtype(x)), apply("expand_dims", flat(indices), axis=0)
    return reshape(apply("scatter_nd", zeros, places, flat(x), mode="update"), sizes)


def col2im(node: Node, columns: Expr, image_shape: Expr, block_shape: Expr) -> Expr:
    window = Window.stated(node, node.sizes(block_shape))
    return apply(
        "windows.col2im", columns, image=tuple(node.sizes(image_shape)), kernel=window.kernel, **window.options
    )


def local_response(node: Node, x: Expr) -> Expr:
    batch, channels, *space = shape(x)
    squares, count = reshape(x * x, (batch, channels, size(product(space)))), node["size"]
    window = Window((count,), (1,), (1,), ((count - 1) // 2,), (count // 2,))
    means = reshape(_pool("avg", squares, window, layout="NWC", count_include_pad=True), shape(x))
    return x * apply("power", apply("add", apply("multiply", means, node["alpha"]), node["bias"]), -node["beta"])


CONVERTERS: Table = {
    "AveragePool": in_float32(average_pool),
    "Col2Im": in_float32(col2im),
    "Conv": in_float32(conv),
    "ConvTranspose": in_float32(conv_transpose),
    "GlobalAveragePool": global_pool("avg", "mean"),
    "GlobalLpPool": in_float32(global_lp_pool),
    "GlobalMaxPool": global_pool("max", "max"),
    "LpPool": in_float32(lp_pool),
    "LRN": in_float32(local_response),
    "MaxPool": max_pool,
    "MaxUnpool": max_unpool,
}
LIMITS = dict.fromkeys(("AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool"), "Up to 3 spatial axes.")
