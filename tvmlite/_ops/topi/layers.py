"""The other functions of `topi.nn` whose names or parameters differ from those of the operators behind them."""

from collections.abc import Callable, Sequence

from tvmlite._core.ir.intrinsics import named
from tvmlite._ops.base.arguments import as_list, require_rank
from tvmlite._ops.base.dtypes import accumulator_dtype
from tvmlite._ops.base.registry import Operand, Size
from tvmlite._ops.base.requirements import choose, definition, require
from tvmlite._ops.image.filters import correlation
from tvmlite._ops.nn import bitserial, blocks, layers, pooling
from tvmlite._ops.nn.layouts import spatial_letters
from tvmlite._ops.nn.windows import Padding, PerAxis
from tvmlite._ops.tensor import padding, products
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reshape import batch_flatten
from tvmlite._te.tensor import Tensor

flatten, correlation_nchw = batch_flatten, correlation


def _padded(
    data: Tensor, pad_before: Sequence[Size], pad_after: Sequence[Size] | None, value: Operand, mode: str, name: str
) -> Tensor:
    before = as_list(pad_before)
    shape = padding.padded_shape(data, before, before if pad_after is None else as_list(pad_after) or before)
    return padding.pad_to(data, before, shape, value, mode, name)


@definition("nn.pad")
def pad(
    data: Tensor,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    pad_value: Operand = 0.0,
    name: str = "PadInput",
) -> Tensor:
    """Return `data` with `pad_value` added before and after each axis. By default the two widths are the same."""
    return _padded(data, pad_before, pad_after, pad_value, "constant", name)


def _pairs(before: Sequence[Size], after: Sequence[Size]) -> list[tuple[Size, Size]]:
    require(len(as_list(before)) == len(as_list(after)), "the widths {0} and {1} differ in number", before, after)
    return list(zip(as_list(before), as_list(after)))


@definition("nn.mirror_pad")
def mirror_pad(
    data: Tensor,
    pad_before: Sequence[Size],
    pad_after: Sequence[Size] | None = None,
    mode: str = "SYMMETRIC",
    name: str = "MirrorPadInput",
) -> Tensor:
    """Return `data` between mirror images of itself. "SYMMETRIC" repeats the edge, and "REFLECT" does not."""
    choose("mode", mode, ("SYMMETRIC", "REFLECT"))
    return _padded(data, pad_before, pad_after, 0, mode.lower(), name)


@definition("nn.space_to_batch_nd")
def space_to_batch_nd(
    data: Tensor,
    block_shape: Sequence[int],
    pad_before: Sequence[Size],
    pad_after: Sequence[Size],
    pad_value: float = 0.0,
) -> Tensor:
    """Return a batch with an item for each place in a block of the axes after the first, which are padded first."""
    return blocks.space_to_batch_nd(data, block_shape, _pairs(pad_before, pad_after), pad_value)


@definition("nn.batch_to_space_nd")
def batch_to_space_nd(
    data: Tensor, block_shape: Sequence[int], crop_begin_list: Sequence[Size], crop_end_list: Sequence[Size]
) -> Tensor:
    """Return what `space_to_batch_nd` was given, with some elements cut off before and after each axis."""
    return blocks.batch_to_space_nd(data, block_shape, _pairs(crop_begin_list, crop_end_list))


def sliding_pool(rank: int, empty_windows: bool = False) -> Callable[..., Tensor]:
    """Return `pool1d`, `pool2d` or `pool3d`."""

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
        return pooling.pool(data, windows, pool_type, ceil_mode, count_include_pad, empty_windows)

    doc = 'Return the "max" or "avg" over a sliding window. `padding` holds the widths before, and then those after.'
    return definition(f"nn.pool{rank}d")(named(apply, f"pool{rank}d", doc))


pool1d, pool2d, pool3d = map(sliding_pool, (1, 2, 3))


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


def adaptive_pool1d(data: Tensor, output_size: Sequence[Size], pool_type: str, layout: str = "NCW") -> Tensor:
    """Return the "max" or "avg" over the windows that give the width `output_size`."""
    return adaptive_pool(data, output_size, pool_type, layout)


def adaptive_pool3d(data: Tensor, output_size: Sequence[Size], pool_type: str, layout: str = "NCDHW") -> Tensor:
    """Return the "max" or "avg" over the windows that give the depth, the height and the width `output_size`."""
    sizes = as_list(output_size)
    return adaptive_pool(data, sizes * 3 if len(sizes) == 1 else sizes, pool_type, layout)


def lrn(data: Tensor, size: int, axis: int = 1, alpha: float = 1e-4, beta: float = 0.75, bias: float = 2) -> Tensor:
    """Return x / (bias + alpha * m) ** beta, where m is the mean of x * x over `size` neighbours along `axis`."""
    return layers.lrn(data, size, axis, bias, alpha, beta)


@definition("nn.scale_shift_nchw")
def scale_shift_nchw(Input: Tensor, Scale: Tensor, Shift: Tensor) -> Tensor:
    """Return an image times a factor, plus a term, for each channel."""
    require_rank(Input, 4, "Input")
    return layers.scale_shift(Input, Scale, Shift, [1])


@definition("nn.scale_shift_nhwc")
def scale_shift_nhwc(Input: Tensor, Scale: Tensor, Shift: Tensor) -> Tensor:
    """Return an image times a factor, plus a term, for each channel."""
    require_rank(Input, 4, "Input")
    return layers.scale_shift(Input, Scale, Shift, [3])


@definition("nn.matmul")
def matmul(
    tensor_a: Tensor,
    tensor_b: Tensor,
    bias: Tensor | None = None,
    out_dtype: str | None = None,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Tensor:
    """Return the product of two matrices, either of which may be transposed, plus a `bias` for each column."""
    dtype = out_dtype or tensor_a.dtype
    result = products.matmul_layer(tensor_a, tensor_b, None, accumulator_dtype(dtype), transpose_a, transpose_b)
    return converted(result if bias is None else layers.bias_add(result, converted(bias, result.dtype), -1), dtype)


def bitserial_dense(
    data: Tensor,
    weight: Tensor,
    data_bits: int,
    weight_bits: int,
    pack_dtype: str = "uint32",
    out_dtype: str = "int16",
    unipolar: bool = True,
) -> Tensor:
    """Return `dense` of the lowest bits of two matrices. With `unipolar`, a weight's bits stand for 1 and -1."""
    return bitserial.bitserial_dense(data, weight, None, data_bits, weight_bits, pack_dtype, out_dtype, unipolar)
