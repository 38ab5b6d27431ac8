"""Layouts, such as "NCHW", which give each axis of a tensor a letter."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._ops.base.registry import Arguments
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.shapes import stage
from tvmlite._ops.tensor.layouts import layout_transform, parse_layout
from tvmlite._te.tensor import Tensor

# A value for each axis, by the letter that layouts give it.
ByAxis = dict[str, Any]


def spatial_letters(rank: int) -> str:
    """Return the letters by which layouts name `rank` spatial axes."""
    return "DHW"[3 - rank :]


def axes_of(letters: str, layout: str, tensor: Tensor, what: str) -> list[int]:
    """Return where `layout`, which describes `tensor`, has each of the `letters`. Other axes may have blocks."""
    names = [axis.letter for axis in parse_layout(layout)]
    if any(names.count(letter) != 1 for letter in letters):
        raise refuse("the layout of {0} must name each of the axes {1} once, got {2}", what, letters, repr(layout))
    require(tensor.ndim == len(names), "{0} must have rank {1} for the layout {2}", what, len(names), layout)
    return [names.index(letter) for letter in letters]


def without_blocks(layout: str) -> str:
    """Return a layout with each axis in one piece: "NCHW" for "NCHW4c"."""
    return "".join(axis.letter for axis in parse_layout(layout) if axis.factor is None)


def block_length(layout: str, letter: str) -> int:
    """Return how many elements of an axis lie in one block: 1 if it has none."""
    return math.prod(axis.factor or 1 for axis in parse_layout(layout) if axis.letter == letter)


def permute_layout(attributes: Arguments, order: list[int]) -> Arguments | None:
    """The `permute` of an operator with the attribute `layout`, for data that has its channels first."""
    layout = attributes["layout"]
    if layout != "NC" + spatial_letters(len(order) - 2) or attributes.get("out_layout"):
        return None
    return attributes | {"layout": "".join(layout[axis] for axis in order)}


class NamedTensor(NamedTuple):
    """A tensor with its layout, so that it is read by the names of its axes."""

    tensor: Tensor
    layout: str

    @classmethod
    def checked(cls, tensor: Tensor, layout: str, letters: str, what: str) -> "NamedTensor":
        axes_of(letters, layout, tensor, what)
        require(len(layout) == len(letters), "the layout {0} has other axes than {1}", layout, letters)
        return cls(tensor, layout)

    @classmethod
    def joined(cls, tensor: Tensor, layout: str, letters: str, what: str) -> "NamedTensor":
        """Do as `checked`, but also take a layout with blocks, and join those."""
        plain = without_blocks(layout)
        return cls.checked(tensor if plain == layout else layout_transform(tensor, layout, plain), plain, letters, what)

    def laid_out(self, layout: str) -> Tensor:
        """Return the tensor in another layout, whose blocks it must fill."""
        if layout == self.layout:
            return self.tensor
        result = layout_transform(self.tensor, self.layout, layout)
        for letter in self.layout:
            block, extent = block_length(layout, letter), self.extent(letter)
            require(extent % block == 0, "a size of {0} does not divide into the blocks of {1}", extent, layout)
        return result

    def extent(self, letter: str) -> PrimExpr:
        return self.tensor.shape[self.layout.index(letter)]

    def at(self, index: ByAxis) -> PrimExpr:
        return self.tensor(*[index[letter] for letter in self.layout])


def named_stage(
    layout: str, extents: ByAxis, element: Callable[[ByAxis], PrimExpr], name: str, tag: str
) -> NamedTensor:
    shape = [extents[letter] for letter in layout]
    return NamedTensor(stage(shape, lambda index: element(dict(zip(layout, index))), name, tag), layout)
