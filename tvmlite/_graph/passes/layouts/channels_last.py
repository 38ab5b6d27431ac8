"""Keeps activations with their channels last from one convolution to the next, so that a vector holds channels.

%0 = nn.conv2d(%x, %w)      %0 = nn.conv2d(%x, %w, out_layout="NHWC")
nn.relu(%0)                 %1 = nn.relu(%0)
                            transpose(%1, axes=[0, 3, 1, 2])
"""

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Call, Constant, Expr, Function, is_operator_call
from tvmlite._graph.ir.traverse import rewrite_graph
from tvmlite._graph.passes.layouts.dot_layers import multiplies_bytes
from tvmlite._graph.passes.layouts.twins import Twins
from tvmlite._graph.passes.layouts.widened import is_narrow_weight
from tvmlite._targets.target import Target

# With fewer channels, a vector is better filled along a row of the image.
_FEWEST_CHANNELS = 8
_LAST = {"NCW": "NWC", "NCHW": "NHWC", "NCDHW": "NDHWC"}


def channels_last(function: Function, target: Target) -> Function:
    """Run the convolutions that have constant weights, and the operators between them, on channels-last data."""
    twins = Twins()

    def move(node: Expr) -> Expr | None:
        if is_operator_call(node, "nn.conv1d", "nn.conv2d", "nn.conv3d"):
            return None if node.attrs.size_sources else _convolution(node, twins)
        return twins.follow(node) if is_operator_call(node) else None

    return function if target.machine.is_portable else rewrite_graph(function, move)


def _convolution(node: Call, twins: Twins) -> Expr | None:
    (data, weight), attributes = node.args, node.attrs.as_dict()
    layout, channels = attributes["data_layout"], shape(node)[1]
    if layout not in _LAST or attributes["out_layout"] not in ("", None, layout):
        return None
    is_constant = isinstance(weight, Constant) or is_narrow_weight(weight)
    is_packed_later = is_constant if get_dtype(dtype(node)).is_float else multiplies_bytes(node)
    if not is_packed_later or channels < _FEWEST_CHANNELS:
        return None
    attributes["out_layout"], order = _LAST[layout], [0, *range(2, len(layout)), 1]
    # A plain convolution reads its input an element at a time, and so in either layout.
    if data in twins or attributes["groups"] > 1:
        data, attributes["data_layout"] = twins.of(data, order), _LAST[layout]
    return twins.restored(call(node.op, data, weight, **attributes), order)
