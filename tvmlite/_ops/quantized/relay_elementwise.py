"""The operators of `relay.qnn` that have no weights, on the one scheme and with TVM's rounding.

Those whose names TFLite's operators have are registered under "relay.", and a call finds them by its operands.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.intrinsics import named
from tvmlite._ops.base.arguments import normalize_axis
from tvmlite._ops.base.registry import Arguments
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.quantized.composing import Builder, composed
from tvmlite._ops.quantized.scheme import Quantization, limits_of
from tvmlite._te.tensor import Tensor

# "None" leaves the choice to `requantize_config`.
ROUNDINGS = {"None": "up", "UPWARD": "up", "TONEAREST": "away"}
COMPUTE_DTYPES = {"None": "int64", "int64": "int64", "float32": "float32", "float64": "float64"}
_Sides = Sequence[tuple[Tensor, Quantization]]


def unless_zero(build: Builder, zero_point: Any) -> Any:
    """Return a zero point, or None if it is known to change nothing."""
    values = None if zero_point is None else build.known(zero_point)
    return zero_point if values is None or values.any() else None


def reach(build: Builder, data: Any, zero_point: Any) -> int:
    """Return how far an element of `data` can be from its zero point."""
    (least, greatest), values = limits_of(build.dtype(data)), build.known(zero_point)
    zeros = limits_of(build.dtype(zero_point)) if values is None else values.ravel().tolist()
    return max((max(greatest - zero, zero - least) for zero in zeros), default=0)


def holding(magnitude: int) -> str:
    """Return the type for integers of up to this magnitude."""
    return "int32" if magnitude < 2**31 else "int64"


def require_bits(build: Builder, most: int, *operands: Tensor) -> None:
    for dtype in map(build.dtype, operands):
        kind = get_dtype(dtype)
        require(kind.is_integer and kind.bits <= most, "expected integers of at most {0} bits, got {1}", most, dtype)


def _is_single(build: Builder, parameter: Any) -> bool:
    return constant(product(build.shape(parameter))) == 1


def _are_same(build: Builder, a: Any, b: Any) -> bool:
    values = build.known(a), build.known(b)
    return a is b or (all(value is not None for value in values) and bool(np.all(values[0] == values[1])))


def _arithmetic(rounding: str, compute_dtype: str) -> Arguments:
    """Return the scheme's attributes for TVM's."""
    choose("rounding", rounding, ROUNDINGS)
    choose("compute_dtype", compute_dtype, COMPUTE_DTYPES)
    return {"rounding": ROUNDINGS[rounding], "compute_dtype": COMPUTE_DTYPES[compute_dtype]}


def _moved(build: Builder, data: Tensor, old: Quantization, new: Quantization, dtype: str, how: Arguments) -> Tensor:
    """Return `data` under the quantization `new`, which goes by the axis of `old`."""
    factor = None if _are_same(build, old.scale, new.scale) else build("quantized.factor", old.scale, new.scale)
    zero_points = unless_zero(build, new.zero_point), unless_zero(build, old.zero_point)
    return build("quantized.requantize", data, factor, *zero_points, axis=old.axis, out_dtype=dtype, **how)


@composed("relay.qnn.quantize")
def quantize(
    build: Builder, data: Tensor, output_scale: Tensor, output_zero_point: Tensor, axis: int = -1,
    out_dtype: str = "int8",
) -> Tensor:  # fmt: skip
    """Return round(data / scale) + zero point, saturated. Halves go away from zero."""
    operands = data, output_scale, unless_zero(build, output_zero_point)
    return build("quantized.quantize", *operands, axis=axis, rounding="away", out_dtype=out_dtype)


@composed("relay.qnn.dequantize")
def dequantize(build: Builder, data: Tensor, input_scale: Tensor, input_zero_point: Tensor, axis: int = -1) -> Tensor:
    """Return (data - zero point) * scale, in float32."""
    return build("quantized.dequantize", data, input_scale, unless_zero(build, input_zero_point), axis=axis)


@composed("relay.qnn.requantize")
def requantize(
    build: Builder, data: Tensor, input_scale: Tensor, input_zero_point: Tensor, output_scale: Tensor,
    output_zero_point: Tensor, axis: int = -1, rounding: str = "None", compute_dtype: str = "None",
    out_dtype: str = "int8",
) -> Tensor:  # fmt: skip
    """Move quantized values to another scale and zero point. A half goes "UPWARD", or away from zero if "TONEAREST"."""
    old, new = Quantization(input_scale, input_zero_point, axis), Quantization(output_scale, output_zero_point)
    return _moved(build, data, old, new, out_dtype, _arithmetic(rounding, compute_dtype))


def _sum(name: str, build: Builder, sides: _Sides, output: Quantization, how: Arguments) -> Tensor:
    steps = [_moved(build, x, own, Quantization(output.scale, None), "int64", how) for x, own in sides]
    zero_point, dtype = unless_zero(build, output.zero_point), build.dtype(sides[0][0])
    return build("quantized.requantize", build(name, *steps), None, zero_point, out_dtype=dtype)


def _product(build: Builder, sides: _Sides, output: Quantization, how: Arguments) -> Tensor:
    (lhs, left), (rhs, right) = sides
    wide = holding(reach(build, lhs, left.zero_point) * reach(build, rhs, right.zero_point))
    steps = [build("quantized.center", x, own.zero_point, axis=own.axis, dtype=wide) for x, own in sides]
    # Counted from the end, an axis stays the same under broadcasting.
    ranks = [(len(build.shape(x)), own.axis) for x, own in sides if not _is_single(build, own.scale)]
    axes = {normalize_axis(axis, rank) - rank for rank, axis in ranks}
    require(len(axes) <= 1, "the scales of both sides must run along the same axis")
    exact = Quantization(build("multiply", left.scale, right.scale), None, min(axes, default=-1))
    return _moved(build, build("multiply", *steps), exact, output, build.dtype(lhs), how)


def _binary(name: str, combine: Callable[[Builder, _Sides, Quantization, Arguments], Tensor], doc: str) -> None:
    def define(
        build: Builder, lhs: Tensor, rhs: Tensor, lhs_scale: Tensor, lhs_zero_point: Tensor, rhs_scale: Tensor,
        rhs_zero_point: Tensor, output_scale: Tensor, output_zero_point: Tensor, lhs_axis: int = -1,
        rhs_axis: int = -1, rounding: str = "None", compute_dtype: str = "None",
    ) -> Tensor:  # fmt: skip
        require_bits(build, 32, lhs, rhs)
        is_whole = _is_single(build, output_scale) and _is_single(build, output_zero_point)
        require(is_whole, "the output must have one scale and one zero point")
        left = Quantization(lhs_scale, lhs_zero_point, lhs_axis)
        right = Quantization(rhs_scale, rhs_zero_point, rhs_axis)
        output = Quantization(output_scale, output_zero_point)
        return combine(build, [(lhs, left), (rhs, right)], output, _arithmetic(rounding, compute_dtype))

    composed(f"relay.qnn.{name}", one_dtype=("lhs", "rhs"))(named(define, name, doc))


_binary("add", partial(_sum, "add"), "Return lhs + rhs. Each is first rounded to the output's scale.")
_binary("subtract", partial(_sum, "subtract"), "Return lhs - rhs. Each is first rounded to the output's scale.")
_binary("mul", _product, "Return lhs * rhs, rounded to the output's scale.")


@composed("qnn.concatenate", one_dtype=("data",))
def concatenate(
    build: Builder, data: Sequence[Tensor], input_scales: Sequence[Tensor], input_zero_points: Sequence[Tensor],
    output_scale: Tensor, output_zero_point: Tensor, axis: int, rounding: str = "None", compute_dtype: str = "None",
) -> Tensor:  # fmt: skip
    """Join tensors along `axis`, each moved to the output's scale and zero point."""
    counts = len(data), len(input_scales), len(input_zero_points)
    require(len(set(counts)) == 1, "{0} tensors cannot have {1} scales and {2} zero points", *counts)
    output, how = Quantization(output_scale, output_zero_point), _arithmetic(rounding, compute_dtype)

    def part(x: Tensor, scale: Tensor, zero_point: Tensor) -> Tensor:
        if _are_same(build, scale, output_scale) and _are_same(build, zero_point, output_zero_point):
            return x
        return _moved(build, x, Quantization(scale, zero_point, -1), output, build.dtype(x), how)

    return build("concatenate", list(map(part, data, input_scales, input_zero_points)), axis=axis)


def _unary(name: str, function: Callable[[Builder, Tensor], Tensor] | None = None, prefix: str = "") -> None:
    def define(
        build: Builder, x: Tensor, scale: Tensor, zero_point: Tensor, output_scale: Tensor, output_zero_point: Tensor
    ) -> Tensor:
        real = dequantize(build, x, scale, zero_point)
        result = build(name, real) if function is None else function(build, real)
        return quantize(build, result, output_scale, output_zero_point, out_dtype=build.dtype(x))

    composed(f"{prefix}qnn.{name}")(named(define, name, f"Return quantize({name}(dequantize(x)))."))


def _hardswish(build: Builder, x: Tensor) -> Tensor:
    gate = build("clip", build("add", x, build.number(3)), a_min=0, a_max=6)
    return build("divide", build("multiply", x, gate), build.number(6))


for _name in "abs", "erf", "exp", "log", "rsqrt", "sqrt":
    _unary(_name)
_unary("sigmoid", prefix="relay.")
_unary("tanh", prefix="relay.")
_unary("hardswish", _hardswish)


@composed("qnn.leaky_relu")
def leaky_relu(
    build: Builder, x: Tensor, alpha: float, input_scale: Tensor, input_zero_point: Tensor, output_scale: Tensor,
    output_zero_point: Tensor,
) -> Tensor:  # fmt: skip
    """Return quantize(leaky_relu(dequantize(x), alpha))."""
    result = build("nn.leaky_relu", dequantize(build, x, input_scale, input_zero_point), alpha=alpha)
    return quantize(build, result, output_scale, output_zero_point, out_dtype=build.dtype(x))
