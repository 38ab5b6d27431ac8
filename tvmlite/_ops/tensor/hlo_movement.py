"""StableHLO's operators that move elements. A start index that would leave the tensor is clamped."""

from collections.abc import Sequence
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.loops import update_stage
from tvmlite._ops.base.registry import Size, operator, require
from tvmlite._ops.base.shapes import as_sizes, read, require_holds, require_integers, require_shape, simplify, stage
from tvmlite._ops.tensor.create import HUGE
from tvmlite._ops.tensor.hlo_loops import at, loop_nest
from tvmlite._ops.tensor.padding import pad_to
from tvmlite._ops.tensor.transform import Cut, take_cuts
from tvmlite._te.ir_builder import IRBuilder
from tvmlite._te.tensor import Tensor


def as_position(value: PrimExpr) -> PrimExpr:
    """Return an integer of any dtype as an index, to which another can be added without wrapping."""
    if value.type.bits < 64:
        return as_index(value)
    capped = minimum(value, const(HUGE, value.dtype))
    return as_index(maximum(capped, const(-HUGE, value.dtype)) if value.type.is_signed else cast(capped, "int64"))


def clamped(start: PrimExpr, span: Size, extent: PrimExpr) -> PrimExpr:
    """Return the nearest position to `start` at which `span` elements fit in an axis of `extent`."""
    return maximum(minimum(as_position(start), extent - span), 0)


def require_fit(spans: Sequence[Size], data: Tensor) -> None:
    """Require that a block of the shape `spans` fits in `data`."""
    template = "a slice of the shape {0} does not fit in {1}"
    require(len(spans) == data.ndim, template, spans, data.shape)
    for span, extent in zip(spans, data.shape):
        require(span <= extent, template, spans, data.shape)


def _require_starts(data: Tensor, starts: Sequence[Tensor], spans: Sequence[Size]) -> None:
    require_fit(spans, data)
    require(len(starts) == data.ndim, "there must be a start index for each of the {0} axes", data.ndim)
    for start in starts:
        require_integers(start, "a start index")
        require_shape(start, (), "a start index")


@operator("hlo.iota")
def iota(shape: Sequence[Size], axis: int, dtype: str) -> Tensor:
    """Return a tensor in which each element is its own position along `axis`."""
    sizes = as_sizes(shape)
    # XLA wraps a narrower type, but int32 is how its programs count positions.
    if dtype == "int32":
        require_holds(dtype, sizes[axis] - 1)
    return stage(sizes, lambda index: cast(index[axis], dtype), "T_iota")


@operator("hlo.slice")
def static_slice(data: Tensor, starts: Sequence[Size], limits: Sequence[Size], strides: Sequence[Size]) -> Tensor:
    """Return data[start:limit:stride] on every axis. The bounds must lie inside it."""
    cuts = {}
    for axis, bounds in enumerate(zip(starts, limits, strides, data.shape)):
        start, limit, stride, extent = map(as_index, bounds)
        is_valid = all_of(start >= 0, start <= limit, limit <= extent, stride > 0)
        require(is_valid, "axis {0} has no slice {1}:{2}:{3}", axis, start, limit, stride)
        cuts[axis] = Cut(start, stride, simplify((limit - start + stride - 1) // stride))
    return take_cuts(data, cuts, "T_slice")


@operator("hlo.dynamic_slice")
def dynamic_slice(data: Tensor, starts: Sequence[Tensor], sizes: Sequence[Size], strides: Sequence[Size]) -> Tensor:
    """Return `sizes` elements along each axis, `strides` apart, from the scalars `starts` on."""
    lengths, steps = as_sizes(sizes), as_sizes(strides, "the strides")
    spans = [simplify(maximum((length - 1) * step + 1, minimum(length, 1))) for length, step in zip(lengths, steps)]
    _require_starts(data, starts, spans)
    firsts = [clamped(read(start, []), span, extent) for start, span, extent in zip(starts, spans, data.shape)]
    cuts = map(Cut, firsts, steps, lengths)
    return take_cuts(data, dict(enumerate(cuts)), "T_dynamic_slice")


@operator("hlo.dynamic_update_slice", updates="data")
def dynamic_update_slice(data: Tensor, update: Tensor, starts: Sequence[Tensor]) -> Tensor:
    """Return `data` with `update` in place of the block that begins at the scalars `starts`."""
    _require_starts(data, starts, update.shape)

    def write(ib: IRBuilder, inputs: list[Any], outputs: list[Any]) -> None:
        (block, *scalars), (result,) = inputs, outputs
        bounds = zip(scalars, update.shape, data.shape)
        first = ib.let("first", at([clamped(start[0], span, extent) for start, span, extent in bounds], data))
        with loop_nest(ib, update.shape) as index:
            result[first + at(index, data)] = block[at(index, update)]

    return update_stage([data], [update, *starts], write, "T_dynamic_update_slice")[0]


@operator("hlo.pad")
def pad(data: Tensor, value: Tensor, low: Sequence[Size], high: Sequence[Size], interior: Sequence[Size]) -> Tensor:
    """Return `data` with the scalar `value` before, after and between its elements. A negative edge removes some."""
    require_shape(value, (), "the padding value")
    gaps = as_sizes(interior, "the interior padding")
    shape = [n + maximum(n - 1, 0) * gap + a + b for n, gap, a, b in zip(data.shape, gaps, low, high)]
    sizes = as_sizes(shape, "the padded shape")
    return pad_to(data, low, sizes, read(value, []), spacing=[simplify(gap + 1) for gap in gaps])


@operator("hlo.assert_sizes")
def assert_sizes(data: Tensor, shape: Sequence[Size], assertions: Sequence[tuple]) -> Tensor:
    """Return `data`, whose sizes get the names in `shape`. Each assertion holds the arguments of a `require`."""
    for assertion in assertions:
        require(*assertion)
    require_shape(data, shape, "the input")
    return stage(shape, lambda index: read(data, index), "T_asserted")
