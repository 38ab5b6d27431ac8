"""Operators that join tensors, and that cut one into several."""

from collections.abc import Callable, Sequence, Sized
from itertools import accumulate, pairwise

import numpy

from tvmlite._core.errors import TVMTypeError
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import if_then_else
from tvmlite._core.ir.operators import as_index, is_const
from tvmlite._ops.base.arguments import (
    agree,
    agree_all,
    as_int,
    as_list,
    as_sizes,
    normalize_axis,
    permute_axis,
    require_shape,
)
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, replaced, simplify, stage
from tvmlite._ops.tensor import pieces
from tvmlite._ops.tensor.slicing import Cut, cut_axis, simplified, take_cuts
from tvmlite._te.tensor import Tensor


def _require_one_dtype(tensors: Sequence[Tensor]) -> None:
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise TVMTypeError("the tensors must have one dtype")


def _require_one_rank(tensors: Sequence[Tensor]) -> None:
    require(len({tensor.ndim for tensor in tensors}) == 1, "the tensors must have one rank")


def _common_size(tensors: Sequence[Tensor], axis: int) -> PrimExpr:
    return agree_all((tensor.shape[axis] for tensor in tensors), f"the sizes of axis {axis}")


def _piecewise(position: PrimExpr, starts: Sequence[Size], piece: Callable[[int], PrimExpr]) -> PrimExpr:
    """Return `piece(n)` for the last n whose start is not above `position`, by bisection."""

    def among(first: int, stop: int) -> PrimExpr:
        if stop - first == 1:
            return piece(first)
        middle = (first + stop) // 2
        return if_then_else(position < starts[middle], among(first, middle), among(middle, stop))

    return among(0, len(starts))


@operator("concatenate", one_dtype=("a_tuple",), permute=permute_axis)
def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Return the tensors joined along an axis that they have."""
    _require_one_dtype(a_tuple)
    _require_one_rank(a_tuple)
    shape = list(a_tuple[0].shape)
    along = normalize_axis(axis, len(shape))
    for other in range(len(shape)):
        if other != along:
            shape[other] = _common_size(a_tuple, other)
    parts = [tensor for tensor in a_tuple if not is_const(tensor.shape[along], 0)] or a_tuple[:1]
    lengths = [tensor.shape[along] for tensor in parts]
    if len(parts) > pieces.FEW_PIECES:
        return pieces.joined(parts, lengths, replaced(shape, {along: simplify(sum(lengths))}), along)
    *starts, shape[along] = accumulate(lengths, lambda a, b: simplify(a + b), initial=as_index(0))

    def element(index: Index) -> PrimExpr:
        position = index[along]
        return _piecewise(position, starts, lambda n: parts[n](*replaced(index, {along: position - starts[n]})))

    return stage(shape, element, "T_concat")


@operator("stack", one_dtype=("a",))
def stack(a: Sequence[Tensor], axis: int) -> Tensor:
    """Return tensors of one shape joined along a new axis."""
    _require_one_dtype(a)
    new = normalize_axis(axis, a[0].ndim + 1)
    if len(a) > pieces.FEW_PIECES:
        _require_one_rank(a)
        shape = [_common_size(a, old) for old in range(a[0].ndim)]
        return pieces.joined(a, [as_index(1)] * len(a), [*shape[:new], as_index(len(a)), *shape[new:]], new)
    shape = list(a[0].shape)
    for tensor in a[1:]:
        require_shape(tensor, shape, "every tensor")

    def element(index: Index) -> PrimExpr:
        return _piecewise(index[new], range(len(a)), lambda n: a[n](*index[:new] + index[new + 1 :]))

    return stage([*shape[:new], len(a), *shape[new:]], element, "T_stack")


def _count_parts(arguments: Arguments) -> int:
    parts = arguments["indices_or_sections"]
    return len(parts) + 1 if isinstance(parts, Sized) else int(parts)


@operator("split", count_results=_count_parts)
def split(ary: Tensor, indices_or_sections: int | Sequence[Size], axis: int = 0) -> list[Tensor]:
    """Return `ary` cut along `axis` into a number of equal parts, or at a list of positions."""
    along = normalize_axis(axis, ary.ndim)
    extent = ary.shape[along]
    if isinstance(indices_or_sections, Sequence) or (
        isinstance(indices_or_sections, numpy.ndarray) and indices_or_sections.ndim
    ):
        cuts = [cut_axis(extent, *bounds) for bounds in pairwise([0, *as_list(indices_or_sections), None])]
    else:
        count = as_int(indices_or_sections, "the number of sections")
        require((extent % count == 0) & (count > 0), "the size {0} does not split into {1} equal parts", extent, count)
        cuts = [Cut(extent // count * part, as_index(1), extent // count) for part in range(count)]
    return _parts(ary, [simplified(cut) for cut in cuts], along)


@operator("split_by_lengths")
def split_by_lengths(data: Tensor, lengths: Sequence[Size], axis: int) -> list[Tensor]:
    """Return `data` cut along `axis` into parts of the given lengths."""
    sizes, along = as_sizes(lengths, "the lengths"), normalize_axis(axis, data.ndim)
    *starts, total = accumulate(sizes, initial=as_index(0))
    agree(total, data.shape[along], "the sum of the lengths and the size of the axis")
    return _parts(data, [Cut(start, as_index(1), size) for start, size in zip(starts, sizes)], along)


def _parts(a: Tensor, cuts: Sequence[Cut], axis: int) -> list[Tensor]:
    if len(cuts) > pieces.FEW_PIECES:
        return pieces.cut(a, [cut.first for cut in cuts], [cut.length for cut in cuts], axis)
    return [take_cuts(a, {axis: cut}, "T_split") for cut in cuts]
