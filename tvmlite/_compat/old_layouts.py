"""Relay's operators for which the name of a layout meant something else in TVM 0.10."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from tvmlite._graph.ir.nodes import Expr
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
