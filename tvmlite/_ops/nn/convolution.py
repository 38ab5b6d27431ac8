"""Convolutions of one to three dimensions, in any layout: plain, grouped, depthwise and transposed."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, ceildiv, if_then_else, isnan, select
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, cast, const, is_const
from tvmlite._ops.base.registry import Size, operator, refuse, require
from tvmlite._ops.base.shapes import (
    Index,
    accumulator_dtype,
    agree,
    as_int,
    as_list,
    flatten_index,
    proves,
    read,
    replaced,
    same_size,
    simplify,
    stage,
    unflatten_index,
)
from tvmlite._ops.base.tags import INJECTIVE
from tvmlite._ops.nn.windows import Window, axes_of, make_windows, pad_for, per_axis, spatial_letters
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._ops.tensor.padding import pad_to
from tvmlite._ops.tensor.reduce import reduce_with
from tvmlite._te import reducers
from tvmlite._te.declare import reduce_axis
from tvmlite._te.tensor import Tensor

# A value for each axis, by the letter that layouts give it.
Named = dict[str, Any]


class Laid(NamedTuple):
    """A tensor with its layout, so that it is read by the names of its axes."""

    tensor: Tensor
    layout: str

    @classmethod
    def checked(cls, tensor: Tensor, layout: str, letters: str, what: str) -> "Laid":
        axes_of(letters, layout, tensor, what)
        require(len(layout) == len(letters), "the layout {0} has other axes than {1}", layout, letters)
        return cls(tensor, layout)

    def extent(self, letter: str) -> PrimExpr:
        return self.tensor.shape[self.layout.index(letter)]

    def at(self, index: Named) -> PrimExpr:
        return read(self.tensor, [index[letter] for letter in self.layout])


def _named_stage(layout: str, extents: Named, element: Callable[[Named], Any], name: str, tag: str) -> Laid:
    shape = [extents[letter] for letter in layout]
    return Laid(stage(shape, lambda index: element(dict(zip(layout, index))), name, tag), layout)


class Filters(NamedTuple):
    """The weights of a convolution. `at` takes the output channel "O", the channel in the group "I", and the taps."""

    groups: PrimExpr
    inputs_per_group: PrimExpr
    outputs_per_group: PrimExpr
    at: Callable[[Named], PrimExpr]


def grouped_filters(data: Laid, weight: Laid, groups: int) -> Filters:
    count, inputs = weight.extent("O"), weight.extent("I")
    agree(data.extent("C"), inputs * groups, "the input's channels and those that the filters read")
    require(count % groups == 0, "{0} filters do not divide into {1} groups", count, groups)
    return Filters(as_index(groups), inputs, simplify(count // groups), weight.at)


def depthwise_filters(data: Laid, weight: Laid) -> Filters:
    """Return the filters of a weight whose axis "O" is the input channel, and whose axis "I" is the multiplier."""
    channels = agree(data.extent("C"), weight.extent("O"), "the channels of the input and of the filters")
    multiplier = weight.extent("I")

    def at(index: Named) -> PrimExpr:
        return weight.at(index | {"O": index["O"] // multiplier, "I": index["O"] % multiplier})

    return Filters(channels, as_index(1), multiplier, at)


def convolve(data: Laid, filters: Filters, windows: dict[str, Window], layout: str, dtype: str) -> Laid:
    """Return the sum over the channels of a group and the taps of `windows`, in an accumulator's dtype."""
    extents = {"N": data.extent("N"), "C": simplify(filters.groups * filters.outputs_per_group)}
    extents |= {letter: window.count(data.extent(letter)) for letter, window in windows.items()}
    by_axis = {data.layout.index(letter): window for letter, window in windows.items()}
    padded = Laid(pad_for(data.tensor, by_axis, 0), data.layout)
    is_grouped = not is_const(filters.groups, 1)
    is_depthwise = is_grouped and is_const(filters.inputs_per_group, 1)
    sizes = {letter: window.size for letter, window in windows.items()}
    sizes |= {} if is_depthwise else {"C": filters.inputs_per_group}
    loops = {letter: reduce_axis((0, sizes[letter]), f"r{letter.lower()}") for letter in data.layout if letter in sizes}

    def element(index: Named) -> PrimExpr:
        inner, group = loops.get("C", 0), index["C"] // filters.outputs_per_group if is_grouped else 0
        taps = {letter: window.tap(index[letter], loops[letter]) for letter, window in windows.items()}
        x = padded.at(taps | {"N": index["N"], "C": group * filters.inputs_per_group + inner})
        w = filters.at({**loops, "O": index["C"], "I": inner})
        wide = accumulator_dtype(dtype)
        return reducers.sum(cast(x, wide) * cast(w, wide), axis=list(loops.values()))

    kind = "depthwise_" if is_depthwise else "group_" if is_grouped else ""
    name = f"{kind}conv{len(windows)}d_{data.layout.lower()}"
    return _named_stage(layout, extents, element, name, name)


def windows_of(weight: Laid, strides: Any, dilation: Any, padding: Any) -> dict[str, Window]:
    letters = spatial_letters(len(weight.layout) - 2)
    return dict(zip(letters, make_windows(list(map(weight.extent, letters)), strides, dilation, padding)))


def _transposed_filters(weight: Laid, groups: int, inputs_per_group: PrimExpr, phases: dict[str, int]) -> Filters:
    """Return the mirrored filters of a transposed convolution, with one output channel for each phase of each."""
    taps = {letter: simplify(ceildiv(weight.extent(letter), count)) for letter, count in phases.items()}
    outputs_per_group = simplify(weight.extent("O") * math.prod(phases.values()))

    def element(index: Named) -> PrimExpr:
        group, channel, *phase = unflatten_index(index["O"], [groups, weight.extent("O"), *phases.values()])
        source = {letter: (taps[letter] - 1 - index[letter]) * phases[letter] + p for letter, p in zip(phases, phase)}
        tap = weight.at(source | {"I": group * inputs_per_group + index["I"], "O": channel})
        ragged = [letter for letter, count in phases.items() if not proves(weight.extent(letter) % count == 0)]
        exists = all_of(True, *(source[letter] < weight.extent(letter) for letter in ragged))
        return if_then_else(exists, tap, const(0, tap.dtype))

    extents = taps | {"O": simplify(outputs_per_group * groups), "I": inputs_per_group}
    mirrored = _named_stage("OI" + "".join(phases), extents, element, "kernel_transform", INJECTIVE)
    return Filters(as_index(groups), inputs_per_group, outputs_per_group, mirrored.at)


class _Transposed:
    """A transposed convolution: input i and tap j add to the output i * stride + j * dilation - before."""

    def __init__(self, data: Laid, weight: Laid, groups: int, windows: dict[str, Window], extra: Sequence[int]) -> None:
        self.data, self.weight, self.groups, self.windows = data, weight, groups, windows
        inputs = agree(data.extent("C"), weight.extent("I"), "the channels of the input and of the filters")
        require(inputs % groups == 0, "{0} channels do not divide into {1} groups", inputs, groups)
        self.inputs_per_group = simplify(inputs // groups)
        self.extents = {"N": data.extent("N"), "C": simplify(weight.extent("O") * groups)}
        for (letter, window), more in zip(windows.items(), extra):
            length = (data.extent(letter) - 1) * window.stride + window.span - window.before - window.after + more
            require(length > 0, "the padding leaves an output size of {0}", length)
            self.extents[letter] = simplify(length)

    def result(self, layout: str, dtype: str) -> Laid:
        """Return the result in an accumulator's dtype."""
        by_phase, locate = self._as_plain_convolution(layout, dtype)
        if not get_dtype(dtype).is_float:
            return _named_stage(layout, self.extents, lambda i: by_phase.at(locate(i)), "T_interleave", INJECTIVE)
        # An infinity times one of the zeros that the fast form adds is NaN. Only then does the sum below have terms.
        # That is decided for whole rows, so that their elements still run as vectors.
        rows = [letter for letter in layout[:-1] if letter != "C"]
        peaks = reduce_with(reducers.max, by_phase.tensor, [n for n, letter in enumerate(layout) if letter not in rows])
        taps = {letter: reduce_axis((0, window.size), f"r{letter.lower()}") for letter, window in self.windows.items()}

        def repaired(index: Named) -> PrimExpr:
            source = locate(index)
            is_spoilt = isnan(read(peaks, [source[letter] for letter in rows]))
            channel = reduce_axis((0, select(is_spoilt, self.inputs_per_group, 0)), "rc")
            term, exists = self._term(index, channel, taps, peaks.dtype)
            start = select(is_spoilt, const(0, peaks.dtype), by_phase.at(source))
            return reducers.sum(term, axis=[channel, *taps.values()], where=exists, init=start)

        return _named_stage(layout, self.extents, repaired, "T_interleave", INJECTIVE)

    def _term(self, index: Named, channel: IterVar, taps: Named, dtype: str) -> tuple[PrimExpr, PrimExpr]:
        """Return what one tap adds to an output, and whether some input lies under it."""
        group, own = unflatten_index(index["C"], [self.groups, self.weight.extent("O")])
        source, exists = {"N": index["N"], "C": group * self.inputs_per_group + channel}, []
        for letter, window in self.windows.items():
            position = index[letter] + window.before - taps[letter] * window.dilation
            source[letter] = position // window.stride
            exists += [position >= 0, position % window.stride == 0, source[letter] < self.data.extent(letter)]
        tap = self.weight.at(taps | {"I": source["C"], "O": own})
        return cast(self.data.at(source), dtype) * cast(tap, dtype), all_of(*exists)

    def _as_plain_convolution(self, layout: str, dtype: str) -> tuple[Laid, Callable[[Named], Named]]:
        """Convolve the padded input with mirrored filters. Return that, and the function that finds an output in it.

        The outputs within one stride read the same inputs through different taps, so they become channels, or phases.
        A dilated axis has one phase, and its inputs are set apart by zeros.
        """
        data, windows = self.data, self.windows
        phases = {letter: window.stride if window.dilation == 1 else 1 for letter, window in windows.items()}
        plain, before, shape, spacing = {}, {}, {}, {}
        for letter, window in windows.items():
            axis, count = data.layout.index(letter), phases[letter]
            plain[letter] = Window(simplify(ceildiv(window.size, count)), 1, window.dilation, as_index(0), as_index(0))
            first, last = window.before // count, (window.before + self.extents[letter] - 1) // count
            before[axis], shape[axis] = plain[letter].span - 1 - first, simplify(last - first + plain[letter].span)
            spacing[axis] = window.stride // count
        rank = data.tensor.ndim
        spread = pad_to(
            data.tensor,
            replaced([0] * rank, before),
            replaced(data.tensor.shape, shape),
            0,
            name="data_pad",
            spacing=replaced([1] * rank, spacing),
        )
        filters = _transposed_filters(self.weight, self.groups, self.inputs_per_group, phases)
        by_phase = convolve(Laid(spread, data.layout), filters, plain, layout, dtype)

        def locate(index: Named) -> Named:
            places = {letter: index[letter] + windows[letter].before % count for letter, count in phases.items()}
            phase: Index = [places[letter] % count for letter, count in phases.items()]
            channel = flatten_index([index["C"], *phase], [self.extents["C"], *phases.values()])
            return {c: places[c] // count for c, count in phases.items()} | {"N": index["N"], "C": channel}

        return by_phase, locate


def _operands(data: Tensor, weight: Tensor, rank: int, *layouts: str) -> tuple[Laid, Laid, str]:
    """Return the operands under the layouts of the data and the kernel, and the layout of the result."""
    letters, (data_layout, kernel_layout, out_layout) = spatial_letters(rank), layouts
    laid = Laid.checked(data, data_layout, "NC" + letters, "data")
    if out_layout and sorted(out_layout) != sorted(data_layout):
        raise refuse("out_layout must have the axes of {0}, got {1}", data_layout, repr(out_layout))
    return laid, Laid.checked(weight, kernel_layout, "OI" + letters, "weight"), out_layout or data_layout


def _group_count(groups: Any) -> int:
    count = as_int(groups, "groups")
    require(count > 0, "groups must be positive, got {0}", count)
    return count


def _as_declared(
    result: Laid, windows: dict[str, Window], channels: Size | None, kernel_size: Any, dtype: str
) -> Tensor:
    """Return the result in `dtype`, and require that the attributes which describe the weight are true."""
    if channels is not None:
        agree(result.extent("C"), channels, "the number of filters and channels")
    if kernel_size is not None and as_list(kernel_size):
        for window, size in zip(windows.values(), per_axis(kernel_size, len(windows), "kernel_size")):
            agree(window.size, size, "the weight's window and kernel_size")
    return converted(result.tensor, dtype)


def _convolution(rank: int) -> Callable[..., Tensor]:
    letters = spatial_letters(rank)

    @operator(f"nn.conv{rank}d")
    def convolution(
        data: Tensor,
        weight: Tensor,
        strides: Any = (1,) * rank,
        padding: Any = (0,) * rank,
        dilation: Any = (1,) * rank,
        groups: int = 1,
        channels: Size | None = None,
        kernel_size: Any = None,
        data_layout: str = "NC" + letters,
        kernel_layout: str = "OI" + letters,
        out_layout: str = "",
        out_dtype: str | None = "",
    ) -> Tensor:
        """Return the cross-correlation of `data` with the filters `weight`, in `groups` separate groups of channels."""
        source, kernel, layout = _operands(data, weight, rank, data_layout, kernel_layout, out_layout)
        count, dtype = _group_count(groups), out_dtype or data.dtype
        # Relay also takes depthwise filters as (channels, multiplier).
        is_depthwise = count > 1 and same_size(source.extent("C"), count) and same_size(kernel.extent("O"), count)
        filters = depthwise_filters(source, kernel) if is_depthwise else grouped_filters(source, kernel, count)
        windows = windows_of(kernel, strides, dilation, padding)
        return _as_declared(convolve(source, filters, windows, layout, dtype), windows, channels, kernel_size, dtype)

    return convolution


def _transposed_convolution(rank: int) -> Callable[..., Tensor]:
    letters = spatial_letters(rank)

    @operator(f"nn.conv{rank}d_transpose")
    def transposed_convolution(
        data: Tensor,
        weight: Tensor,
        strides: Any = (1,) * rank,
        padding: Any = (0,) * rank,
        dilation: Any = (1,) * rank,
        groups: int = 1,
        channels: Size | None = None,
        kernel_size: Any = None,
        data_layout: str = "NC" + letters,
        kernel_layout: str = "IO" + letters,
        out_layout: str = "",
        output_padding: Any = (0,) * rank,
        out_dtype: str | None = "",
    ) -> Tensor:
        """Return the transpose of a convolution. `padding` cuts the result, and `output_padding` lengthens its end."""
        source, kernel, layout = _operands(data, weight, rank, data_layout, kernel_layout, out_layout)
        windows, dtype = windows_of(kernel, strides, dilation, padding), out_dtype or data.dtype
        extra = per_axis(output_padding, rank, "output_padding", least=0)
        result = _Transposed(source, kernel, _group_count(groups), windows, extra).result(layout, dtype)
        return _as_declared(result, windows, channels, kernel_size, dtype)

    return transposed_convolution


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv1d_transpose, conv2d_transpose, conv3d_transpose = map(_transposed_convolution, (1, 2, 3))
