"""Relay's layers as TVM 0.10 had them: other meanings of layouts, other edges of pools, and names for back ends."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from tvmlite._graph.ir.nodes import Expr
from tvmlite._graph.relay.signatures import publish
from tvmlite.relay import nn


def _with_inputs_first(convolution: Callable[..., Expr], letters: str) -> Callable[..., Expr]:
    """Return `convolution`, reading the weights of the layout "OI" + `letters` as (inputs, outputs, ...)."""
    position = list(inspect.signature(convolution).parameters).index("kernel_layout")

    def translated(layout: str) -> str:
        return "IO" + letters if layout == "OI" + letters else layout

    @wraps(convolution)
    def convolve(*args: Any, **options: Any) -> Expr:
        if len(args) > position:
            args = (*args[:position], translated(args[position]), *args[position + 1 :])
        elif "kernel_layout" in options:
            options["kernel_layout"] = translated(options["kernel_layout"])
        return convolution(*args, **options)

    return convolve


conv1d_transpose = _with_inputs_first(nn.conv1d_transpose, "W")
conv3d_transpose = _with_inputs_first(nn.conv3d_transpose, "DHW")

max_pool1d, max_pool2d, max_pool3d = (
    publish(f"nn.max_pool{rank}d", omit=("count_include_pad",), empty_windows=True) for rank in (1, 2, 3)
)
avg_pool1d, avg_pool2d, avg_pool3d = (publish(f"nn.avg_pool{rank}d", empty_windows=True) for rank in (1, 2, 3))
contrib_conv2d_nchwc = publish("nn.conv2d", rename={"weight": "kernel"}, data_layout="NCHW8c")
