"""TVM 0.6's signatures of operators that have changed since, and TOPI's lesser helpers."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tvmlite import te, tir, topi
from tvmlite._core.errors import TVMValueError
from tvmlite._ops.base.arguments import require_rank
from tvmlite._ops.nn import convolution
from tvmlite._ops.nn.windows import make_windows
from tvmlite._ops.topi.layers import sliding_pool


def conv2d(*args: Any, **options: Any) -> te.Tensor:
    """Convolve with either signature: 0.6 has `layout`, and `out_dtype` where 0.10 has `kernel_layout`."""
    if "layout" in options:
        options["data_layout"] = options.pop("layout")
    if len(args) == 7 and (args[6] is None or args[6].islower()):
        args = (*args[:6], "", args[6])
    return topi.nn.conv2d(*args, **options)


def conv2d_transpose_nchw(
    Input: te.Tensor, Filter: te.Tensor, strides: Any, padding: Any, out_dtype: Any, output_padding: Any = (0, 0)
) -> te.Tensor:
    """Convolve with either signature: 0.6 has no `output_padding`."""
    return topi.nn.conv2d_transpose_nchw(Input, Filter, strides, padding, out_dtype, output_padding)


def take(*args: Any, **options: Any) -> te.Tensor:
    """Take with either signature: 0.6 has `mode` where 0.10 has `batch_dims`."""
    if len(args) == 4 and isinstance(args[3], str):
        args = (*args[:3], 0, args[3])
    return topi.take(*args, **options)


def get_pad_tuple(padding: Any, kernel: Any) -> tuple[Any, ...]:
    """Return the padding before each axis and then after each, as a convolution with this kernel reads `padding`."""
    windows = make_windows(kernel, 1, 1, padding)
    return topi.utils.get_const_tuple([window.before for window in windows] + [window.after for window in windows])


def get_pad_tuple_generic(padding: Any, kernel: Any) -> tuple[list[Any], list[Any]]:
    widths = list(get_pad_tuple(padding, kernel))
    return widths[: len(kernel)], widths[len(kernel) :]


def conv2d_NCHWc(
    data: te.Tensor,
    kernel: te.Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    layout: str,
    out_layout: str,
    out_dtype: str | None = "float32",
) -> te.Tensor:
    """Convolve channels that lie in blocks, whose sizes the shapes give. The filters' decide the result's."""
    require_rank(data, 5, "data")
    require_rank(kernel, 6, "kernel")
    block, inputs, outputs = data.shape[4], *kernel.shape[4:]
    groups = topi.utils.get_const_int(data.shape[1] * block // (kernel.shape[1] * inputs))
    layouts = f"NCHW{block}c", f"OIHW{inputs}i{outputs}o", f"NCHW{outputs}c"
    return convolution.conv2d(data, kernel, stride, padding, dilation, groups, None, None, *layouts, out_dtype)


def depthwise_conv2d_NCHWc(
    Input: te.Tensor,
    Filter: te.Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    layout: str,
    out_layout: str,
    out_dtype: str | None = None,
) -> te.Tensor:
    return conv2d_NCHWc(Input, Filter, stride, padding, dilation, layout, out_layout, out_dtype)


pool1d, pool2d, pool3d = (sliding_pool(rank, empty_windows=True) for rank in (1, 2, 3))


def pool(data: te.Tensor, kernel: Any, stride: Any, *args: Any, **options: Any) -> te.Tensor:
    """Pool in two dimensions, without dilation."""
    return pool2d(data, kernel, stride, (1, 1), *args, **options)


def prod(x: Iterable[Any]) -> tir.PrimExpr:
    return math.prod(x, start=tir.const(1, "int32"))


def get_const_float(expr: Any) -> float:
    value = topi.utils.simplify(expr)
    if not isinstance(value, float | tir.FloatImm):
        raise TVMValueError(f"expected a constant float, got {expr!r}")
    return float(value)


def default_schedule(outs: te.Tensor | Sequence[te.Tensor], auto_inline: bool) -> te.Schedule:
    schedule = te.create_schedule(outs if isinstance(outs, te.Tensor) else list(outs))
    if auto_inline:
        te.schedule.AutoInlineInjective(schedule)
    return schedule
