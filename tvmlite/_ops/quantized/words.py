"""Layers on words: int32s that each hold the operands of one lane of a dot-product instruction."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceildiv, if_then_else
from tvmlite._core.ir.operators import cast, const
from tvmlite._ops.base.arguments import agree
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.registry import Arguments, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.scalars import filler
from tvmlite._ops.base.shapes import Index, proves, reduce_axes, simplify, stage
from tvmlite._ops.nn.windows import Padding, PerAxis, Window, make_windows, pad_for
from tvmlite._targets.dot_products import dot_on_words
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor


def _fills_words(arguments: Arguments) -> bool:
    return proves(arguments["data"].shape[-1] % (arguments["per_word"] * arguments["groups"]) == 0)


@operator("quantized.words", is_view=_fills_words)
def words(data: Tensor, per_word: int, groups: int) -> Tensor:
    """Return the bytes along the last axis as int16 or int32, the first lowest. Zeros fill the last of each group."""
    require(per_word in (2, 4), "per_word must be 2 or 4, got {0}", per_word)
    require(data.dtype in ("int8", "uint8") and data.ndim > 0, "it needs bytes along an axis")
    *outer, extent = data.shape
    require(extent % groups == 0, "{0} channels do not divide into {1} groups", extent, groups)
    length = simplify(extent // groups)
    count = simplify(ceildiv(length, per_word))

    def element(index: Index) -> PrimExpr:
        group, word = (0, index[-1]) if groups == 1 else (index[-1] // count, index[-1] % count)

        def field(number: int) -> PrimExpr:
            position = (0 if proves(count == 1) else word) * per_word + number
            value = cast(cast(data(*index[:-1], group * length + position), "uint8"), "int32") << 8 * number
            is_whole = proves((count - 1) * per_word + number < length)
            return value if is_whole else if_then_else(position < length, value, const(0, "int32"))

        fields = (field(number) for number in range(per_word) if not proves(length <= number))
        return cast(reduce(or_, fields, const(0)), f"int{8 * per_word}")

    return stage([*outer, simplify(groups * count)], element, "words")


def _as_halves(pair: PrimExpr) -> PrimExpr:
    """Return the word that holds two unsigned bytes as int16."""
    word = cast(cast(pair, "uint16"), "int32")
    return (word | word << 8) & 0x00FF00FF


def _padded(data: Tensor, windows: dict[int, Window], value: PrimExpr) -> Callable[..., PrimExpr]:
    """Return what reads `data` with its padding. A row of pixels is copied as one run, since a pixel is short."""
    if all(proves(window.before + window.after == 0) for window in windows.values()):
        return data
    *outer, pixels, channels = data.shape
    last = windows[len(outer)]
    rows = stage([*outer, pixels * channels], lambda i: data(*i[:-1], i[-1] // channels, i[-1] % channels), "rows")
    along_row = Window(1, before=last.before * channels, after=last.after * channels)
    padded = pad_for(rows, windows | {len(outer): along_row}, value)
    return lambda *index: padded(*index[:-2], index[-2] * channels + index[-1])


def dot_layer(
    data: Tensor, panels: Tensor, pad_value: Tensor | None = None, channels: int = 0, groups: int = 1,
    fields: Sequence[str] = ("uint8", "int8"), is_small: bool = False, strides: PerAxis = 1, padding: Padding = 0,
    dilation: PerAxis = 1,
) -> Tensor:  # fmt: skip
    """Convolve data whose channels are last with (out, *window, in) filters in panels. With no window it is dense.

    Each product is the dot product of two words that hold `fields`. A narrower element is extended to a word,
    and int16 data holds two bytes.
    `is_small` promises that any two products of fields fit in int16.
    """
    _, *sizes, depth, width = panels.shape
    agree(data.shape[-1], depth * groups, "the input's channels and those that the filters read")
    spatial = range(data.ndim - 1 - len(sizes), data.ndim - 1)
    windows = dict(zip(spatial, make_windows(sizes, strides, dilation, padding))) if sizes else {}
    counts = [window.count(data.shape[axis]) for axis, window in windows.items()]
    gap = filler(0 if pad_value is None else pad_value, data.dtype, "pad_value")
    if data.dtype == "int16":
        data, gap = map_elements(_as_halves, data, name="halves"), _as_halves(gap)
    padded = _padded(data, windows, gap)
    *taps, step = reduce_axes([*sizes, depth])

    def element(index: Index) -> PrimExpr:
        places = [window.tap(index[axis], tap) for (axis, window), tap in zip(windows.items(), taps)]
        group = index[-1] // (channels // groups) if groups > 1 else 0
        x = padded(*index[: spatial.start], *places, group * depth + step)
        w = panels(index[-1] // width, *taps, step, index[-1] % width)
        return reducers.sum(dot_on_words(cast(x, "int32"), cast(w, "int32"), fields, is_small), axis=[*taps, step])

    return stage([*data.shape[: spatial.start], *counts, channels], element, "dot_layer")


# Profiles tell them apart.
operator("quantized.dot_dense", panel_axis=0)(dot_layer)
operator("quantized.dot_conv", panel_axis=0)(dot_layer)
