"""Operators that put new elements around or between those of a tensor."""

from collections.abc import Callable, Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, if_then_else, select
from tvmlite._core.ir.operators import as_index, maximum
from tvmlite._ops.base.arguments import as_list, as_sizes, require_shape
from tvmlite._ops.base.dtypes import require_integers
from tvmlite._ops.base.dynamic_forms import size_vector
from tvmlite._ops.base.registry import Arguments, Operand, Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.scalars import filler
from tvmlite._ops.base.shapes import HUGE, Index, clamp_position, proves, simplify, stage
from tvmlite._te.tensor import Tensor

PAD_TAG = "injective,pad"


def _mirrored(position: PrimExpr, period: PrimExpr, last: PrimExpr) -> PrimExpr:
    phase = position % period
    return select(phase <= last - phase, phase, last - phase)


# Where each mode finds the element at a position that may lie outside an axis of n.
_EXTENSIONS: dict[str, Callable[[PrimExpr, PrimExpr], PrimExpr]] = {
    "edge": clamp_position,
    "reflect": lambda position, n: _mirrored(position, 2 * n - 2, 2 * n - 2),
    "symmetric": lambda position, n: _mirrored(position, 2 * n, 2 * n - 1),
    "wrap": lambda position, n: position % n,
}


def pad_to(
    data: Tensor,
    before: Sequence[Size],
    shape: Sequence[PrimExpr],
    value: Operand,
    mode: str = "constant",
    name: str = "T_pad",
    spacing: Sequence[Size] | None = None,
) -> Tensor:
    """Return a tensor of `shape` that holds `data` from the index `before` on, `spacing` apart, amid padding."""
    choose("pad_mode", mode, ("constant", *_EXTENSIONS))
    offsets, steps = [as_index(width) for width in before], spacing or [1] * data.ndim
    grows_before = [not proves(offset <= 0) for offset in offsets]
    grows_after = [not proves(m - offset <= n * step) for m, offset, n, step in zip(shape, offsets, data.shape, steps)]

    def filled(index: Index) -> PrimExpr:
        places, inside = [i - offset for i, offset in zip(index, offsets)], []
        for axis, place in enumerate(places):
            if grows_before[axis]:
                inside.append(place >= 0)
            if grows_after[axis]:
                inside.append(place < data.shape[axis] * steps[axis])
            inside.append(place % steps[axis] == 0)
        element = data(*[place // step for place, step in zip(places, steps)])
        return if_then_else(all_of(True, *inside), element, filler(value, data.dtype, "pad_value"))

    def extended(index: Index) -> PrimExpr:
        places = [i - offset for i, offset in zip(index, offsets)]
        aligned = zip(places, data.shape, grows_before, grows_after)
        return data(*[_EXTENSIONS[mode](place, n) if any(grows) else place for place, n, *grows in aligned])

    if mode != "constant":
        for axis, (n, m) in enumerate(zip(data.shape, shape)):
            require((n > 0) | (m == 0), "axis {0} is empty, so only a constant can pad it", axis)
    return stage(shape, filled if mode == "constant" else extended, name, PAD_TAG)


def padded_shape(data: Tensor, before: Sequence[Size], after: Sequence[Size]) -> list[PrimExpr]:
    require(len(before) == len(after) == data.ndim, "there must be padding for each of the {0} axes", data.ndim)
    shape = [simplify(n + as_index(a) + as_index(b)) for n, a, b in zip(data.shape, before, after)]
    for axis, extent in enumerate(shape):
        require(extent >= 0, "the padding of axis {0} leaves a negative size", axis)
    return shape


def _permute_widths(attributes: Arguments, order: list[int]) -> Arguments:
    return attributes | {"pad_width": [attributes["pad_width"][axis] for axis in order]}


@operator("nn.pad", permute=_permute_widths, scalars=("pad_value",))
def pad(
    data: Tensor, pad_width: Sequence[Sequence[Size]], pad_value: Operand = 0, pad_mode: str = "constant"
) -> Tensor:
    """Return `data` with (before, after) elements added on each axis; a negative width removes some.

    The modes are NumPy's "constant", "edge", "reflect", "symmetric" and "wrap".
    """
    pairs = [as_list(pair) for pair in as_list(pad_width)]
    require(all(len(pair) == 2 for pair in pairs), "pad_width must hold (before, after) pairs, got {0}", pairs)
    before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return pad_to(data, before, padded_shape(data, before, after), pad_value, pad_mode)


def _pad_widths(data: Tensor, pad_width: Tensor, side: int) -> list[PrimExpr]:
    require_integers(pad_width, "pad_width")
    require_shape(pad_width, [data.ndim, 2], "pad_width")
    return [as_index(pad_width(axis, side)) for axis in range(data.ndim)]


def _pad_sizes(data: Tensor, pad_width: Tensor, *options: object, **named_options: object) -> Tensor:
    before, after = _pad_widths(data, pad_width, 0), _pad_widths(data, pad_width, 1)
    moderate = all_of(True, *((width > -HUGE) & (width < HUGE) for width in (*before, *after)))
    sizes = [extent + a + b for extent, a, b in zip(data.shape, before, after)]
    return size_vector(sizes, (moderate, "the widths {0} and {1} are too large", before, after))


@operator("dyn.nn.pad", sizes=_pad_sizes, static_form="nn.pad")
def dyn_pad(
    data: Tensor, pad_width: Tensor, pad_value: Operand = 0, pad_mode: str = "constant", *, sizes: Sequence[Size]
) -> Tensor:
    """Return `nn.pad` for widths that are a tensor of shape (rank, 2)."""
    shape = [as_index(size) for size in sizes]
    return pad_to(data, _pad_widths(data, pad_width, 0), shape, pad_value, pad_mode)


@operator("nn.dilate")
def dilate(data: Tensor, strides: Sequence[Size], dilation_value: float = 0.0, name: str = "DilatedInput") -> Tensor:
    """Return `data` with its elements set `strides` apart, and `dilation_value` between them."""
    steps = [as_index(step) for step in as_list(strides)]
    require(len(steps) == data.ndim, "there must be a stride for each of the {0} axes", data.ndim)
    for step in steps:
        require(step > 0, "strides must be positive, got {0}", steps)
    shape = [simplify(maximum((n - 1) * step + 1, 0)) for n, step in zip(data.shape, steps)]
    return pad_to(data, [0] * data.ndim, shape, dilation_value, name=name, spacing=steps)


@operator("padding.interior")
def pad_interior(
    data: Tensor, value: Tensor, low: Sequence[Size], high: Sequence[Size], interior: Sequence[Size]
) -> Tensor:
    """Return `data` with the scalar `value` before, after and between its elements. A negative edge removes some."""
    require_shape(value, (), "the padding value")
    gaps = as_sizes(interior, "the interior padding")
    shape = [n + maximum(n - 1, 0) * gap + a + b for n, gap, a, b in zip(data.shape, gaps, low, high)]
    sizes = as_sizes(shape, "the padded shape")
    return pad_to(data, low, sizes, value(), spacing=[simplify(gap + 1) for gap in gaps])
