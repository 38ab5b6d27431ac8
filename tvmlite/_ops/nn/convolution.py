"""Convolutions of one to three dimensions, in any layout: plain, grouped and depthwise."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, isnan
from tvmlite._core.ir.operators import as_index, cast, is_const
from tvmlite._ops.base.arguments import agree, as_int, as_list
from tvmlite._ops.base.dtypes import accumulator_dtype
from tvmlite._ops.base.loops import Cell, at, loop_nest, update_stage
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import refuse, require
from tvmlite._ops.base.shapes import same_size, simplify
from tvmlite._ops.nn.layouts import ByAxis, NamedTensor, block_length, named_stage, spatial_letters, without_blocks
from tvmlite._ops.nn.windows import Padding, PerAxis, Window, make_windows, pad_for, per_axis, spell_out_windows
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.layouts import parse_layout
from tvmlite._te import reducers
from tvmlite._te.declare import reduce_axis
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


class Filters(NamedTuple):
    """The weights of a convolution. `at` takes the output channel "O", the channel in the group "I", and the taps."""

    groups: PrimExpr
    inputs_per_group: PrimExpr
    outputs_per_group: PrimExpr
    at: Callable[[ByAxis], PrimExpr]


def grouped_filters(data: NamedTensor, weight: NamedTensor, groups: int) -> Filters:
    count, inputs = weight.extent("O"), weight.extent("I")
    agree(data.extent("C"), inputs * groups, "the input's channels and those that the filters read")
    require(count % groups == 0, "{0} filters do not divide into {1} groups", count, groups)
    return Filters(as_index(groups), inputs, simplify(count // groups), weight.at)


def depthwise_filters(data: NamedTensor, weight: NamedTensor) -> Filters:
    """Return the filters of a weight whose axis "O" is the input channel, and whose axis "I" is the multiplier."""
    channels = agree(data.extent("C"), weight.extent("O"), "the channels of the input and of the filters")
    multiplier = weight.extent("I")

    def at(index: ByAxis) -> PrimExpr:
        return weight.at(index | {"O": index["O"] // multiplier, "I": index["O"] % multiplier})

    return Filters(channels, as_index(1), multiplier, at)


def zero_padded(data: NamedTensor, windows: dict[str, Window]) -> NamedTensor:
    by_axis = {data.layout.index(letter): window for letter, window in windows.items()}
    return NamedTensor(pad_for(data.tensor, by_axis, 0), data.layout)


def convolve(data: NamedTensor, filters: Filters, windows: dict[str, Window], layout: str, dtype: str) -> NamedTensor:
    """Return the sum over the channels of a group and the taps of `windows`, in an accumulator's dtype."""
    extents = {"N": data.extent("N"), "C": simplify(filters.groups * filters.outputs_per_group)}
    extents |= {letter: window.count(data.extent(letter)) for letter, window in windows.items()}
    padded = zero_padded(data, windows)
    is_grouped = not is_const(filters.groups, 1)
    is_depthwise = is_grouped and is_const(filters.inputs_per_group, 1)
    sizes = {letter: window.size for letter, window in windows.items()}
    if not is_depthwise:
        sizes["C"] = filters.inputs_per_group
    loops = {letter: reduce_axis((0, sizes[letter]), f"r{letter.lower()}") for letter in data.layout if letter in sizes}

    def element(index: ByAxis) -> PrimExpr:
        inner = loops.get("C", 0)
        group = index["C"] // filters.outputs_per_group if is_grouped else 0
        taps = {letter: window.tap(index[letter], loops[letter]) for letter, window in windows.items()}
        x = padded.at(taps | {"N": index["N"], "C": group * filters.inputs_per_group + inner})
        w = filters.at({**loops, "O": index["C"], "I": inner})
        wide = accumulator_dtype(dtype)
        return reducers.sum(cast(x, wide) * cast(w, wide), axis=list(loops.values()))

    name = f"conv{len(windows)}d_{data.layout.lower()}"
    if is_grouped:
        name = f"depthwise_{name}" if is_depthwise else f"group_{name}"
    return named_stage(layout, extents, element, name, name)


def windows_of(weight: NamedTensor, strides: PerAxis, dilation: PerAxis, padding: Padding) -> dict[str, Window]:
    letters = spatial_letters(len(weight.layout) - 2)
    return dict(zip(letters, make_windows(list(map(weight.extent, letters)), strides, dilation, padding)))


def in_layouts(data: Tensor, weight: Tensor, rank: int, *layouts: str) -> tuple[NamedTensor, NamedTensor, str]:
    """Return the operands under the layouts of the data and the kernel, and that of the result, all without blocks."""
    letters, (data_layout, kernel_layout, out_layout) = spatial_letters(rank), layouts
    named_data = NamedTensor.joined(data, data_layout, "NC" + letters, "data")
    layout = without_blocks(out_layout or data_layout)
    if sorted(layout) != sorted(named_data.layout):
        raise refuse("out_layout must have the axes of {0}, got {1}", data_layout, repr(out_layout))
    return named_data, NamedTensor.joined(weight, kernel_layout, "OI" + letters, "weight"), layout


def group_count(groups: int) -> int:
    count = as_int(groups, "groups")
    require(count > 0, "groups must be positive, got {0}", count)
    return count


def as_declared(
    result: NamedTensor,
    windows: dict[str, Window],
    channels: Size | None,
    kernel_size: PerAxis | None,
    layout: str,
    dtype: str,
) -> Tensor:
    """Return the result in `layout` and `dtype`, and require that the attributes which describe the weight are true."""
    if channels is not None:
        agree(result.extent("C"), channels, "the number of filters and channels")
    if kernel_size is not None and as_list(kernel_size):
        for window, size in zip(windows.values(), per_axis(kernel_size, len(windows), "kernel_size")):
            agree(window.size, size, "the weight's window and kernel_size")
    return converted(result.laid_out(layout), dtype)


def filters_shape(attributes: Arguments, shape: Sequence[Size], is_transposed: bool = False) -> list[Size] | None:
    """The `weight_shape` of a convolution."""
    outputs, window, groups = attributes.get("channels"), attributes.get("kernel_size"), attributes.get("groups", 1)
    if outputs is None or window is None:
        return None
    data_layout, layout = attributes["data_layout"], attributes["kernel_layout"]
    letters = spatial_letters(len(without_blocks(data_layout)) - 2)
    inputs = math.prod(size for axis, size in zip(parse_layout(data_layout), shape) if axis.letter == "C")
    sizes = dict(zip(letters, window if isinstance(window, tuple) else (window,) * len(letters)))
    sizes |= {"I": inputs, "O": outputs // groups} if is_transposed else {"I": inputs // groups, "O": outputs}
    return [factor or sizes[letter] // block_length(layout, letter) for letter, factor in parse_layout(layout)]


def _convolution(rank: int) -> Callable[..., Tensor]:
    letters = spatial_letters(rank)

    @operator(f"nn.conv{rank}d", weight_shape=filters_shape, spell_out=partial(spell_out_windows, rank))
    def convolution(
        data: Tensor,
        weight: Tensor,
        strides: PerAxis = (1,) * rank,
        padding: Padding = (0,) * rank,
        dilation: PerAxis = (1,) * rank,
        groups: int = 1,
        channels: Size | None = None,
        kernel_size: PerAxis | None = None,
        data_layout: str = "NC" + letters,
        kernel_layout: str = "OI" + letters,
        out_layout: str = "",
        out_dtype: str | None = "",
    ) -> Tensor:
        """Return the cross-correlation of `data` with the filters `weight`, in `groups` separate groups of channels."""
        source, kernel, layout = in_layouts(data, weight, rank, data_layout, kernel_layout, out_layout)
        count, dtype = group_count(groups), out_dtype or data.dtype
        # Relay also takes depthwise filters as (channels, multiplier).
        is_depthwise = count > 1 and same_size(source.extent("C"), count) and same_size(kernel.extent("O"), count)
        filters = depthwise_filters(source, kernel) if is_depthwise else grouped_filters(source, kernel, count)
        windows = windows_of(kernel, strides, dilation, padding)
        result = convolve(source, filters, windows, layout, dtype)
        return as_declared(result, windows, channels, kernel_size, out_layout or data_layout, dtype)

    return convolution


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))


@operator("windows.skip_gaps", updates="sums")
def skip_gaps(
    sums: Tensor,
    data: Tensor,
    weight: Tensor,
    layouts: Sequence[str],
    windows: Sequence[Sequence[Size]],
    groups: int,
) -> Tensor:
    """Return `sums` with each NaN added up again over the elements of `data` alone: it may be infinity times a gap.

    `layouts` are those of the three tensors. For each spatial axis, `windows` holds the stride, the distance between
    taps, the padding in front, and the distance between elements of `data`.
    """
    of_sums, of_data, of_weight = layouts
    extents, filters = dict(zip(of_data, data.shape)), dict(zip(of_weight, weight.shape))
    letters, wide = spatial_letters(len(windows)), accumulator_dtype(sums.dtype)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (values, weights), (result,) = inputs, outputs
        with loop_nest(ib, sums.shape) as index, ib.if_scope(isnan(result[at(index, sums)])):
            place, total = dict(zip(of_sums, index)), Cell(ib, "total", 0, wide)
            with loop_nest(ib, [filters[letter] for letter in ("I", *letters)]) as offsets:
                tap = dict(zip(("I", *letters), offsets), O=place["C"])
                group = place["C"] // (filters["O"] // groups)
                source, is_element = {"N": place["N"], "C": group * filters["I"] + tap["I"]}, []
                for letter, (stride, dilation, before, spacing) in zip(letters, windows):
                    spread = Window(filters[letter], stride, dilation, before).position(place[letter], tap[letter])
                    source[letter] = spread // spacing
                    is_element += [spread >= 0, spread % spacing == 0, source[letter] < extents[letter]]
                with ib.if_scope(all_of(*is_element)):
                    value = values[at([source[letter] for letter in of_data], data)]
                    factor = weights[at([tap[letter] for letter in of_weight], weight)]
                    total.add(cast(value, wide) * cast(factor, wide))
            result[at(index, sums)] = cast(total.value, sums.dtype)

    return update_stage([sums], [data, weight], write, "T_skip_gaps")[0]
