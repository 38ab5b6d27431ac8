"""Moving blocks of pixels into the channels or into the batch, and back."""

import math
from collections.abc import Sequence

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._ops.base.arguments import as_int, as_list, as_sizes
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.shapes import Index, flatten_index, simplify, stage, unflatten_index
from tvmlite._ops.base.tags import INJECTIVE
from tvmlite._ops.nn.layouts import ByAxis, NamedTensor, named_stage
from tvmlite._ops.tensor.padding import pad
from tvmlite._te.tensor import Tensor

# The digits of a channel's number: the row and the column in the block, and the channel of the larger image.
# ONNX's "CRD" is "CDR" in TVM's manual.
_MODES = {"DCR": "HWC", "CRD": "CHW", "CDR": "CHW"}


def _block_size(size: object, what: str) -> int:
    block = as_int(size, what)
    require(block > 0, "{0} must be positive, got {1}", what, block)
    return block


def _divided(extent: PrimExpr, count: int, what: str) -> PrimExpr:
    require(extent % count == 0, "{0} is {1}, which is no multiple of {2}", what, extent, count)
    return simplify(extent // count)


@operator("nn.depth_to_space")
def depth_to_space(data: Tensor, block_size: int, layout: str = "NCHW", mode: str = "DCR") -> Tensor:
    """Return an image whose square blocks are made of channels. In the mode "CRD", those of a block are adjacent."""
    choose("mode", mode, _MODES)
    source, block = NamedTensor.checked(data, layout, "NCHW", "data"), _block_size(block_size, "block_size")
    channels = _divided(source.extent("C"), block * block, "the number of channels")
    radices: ByAxis = {"H": block, "W": block, "C": channels}

    def element(index: ByAxis) -> PrimExpr:
        digits = index | {letter: index[letter] % block for letter in "HW"}
        channel = flatten_index([digits[letter] for letter in _MODES[mode]], [radices[c] for c in _MODES[mode]])
        return source.at(index | {letter: index[letter] // block for letter in "HW"} | {"C": channel})

    extents = {letter: simplify(source.extent(letter) * block) for letter in "HW"}
    extents |= {"N": source.extent("N"), "C": channels}
    return named_stage(layout, extents, element, "depth_to_space", INJECTIVE).tensor


@operator("nn.space_to_depth")
def space_to_depth(data: Tensor, block_size: int, layout: str = "NCHW", mode: str = "DCR") -> Tensor:
    """Return an image whose channels are made of square blocks. It undoes `depth_to_space`."""
    choose("mode", mode, _MODES)
    source, block = NamedTensor.checked(data, layout, "NCHW", "data"), _block_size(block_size, "block_size")
    radices: ByAxis = {"H": block, "W": block, "C": source.extent("C")}

    def element(index: ByAxis) -> PrimExpr:
        digits = dict(zip(_MODES[mode], unflatten_index(index["C"], [radices[letter] for letter in _MODES[mode]])))
        return source.at(index | digits | {letter: index[letter] * block + digits[letter] for letter in "HW"})

    extents = {"H": _divided(source.extent("H"), block, "the height"), "N": source.extent("N")}
    extents |= {"W": _divided(source.extent("W"), block, "the width"), "C": simplify(radices["C"] * block * block)}
    return named_stage(layout, extents, element, "space_to_depth", INJECTIVE).tensor


def _blocks_and_edges(
    data: Tensor, block_shape: Sequence[int], edges: Sequence[Sequence[Size]], what: str
) -> tuple[list[int], list[list[PrimExpr]]]:
    blocks = [_block_size(size, "each size in block_shape") for size in as_list(block_shape)]
    pairs = [as_sizes(pair, what) for pair in as_list(edges)]
    require(len(blocks) < data.ndim, "block_shape {0} must leave the input an axis for the batch", blocks)
    is_paired = len(pairs) == len(blocks) and all(len(pair) == 2 for pair in pairs)
    require(is_paired, "{0} must hold (before, after) for each size in block_shape, got {1}", what, pairs)
    return blocks, pairs


@operator("nn.space_to_batch_nd")
def space_to_batch_nd(
    data: Tensor, block_shape: Sequence[int], paddings: Sequence[Sequence[Size]], pad_value: float = 0
) -> Tensor:
    """Return a batch with an item for each place in a block of the axes after the first, which are padded first."""
    blocks, pairs = _blocks_and_edges(data, block_shape, paddings, "paddings")
    batch, rest = data.shape[0], len(blocks) + 1
    padded = pad(data, [(0, 0), *pairs, *[(0, 0)] * (data.ndim - rest)], pad_value)
    counts = [_divided(extent, block, "a padded size") for extent, block in zip(padded.shape[1:], blocks)]

    def element(index: Index) -> PrimExpr:
        *within, item = unflatten_index(index[0], [*blocks, batch])
        return padded(item, *(i * block + j for i, block, j in zip(index[1:], blocks, within)), *index[rest:])

    return stage([simplify(batch * math.prod(blocks)), *counts, *data.shape[rest:]], element, "space_to_batch_nd")


@operator("nn.batch_to_space_nd")
def batch_to_space_nd(data: Tensor, block_shape: Sequence[int], crops: Sequence[Sequence[Size]]) -> Tensor:
    """Return what `space_to_batch_nd` was given. `crops` are the widths to cut off before and after each axis."""
    blocks, pairs = _blocks_and_edges(data, block_shape, crops, "crops")
    batch, rest = _divided(data.shape[0], math.prod(blocks), "the batch"), len(blocks) + 1
    lengths = [extent * block - sum(pair) for extent, block, pair in zip(data.shape[1:], blocks, pairs)]

    def element(index: Index) -> PrimExpr:
        places = [(i + before, block) for i, (before, _), block in zip(index[1:], pairs, blocks)]
        item = flatten_index([*(place % block for place, block in places), index[0]], [*blocks, batch])
        return data(item, *(place // block for place, block in places), *index[rest:])

    return stage([batch, *as_sizes(lengths, "the cropped sizes"), *data.shape[rest:]], element, "batch_to_space_nd")
