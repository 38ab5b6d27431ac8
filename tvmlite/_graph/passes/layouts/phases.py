"""Makes a plain convolution of a transposed one, so that its weight is packed and its channels can be last.

The outputs within one stride read the same inputs through different taps, so each of them becomes a channel.

nn.conv1d_transpose(%x, const(16 × 8 × 6), strides=[3])     %0 = nn.conv1d(%x, const(24 × 16 × 2), padding=[1, 1])
                                                            nn.interleave(%0, strides=[3])
"""

import math

import numpy

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import IntImm
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.base.arguments import as_int
from tvmlite._ops.base.shapes import simplify
from tvmlite._ops.nn.layouts import spatial_letters
from tvmlite._ops.nn.windows import make_windows, per_axis
from tvmlite._targets.target import Target


def convolve_by_phases(function: Function, target: Target) -> Function:
    """Rewrite the transposed convolutions that have constant weights, and whose strides divide their windows."""

    def rewrite(node: Expr) -> Expr | None:
        if not is_operator_call(node, "nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose"):
            return None
        return None if node.attrs.size_sources else _by_phases(node)

    return function if target.machine.is_portable else rewrite_graph(function, rewrite)


def _by_phases(node: Call) -> Expr | None:
    (data, weight), attrs, rank = node.args, node.attrs, len(shape(node)) - 2
    layout = "NC" + spatial_letters(rank)
    is_plain = attrs.data_layout == layout == (attrs.out_layout or layout) and attrs.kernel_layout == f"IO{layout[2:]}"
    if not (is_plain and attrs.groups == 1 and isinstance(weight, Constant) and get_dtype(dtype(node)).is_float):
        return None
    # The zeros around the input must add nothing.
    if not numpy.isfinite(weight.array).all():
        return None
    kernel, extra = weight.array.shape[2:], per_axis(attrs.output_padding, rank, "output_padding", least=0)
    windows = make_windows(kernel, attrs.strides, attrs.dilation, attrs.padding)
    cuts = [simplify(w.before) for w in windows] + [simplify(w.after - more) for w, more in zip(windows, extra)]
    strides = per_axis(attrs.strides, rank, "strides")
    if any(window.dilation != 1 or size % stride for window, size, stride in zip(windows, kernel, strides)):
        return None
    if not all(isinstance(cut, IntImm) and cut.value >= 0 for cut in cuts):
        return None
    filters = _filters_by_phase(weight.array, strides)
    padding, ends = [], []
    for cut, taps, stride in zip((as_int(cut, "padding") for cut in cuts), filters.shape[2:] * 2, strides * 2):
        # Whole strides that would be cut off are not computed.
        spared = min(cut // stride, taps - 1)
        padding.append(taps - 1 - spared)
        ends.append(cut - spared * stride)
    phases = call(f"nn.conv{rank}d", data, Constant(filters), padding=padding, out_dtype=attrs.out_dtype)
    return call("nn.interleave", phases, strides=strides, cuts=ends, layout=layout)


def _filters_by_phase(weight: numpy.ndarray, strides: list[int]) -> numpy.ndarray:
    """Turn (inputs, outputs, taps × phases, ...) into (phases × outputs, inputs, mirrored taps, ...)."""
    inputs, outputs, *kernel = weight.shape
    split = weight.reshape(inputs, outputs, *(n for size, step in zip(kernel, strides) for n in (size // step, step)))
    taps, phases = range(2, split.ndim, 2), range(3, split.ndim, 2)
    moved = numpy.flip(split, tuple(taps)).transpose(*phases, 1, 0, *taps)
    return moved.reshape(math.prod(strides) * outputs, *moved.shape[len(strides) + 1 :])
