"""Activations, normalisations and other small layers."""

import math
from collections.abc import Callable, Sequence

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import abs, erf, exp, log1p, power, select, sigmoid, sqrt, tanh
from tvmlite._core.ir.operators import cast, const, maximum
from tvmlite._ops.base.arguments import (
    Axes,
    as_int,
    as_list,
    normalize_axes,
    normalize_axis,
    permute_axis,
    require_shape,
)
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats
from tvmlite._ops.base.registry import Arguments, Scalar, Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.shapes import Index, simplify, stage
from tvmlite._ops.base.tags import BROADCAST
from tvmlite._ops.nn.pooling import pool
from tvmlite._ops.nn.windows import Window
from tvmlite._ops.tensor.elementwise import converted, identity
from tvmlite._ops.tensor.padding import pad
from tvmlite._ops.tensor.reduce import log_sum_above, reduce_with, reduced_axes, wide_mean, wide_variance
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor


def _narrows(source: str, target: str) -> bool:
    """Return whether `target` is an integer type that lacks some values of `source`."""
    old, new = get_dtype(source), get_dtype(target)
    return not new.is_float and (old.is_float or old.min_value < new.min_value or old.max_value > new.max_value)


def _with_parameters(
    function: Callable[..., PrimExpr], data: Tensor, axes: Sequence[int], parameters: dict[str, Tensor], name: str
) -> Tensor:
    """Apply `function` to each element of `data` and those of `parameters`, which span `axes` of it."""
    for what, parameter in parameters.items():
        require_shape(parameter, [data.shape[axis] for axis in axes], what)
        if _narrows(parameter.dtype, data.dtype):
            raise TVMTypeError(f"{what} must fit the data's dtype {data.dtype}, got {parameter.dtype}")

    def element(index: Index) -> PrimExpr:
        along = [index[axis] for axis in axes]
        return function(data(*index), *(cast(p(*along), data.dtype) for p in parameters.values()))

    return stage(data.shape, element, name, BROADCAST)


def _along_axes(attributes: Arguments, shape: Sequence[Size]) -> list[Size]:
    """Return the shape of parameters that span the axes `axis` of the data."""
    return [shape[axis] for axis in as_list(attributes.get("axis", 1))]


@operator("nn.relu", is_elementwise=True)
def relu(x: Tensor) -> Tensor:
    """Return max(x, 0)."""
    return map_elements(lambda value: maximum(value, const(0, x.dtype)), x, name="T_relu")


def _leak(value: PrimExpr, slope: Scalar) -> PrimExpr:
    is_fraction = isinstance(slope, float) and not slope.is_integer()
    common = "float64" if is_fraction and not get_dtype(value.dtype).is_float else value.dtype
    return select(value > const(0, value.dtype), value, cast(cast(value, common) * cast(slope, common), value.dtype))


@operator("nn.leaky_relu", is_elementwise=True)
def leaky_relu(x: Tensor, alpha: float = 0.01) -> Tensor:
    """Return x where it is positive, and alpha * x elsewhere."""
    return map_elements(lambda value: _leak(value, alpha), x, name="T_leaky_relu")


@operator("nn.prelu", permute=permute_axis, weight_shape=_along_axes)
def prelu(x: Tensor, slope: Tensor, axis: int = 1) -> Tensor:
    """Return `leaky_relu` with a slope for each position along `axis`."""
    return _with_parameters(_leak, x, [normalize_axis(axis, x.ndim)], {"slope": slope}, "T_prelu")


@operator("nn.gelu", is_elementwise=True)
def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    """Return x times the normal distribution function of x, or its approximation by tanh."""
    require_floats(x)
    half, cubic, root_half, gain = (const(c, x.dtype) for c in (0.5, 0.044715, 0.5**0.5, (2 / math.pi) ** 0.5))

    def element(value: PrimExpr) -> PrimExpr:
        odd = tanh(gain * (value + cubic * value * value * value)) if approximate else erf(value * root_half)
        return half * value * (1 + odd)

    return map_elements(element, x, name="T_gelu")


@operator("nn.silu", is_elementwise=True)
def silu(x: Tensor) -> Tensor:
    """Return x * sigmoid(x)."""
    return map_elements(lambda value: value * sigmoid(value), x, name="T_silu")


@operator("nn.softplus", is_elementwise=True)
def softplus(x: Tensor) -> Tensor:
    """Return log(1 + exp(x)), in a form that does not overflow."""
    return map_elements(lambda value: maximum(value, 0) + log1p(exp(-abs(value))), x, name="T_softplus")


@operator("nn.dropout", is_view=True)
def dropout(data: Tensor, rate: float = 0.5) -> Tensor:
    """Return `data`: dropout does nothing at inference."""
    return identity(data)


@operator("nn.bias_add", one_dtype=("data", "bias"), permute=permute_axis, weight_shape=_along_axes)
def bias_add(data: Tensor, bias: Tensor, axis: int = 1) -> Tensor:
    """Return `data` plus a vector that runs along `axis`."""
    return _with_parameters(lambda x, b: x + b, data, [normalize_axis(axis, data.ndim)], {"bias": bias}, "T_bias_add")


def _with_peak(x: Tensor, axis: int | Sequence[int]) -> tuple[Tensor, Tensor, list[int]]:
    """Return x in an accumulator's dtype, its maximum along `axis`, and those axes."""
    require_floats(x)
    axes = [] if x.ndim == 0 and axis in (0, -1) else sorted(normalize_axes(axis, x.ndim))
    wide = converted(x, accumulator_dtype(x.dtype))
    return wide, reduce_with(reducers.max, wide, axes, keepdims=True), axes


@operator("nn.softmax")
def softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    """Return exp(x), scaled to sum to 1 along `axis`."""
    wide, peak, axes = _with_peak(x, axis)
    # The shift cancels in the quotient and keeps exp from overflowing.
    weights = map_elements(lambda value, shift: exp(value - shift), wide, peak, name="T_softmax_exp")
    total = reduce_with(reducers.sum, weights, axes, keepdims=True)
    return map_elements(lambda weight, whole: cast(weight / whole, x.dtype), weights, total, name="T_softmax_norm")


@operator("nn.log_softmax")
def log_softmax(x: Tensor, axis: int | Sequence[int] = -1) -> Tensor:
    """Return the logarithm of `softmax`, accurately also where that is tiny or nearly 1."""
    wide, peak, axes = _with_peak(x, axis)
    offset = log_sum_above(wide, peak, axes)
    return map_elements(lambda value, a, b: cast(value - a - b, x.dtype), wide, peak, offset, name="T_log_softmax")


def _reciprocal_deviation(variance: Tensor, epsilon: float) -> Tensor:
    return map_elements(lambda value: 1 / sqrt(value + cast(epsilon, value.dtype)), variance, name="T_rstd")


def standardize(data: Tensor, axes: Sequence[int], epsilon: float) -> Tensor:
    """Return `data` with mean 0 and variance 1 along `axes`, in an accumulator's dtype."""
    require_floats(data)
    mean = wide_mean(data, sorted(axes), keepdims=True)
    factor = _reciprocal_deviation(wide_variance(data, mean, sorted(axes), keepdims=True), epsilon)
    return map_elements(lambda x, m, f: (cast(x, m.dtype) - m) * f, data, mean, factor, name="T_standardize")


def _affine(x: Tensor, axes: Sequence[int], gamma: Tensor | None, beta: Tensor | None, dtype: str) -> Tensor:
    """Return x * gamma + beta in `dtype`, for parameters that span `axes`."""
    if gamma is not None:
        x = _with_parameters(lambda value, g: value * g, x, axes, {"gamma": gamma}, "T_scale")
    if beta is not None:
        x = _with_parameters(lambda value, b: value + b, x, axes, {"beta": beta}, "T_shift")
    return converted(x, dtype)


@operator("nn.layer_norm", weight_shape=_along_axes)
def layer_norm(
    data: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    axis: int | Sequence[int] = -1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    """Return `data` standardised along `axis`, times `gamma`, plus `beta`. Both have the shape of those axes."""
    axes = sorted(normalize_axes(axis, data.ndim))
    return _affine(
        standardize(data, axes, epsilon), axes, gamma if scale else None, beta if center else None, data.dtype
    )


@operator("nn.group_norm", weight_shape=_along_axes)
def group_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    num_groups: int,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    """Return `data` standardised over each group of channels of each item, with `gamma` and `beta` per channel."""
    along, groups = normalize_axis(axis, data.ndim), as_int(num_groups, "num_groups")
    channels = data.shape[along]
    require((channels % groups == 0) & (groups > 0), "{0} channels do not divide into {1} groups", channels, groups)
    grouped = reshape_exactly(
        data, [*data.shape[:along], groups, simplify(channels // groups), *data.shape[along + 1 :]]
    )
    axes = [position for position in range(1, grouped.ndim) if position != along]
    result = reshape_exactly(standardize(grouped, axes, epsilon), data.shape)
    return _affine(result, [along], gamma if scale else None, beta if center else None, data.dtype)


@operator("nn.instance_norm", weight_shape=_along_axes)
def instance_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> Tensor:
    """Return `data` standardised over each channel of each item, with `gamma` and `beta` per channel."""
    along = normalize_axis(axis, data.ndim)
    result = standardize(data, [position for position in range(1, data.ndim) if position != along], epsilon)
    return _affine(result, [along], gamma if scale else None, beta if center else None, data.dtype)


@operator("nn.batch_norm", weight_shape=_along_axes, count_results=lambda arguments: 3)
def batch_norm(
    data: Tensor,
    gamma: Tensor,
    beta: Tensor,
    moving_mean: Tensor,
    moving_var: Tensor,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
) -> list[Tensor]:
    """Return `data` standardised by the given statistics of each channel, and those statistics unchanged."""
    require_floats(data)
    axes = [normalize_axis(axis, data.ndim)]
    statistics = {"moving_mean": moving_mean, "moving_var": _reciprocal_deviation(moving_var, epsilon)}
    result = _with_parameters(lambda x, mean, factor: (x - mean) * factor, data, axes, statistics, "T_standardize")
    result = _affine(result, axes, gamma if scale else None, beta if center else None, data.dtype)
    return [result, identity(moving_mean), identity(moving_var)]


@operator("nn.lrn")
def lrn(data: Tensor, size: int = 5, axis: int = 1, bias: float = 2, alpha: float = 1e-5, beta: float = 0.75) -> Tensor:
    """Return x / (bias + alpha * m) ** beta, where m is the mean of x * x over `size` neighbours along `axis`."""
    require_floats(data)
    require(as_int(size, "size") > 0, "size must be positive, got {0}", size)
    wide = converted(data, accumulator_dtype(data.dtype))
    windows = {normalize_axis(axis, data.ndim): Window(size).padded_by(size - 1, odd_cell_last=True)}
    means = pool(map_elements(lambda x: x * x, wide, name="T_square"), windows, "avg", count_include_pad=True)
    gain, offset, exponent = (const(number, wide.dtype) for number in (alpha, bias, -beta))
    result = map_elements(lambda x, mean: x * power(mean * gain + offset, exponent), wide, means, name="T_lrn")
    return converted(result, data.dtype)


@operator("nn.l2_normalize")
def l2_normalize(data: Tensor, eps: float, axis: Axes = None) -> Tensor:
    """Return x / sqrt(max(s, eps)), where s is the sum of x * x along `axis`."""
    require_floats(data)
    wide = converted(data, accumulator_dtype(data.dtype))
    squares = map_elements(lambda x: x * x, wide, name="T_square")
    sums = reduce_with(reducers.sum, squares, reduced_axes(data, axis), keepdims=True)
    norms = map_elements(lambda total: sqrt(maximum(total, const(eps, wide.dtype))), sums, name="T_norm")
    return map_elements(lambda x, norm: cast(x / norm, data.dtype), wide, norms, name="T_l2_normalize")


def scale_shift(data: Tensor, scale: Tensor, shift: Tensor, axes: Sequence[int]) -> Tensor:
    """Return data * scale + shift, in one stage, for parameters that span `axes`."""
    return _with_parameters(lambda x, a, b: x * a + b, data, axes, {"Scale": scale, "Shift": shift}, "ScaleShift")


@operator("nn.mirror_pad")
def mirror_pad(data: Tensor, pad_width: Sequence[Sequence[Size]], mode: str = "SYMMETRIC") -> Tensor:
    """Return `data` between mirror images of itself. "SYMMETRIC" repeats the edge, and "REFLECT" does not."""
    choose("mode", mode, ("SYMMETRIC", "REFLECT"))
    return pad(data, pad_width, pad_mode=mode.lower())
