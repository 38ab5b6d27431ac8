"""Quantization that stays in floats, to a type that may be chosen at run time."""

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import select
from tvmlite._core.ir.operators import cast, const
from tvmlite._ops.base.dtypes import require_floats, require_integers
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import check
from tvmlite._ops.base.scalars import scalar_of
from tvmlite._ops.base.shapes import stage
from tvmlite._ops.quantized.fixed_point import clamp
from tvmlite._ops.quantized.scheme import ROUNDINGS, Quantization, limits_of
from tvmlite._te.tensor import Tensor

# Under "disable", the data stays as it is.
SQNN_DTYPE_TO_CODE = {"disable": 0, "int8": 1, "uint8": 2, "int32": 3}
SQNN_CODE_TO_DTYPE = {code: dtype for dtype, code in SQNN_DTYPE_TO_CODE.items()}


def _code_in(tensor: Tensor) -> PrimExpr:
    what = "the code of the dtype"
    require_integers(tensor, what)
    code = scalar_of(tensor, what)
    return stage([], lambda _: check(code, (code >= 0) & (code <= 3), "{0} must be from 0 to 3", what), "code")()


@operator("qnn.simulated_quantize")
def simulated_quantize(
    data: Tensor, out_dtype: Tensor, output_scale: Tensor, output_zero_point: Tensor, axis: int = -1
) -> Tensor:
    """Return the quantized values as floats. `out_dtype` holds a code of `SQNN_DTYPE_TO_CODE`."""
    require_floats(data)
    code = _code_in(out_dtype)
    low = high = const(0, data.dtype)
    for dtype in "int8", "uint8", "int32":
        pairs = zip(limits_of(dtype), (low, high))
        low, high = (select(code == SQNN_DTYPE_TO_CODE[dtype], cast(new, data.dtype), old) for new, old in pairs)

    def element(x: PrimExpr, scale: PrimExpr, zero_point: PrimExpr) -> PrimExpr:
        steps = ROUNDINGS["away"](x / cast(scale, x.dtype))
        return select(code == 0, x, clamp(steps + cast(zero_point, x.dtype), low, high))

    return Quantization(output_scale, output_zero_point, axis).map(element, data, "simulated_quantize")


@operator("qnn.simulated_dequantize")
def simulated_dequantize(
    data: Tensor, in_dtype: Tensor, input_scale: Tensor, input_zero_point: Tensor, axis: int = -1
) -> Tensor:
    """Return the numbers that quantized values, given as floats, stand for. `in_dtype` is such a code too."""
    require_floats(data)
    code = _code_in(in_dtype)

    def element(q: PrimExpr, scale: PrimExpr, zero_point: PrimExpr) -> PrimExpr:
        return select(code == 0, q, (q - cast(zero_point, q.dtype)) * cast(scale, q.dtype))

    return Quantization(input_scale, input_zero_point, axis).map(element, data, "simulated_dequantize")
