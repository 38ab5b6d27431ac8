"""Runs the large 3×3 convolutions of a graph with fewer multiplications.

nn.conv2d(%x, %w)       %0 = nn.winograd_products(%x, nn.winograd_filters(%w))
                        nn.winograd_sums(%0)
"""

import numpy

from tvmlite._core.arith.indices import constant
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, If, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._ops.nn.packed import pack
from tvmlite._ops.nn.windows import make_windows
from tvmlite._ops.nn.winograd import LARGEST
from tvmlite._schedule.auto import product_widths
from tvmlite._targets.target import Target

# With fewer channels the transforms cost more than they save. With fewer pixels, fetching the larger filters does.
_FEWEST_CHANNELS, _FEWEST_PIXELS = 48, 144
# A tap is faint if the strongest of its 3×3 is this many times as large.
_FAINT = 256


def use_winograd(function: Function, target: Target) -> Function:
    """Replace each channels-last convolution that is large enough to gain by it, for the data that suits it."""

    def replace(node: Expr) -> Expr | None:
        if not is_operator_call(node, "nn.conv2d"):
            return None
        data, weight = node.args
        if not isinstance(weight, Constant) or (corner := _corner_if_suited(node)) is None:
            return None
        if not (target.fast_math or _filters_suit(weight.array)):
            return None
        _, rows, columns, channels = shape(node)
        # Each of the 16 products multiplies a row of tiles by a matrix.
        width = next(product_widths(-(-columns // 2), channels, shape(data)[-1], target.machine))
        filters = call("nn.winograd_filters", Constant(pack(weight.array, (0, 2, 3, 1), width)))
        size = rows, columns
        products: Expr = call("nn.winograd_products", data, filters, channels=channels, corner=corner, size=size)
        if not target.fast_math:
            # Both ways give products, so that the sums stay in one kernel with what follows them.
            products = If(call("nn.winograd_suits", data), products, call("nn.winograd_terms", node))
        return call("nn.winograd_sums", products, size=size)

    return function if target.machine.is_portable else rewrite_graph(function, replace)


def _corner_if_suited(node: Call) -> list[int | None] | None:
    """Return the padding above and to the left, if the convolution is one to replace."""
    data, weight = node.args
    attrs = node.attrs
    layouts = attrs.data_layout, attrs.kernel_layout, attrs.out_layout or attrs.data_layout
    if attrs.size_sources or layouts != ("NHWC", "OIHW", "NHWC") or attrs.groups != 1:
        return None
    if {dtype(data), dtype(weight), dtype(node)} != {"float32"} or shape(weight)[2:] != (3, 3):
        return None
    _, rows, columns, _ = shape(node)
    if not all(isinstance(size, int) for size in shape(data)[1:]) or rows * columns < _FEWEST_PIXELS:
        return None
    windows = make_windows([3, 3], attrs.strides, attrs.dilation, attrs.padding)
    if min(shape(weight)[:2]) < _FEWEST_CHANNELS or any((w.stride, w.dilation) != (1, 1) for w in windows):
        return None
    return [constant(window.before) for window in windows]


def _filters_suit(weight: numpy.ndarray) -> bool:
    """Return whether no filter is huge, or all but ignores a part of its window.

    Masked, pruned and identity filters do. The inputs that they ignore would leave their rounding in the result.
    """
    # With the taps first, each step below runs along memory.
    sizes = numpy.abs(weight.reshape(len(weight), -1, 9).transpose(2, 0, 1), order="C")
    strongest = sizes.max(axis=0)
    strength = strongest.sum(axis=1, dtype="float64")
    if not (strength <= LARGEST).all():
        return False
    strength_where_faint = numpy.einsum("toi,oi->to", sizes < strongest / _FAINT, strongest)
    return bool((strength_where_faint <= strength / 2).all())
