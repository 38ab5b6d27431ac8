"""Sliding windows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index
from tvmlite._ops.base.arguments import as_int, as_list
from tvmlite._ops.base.registry import Size
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.shapes import replaced, simplify
from tvmlite._ops.tensor.padding import padded_if_needed
from tvmlite._te.tensor import Tensor


def per_axis(value: Any, rank: int, what: str, least: int = 1) -> list[int]:
    """Return an attribute that is one number, or one for each spatial axis."""
    numbers = [as_int(item, what) for item in as_list(value)]
    if len(numbers) not in (1, rank) or min(numbers) < least:
        raise refuse("{0} must be one number or {1}, each at least {2}; got {3}", what, rank, least, numbers)
    return numbers * (rank // len(numbers))


@dataclass(frozen=True)
class Window:
    """How a window slides along one axis."""

    size: PrimExpr
    stride: int
    dilation: int
    before: PrimExpr
    after: PrimExpr

    @property
    def span(self) -> PrimExpr:
        """The distance from the first tap to the last, both included."""
        return (self.size - 1) * self.dilation + 1

    def slack(self, extent: PrimExpr, overhang: int = 0) -> PrimExpr:
        """Return how far the window can move along a padded axis of `extent`. It must fit, up to `overhang`."""
        padded = extent + self.before + self.after
        fits = self.span <= padded + overhang
        require(fits, "a window of {0} is larger than its padded input of {1}", self.span, padded)
        return padded - self.span

    def count(self, extent: PrimExpr) -> PrimExpr:
        """Return the number of places that the window takes on an axis of `extent`."""
        return simplify(self.slack(extent) // self.stride + 1)

    def tap(self, place: Any, offset: Any) -> PrimExpr:
        """Return the position in the padded axis that the window at `place` reads with its tap `offset`."""
        return place * self.stride + offset * self.dilation


def _paddings(padding: Any, spans: Sequence[PrimExpr]) -> tuple[list[PrimExpr], list[PrimExpr]]:
    rank = len(spans)
    if isinstance(padding, str) and padding == "SAME":
        return [span // 2 for span in spans], [(span - 1) // 2 for span in spans]
    widths = [0] if isinstance(padding, str) and padding == "VALID" else as_list(padding)
    if len(widths) not in (1, rank, 2 * rank) or isinstance(widths[0], str):
        raise refuse(
            'padding must be "VALID", "SAME", or 1, {0} or {1} numbers; got {2}', rank, 2 * rank, repr(padding)
        )
    sizes = [as_index(width) for width in widths] * (2 * rank // len(widths))
    for size in sizes:
        require(size >= 0, "padding must not be negative, got {0}", widths)
    return sizes[:rank], sizes[rank:]


def make_windows(sizes: Sequence[Size], strides: Any, dilation: Any, padding: Any) -> list[Window]:
    """Return a window for each spatial axis. `padding` holds all the widths before, and then all those after."""
    rank, extents = len(sizes), [as_index(size) for size in sizes]
    for extent in extents:
        require(extent > 0, "the window must not be empty, got {0}", extents)
    steps, gaps = per_axis(strides, rank, "strides"), per_axis(dilation, rank, "dilation")
    before, after = _paddings(padding, [(extent - 1) * gap + 1 for extent, gap in zip(extents, gaps)])
    return list(map(Window, extents, steps, gaps, before, after))


def pad_for(data: Tensor, windows: dict[int, Window], value: Any) -> Tensor:
    """Return `data` with the padding of the window on each axis."""
    before = replaced([0] * data.ndim, {axis: window.before for axis, window in windows.items()})
    after = replaced([0] * data.ndim, {axis: window.after for axis, window in windows.items()})
    return padded_if_needed(data, before, after, value, "pad_temp")
