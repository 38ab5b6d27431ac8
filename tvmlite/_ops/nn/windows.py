"""Sliding windows: the arithmetic that convolutions, pools, windowed reductions and importers share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, is_const, maximum
from tvmlite._ops.base.arguments import as_int, as_list
from tvmlite._ops.base.registry import Arguments, Size
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.shapes import Coordinate, replaced, simplify
from tvmlite._ops.tensor.padding import pad_to, padded_shape
from tvmlite._te.tensor import Tensor

# One number for all the spatial axes, or one for each.
PerAxis = Size | Sequence[Size]
# "VALID", "SAME", a `PerAxis`, or all the widths before and then all those after.
Padding = str | PerAxis


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis, which is padded by `before` and `after`.

    With size 3, stride 3, dilation 2 and padding 1, it takes two places on an axis of 6:

        position    -1  0  1  2  3  4  5  6
        place 0      x     x     x
        place 1               x     x     x
    """

    size: Size
    stride: Size = 1
    dilation: Size = 1
    before: Size = 0
    after: Size = 0

    @property
    def span(self) -> PrimExpr:
        """The distance from the first tap to the last, both included."""
        return (as_index(self.size) - 1) * self.dilation + 1

    def slack(self, extent: Size) -> PrimExpr:
        """Return how far the window can move along an axis of `extent`: less than 0 if it does not fit."""
        return as_index(extent) + self.before + self.after - self.span

    def require_fit(self, extent: PrimExpr, overhang: Size = 0) -> None:
        padded = extent + self.before + self.after
        fits = self.span <= padded + overhang
        require(fits, "a window of {0} is larger than its padded input of {1}", self.span, padded)

    def places(self, extent: Size) -> PrimExpr:
        """Return the number of places that the window takes on an axis of `extent`: at most 0 if it does not fit."""
        return simplify(self.slack(extent) // self.stride + 1)

    def count(self, extent: PrimExpr) -> PrimExpr:
        """Return the number of places, and require that there is one."""
        self.require_fit(extent)
        return self.places(extent)

    def reach(self, count: Size) -> PrimExpr:
        """Return the length of padded axis that `count` places cover."""
        return (as_index(count) - 1) * self.stride + self.span

    def tap(self, place: Coordinate, offset: Coordinate) -> PrimExpr:
        """Return the position in the padded axis that the window at `place` reads with its tap `offset`."""
        return as_index(place) * self.stride + as_index(offset) * self.dilation

    def position(self, place: Coordinate, offset: Coordinate) -> PrimExpr:
        """Return the same position in the axis without its padding. It may lie outside."""
        return self.tap(place, offset) - self.before

    def place_reading(self, position: PrimExpr, offset: IterVar, count: Size) -> tuple[PrimExpr, list[PrimExpr]]:
        """Undo `position`. Return the place, and the conditions under which it is one of `count`."""
        start = position + self.before - offset * self.dilation
        place = start // self.stride
        return place, [start >= 0, start % self.stride == 0, place < count]

    def padded_by(self, total: Size, odd_cell_last: bool) -> "Window":
        """Return this window with `total` padding, shared between the two ends."""
        half = simplify(total // 2)
        rest = simplify(total - half)
        return replace(self, before=half, after=rest) if odd_cell_last else replace(self, before=rest, after=half)

    def padded_same(self, extent: Size, odd_cell_last: bool) -> "Window":
        """Return this window with the least padding that gives it ceil(extent / stride) places."""
        return self.padded_by(simplify(maximum(self.span - 1 - (extent - 1) % self.stride, 0)), odd_cell_last)


def per_axis(value: PerAxis, rank: int, what: str, least: int = 1) -> list[int]:
    """Return a constant attribute for each of `rank` spatial axes."""
    numbers = [as_int(item, what) for item in as_list(value)]
    if len(numbers) not in (1, rank) or min(numbers) < least:
        raise refuse("{0} must be one number or {1}, each at least {2}; got {3}", what, rank, least, numbers)
    return numbers * (rank // len(numbers))


def make_windows(sizes: Sequence[Size], strides: PerAxis, dilation: PerAxis, padding: Padding) -> list[Window]:
    """Return the window on each spatial axis that an operator's attributes describe."""
    rank, extents = len(sizes), [as_index(size) for size in sizes]
    for extent in extents:
        require(extent > 0, "the window must not be empty, got {0}", extents)
    steps, gaps = per_axis(strides, rank, "strides"), per_axis(dilation, rank, "dilation")
    if isinstance(padding, str) and padding == "SAME":
        # TVM's pads as for a stride of 1, whatever the stride is.
        windows = map(Window, extents, steps, gaps)
        return [replace(window, before=window.span // 2, after=(window.span - 1) // 2) for window in windows]
    widths = _widths(padding, rank)
    return list(map(Window, extents, steps, gaps, widths[:rank], widths[rank:]))


def _widths(padding: Padding, rank: int) -> list[PrimExpr]:
    given = [0] if isinstance(padding, str) and padding == "VALID" else as_list(padding)
    if len(given) not in (1, rank, 2 * rank) or isinstance(given[0], str):
        template = 'padding must be "VALID", "SAME", or 1, {0} or {1} numbers; got {2}'
        raise refuse(template, rank, 2 * rank, repr(padding))
    widths = [as_index(width) for width in given] * (2 * rank // len(given))
    for width in widths:
        require(width >= 0, "padding must not be negative, got {0}", given)
    return widths


def window_attributes(windows: Sequence[Window]) -> dict[str, list[Size]]:
    """Undo `make_windows`, but for the sizes."""
    return {
        "strides": [window.stride for window in windows],
        "dilation": [window.dilation for window in windows],
        "padding": [window.before for window in windows] + [window.after for window in windows],
    }


def spell_out_windows(rank: int, arguments: Arguments) -> Arguments:
    """The `spell_out` of an operator with windows: a number for each axis, and padding for each side."""
    changed = {}
    for key in arguments.keys() & {"strides", "dilation", "padding", "output_padding", "pool_size", "kernel_size"}:
        values, length = as_list(arguments[key]), 2 * rank if key == "padding" else rank
        if len(values) in (1, rank, length) and all(isinstance(value, Integral | PrimExpr) for value in values):
            changed[key] = values * (length // len(values))
    return changed


def pad_for(data: Tensor, windows: dict[int, Window], value: PrimExpr | int) -> Tensor:
    """Return `data` with the padding of the window on each axis, and no new stage if that is none."""
    before = replaced([0] * data.ndim, {axis: window.before for axis, window in windows.items()})
    after = replaced([0] * data.ndim, {axis: window.after for axis, window in windows.items()})
    if all(is_const(as_index(width), 0) for width in (*before, *after)):
        return data
    return pad_to(data, before, padded_shape(data, before, after), value, name="pad_temp")
