"""The one quantization scheme: an integer q stands for (q - zero_point) * scale."""

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import cast
from tvmlite._ops.base.arguments import as_int
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.quantized.fixed_point import clamp, rescale_once
from tvmlite._te.tensor import Tensor


@operator("fixed_point_multiply", is_elementwise=True)
def fixed_point_multiply(data: Tensor, multiplier: int, shift: int) -> Tensor:
    """Return data * multiplier * 2**(shift - 31) for int32 data, rounded once with halves going up, and saturated."""
    multiplier, shift = as_int(multiplier, "the multiplier"), as_int(shift, "the shift")
    require(data.dtype == "int32", "the data must be int32, got {0}", data.dtype)
    require(-(2**31) <= multiplier < 2**31, "the multiplier must fit in int32, got {0}", multiplier)
    require(shift <= 30, "the shift must be at most 30, got {0}", shift)
    limits = get_dtype("int32")

    def element(x: PrimExpr) -> PrimExpr:
        return cast(clamp(rescale_once(x, multiplier, shift), limits.min_value, limits.max_value), "int32")

    return map_elements(element, data, name="fixed_point_multiply")
