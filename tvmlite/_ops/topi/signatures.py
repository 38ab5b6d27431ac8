"""The `topi` functions whose names or parameters differ from those of the operators behind them."""

from collections.abc import Callable, Sequence

from tvmlite._core.ir.expr import PrimExpr, SizeVar
from tvmlite._core.ir.intrinsics import named
from tvmlite._ops.base.arguments import as_list
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.registry import Operand, Size
from tvmlite._ops.base.requirements import check, definition
from tvmlite._ops.image import resize
from tvmlite._ops.nn import convolution, pooling
from tvmlite._ops.nn.layouts import NamedTensor, spatial_letters
from tvmlite._ops.nn.transposed_convolution import conv2d_transpose
from tvmlite._ops.nn.windows import Padding, PerAxis
from tvmlite._ops.sorting import topk as selection
from tvmlite._ops.tensor import create, padding, products, transform
from tvmlite._ops.tensor.elementwise import converted, mod
from tvmlite._ops.tensor.reshape import batch_flatten
from tvmlite._ops.tensor.reshape import reshape as reshape_by_codes
from tvmlite._ops.tensor.sizes import shape_of
from tvmlite._te.tensor import Tensor

fmod, shape, flatten = mod, shape_of, batch_flatten


@definition("full")
def full(shape: Sequence[Size], dtype: str, fill_value: Operand) -> Tensor:
    """Return a tensor of `shape` that holds `fill_value`."""
    return create.full(fill_value, shape, dtype)


@definition("flip")
def flip(a: Tensor, axis: int | Sequence[int] | None = 0) -> Tensor:
    """Return `a` with the elements along one axis, several or all in reverse order."""
    return transform.flip(a, axis)


def reshape(a: Tensor, newshape: Sequence[Size]) -> Tensor:
    """Return the elements of `a` in the shape `newshape`. As in NumPy, one size may be -1, and 0 is a size."""
    return reshape_by_codes(a, newshape, allowzero=True)


def einsum(subscripts: str, *operand: Tensor) -> Tensor:
    """Return the Einstein sum that `subscripts` describes, in NumPy's notation."""
    return products.einsum(operand, subscripts)


@definition("topk")
def topk(
    data: Tensor,
    k: Size | Tensor = 1,
    axis: int = -1,
    ret_type: str = "both",
    is_ascend: bool = False,
    dtype: str = "int64",
) -> Tensor | list[Tensor]:
    """Return the k largest values along `axis` in order, or the smallest, their positions, or "both" as a list.

    Ties go to the lower position, and NaN counts as the greatest value. A constant k below 1 means the whole axis.
    k may be a size variable, or a scalar tensor; the arrays passed for the results must then have that length.
    """
    if not isinstance(k, Tensor):
        return selection.topk(data, k, axis, ret_type, is_ascend, dtype)
    length, wanted = SizeVar("k", "int32"), selection.topk_sizes(data, k, axis)(0)

    def confirmed(value: PrimExpr) -> PrimExpr:
        return check(value, wanted == length, "k is {0}, but the results have length {1}", wanted, length)

    results = as_list(selection.top_values(data, length, axis, ret_type, is_ascend, dtype))
    results = [map_elements(confirmed, result, name="T_topk_result") for result in results]
    return results if ret_type == "both" else results[0]


@definition("nn.pad")
def pad(
    data: Tensor,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    pad_value: Operand = 0.0,
    name: str = "PadInput",
) -> Tensor:
    """Return `data` with `pad_value` added before and after each axis. By default the two widths are the same."""
    before = as_list(pad_before)
    shape = padding.padded_shape(data, before, before if pad_after is None else as_list(pad_after) or before)
    return padding.pad_to(data, before, shape, pad_value, name=name)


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


def _published(function: Callable[..., Tensor], name: str, doc: str) -> Callable[..., Tensor]:
    return definition(f"nn.{name}")(named(function, name, doc))


def _grouped(layout: str, kernel_layout: str) -> Callable[..., Tensor]:
    def apply(
        Input: Tensor,
        Filter: Tensor,
        stride: PerAxis,
        padding: Padding,
        dilation: PerAxis,
        groups: int,
        out_dtype: str | None = None,
    ) -> Tensor:
        layouts = _layouts(layout, kernel_layout, 2)
        return convolution.conv2d(Input, Filter, stride, padding, dilation, groups, out_dtype=out_dtype, **layouts)

    doc = f"Return `conv2d` of {layout} data and {kernel_layout} filters, in `groups` separate groups of channels."
    return _published(apply, f"group_conv2d_{layout.lower()}", doc)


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


group_conv2d_nchw, group_conv2d_nhwc = _grouped("NCHW", "OIHW"), _grouped("NHWC", "HWIO")
depthwise_conv2d_nchw = _depthwise("NCHW", "OIHW", "(C, multiplier, H, W)")
depthwise_conv2d_nhwc = _depthwise("NHWC", "HWOI", "(H, W, C, multiplier)")


def conv2d_transpose_nchw(
    Input: Tensor, Filter: Tensor, strides: PerAxis, padding: Padding, out_dtype: str | None, output_padding: PerAxis
) -> Tensor:
    """Return the transposed convolution of NCHW data and IOHW filters."""
    return conv2d_transpose(Input, Filter, strides, padding, output_padding=output_padding, out_dtype=out_dtype)


def _pool(rank: int) -> Callable[..., Tensor]:
    def apply(
        data: Tensor,
        kernel: PerAxis,
        stride: PerAxis,
        dilation: PerAxis,
        padding: Padding,
        pool_type: str,
        ceil_mode: bool = False,
        layout: str = "NC" + spatial_letters(rank),
        count_include_pad: bool = True,
    ) -> Tensor:
        windows = pooling.sliding_windows(data, rank, layout, kernel, stride, dilation, padding)
        return pooling.pool(data, windows, pool_type, ceil_mode, count_include_pad)

    doc = 'Return the "max" or "avg" over a sliding window. `padding` holds the widths before, and then those after.'
    return _published(apply, f"pool{rank}d", doc)


pool1d, pool2d, pool3d = map(_pool, (1, 2, 3))


@definition("nn.adaptive_pool")
def adaptive_pool(data: Tensor, output_size: Sequence[Size], pool_type: str, layout: str = "NCHW") -> Tensor:
    """Return the "max" or "avg" over the windows that give the height and the width `output_size`."""
    sizes = as_list(output_size)
    is_square = len(sizes) == 1 and "H" in str(layout)
    return pooling.adaptive_pool(data, sizes * 2 if is_square else sizes, pool_type, layout)


@definition("nn.global_pool")
def global_pool(data: Tensor, pool_type: str, layout: str = "NCHW") -> Tensor:
    """Return the "max" or "avg" over the height and the width, which keep a length of 1."""
    return pooling.adaptive_pool(data, (1, 1), pool_type, layout)


def resize2d(
    data: Tensor,
    roi: Sequence[float] | None,
    size: Sequence[Size],
    layout: str = "NCHW",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    bicubic_alpha: float = -0.5,
    bicubic_exclude: int = 0,
    extrapolation_value: float = 0.0,
    out_dtype: str | None = None,
) -> Tensor:
    """Return an image resampled to `size` by the method "nearest_neighbor", "linear" or "cubic", in ONNX's modes.

    Only the mode "tf_crop_and_resize" reads `roi`: (top, left, bottom, right), as fractions of the image.
    """
    modes = (method, coordinate_transformation_mode, rounding_method)
    return resize.resize2d(
        data, size, roi, layout, *modes, bicubic_alpha, bicubic_exclude, extrapolation_value, out_dtype
    )
