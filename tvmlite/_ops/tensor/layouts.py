"""Layouts that may cut an axis into blocks, such as "NCHW4c", and the move from one to another."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, ceildiv, if_then_else
from tvmlite._core.ir.operators import const
from tvmlite._ops.base.arguments import agree
from tvmlite._ops.base.registry import Arguments, operator
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.shapes import Index, flatten_index, proves, simplify, stage, unflatten_index
from tvmlite._te.tensor import Tensor

_AXIS = re.compile("([A-Z])|([1-9][0-9]{0,9})([a-z])")


class LayoutAxis(NamedTuple):
    """In "NCHW4c", C is ("C", None) and counts the blocks, and 4c is ("C", 4) and runs inside one."""

    letter: str
    factor: int | None


def parse_layout(layout: str) -> list[LayoutAxis]:
    """Return the axes of `layout`, in order."""
    if not isinstance(layout, str) or _AXIS.sub("", layout):
        raise refuse('a layout is capitals and blocks, as in "NCHW4c"; got {0}', repr(layout))
    axes = [LayoutAxis(whole or part.upper(), int(n) if n else None) for whole, n, part in _AXIS.findall(layout)]
    for letter, _ in axes:
        if layout.count(letter) != 1:
            raise refuse("the layout {0} must name the axis {1} once", layout, letter)
    return axes


def _digits(axes: Sequence[LayoutAxis]) -> dict[str, list[int]]:
    """Return for each letter the positions that make up its coordinate, the most significant first."""
    digits = {axis.letter: [position] for position, axis in enumerate(axes) if axis.factor is None}
    for position, axis in enumerate(axes):
        if axis.factor is not None:
            digits[axis.letter].append(position)
    return digits


def _is_unchanged(arguments: Arguments) -> bool:
    return bool(arguments["src_layout"] == arguments["dst_layout"])


@operator("layout_transform", is_view=_is_unchanged)
def layout_transform(array: Tensor, src_layout: str, dst_layout: str) -> Tensor:
    """Return `array` in another layout, such as "NHWC" or "NCHW4c". Zeros fill up a last block that is not whole."""
    source, target = parse_layout(src_layout), parse_layout(dst_layout)
    old, new = _digits(source), _digits(target)
    require(old.keys() == new.keys(), "the layouts {0} and {1} must have the same axes", src_layout, dst_layout)
    require(array.ndim == len(source), "the input must have rank {0} for the layout {1}", len(source), src_layout)
    given = [
        extent if axis.factor is None else agree(extent, axis.factor, f"the size and the factor of axis {position}")
        for position, (axis, extent) in enumerate(zip(source, array.shape))
    ]
    lengths = {letter: math.prod(given[position] for position in old[letter]) for letter in old}
    blocks = {letter: math.prod(axis.factor or 1 for axis in target if axis.letter == letter) for letter in new}
    shape = [simplify(axis.factor or ceildiv(lengths[axis.letter], blocks[axis.letter])) for axis in target]

    def element(index: Index) -> PrimExpr:
        places: dict[int, PrimExpr] = {}
        inside = []
        for letter, length in lengths.items():
            coordinate = flatten_index([index[n] for n in new[letter]], [shape[n] for n in new[letter]])
            places |= zip(old[letter], unflatten_index(coordinate, [given[n] for n in old[letter]]))
            if not proves(length % blocks[letter] == 0):
                inside.append(coordinate < length)
        value = array(*[places[position] for position in range(array.ndim)])
        return if_then_else(all_of(True, *inside), value, const(0, array.dtype))

    return stage(shape, element, "T_layout_trans")
