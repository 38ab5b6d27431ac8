"""The convolutions of `topi.nn`, which has a function for each layout."""

from collections.abc import Callable

from tvmlite._core.ir.intrinsics import named
from tvmlite._ops.base.registry import get_operator
from tvmlite._ops.base.requirements import definition
from tvmlite._ops.image import filters
from tvmlite._ops.nn import bitserial, convolution
from tvmlite._ops.nn.layouts import NamedTensor, spatial_letters
from tvmlite._ops.nn.transposed_convolution import conv1d_transpose, conv2d_transpose, conv3d_transpose
from tvmlite._ops.nn.windows import Padding, PerAxis
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._te.tensor import Tensor


def _layouts(data_layout: str, kernel_layout: str, rank: int) -> dict[str, str]:
    """Return both layouts. The kernel's has its channels first by default if the data's does, and else last."""
    letters = spatial_letters(rank)
    default = "OI" + letters if data_layout == "NC" + letters else letters + "IO"
    return {"data_layout": data_layout, "kernel_layout": kernel_layout or default}


def conv1d(
    data: Tensor,
    kernel: Tensor,
    strides: PerAxis = 1,
    padding: Padding = "VALID",
    dilation: PerAxis = 1,
    data_layout: str = "NCW",
    kernel_layout: str = "",
    out_dtype: str | None = None,
) -> Tensor:
    """Return a convolution along one axis. Filters are OIW for the layout NCW, and WIO for NWC."""
    layouts = _layouts(data_layout, kernel_layout, 1)
    return convolution.conv1d(data, kernel, strides, padding, dilation, out_dtype=out_dtype, **layouts)


def conv2d(
    input: Tensor,
    filter: Tensor,
    strides: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    data_layout: str = "NCHW",
    kernel_layout: str = "",
    out_dtype: str | None = None,
) -> Tensor:
    """Return a convolution along two axes. Filters are OIHW for the layout NCHW, and HWIO for NHWC.

    `padding` is a number, (h, w), (top, left, bottom, right), "VALID" or "SAME".
    """
    layouts = _layouts(data_layout, kernel_layout, 2)
    return convolution.conv2d(input, filter, strides, padding, dilation, out_dtype=out_dtype, **layouts)


def conv2d_nchw(
    Input: Tensor, Filter: Tensor, stride: PerAxis, padding: Padding, dilation: PerAxis, out_dtype: str | None = None
) -> Tensor:
    """Return `conv2d` of NCHW data and OIHW filters."""
    return conv2d(Input, Filter, stride, padding, dilation, "NCHW", out_dtype=out_dtype)


def conv2d_nhwc(
    Input: Tensor,
    Filter: Tensor,
    stride: PerAxis,
    padding: Padding,
    dilation: PerAxis,
    out_dtype: str | None = "float32",
) -> Tensor:
    """Return `conv2d` of NHWC data and HWIO filters."""
    return conv2d(Input, Filter, stride, padding, dilation, "NHWC", out_dtype=out_dtype)


def conv2d_hwcn(
    Input: Tensor, Filter: Tensor, stride: PerAxis, padding: Padding, dilation: PerAxis, out_dtype: str | None = None
) -> Tensor:
    """Return `conv2d` of HWCN data and HWIO filters."""
    return conv2d(Input, Filter, stride, padding, dilation, "HWCN", out_dtype=out_dtype)


def _published(function: Callable[..., Tensor], name: str, doc: str) -> Callable[..., Tensor]:
    return definition(f"nn.{name}")(named(function, name, doc))


def _along_one_axis(layout: str) -> Callable[..., Tensor]:
    def apply(
        data: Tensor,
        kernel: Tensor,
        strides: PerAxis = 1,
        padding: Padding = "VALID",
        dilation: PerAxis = 1,
        out_dtype: str | None = None,
    ) -> Tensor:
        return conv1d(data, kernel, strides, padding, dilation, layout, out_dtype=out_dtype)

    return _published(apply, f"conv1d_{layout.lower()}", f"Return `conv1d` of {layout} data.")


conv1d_ncw, conv1d_nwc = map(_along_one_axis, ("NCW", "NWC"))


def _grouped(name: str, layout: str, kernel_layout: str, default_dtype: str | None = None) -> Callable[..., Tensor]:
    rank = len(layout) - 2
    convolve = get_operator(f"nn.conv{rank}d").define

    def apply(
        Input: Tensor,
        Filter: Tensor,
        stride: PerAxis,
        padding: Padding,
        dilation: PerAxis,
        groups: int,
        out_dtype: str | None = default_dtype,
    ) -> Tensor:
        layouts = _layouts(layout, kernel_layout, rank)
        return convolve(Input, Filter, stride, padding, dilation, groups, out_dtype=out_dtype, **layouts)

    doc = f"Return a convolution of {layout} data and {kernel_layout} filters, in `groups` separate groups of channels."
    return _published(apply, f"{name}_{layout.lower()}", doc)


def _depthwise(layout: str, kernel_layout: str, filters: str) -> Callable[..., Tensor]:
    def apply(
        Input: Tensor,
        Filter: Tensor,
        stride: PerAxis,
        padding: Padding,
        dilation: PerAxis,
        out_dtype: str | None = None,
    ) -> Tensor:
        data = NamedTensor.checked(Input, layout, "NCHW", "Input")
        weight = NamedTensor.checked(Filter, kernel_layout, "OIHW", "Filter")
        windows, dtype = convolution.windows_of(weight, stride, dilation, padding), out_dtype or Input.dtype
        result = convolution.convolve(data, convolution.depthwise_filters(data, weight), windows, layout, dtype)
        return converted(result.tensor, dtype)

    doc = f"Return each channel of {layout} data convolved with its own filters, of shape {filters}."
    return _published(apply, f"depthwise_conv2d_{layout.lower()}", doc)


group_conv1d_ncw = _grouped("group_conv1d", "NCW", "OIW")
group_conv1d_nwc = _grouped("group_conv1d", "NWC", "WIO")
group_conv2d_nchw = _grouped("group_conv2d", "NCHW", "OIHW")
group_conv2d_nhwc = _grouped("group_conv2d", "NHWC", "HWIO")
conv3d_ncdhw = _grouped("conv3d", "NCDHW", "OIDHW")
conv3d_ndhwc = _grouped("conv3d", "NDHWC", "DHWIO", "float32")
depthwise_conv2d_nchw = _depthwise("NCHW", "OIHW", "(C, multiplier, H, W)")
depthwise_conv2d_nhwc = _depthwise("NHWC", "HWOI", "(H, W, C, multiplier)")


def conv2d_transpose_nchw(
    Input: Tensor, Filter: Tensor, strides: PerAxis, padding: Padding, out_dtype: str | None, output_padding: PerAxis
) -> Tensor:
    """Return the transposed convolution of NCHW data and IOHW filters."""
    return conv2d_transpose(Input, Filter, strides, padding, output_padding=output_padding, out_dtype=out_dtype)


def group_conv2d_transpose_nchw(
    data: Tensor,
    kernel: Tensor,
    stride: PerAxis,
    padding: Padding,
    out_dtype: str | None,
    output_padding: PerAxis,
    groups: int,
) -> Tensor:
    """Return the transposed convolution of NCHW data and IOHW filters, in `groups` separate groups of channels."""
    return conv2d_transpose(
        data, kernel, stride, padding, 1, groups, output_padding=output_padding, out_dtype=out_dtype
    )


def conv1d_transpose_ncw(
    data: Tensor, kernel: Tensor, stride: PerAxis, padding: Padding, out_dtype: str | None, output_padding: PerAxis
) -> Tensor:
    """Return the transposed convolution of NCW data and IOW filters."""
    return conv1d_transpose(data, kernel, stride, padding, output_padding=output_padding, out_dtype=out_dtype)


def conv3d_transpose_ncdhw(
    Input: Tensor, Filter: Tensor, strides: PerAxis, padding: Padding, out_dtype: str | None, output_padding: PerAxis
) -> Tensor:
    """Return the transposed convolution of NCDHW data and IODHW filters."""
    return conv3d_transpose(Input, Filter, strides, padding, output_padding=output_padding, out_dtype=out_dtype)


def _deformable(layout: str, kernel_layout: str) -> Callable[..., Tensor]:
    def apply(
        data: Tensor,
        offset: Tensor,
        kernel: Tensor,
        strides: PerAxis,
        padding: Padding,
        dilation: PerAxis,
        deformable_groups: int,
        groups: int,
        out_dtype: str | None,
    ) -> Tensor:
        options = strides, padding, dilation, deformable_groups, groups, None, None
        return filters.deformable_conv2d(data, offset, kernel, *options, layout, kernel_layout, out_dtype=out_dtype)

    doc = f"Return `conv2d` of {layout} data, with each tap moved by (y, x) from the channels of `offset`."
    return _published(apply, f"deformable_conv2d_{layout.lower()}", doc)


deformable_conv2d_nchw, deformable_conv2d_nhwc = _deformable("NCHW", "OIHW"), _deformable("NHWC", "HWIO")


def _bitserial(layout: str, kernel_layout: str) -> Callable[..., Tensor]:
    def apply(
        data: Tensor,
        kernel: Tensor,
        stride: PerAxis,
        padding: Padding,
        activation_bits: int,
        weight_bits: int,
        pack_dtype: str = "uint32",
        out_dtype: str = "int16",
        unipolar: bool = True,
    ) -> Tensor:
        options = activation_bits, weight_bits, layout, kernel_layout, pack_dtype, out_dtype, unipolar
        return bitserial.bitserial_conv2d(data, kernel, stride, padding, None, None, *options)

    doc = f"Return `conv2d` of the lowest bits of {layout} data. With `unipolar`, a weight's bits stand for 1 and -1."
    return _published(apply, f"bitserial_conv2d_{layout.lower()}", doc)


bitserial_conv2d_nchw, bitserial_conv2d_nhwc = _bitserial("NCHW", "OIHW"), _bitserial("NHWC", "HWIO")
