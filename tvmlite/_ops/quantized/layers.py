"""TFLite's int8 layers with weights. They keep the model's layouts, so that an accelerator can take them as they are.

Each adds `bias` to its int32 sums and rescales them by `multiplier` and `shift`; all three have one int32 for each
output channel. The scales only describe the tensors: the last two operands already hold their ratio.
"""

from collections.abc import Callable, Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import cast, is_const, minimum
from tvmlite._ops.base.arguments import require_rank, require_shape
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, reduce_axes, stage
from tvmlite._ops.nn.windows import make_windows
from tvmlite._ops.quantized.fixed_point import clamp, rescale
from tvmlite._ops.quantized.scheme import centered
from tvmlite._te import reducers
from tvmlite._te.declare import reduce_axis
from tvmlite._te.tensor import Tensor

Pair = Sequence[int]


def requantized(value: PrimExpr, multiplier: Size, shift: Size, zero_point: int, limits: Pair) -> PrimExpr:
    """Return an int32 at the output's scale and zero point, within `limits`."""
    return clamp(rescale(value, multiplier, shift) + zero_point, *limits)


class NhwcWindows:
    """The windows that slide over an NHWC tensor. `padding` is (top, left, bottom, right)."""

    def __init__(
        self, data: Tensor, size: Sequence[Size], strides: Pair, padding: Pair, dilation: Pair = (1, 1)
    ) -> None:
        require_rank(data, 4, "the data")
        self.data, self.axes = data, make_windows(size, strides, dilation, padding)

    def shape(self, channels: Size) -> list[Size]:
        """Return the shape of a result that has `channels` values for each window."""
        batch, *extents, _ = self.data.shape
        return [batch, *(window.count(extent) for window, extent in zip(self.axes, extents)), channels]

    def sum(
        self, index: Index, term: Callable[[Index, list[IterVar]], PrimExpr], inner: Sequence[IterVar] = ()
    ) -> PrimExpr:
        """Sum `term(pixel, tap)` over the window at `index`, and over the axes `inner`. Padding is skipped."""
        taps = reduce_axes((window.size for window in self.axes), "tap")
        pixel, inside = [index[0]], []
        for window, extent, place, tap in zip(self.axes, self.data.shape[1:], index[1:], taps):
            position = window.position(place, tap)
            pixel.append(position)
            if not is_const(window.before, 0):
                inside.append(position >= 0)
            if not is_const(window.after, 0):
                inside.append(position < extent)
        return reducers.sum(term(pixel, taps), [*taps, *inner], where=all_of(*inside) if inside else None)


def _require_operands(data: Tensor, weight: Tensor, rank: int) -> None:
    require(
        data.dtype == weight.dtype == "int8", "data and weight must be int8, got {0} and {1}", data.dtype, weight.dtype
    )
    require_rank(weight, rank, "the weight")


@operator("qnn.rescale")
def rescale_sums(
    sums: Tensor, multiplier: Tensor, shift: Tensor, output_zero_point: int, limits: Pair, most_shift: int | None = None
) -> Tensor:
    """Return the int8 results of a layer, from its sums with their bias. A negative `most_shift` spares some work."""

    def element(index: Index) -> PrimExpr:
        count = shift(index[-1]) if most_shift is None else minimum(shift(index[-1]), most_shift)
        return cast(requantized(sums(*index), multiplier(index[-1]), count, output_zero_point, limits), "int8")

    for operand in multiplier, shift:
        require_shape(operand, sums.shape[-1:], "a factor")
    return stage(sums.shape, element, "requantize")


def _finish(sums: Tensor, per_channel: Sequence[Tensor], zero_point: int, limits: Pair) -> Tensor:
    for name, operand in zip(("bias", "multiplier", "shift"), per_channel):
        require(operand.dtype == "int32", "the {0} must be int32, got {1}", name, operand.dtype)
        require_shape(operand, sums.shape[-1:], f"the {name}")
    bias, multiplier, shift = per_channel
    biased = stage(sums.shape, lambda index: sums(*index) + bias(index[-1]), "biased")
    return rescale_sums(biased, multiplier, shift, zero_point, limits)


@operator("qnn.conv2d")
def conv2d(
    data: Tensor, weight: Tensor, bias: Tensor, multiplier: Tensor, shift: Tensor,
    strides: Pair = (1, 1), padding: Pair = (0, 0, 0, 0), dilation: Pair = (1, 1), groups: int = 1,
    input_zero_point: int = 0, output_zero_point: int = 0, limits: Pair = (-128, 127),
    input_scale: float | None = None, kernel_scale: Sequence[float] | None = None, output_scale: float | None = None,
) -> Tensor:  # fmt: skip
    """Convolve NHWC data with an OHWI weight."""
    _require_operands(data, weight, 4)
    channels, height, width, depth = weight.shape
    windows = NhwcWindows(data, (height, width), strides, padding, dilation)
    require(data.shape[3].equal(depth * groups), "the data must have {0} channels", depth * groups)
    require((channels % groups).equal(0), "{0} output channels do not make {1} groups", channels, groups)

    def element(index: Index) -> PrimExpr:
        channel = reduce_axis((0, depth), "rc")
        first = index[3] // (channels // groups) * depth if groups > 1 else 0

        def term(pixel: Index, tap: list[IterVar]) -> PrimExpr:
            value = centered(data(*pixel, first + channel), input_zero_point)
            return value * cast(weight(index[3], *tap, channel), "int32")

        return windows.sum(index, term, [channel])

    sums = stage(windows.shape(channels), element, "conv2d", tag="conv2d_nhwc")
    return _finish(sums, (bias, multiplier, shift), output_zero_point, limits)


@operator("qnn.depthwise_conv2d")
def depthwise_conv2d(
    data: Tensor, weight: Tensor, bias: Tensor, multiplier: Tensor, shift: Tensor,
    strides: Pair = (1, 1), padding: Pair = (0, 0, 0, 0), dilation: Pair = (1, 1),
    input_zero_point: int = 0, output_zero_point: int = 0, limits: Pair = (-128, 127),
    input_scale: float | None = None, kernel_scale: Sequence[float] | None = None, output_scale: float | None = None,
) -> Tensor:  # fmt: skip
    """Convolve each channel of NHWC data with its share of the filters in a weight of shape (1, H, W, O)."""
    _require_operands(data, weight, 4)
    one, height, width, channels = weight.shape
    windows = NhwcWindows(data, (height, width), strides, padding, dilation)
    require(one.equal(1), "the weight's first size must be 1, got {0}", one)
    require(
        (channels % data.shape[3]).equal(0), "{0} filters do not divide among {1} channels", channels, data.shape[3]
    )

    def element(index: Index) -> PrimExpr:
        def term(pixel: Index, tap: list[IterVar]) -> PrimExpr:
            value = centered(data(*pixel, index[3] // (channels // data.shape[3])), input_zero_point)
            return value * cast(weight(0, *tap, index[3]), "int32")

        return windows.sum(index, term)

    sums = stage(windows.shape(channels), element, "depthwise_conv2d", tag="depthwise_conv2d_nhwc")
    return _finish(sums, (bias, multiplier, shift), output_zero_point, limits)


@operator("qnn.dense")
def dense(
    data: Tensor, weight: Tensor, bias: Tensor, multiplier: Tensor, shift: Tensor,
    input_zero_point: int = 0, kernel_zero_point: int = 0, output_zero_point: int = 0, limits: Pair = (-128, 127),
    input_scale: float | None = None, kernel_scale: Sequence[float] | None = None, output_scale: float | None = None,
) -> Tensor:  # fmt: skip
    """Multiply (rows, depth) data by the transpose of a (units, depth) weight."""
    _require_operands(data, weight, 2)
    units, depth = weight.shape
    require(data.ndim == 2 and data.shape[1].equal(depth), "the data must be a matrix with {0} columns", depth)

    def element(index: Index) -> PrimExpr:
        k = reduce_axis((0, depth), "k")
        product = centered(data(index[0], k), input_zero_point) * centered(weight(index[1], k), kernel_zero_point)
        return reducers.sum(product, k)

    sums = stage([data.shape[0], units], element, "dense", tag="dense")
    return _finish(sums, (bias, multiplier, shift), output_zero_point, limits)
