"""The way back from sliding windows to the image that they cover."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, ceildiv, if_then_else, isnan, select
from tvmlite._core.ir.iteration import IterVar
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._ops.base import shapes
from tvmlite._ops.base.arguments import agree, as_sizes, require_rank
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import Index, proves, reduce_axes, replaced, simplify, stage
from tvmlite._ops.base.tags import INJECTIVE
from tvmlite._ops.nn import convolution
from tvmlite._ops.nn.convolution import Filters
from tvmlite._ops.nn.layouts import ByAxis, NamedTensor, named_stage, permute_layout, spatial_letters
from tvmlite._ops.nn.windows import Padding, PerAxis, Window, per_axis, spell_out_windows
from tvmlite._ops.tensor.padding import pad_to
from tvmlite._ops.tensor.reduce import reduce_with
from tvmlite._te import reducers
from tvmlite._te.declare import reduce_axis
from tvmlite._te.tensor import Tensor


def _transposed_filters(
    weight: NamedTensor, groups: int, inputs_per_group: PrimExpr, phases: dict[str, Size]
) -> Filters:
    """Return the mirrored filters of a transposed convolution, with one output channel for each phase of each."""
    taps = {letter: simplify(ceildiv(weight.extent(letter), count)) for letter, count in phases.items()}
    outputs_per_group = simplify(weight.extent("O") * product(phases.values()))

    def element(index: ByAxis) -> PrimExpr:
        group, channel, *phase = shapes.unflatten_index(index["O"], [groups, weight.extent("O"), *phases.values()])
        source = {letter: (taps[letter] - 1 - index[letter]) * phases[letter] + p for letter, p in zip(phases, phase)}
        tap = weight.at(source | {"I": group * inputs_per_group + index["I"], "O": channel})
        ragged = [letter for letter, count in phases.items() if not proves(weight.extent(letter) % count == 0)]
        exists = all_of(True, *(source[letter] < weight.extent(letter) for letter in ragged))
        return if_then_else(exists, tap, const(0, tap.dtype))

    extents = taps | {"O": simplify(outputs_per_group * groups), "I": inputs_per_group}
    mirrored = named_stage("OI" + "".join(phases), extents, element, "kernel_transform", INJECTIVE)
    return Filters(as_index(groups), inputs_per_group, outputs_per_group, mirrored.at)


class _Transposed:
    """A transposed convolution: input i and tap j add to the output i * stride + j * dilation - before."""

    def __init__(
        self, data: NamedTensor, weight: NamedTensor, groups: int, windows: dict[str, Window], extra: Sequence[int]
    ) -> None:
        self.data, self.weight, self.groups, self.windows = data, weight, groups, windows
        inputs = agree(data.extent("C"), weight.extent("I"), "the channels of the input and of the filters")
        require(inputs % groups == 0, "{0} channels do not divide into {1} groups", inputs, groups)
        self.inputs_per_group = simplify(inputs // groups)
        self.extents = {"N": data.extent("N"), "C": simplify(weight.extent("O") * groups)}
        for (letter, window), more in zip(windows.items(), extra):
            length = window.reach(data.extent(letter)) - window.before - window.after + more
            require(length > 0, "the padding leaves an output size of {0}", length)
            self.extents[letter] = simplify(length)

    def result(self, layout: str, dtype: str) -> NamedTensor:
        """Return the result in an accumulator's dtype."""
        by_phase, locate = self._as_plain_convolution(layout, dtype)
        if not get_dtype(dtype).is_float:
            return named_stage(layout, self.extents, lambda i: by_phase.at(locate(i)), "T_interleave", INJECTIVE)
        # An infinity times one of the zeros that the fast form adds is NaN. Only then does the sum below have terms.
        # That is decided for whole rows, so that their elements still run as vectors.
        rows = [letter for letter in layout[:-1] if letter != "C"]
        peaks = reduce_with(reducers.max, by_phase.tensor, [n for n, letter in enumerate(layout) if letter not in rows])
        taps = {letter: reduce_axis((0, window.size), f"r{letter.lower()}") for letter, window in self.windows.items()}

        def repaired(index: ByAxis) -> PrimExpr:
            source = locate(index)
            is_spoilt = isnan(peaks(*[source[letter] for letter in rows]))
            channel = reduce_axis((0, select(is_spoilt, self.inputs_per_group, 0)), "rc")
            term, exists = self._term(index, channel, taps, peaks.dtype)
            start = select(is_spoilt, const(0, peaks.dtype), by_phase.at(source))
            return reducers.sum(term, axis=[channel, *taps.values()], where=exists, init=start)

        return named_stage(layout, self.extents, repaired, "T_interleave", INJECTIVE)

    def _term(self, index: ByAxis, channel: IterVar, taps: ByAxis, dtype: str) -> tuple[PrimExpr, PrimExpr]:
        """Return what one tap adds to an output, and whether some input lies under it."""
        group, own = shapes.unflatten_index(index["C"], [self.groups, self.weight.extent("O")])
        source, exists = {"N": index["N"], "C": group * self.inputs_per_group + channel}, []
        for letter, window in self.windows.items():
            source[letter], is_inside = window.place_reading(index[letter], taps[letter], self.data.extent(letter))
            exists += is_inside
        tap = self.weight.at(taps | {"I": source["C"], "O": own})
        return cast(self.data.at(source), dtype) * cast(tap, dtype), all_of(*exists)

    def _as_plain_convolution(self, layout: str, dtype: str) -> tuple[NamedTensor, Callable[[ByAxis], ByAxis]]:
        """Convolve the padded input with mirrored filters. Return that, and the function that finds an output in it.

        The outputs within one stride read the same inputs through different taps, so they become channels, or phases.
        A dilated axis has one phase, and its inputs are set apart by zeros.
        """
        data, windows = self.data, self.windows
        phases = {letter: window.stride if window.dilation == 1 else 1 for letter, window in windows.items()}
        plain, before, shape, spacing = {}, {}, {}, {}
        for letter, window in windows.items():
            axis, count = data.layout.index(letter), phases[letter]
            plain[letter] = Window(simplify(ceildiv(window.size, count)), dilation=window.dilation)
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
        by_phase = convolution.convolve(NamedTensor(spread, data.layout), filters, plain, layout, dtype)

        def locate(index: ByAxis) -> ByAxis:
            places = {letter: index[letter] + windows[letter].before % count for letter, count in phases.items()}
            phase: Index = [places[letter] % count for letter, count in phases.items()]
            channel = shapes.flatten_index([index["C"], *phase], [self.extents["C"], *phases.values()])
            return {c: places[c] // count for c, count in phases.items()} | {"N": index["N"], "C": channel}

        return by_phase, locate


def _transposed_convolution(rank: int) -> Callable[..., Tensor]:
    letters = spatial_letters(rank)

    @operator(
        f"nn.conv{rank}d_transpose",
        weight_shape=partial(convolution.filters_shape, is_transposed=True),
        spell_out=partial(spell_out_windows, rank),
    )
    def transposed_convolution(
        data: Tensor,
        weight: Tensor,
        strides: PerAxis = (1,) * rank,
        padding: Padding = (0,) * rank,
        dilation: PerAxis = (1,) * rank,
        groups: int = 1,
        channels: Size | None = None,
        kernel_size: PerAxis | None = None,
        data_layout: str = "NC" + letters,
        kernel_layout: str = "IO" + letters,
        out_layout: str = "",
        output_padding: PerAxis = (0,) * rank,
        out_dtype: str | None = "",
    ) -> Tensor:
        """Return the transpose of a convolution. `padding` cuts the result, and `output_padding` lengthens its end."""
        source, kernel, layout = convolution.in_layouts(data, weight, rank, data_layout, kernel_layout, out_layout)
        windows, dtype = convolution.windows_of(kernel, strides, dilation, padding), out_dtype or data.dtype
        extra = per_axis(output_padding, rank, "output_padding", least=0)
        result = _Transposed(source, kernel, convolution.group_count(groups), windows, extra).result(layout, dtype)
        return convolution.as_declared(result, windows, channels, kernel_size, out_layout or data_layout, dtype)

    return transposed_convolution


conv1d_transpose, conv2d_transpose, conv3d_transpose = map(_transposed_convolution, (1, 2, 3))


@operator("nn.interleave", permute=permute_layout)
def interleave(data: Tensor, strides: Sequence[int], cuts: Sequence[int], layout: str) -> Tensor:
    """Spread channels, which count (*phases, channel), over each stride. `cuts` go off the starts and then the ends."""
    letters = spatial_letters(len(strides))
    source, area = NamedTensor.checked(data, layout, "NC" + letters, "data"), math.prod(strides)
    require(source.extent("C") % area == 0, "{0} channels do not divide into {1} phases", source.extent("C"), area)
    extents = {"N": source.extent("N"), "C": simplify(source.extent("C") // area)}
    for letter, stride, before, after in zip(letters, strides, cuts, cuts[len(letters) :]):
        extents[letter] = simplify(source.extent(letter) * stride - before - after)
        require(extents[letter] > 0, "the padding leaves an output size of {0}", extents[letter])

    def element(index: ByAxis) -> PrimExpr:
        places = [index[letter] + before for letter, before in zip(letters, cuts)]
        phase = [place % stride for place, stride in zip(places, strides)]
        channel = shapes.flatten_index([*phase, index["C"]], [*strides, extents["C"]])
        coarse = {letter: place // stride for letter, place, stride in zip(letters, places, strides)}
        return source.at(coarse | {"N": index["N"], "C": channel})

    return named_stage(layout, extents, element, "T_interleave", INJECTIVE).tensor


@operator("windows.col2im")
def col2im(
    columns: Tensor,
    image: Sequence[Size],
    kernel: Sequence[Size],
    strides: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[Size],
) -> Tensor:
    """Return the image in which each element is the sum of the entries of `columns` that were cut from it."""
    require_rank(columns, 3, "the input")
    image, kernel = as_sizes(image), as_sizes(kernel)
    require(len(image) == len(kernel), "the image {0} and the block {1} must have one rank", image, kernel)
    windows = list(map(Window, kernel, strides, dilation, padding, padding[len(image) :]))
    blocks = list(map(Window.places, windows, image))
    (batch, rows, count), area = columns.shape, product(kernel)
    agree(count, product(blocks), "the numbers of columns and of blocks")
    require((area > 0) & (rows % area == 0), "{0} rows do not divide into blocks of {1}", rows, kernel)

    def element(index: Index) -> PrimExpr:
        taps = reduce_axes(kernel)
        block, conditions = zip(*map(Window.place_reading, windows, index[2:], taps, blocks))
        exists = all_of(*(all_of(*of_axis) for of_axis in conditions))
        entry = columns(
            index[0], index[1] * area + shapes.flatten_index(taps, kernel), shapes.flatten_index(block, blocks)
        )
        return reducers.sum(if_then_else(exists, entry, const(0, columns.dtype)), taps)

    return stage([batch, simplify(rows // area), *image], element, "T_col2im")
