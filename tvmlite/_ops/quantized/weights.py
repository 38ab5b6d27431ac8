"""Layers on floats whose weight stays narrow: 16-bit floats, or integers of 8, 4 or 2 bits with scales.

A graph spells such a layer with `unpack`, `dequantize` or a cast, and the plain layer. `pack_narrow_weights` puts
`narrow_layer` or `dense_in_steps` in its place, which read the weight in panels and widen it in registers.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv, if_then_else, nearbyint, reinterpret, select
from tvmlite._core.ir.operators import cast, const, is_const
from tvmlite._ops.base.arguments import as_int, require_rank, require_shape
from tvmlite._ops.base.dtypes import require_floats
from tvmlite._ops.base.registry import Size, get_operator, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, flatten_index, reduce_axes, simplify, stage
from tvmlite._ops.quantized.scheme import dequantized
from tvmlite._targets.dot_products import dot_on_words
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

WORD_BITS, WORD_BYTES = 32, 4
# The products that are summed as integers before they are scaled, if a block has as many.
LONGEST_RUN = 32
_MOST_STEPS = 127
_BYTES, _ONES = ("uint8", "int8"), 0x01010101


@operator("quantized.unpack")
def unpack(data: Tensor, shape: Sequence[int], bits: int, is_signed: bool = False) -> Tensor:
    """Return the integers of `shape` that bytes hold, from the low bits up, as int8 or uint8.

    The leading axes of `data` are those of `shape`. Its last holds all the others, and may have bits to spare.
    """
    require(bits in (2, 4, 8), "bits must be 2, 4 or 8, got {0}", bits)
    require(data.dtype == "uint8" and data.ndim > 0, "packed integers must be a uint8 array, got {0}", data.dtype)
    kept, per_byte = data.ndim - 1, 8 // bits
    require_shape(data, [*shape[:kept], data.shape[-1]], "the packed bytes")
    require(data.shape[-1] * per_byte >= math.prod(shape[kept:]), "too few bytes for the shape {0}", shape)

    def element(index: Index) -> PrimExpr:
        position = flatten_index(index[kept:], shape[kept:])
        byte = cast(data(*index[:kept], position // per_byte), "int32")
        top = byte << WORD_BITS - bits - cast(position % per_byte, "int32") * bits
        value = cast(top, "int32" if is_signed else "uint32") >> WORD_BITS - bits
        return cast(value, "int8" if is_signed else "uint8")

    return stage(shape, element, "unpack")


@operator("quantized.narrow_layer")
def narrow_layer(
    data: Tensor, panels: Tensor, scale: Tensor | None = None, zero_point: Tensor | None = None,
    bias: Tensor | None = None, layer: str = "nn.dense", options: Any = (), shape: Sequence[int] = (),
    order: Sequence[int] = (), blocks: Sequence[int] = (), bits: int = 0, common_zero_point: int = 0,
    precision: str = "float32",
) -> Tensor:  # fmt: skip
    """Apply `layer`, with the attributes `options`, to a weight of `shape` that is stored in panels for `order`.

    With `bits`, the panels hold words of unsigned fields along the last of those axes. Scales and zero points are in
    panels too, each for a channel and a box of the sizes `blocks`. What they give is rounded to `precision`.
    """
    width = panels.shape[-1]

    def element(index: Index) -> PrimExpr:
        def read(tensor: Tensor, box: Sequence[int]) -> PrimExpr:
            channel, *others = (index[axis] for axis in order)
            places = (simplify(place // size) for place, size in zip(others, box))
            whole = (0 if is_const(size, 1) else place for place, size in zip(places, tensor.shape[1:]))
            return tensor(channel // width, *whole, channel % width)

        per_word = WORD_BITS // bits if bits else 1
        value = read(panels, [*[1] * (len(order) - 2), per_word])
        if scale is None:
            return cast(value, "float32")
        if bits:
            value = value >> cast(index[order[-1]] % per_word * bits, "int32") & 2**bits - 1
        zero = const(common_zero_point, "int32") if zero_point is None else cast(read(zero_point, blocks), "int32")
        return cast(cast(dequantized(cast(value, "int32") - zero, read(scale, blocks), 0), precision), "float32")

    weight = stage(shape, element, "weight")
    operands = [weight, data] if layer == "take" else [data, weight, *([] if bias is None else [bias])]
    return get_operator(layer).define(*operands, **dict(options))


def _in_blocks(data: Tensor, block_size: int) -> Tensor:
    """Return a matrix as (rows, blocks, block_size). Zeros fill the last block."""
    require_rank(data, 2, "the data")
    require_floats(data)
    require(block_size > 0, "block_size must be positive, got {0}", block_size)
    rows, length = data.shape

    def element(index: Index) -> PrimExpr:
        position = index[1] * block_size + index[2]
        value = data(index[0], position)
        is_whole = is_const(simplify(length % block_size), 0)
        return value if is_whole else if_then_else(position < length, value, const(0, data.dtype))

    return stage([rows, simplify(ceildiv(length, block_size)), block_size], element, "blocks")


def _peaks(blocks: Tensor) -> Tensor:
    (k,) = reduce_axes(blocks.shape[-1:])
    return stage(blocks.shape[:2], lambda index: reducers.max(intrinsics.abs(blocks(*index, k)), axis=k), "peaks")


def _steps(value: PrimExpr, peak: PrimExpr) -> PrimExpr:
    """Return how many of the 127 steps to `peak` are nearest to `value`. The inverse of a tiny peak would overflow."""
    return nearbyint(value * select(peak > 2.0**-120, _MOST_STEPS / peak, const(0, peak.type)))


@operator("quantized.round_blocks")
def round_blocks(data: Tensor, block_size: int) -> Tensor:
    """Return a matrix rounded to what int8 holds, if each block of a row has the scale that makes its peak 127."""
    peaks = _peaks(_in_blocks(data, block_size))

    def element(index: Index) -> PrimExpr:
        peak = peaks(index[0], index[1] // block_size)
        return _steps(data(*index), peak) * (peak / _MOST_STEPS)

    return stage(data.shape, element, "round_blocks")


@operator("quantized.blocks_in_words", count_results=lambda arguments: 3)
def blocks_in_words(data: Tensor, block_size: int, factor: int) -> list[Tensor]:
    """Return the int8 steps of `round_blocks` in words, `factor` times the sum of each run, and the blocks' scales.

    The bytes of a word are a quarter of a run apart, so that each byte of a vector of words is a plain load.
    """
    blocks, run = _in_blocks(data, block_size), min(block_size, LONGEST_RUN)
    peaks, words = _peaks(blocks), run // WORD_BYTES
    runs: list[Size] = [*blocks.shape[:2], block_size // run]

    def byte(index: Index, number: int) -> PrimExpr:
        row, block, in_block, word = index
        steps = _steps(blocks(row, block, in_block * run + number * words + word), peaks(row, block))
        # The low bits of this sum are the integer's.
        return reinterpret("int32", steps + 1.5 * 2**23) & 0xFF

    def total(index: Index) -> PrimExpr:
        in_word = dot_on_words(const(_ONES, "int32"), packed(*index, k), _BYTES, is_small=True)
        return reducers.sum(in_word * factor, axis=k)

    packed = stage([*runs, words], lambda i: reduce(or_, (byte(i, n) << 8 * n for n in range(WORD_BYTES))), "words")
    (k,) = reduce_axes([words])
    scales = stage(peaks.shape, lambda index: peaks(*index) / _MOST_STEPS, "scales")
    return [packed, stage(runs, total, "totals"), scales]


@operator("quantized.dense_in_steps")
def dense_in_steps(
    words: Tensor, totals: Tensor, data_scale: Tensor, panels: Tensor, scale: Tensor,
    zero_point: Tensor | None = None, channels: Size = 0,
) -> Tensor:  # fmt: skip
    """Return the product of what `blocks_in_words` gives and an unsigned weight, whose runs are summed as integers.

    `panels` is (word, panel, block, run, channel), since memory gives several streams faster than one. The bytes of a
    word hold a field for each of several words of the data. `totals` must have been multiplied by minus the weight's
    zero point, or by -1 if `zero_point` gives those.
    """
    (rows, blocks, runs, _), count, width = words.shape, as_int(words.shape[-1], "the words"), panels.shape[-1]
    require_shape(panels, [panels.shape[0], simplify(ceildiv(channels, width)), blocks, runs, width], "the panels")
    fields = count // as_int(panels.shape[0], "the words")
    bits = 8 // fields
    block, run = reduce_axes([blocks, runs])

    def element(index: Index) -> PrimExpr:
        row, (panel, lane) = index[0], (index[1] // width, index[1] % width)
        total = totals(row, block, run)
        if zero_point is not None:
            total *= cast(zero_point(panel, block, lane), "int32")
        for word in range(count):
            weights = panels(word // fields, panel, block, run, lane)
            if fields > 1:
                weights = weights >> word % fields * bits & (2**bits - 1) * _ONES
            total += dot_on_words(weights, words(row, block, run, word), _BYTES, is_small=bits < 8)
        step = data_scale(row, block) * cast(scale(panel, block, lane), "float32")
        return reducers.sum(cast(total, "float32") * step, axis=[block, run])

    return stage([rows, channels], element, "T_dense", "dense")
