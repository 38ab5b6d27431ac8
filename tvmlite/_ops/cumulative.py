"""Running sums and products."""

from collections.abc import Callable
from operator import add, mul
from typing import Any

from tvmlite._core.expr import PrimExpr
from tvmlite._core.operators import cast, const
from tvmlite._ops.elementwise import converted
from tvmlite._ops.loops import loop_stage, share_of
from tvmlite._ops.registry import operator
from tvmlite._ops.reshape import flattened
from tvmlite._ops.shapes import accumulator_dtype, normalize_axis, product
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor


def _running(
    data: Tensor, axis: int | None, dtype: str | None, exclusive: bool, combine: Callable[..., PrimExpr], identity: int
) -> Tensor:
    source = flattened(data) if axis is None or data.ndim == 0 else data
    along = normalize_axis(axis or 0, source.ndim)
    outer, length, inner = product(source.shape[:along]), source.shape[along], product(source.shape[along + 1 :])
    result_dtype = dtype or data.dtype
    wide = accumulator_dtype(result_dtype)

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
        (values,), (totals,) = inputs, outputs
        with ib.if_scope(length > 0), share_of(ib, outer, length * inner) as share, ib.for_range(*share) as block:
            start = block * length * inner
            with ib.for_range(0, inner) as i:
                totals[start + i] = const(identity, wide) if exclusive else cast(values[start + i], wide)
            with ib.for_range(1, length) as step, ib.for_range(0, inner) as i:
                here = start + step * inner + i
                totals[here] = combine(totals[here - inner], cast(values[here - inner if exclusive else here], wide))

    (totals,) = loop_stage([source], [(source.shape, wide)], write, "T_cumulative")
    return converted(totals, result_dtype)


@operator("cumsum")
def cumsum(data: Tensor, axis: int | None = None, dtype: str | None = None, exclusive: bool | None = None) -> Tensor:
    """Return the running sum along `axis`; None flattens first. An `exclusive` sum leaves out its own element."""
    return _running(data, axis, dtype, bool(exclusive), add, 0)


@operator("cumprod")
def cumprod(data: Tensor, axis: int | None = None, dtype: str | None = None, exclusive: bool | None = None) -> Tensor:
    """Return the running product along `axis`, with the options of `cumsum`."""
    return _running(data, axis, dtype, bool(exclusive), mul, 1)
