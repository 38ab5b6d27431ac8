"""Runs the large 3×3 convolutions of a graph with fewer multiplications."""

from typing import Any

from tvmlite._codegen.target import Target
from tvmlite._graph.build import call, dtype, shape
from tvmlite._graph.nodes import Call, Constant, Expr, Function, is_operator_call
from tvmlite._graph.traverse import rewrite_graph
from tvmlite._ops import winograd  # noqa: F401  (registers the operators)
from tvmlite._ops.scheduler.tiling import Loads, Problem, best_tile
from tvmlite._ops.shapes import constant
from tvmlite._ops.windows import make_windows

# With fewer channels the transforms cost more than they save. With fewer pixels, fetching the larger filters does.
_FEWEST_CHANNELS, _FEWEST_PIXELS = 48, 144


def use_winograd(function: Function, target: Target) -> Function:
    """Replace each channels-last convolution that is large enough to gain by it."""
    machine = target._machine

    def replace(node: Any) -> Expr | None:
        padding = _padding_if_suited(node) if is_operator_call(node, "nn.conv2d") else None
        if padding is None:
            return None
        (data, weight), (*_, columns, channels), lanes = node.args, shape(node), machine.lanes("float32")
        depth = shape(data)[-1]
        tile = best_tile(
            Problem(-(-columns // 2), channels, depth, lanes, Loads(1, 1), row_stride_bytes=4 * depth), machine
        )
        filters = call("nn.winograd_filters", weight, width=lanes * (tile.vectors if tile else 1))
        return call("nn.conv2d_winograd", data, filters, channels=channels, padding=padding)

    return function if machine.is_portable else rewrite_graph(function, replace)


def _padding_if_suited(node: Call) -> list[Any] | None:
    (data, weight), attrs = node.args, node.attrs
    layouts = attrs.data_layout, attrs.kernel_layout, attrs.out_layout or attrs.data_layout
    if not isinstance(weight, Constant) or attrs._sources or layouts != ("NHWC", "OIHW", "NHWC") or attrs.groups != 1:
        return None
    if {dtype(data), dtype(weight), dtype(node)} != {"float32"} or shape(weight)[2:] != (3, 3):
        return None
    _, rows, columns, _ = shape(node)
    if not all(isinstance(size, int) for size in shape(data)[1:]) or rows * columns < _FEWEST_PIXELS:
        return None
    windows = make_windows([3, 3], attrs.strides, attrs.dilation, attrs.padding)
    if min(shape(weight)[:2]) < _FEWEST_CHANNELS or any((w.stride, w.dilation) != (1, 1) for w in windows):
        return None
    return [*(constant(window.before) for window in windows), *(constant(window.after) for window in windows)]
