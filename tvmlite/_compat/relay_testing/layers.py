"""Layers that make their own variables, `<name>_weight` and so on. Type inference gives those their shapes."""

from collections.abc import Callable
from typing import Any

from tvmlite._core.errors import TVMValueError
from tvmlite.relay import Expr, nn, var

_KERNEL_LAYOUTS = {"NCHW": ("OIHW", "OIHW"), "NHWC": ("HWIO", "HWOI")}


def _weighted(convolution: Callable[..., Expr]) -> Callable[..., Expr]:
    def layer(data: Expr, weight: Expr | None = None, *, name: str, **options: Any) -> Expr:
        return convolution(data, weight or var(f"{name}_weight"), **options)

    return layer


conv2d, conv3d, conv2d_transpose = map(_weighted, (nn.conv2d, nn.conv3d, nn.conv2d_transpose))


def batch_norm_infer(
    data: Expr,
    gamma: Expr | None = None,
    beta: Expr | None = None,
    moving_mean: Expr | None = None,
    moving_var: Expr | None = None,
    *,
    name: str,
    **options: Any,
) -> Expr:
    given = {"gamma": gamma, "beta": beta, "moving_mean": moving_mean, "moving_var": moving_var}
    return nn.batch_norm(data, *(value or var(f"{name}_{role}") for role, value in given.items()), **options)[0]


def dense_add_bias(
    data: Expr, weight: Expr | None = None, bias: Expr | None = None, units: int | None = None, name: str = ""
) -> Expr:
    return nn.bias_add(nn.dense(data, weight or var(f"{name}_weight"), units), bias or var(f"{name}_bias"), axis=-1)


def conv_kernel_layout(data_layout: str, is_depthwise: bool = False) -> str:
    """Return the usual layout of the filters for data in this layout."""
    if data_layout not in _KERNEL_LAYOUTS:
        raise TVMValueError(f"the layout must be one of {list(_KERNEL_LAYOUTS)}, got {data_layout!r}")
    return _KERNEL_LAYOUTS[data_layout][is_depthwise]
