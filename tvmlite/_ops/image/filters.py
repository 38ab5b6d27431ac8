"""Windows on images that are no plain convolution: deformed ones, morphological dilation, and correlation."""

from collections.abc import Sequence
from functools import partial

from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import any_of, select
from tvmlite._core.ir.operators import cast, const
from tvmlite._ops.base.arguments import agree, as_int, as_list, require_shape
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats
from tvmlite._ops.base.registry import Arguments, Size, operator
from tvmlite._ops.base.requirements import require
from tvmlite._ops.base.shapes import flatten_index, reduce_axes, simplify
from tvmlite._ops.base.tags import INJECTIVE
from tvmlite._ops.image.sampling import interpolate
from tvmlite._ops.nn import convolution
from tvmlite._ops.nn.layouts import ByAxis, NamedTensor, named_stage
from tvmlite._ops.nn.windows import Padding, PerAxis, Window, make_windows, spell_out_windows
from tvmlite._ops.tensor.elementwise import converted
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor


def _deformed_patches(
    data: NamedTensor, offset: Tensor, mask: Tensor | None, windows: dict[str, Window], groups: int, fades_in: bool
) -> NamedTensor:
    """Return an image in which the windows lie side by side, with each tap read where its offset has moved it."""
    sizes, space = [window.size for window in windows.values()], list(map(data.extent, windows))
    places = {letter: window.count(data.extent(letter)) for letter, window in windows.items()}
    channels, real = data.extent("C"), accumulator_dtype(data.tensor.dtype)
    require(channels % groups == 0, "{0} channels do not divide into {1} deformable groups", channels, groups)

    def per_tap(tensor: Tensor, count: int, what: str) -> NamedTensor:
        extents = places | {"N": data.extent("N"), "C": count * groups * sizes[0] * sizes[1]}
        require_floats(tensor)
        require_shape(tensor, [extents[letter] for letter in data.layout], what)
        return NamedTensor(tensor, data.layout)

    shifts, gains = per_tap(offset, 2, "offset"), None if mask is None else per_tap(mask, 1, "mask")

    def element(index: ByAxis) -> PrimExpr:
        place = index | {letter: index[letter] // window.size for letter, window in windows.items()}
        taps = {letter: index[letter] % window.size for letter, window in windows.items()}
        tap = flatten_index([index["C"] // (channels // groups), *taps.values()], [groups, *sizes])
        point = [
            cast(window.position(place[letter], taps[letter]), real) + cast(shifts.at(place | {"C": 2 * tap + n}), real)
            for n, (letter, window) in enumerate(windows.items())
        ]
        value = interpolate(lambda y, x: cast(data.at(index | {"H": y, "W": x}), real), space, point, "linear", "zeros")
        if not fades_in:
            value = select(any_of(*(x < 0 for x in point)), const(0, real), value)
        return value if gains is None else value * cast(gains.at(place | {"C": tap}), real)

    extents = {letter: simplify(places[letter] * window.size) for letter, window in windows.items()}
    return named_stage(data.layout, extents | {"N": data.extent("N"), "C": channels}, element, "T_deformed", INJECTIVE)


def _operand_shapes(attributes: Arguments, shape: Sequence[Size]) -> dict[str, list[Size]] | None:
    """The `weight_shape` of a deformable convolution, whose offsets have another shape than its weight."""
    weight, layout = convolution.filters_shape(attributes, shape), attributes["data_layout"]
    if weight is None:
        return None
    (height, width), extents = attributes["kernel_size"], dict(zip(layout, shape))
    windows = make_windows([height, width], attributes["strides"], attributes["dilation"], attributes["padding"])
    extents |= {letter: window.places(extents[letter]) for letter, window in zip("HW", windows)}
    extents["C"] = 2 * attributes["deformable_groups"] * height * width
    return {"offset": [extents[letter] for letter in layout], "weight": weight}


@operator("nn.deformable_conv2d", weight_shape=_operand_shapes, spell_out=partial(spell_out_windows, 2))
def deformable_conv2d(
    data: Tensor,
    offset: Tensor,
    weight: Tensor,
    strides: PerAxis = (1, 1),
    padding: Padding = (0, 0),
    dilation: PerAxis = (1, 1),
    deformable_groups: int = 1,
    groups: int = 1,
    channels: Size | None = None,
    kernel_size: PerAxis | None = None,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    out_layout: str = "",
    out_dtype: str | None = "",
    mask: Tensor | None = None,
    fades_in: bool = False,
) -> Tensor:
    """Return `conv2d` with each tap moved by (y, x) from the channels of `offset`, and read between the pixels.

    As in MXNet, a tap above or left of the first pixel is 0. With `fades_in` it blends, as in PyTorch and ONNX, which
    also have a `mask` with a factor for each tap.
    """
    require_floats(data)
    source = NamedTensor.checked(data, data_layout, "NCHW", "data")
    kernel = NamedTensor.checked(weight, kernel_layout, "OIHW", "weight")
    windows, dtype = convolution.windows_of(kernel, strides, dilation, padding), out_dtype or data.dtype
    patches = _deformed_patches(source, offset, mask, windows, convolution.group_count(deformable_groups), fades_in)
    filters = convolution.grouped_filters(source, kernel, convolution.group_count(groups))
    tiles = {letter: Window(window.size, stride=window.size) for letter, window in windows.items()}
    result = convolution.convolve(patches, filters, tiles, data_layout, dtype)
    return convolution.as_declared(result, windows, channels, kernel_size, out_layout or data_layout, dtype)


def _shorten_steps(arguments: Arguments) -> Arguments:
    """TVM's own scripts give a step for each of the four axes, which is clear enough if all are equal."""
    steps = {key: as_list(arguments[key]) for key in ("strides", "dilations")}
    return {key: value[:1] * 2 for key, value in steps.items() if value == value[:1] * len(value)}


@operator("image.dilation2d", spell_out=_shorten_steps)
def dilation2d(
    data: Tensor,
    weight: Tensor,
    strides: PerAxis = (1, 1),
    padding: Padding = (0, 0),
    dilations: PerAxis = (1, 1),
    data_layout: str = "NCHW",
    kernel_layout: str = "IHW",
    out_dtype: str | None = "",
) -> Tensor:
    """Return the greatest sum of a pixel and its weight in each window of each channel. Padding holds zeros."""
    source = NamedTensor.checked(data, data_layout, "NCHW", "data")
    kernel = NamedTensor.checked(weight, kernel_layout, "IHW", "weight")
    windows = dict(zip("HW", make_windows(list(map(kernel.extent, "HW")), strides, dilations, padding)))
    extents = {letter: window.count(source.extent(letter)) for letter, window in windows.items()}
    extents |= {"N": source.extent("N"), "C": agree(source.extent("C"), kernel.extent("I"), "the numbers of channels")}
    padded, dtype = convolution.zero_padded(source, windows), out_dtype or data.dtype
    loops = dict(zip("HW", reduce_axes(map(kernel.extent, "HW"))))

    def element(index: ByAxis) -> PrimExpr:
        x = padded.at(index | {letter: window.tap(index[letter], loops[letter]) for letter, window in windows.items()})
        w = kernel.at({**loops, "I": index["C"]})
        return reducers.max(cast(cast(x, dtype) + cast(w, dtype), dtype), axis=list(loops.values()))

    return named_stage(data_layout, extents, element, "T_dilation2d", f"dilation2d_{data_layout.lower()}").tensor


@operator("nn.correlation", one_dtype=("data1", "data2"))
def correlation(
    data1: Tensor,
    data2: Tensor,
    kernel_size: int,
    max_displacement: int,
    stride1: int,
    stride2: int,
    padding: int | Sequence[int],
    is_multiply: bool,
    layout: str = "NCHW",
) -> Tensor:
    """Return the mean product, or distance, of patches of two images, with a channel for each shift of the second.

    Patches lie `stride1` apart. Shifts are the multiples of `stride2` up to `max_displacement`, in both directions.
    """
    require_floats(data1)
    require_shape(data2, data1.shape, "data2")
    first, second = (NamedTensor.checked(data, layout, "NCHW", "data") for data in (data1, data2))
    size, reach = as_int(kernel_size, "kernel_size"), as_int(max_displacement, "max_displacement")
    require(size > 0 and size % 2 == 1, "kernel_size must be positive and odd, got {0}", size)
    require(reach >= 0, "max_displacement must not be negative, got {0}", reach)
    require(as_int(stride2, "stride2") > 0, "stride2 must be positive, got {0}", stride2)
    windows = dict(zip("HW", make_windows([size + 2 * reach] * 2, stride1, 1, padding)))
    first, second = (convolution.zero_padded(image, windows) for image in (first, second))
    side, real = 2 * (reach // stride2) + 1, accumulator_dtype(data1.dtype)
    loops = dict(zip("CHW", reduce_axes([first.extent("C"), size, size])))

    def element(index: ByAxis) -> PrimExpr:
        here = {letter: window.tap(index[letter], loops[letter]) + reach for letter, window in windows.items()}
        shifts = {"H": index["C"] // side, "W": index["C"] % side}
        there = {letter: here[letter] + (shift - side // 2) * stride2 for letter, shift in shifts.items()}
        row = {"N": index["N"], "C": loops["C"]}
        a, b = cast(first.at(row | here), real), cast(second.at(row | there), real)
        return reducers.sum(a * b if is_multiply else intrinsics.abs(a - b), axis=list(loops.values()))

    extents = {letter: window.count(data1.shape[layout.index(letter)]) for letter, window in windows.items()}
    sums = named_stage(layout, extents | {"N": first.extent("N"), "C": side * side}, element, "T_sums", "correlation")
    count = cast(first.extent("C") * size * size, real)
    return converted(map_elements(lambda total: total / count, sums.tensor, name="T_correlation"), data1.dtype)
