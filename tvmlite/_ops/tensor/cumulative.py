"""Running sums, products and other reductions."""

from collections.abc import Callable
from operator import add, mul

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv
from tvmlite._core.ir.operators import cast, const, minimum
from tvmlite._lower.nests.long_sums import rounded_away
from tvmlite._ops.base.arguments import normalize_axis
from tvmlite._ops.base.dtypes import accumulator_dtype
from tvmlite._ops.base.loops import Cell, Rows, loop_stage, share_of
from tvmlite._ops.base.registry import Scalar, operator
from tvmlite._ops.base.shapes import simplify
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.reduce import REDUCERS, identity_of
from tvmlite._ops.tensor.reshape import flattened
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# The terms of a float sum that are added one after another.
_BLOCK = 256


def running(
    data: Tensor,
    axis: int | None,
    dtype: str | None,
    exclusive: bool,
    combine: Callable[..., PrimExpr],
    identity: Scalar,
    name: str = "T_cumulative",
) -> Tensor:
    source = flattened(data) if axis is None or data.ndim == 0 else data
    along = normalize_axis(axis or 0, source.ndim)
    outer, length, inner = product(source.shape[:along]), source.shape[along], product(source.shape[along + 1 :])
    result_dtype = dtype or data.dtype
    wide = accumulator_dtype(result_dtype)
    in_order = simplify(minimum(length, _BLOCK)) if combine is add and get_dtype(wide).is_float else length

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values,), (totals,) = inputs, outputs
        with ib.if_scope(length > 0), share_of(ib, outer, length * inner) as share, ib.for_range(*share) as block:
            start = block * length * inner

            def term(here: PrimExpr) -> PrimExpr:
                return cast(values[here - inner if exclusive else here], wide)

            with ib.for_range(0, inner) as i:
                totals[start + i] = cast(identity, wide) if exclusive else term(start + i)
            with ib.for_range(1, in_order) as step, ib.for_range(0, inner) as i:
                here = start + step * inner + i
                totals[here] = combine(totals[here - inner], term(here))
            if in_order is not length:
                with ib.if_scope(length > _BLOCK):
                    _add_in_blocks(ib, totals, term, start, length, inner)

    (totals,) = loop_stage([source], [(source.shape, wide)], write, name)
    return converted(totals, result_dtype)


def _add_in_blocks(
    ib: IRBuilder,
    totals: BufferVar,
    term: Callable[[PrimExpr], PrimExpr],
    start: PrimExpr,
    length: PrimExpr,
    inner: PrimExpr,
) -> None:
    """Go on from the first block. Each total is that before its block plus a short sum, so no error builds up."""
    short = ib.allocate(totals.dtype, (inner,), name="short")
    with ib.for_range(0, inner) as i:
        short[i] = 0.0
    with ib.for_range(1, ceildiv(length, _BLOCK)) as block:
        before, steps = start + (block * _BLOCK - 1) * inner, minimum(length - block * _BLOCK, _BLOCK)
        with ib.for_range(1, steps + 1) as step, ib.for_range(0, inner) as i:
            short[i] += term(before + step * inner + i)
            totals[before + step * inner + i] = totals[before + i] + short[i]
        with ib.for_range(0, inner) as i:
            # The next block starts with what the last total rounded away.
            first, last = totals[before + i], totals[before + steps * inner + i]
            short[i] = rounded_away(short[i], first, last, const(0, totals.dtype))


@operator("cumsum")
def cumsum(data: Tensor, axis: int | None = None, dtype: str | None = None, exclusive: bool | None = None) -> Tensor:
    """Return the running sum along `axis`; None flattens first. An `exclusive` sum leaves out its own element."""
    return running(data, axis, dtype, bool(exclusive), add, 0)


@operator("cumprod")
def cumprod(data: Tensor, axis: int | None = None, dtype: str | None = None, exclusive: bool | None = None) -> Tensor:
    """Return the running product along `axis`, with the options of `cumsum`."""
    return running(data, axis, dtype, bool(exclusive), mul, 1)


@operator("reduce.running")
def scan(data: Tensor, reducer: str, axis: int) -> Tensor:
    """Return, for each element, the reduction of those up to it along `axis` with one of the `REDUCERS`."""
    # Row by row, since the long latency of a maximum of floats makes `running` slower on narrow tensors.
    rows, length = Rows.along(data.shape, axis), data.shape[axis]

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        with share_of(ib, rows.total, length) as share, ib.for_range(*share, name="row") as row:
            total = Cell(ib, "total", identity_of(reducer, data.dtype), data.dtype)
            with ib.for_range(0, length, name="step") as step:
                here = rows.start(row, length) + step * rows.stride
                total.set(REDUCERS[reducer](total.value, inputs[0][here]))
                outputs[0][here] = total.value

    return loop_stage([data], [(data.shape, data.dtype)], write, "T_scan")[0]
