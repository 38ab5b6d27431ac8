"""The layers of `relay.qnn`: ordinary contractions that sum (data - zero point) * (weight - zero point).

The weight stays as narrow as it is. The scales only describe the operands: a sum has their product as its scale.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from tvmlite._core.arith.indices import constant, product
from tvmlite._ops.base.registry import Size, get_operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.nn.convolution import filters_shape
from tvmlite._ops.nn.windows import Padding, PerAxis, spell_out_windows
from tvmlite._ops.quantized.composing import Builder, composed
from tvmlite._ops.quantized.relay_elementwise import holding, reach, require_bits, unless_zero
from tvmlite._te.tensor import Tensor


def _sums(
    build: Builder, name: str, operands: Sequence[Tensor], layouts: Sequence[str], out_dtype: str,
    units: dict[str, Size | None], **attributes: Any,
) -> Tensor:  # fmt: skip
    """Return the exact sums of the contraction `name`, saturated to `out_dtype`.

    `layouts` name the last axes of the data, the weight and the result. `units` counts the result's channels.
    """
    (data, weight, data_zero, weight_zero), (of_data, of_weight, of_result) = operands, layouts
    require_bits(build, 16, data, weight)
    build(name, data, weight, **units, **attributes)  # It refuses the layouts and shapes that do not fit.
    require(all(map(str.isupper, layouts)), "the layouts {0} must have no blocks; use layout_transform", layouts)
    data_axis, result_axis = (layout.index("C") - len(layout) for layout in (of_data, of_result))

    # The sizes of a weight that has one output channel for each group.
    sizes, groups = dict(zip(of_weight, build.shape(weight))), attributes.get("groups", 1)
    sizes |= {"O": 1} if name.endswith("transpose") else {"O": groups, "I": build.shape(data)[data_axis] // groups}
    terms = constant(product(size for letter, size in sizes.items() if letter not in "NO"))
    data_reach, weight_reach = reach(build, data, data_zero), reach(build, weight, weight_zero)
    dtype = "int64" if terms is None else holding(data_reach * weight_reach * terms)

    center = partial(build, "quantized.center", data, unless_zero(build, data_zero), axis=data_axis)
    contract = partial(build, name, out_dtype=dtype, **attributes)
    # Layers that share their data may store it centered, and dot-product instructions take 16 bits at most.
    sums = contract(center(dtype="int16" if data_reach < 2**15 else dtype), weight, **units)
    if unless_zero(build, weight_zero) is not None:
        values = center(dtype=dtype)
        if groups == 1:
            values, sizes["I"] = build("sum", values, axis=data_axis, keepdims=True), 1
        totals = contract(values, build("ones", shape=list(sizes.values()), dtype="int8"))
        sums = build("quantized.center_sums", sums, totals, weight_zero, axis=result_axis)
    return sums if dtype == out_dtype else build("quantized.requantize", sums, out_dtype=out_dtype)


@composed("relay.qnn.dense", weight_shape=get_operator("nn.dense").weight_shape)
def dense(
    build: Builder, data: Tensor, weight: Tensor, input_zero_point: Tensor, kernel_zero_point: Tensor,
    input_scale: Tensor, kernel_scale: Tensor, units: Size | None, out_dtype: str = "int32",
) -> Tensor:  # fmt: skip
    """Return the product of `data` and the transpose of a (units, depth) weight, each less its zero point."""
    operands = data, weight, input_zero_point, kernel_zero_point
    return _sums(build, "nn.dense", operands, ("C", "OI", "C"), out_dtype, {"units": units})


@composed("qnn.batch_matmul")
def batch_matmul(
    build: Builder, x: Tensor, y: Tensor, x_zero_point: Tensor, y_zero_point: Tensor, x_scale: Tensor,
    y_scale: Tensor, out_dtype: str = "int32",
) -> Tensor:  # fmt: skip
    """Return the products of (batch, m, k) by (batch, n, k) matrices, each less its zero point."""
    return _sums(build, "nn.batch_matmul", (x, y, x_zero_point, y_zero_point), ("C", "NOI", "C"), out_dtype, {})


@composed("relay.qnn.conv2d", weight_shape=filters_shape, spell_out=partial(spell_out_windows, 2))
def conv2d(
    build: Builder, data: Tensor, weight: Tensor, input_zero_point: Tensor, kernel_zero_point: Tensor,
    input_scale: Tensor, kernel_scale: Tensor, kernel_size: PerAxis | None, channels: Size | None,
    strides: PerAxis = (1, 1), padding: Padding = (0, 0), dilation: PerAxis = (1, 1), groups: int = 1,
    data_layout: str = "NCHW", kernel_layout: str = "OIHW", out_layout: str = "", out_dtype: str = "int32",
) -> Tensor:  # fmt: skip
    """Return `nn.conv2d` of the operands, each less its zero point. So padding stands for the data's zero point."""
    return _sums(
        build, "nn.conv2d", (data, weight, input_zero_point, kernel_zero_point),
        (data_layout, kernel_layout, out_layout or data_layout), out_dtype, {"channels": channels},
        strides=strides, padding=padding, dilation=dilation, groups=groups, kernel_size=kernel_size,
        data_layout=data_layout, kernel_layout=kernel_layout, out_layout=out_layout,
    )  # fmt: skip


@composed(
    "qnn.conv2d_transpose",
    weight_shape=partial(filters_shape, is_transposed=True),
    spell_out=partial(spell_out_windows, 2),
)
def conv2d_transpose(
    build: Builder, data: Tensor, weight: Tensor, input_zero_point: Tensor, kernel_zero_point: Tensor,
    input_scale: Tensor, kernel_scale: Tensor, strides: PerAxis = (1, 1), padding: Padding = (0, 0),
    dilation: PerAxis = (1, 1), groups: int = 1, channels: Size | None = None, kernel_size: PerAxis | None = None,
    data_layout: str = "NCHW", kernel_layout: str = "IOHW", out_layout: str = "", output_padding: PerAxis = (0, 0),
    out_dtype: str = "int32",
) -> Tensor:  # fmt: skip
    """Return `nn.conv2d_transpose` of the operands, each less its zero point."""
    return _sums(
        build, "nn.conv2d_transpose", (data, weight, input_zero_point, kernel_zero_point),
        (data_layout, kernel_layout, out_layout or data_layout), out_dtype, {"channels": channels},
        strides=strides, padding=padding, dilation=dilation, groups=groups, kernel_size=kernel_size,
        data_layout=data_layout, kernel_layout=kernel_layout, out_layout=out_layout, output_padding=output_padding,
    )  # fmt: skip
