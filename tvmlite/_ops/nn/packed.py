"""Layers whose weight is stored in panels: a few output channels at a time, in the order that a tile reads them."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.run.staging import aligned, aligned_empty
from tvmlite._ops.base.registry import Size, get_operator, operator
from tvmlite._ops.base.shapes import Index, stage
from tvmlite._te.tensor import Tensor

T = TypeVar("T")

LAYERS = ("nn.dense", "nn.matmul", "matmul", "nn.conv1d", "nn.conv2d", "nn.conv3d")


def pack(weight: numpy.ndarray, order: Sequence[int], width: int) -> numpy.ndarray:
    """Cut the axis `order[0]` into panels of `width`, with the other axes in `order` between. Zeros fill the last."""
    moved = weight.transpose(order)
    panels = aligned_empty((-(-len(moved) // width), *moved.shape[1:], width), weight.dtype)
    panels[-1:] = 0
    for panel, start in zip(panels, range(0, len(moved), width)):
        channels = moved[start : start + width]
        panel[..., : len(channels)] = numpy.moveaxis(channels, 0, -1)
    return panels


def holds_rows(panels: numpy.ndarray, matrix: numpy.ndarray) -> bool:
    """Return whether `panels` are what `pack` makes of the rows of `matrix`."""
    count, length, width = panels.shape
    if panels.dtype != matrix.dtype or length != matrix.shape[1] or not 0 <= count * width - len(matrix) < width:
        return False
    pieces = (matrix[start : start + width] for start in range(0, len(matrix), width))
    return all(panel.T[: len(rows)].tobytes() == rows.tobytes() for panel, rows in zip(panels, pieces))


class PanelLayout(NamedTuple):
    """The array at `position` among a kernel's arguments holds `channels` in panels, which its `axis` counts."""

    position: int
    axis: int
    channels: int

    def shape(self, shape: Sequence[T], width: int) -> tuple[T | int, ...]:
        """Return the `shape` of such an array, for panels of another `width`."""
        return (*shape[: self.axis], -(-self.channels // width), *shape[self.axis + 1 : -1], width)

    def recut(self, panels: numpy.ndarray, width: int) -> numpy.ndarray:
        """Return the same weight in panels of another `width`."""
        by_channel = numpy.moveaxis(panels, (self.axis, -1), (0, 1))
        weight = by_channel.reshape(-1, *by_channel.shape[2:])[: self.channels]
        return aligned(numpy.moveaxis(pack(weight, range(weight.ndim), width), 0, self.axis))


def _unpacked(panels: Tensor, order: Sequence[int], channels: int) -> Tensor:
    """Return the weight that `pack` was given. The scheduler inlines it, and so reads the panels themselves."""
    _, *sizes, width = panels.shape
    size_of: dict[int, Size] = dict(zip(order, [channels, *sizes]))

    def element(index: Index) -> PrimExpr:
        channel, *others = (index[axis] for axis in order)
        return panels(channel // width, *others, channel % width)

    return stage([size_of[axis] for axis in range(len(order))], element, "weight")


@operator("take_packed")
def take_packed(panels: Tensor, indices: Tensor, channels: int, options: Any) -> Tensor:
    """Apply `take` to a matrix whose rows `pack` has cut into panels. `options` are its attributes, as pairs."""
    return get_operator("take").define(_unpacked(panels, (0, 1), channels), indices, **dict(options))


def _register(name: str) -> None:
    @operator(f"{name}_packed", panel_axis=0)
    def packed_layer(
        data: Tensor, panels: Tensor, bias: Tensor | None = None, order: Any = (), channels: int = 0, options: Any = ()
    ) -> Tensor:
        """Apply the layer to a weight from `pack`. `options` are the layer's attributes, as pairs."""
        operands = [data, _unpacked(panels, order, channels), *([] if bias is None else [bias])]
        return get_operator(name).define(*operands, **dict(options))


for _name in LAYERS:
    _register(_name)
