"""Layers on integers of a few bits. TVM counts bits in packed planes; a plain product gives the same sums."""

from functools import partial

from tvmlite._core.ir.dtype import get_dtype
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.operators import as_index, cast
from tvmlite._ops.base.arguments import as_int, normalize_axis
from tvmlite._ops.base.broadcast import map_elements
from tvmlite._ops.base.dtypes import require_integers
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.shapes import Index, reduce_axes, replaced, simplify, stage
from tvmlite._ops.nn.convolution import conv2d, filters_shape
from tvmlite._ops.nn.windows import Padding, PerAxis, spell_out_windows
from tvmlite._ops.tensor.products import dense
from tvmlite._ops.tensor.reshape import reshape_exactly
from tvmlite._te import reducers
from tvmlite._te.tensor import Tensor

_WORDS = ("uint8", "uint16", "uint32", "uint64")


def _bit_count(data: Tensor, bits: int) -> int:
    require_integers(data, "the operands")
    most = min(get_dtype(data.dtype).bits, 16)
    require(1 <= as_int(bits, "a number of bits") <= most, "a number of bits must be 1 to {0}, got {1}", most, bits)
    return int(bits)


@operator("nn.bitpack")
def bitpack(
    data: Tensor, bits: int = 1, pack_axis: int = 1, bit_axis: int = 2, pack_type: str = "uint32", name: str = "BitPack"
) -> Tensor:
    """Return a new axis with a plane for each of the lowest `bits`, packed along `pack_axis` from the top bit down."""
    choose("pack_type", pack_type, _WORDS)
    along, planes = normalize_axis(pack_axis, data.ndim), normalize_axis(bit_axis, data.ndim + 1)
    extent, width = data.shape[along], get_dtype(pack_type).bits
    require(extent % width == 0, "the size of axis {0} must be a multiple of {1}, got {2}", along, width, extent)
    (place,) = reduce_axes([width], "bit")

    def element(index: Index) -> PrimExpr:
        plane = index.pop(planes)
        value = data(*replaced(index, {along: index[along] * width + place}))
        bit = cast(value, "uint64") >> cast(plane, "uint64") & 1
        return reducers.sum(cast(bit << cast(width - 1 - place, "uint64"), pack_type), axis=place)

    shape = replaced(data.shape, {along: simplify(extent // width)})
    shape.insert(planes, as_index(_bit_count(data, bits)))
    return stage(shape, element, name, "bitpack")


def _numbers(data: Tensor, bits: int, has_signs: bool = False) -> Tensor:
    """Return the values of the lowest `bits`. If it `has_signs`, a bit that is not set counts as -1 and not as 0."""
    mask = 2 ** _bit_count(data, bits) - 1

    def element(value: PrimExpr) -> PrimExpr:
        number = cast(value, "int32") & mask
        return 2 * number - mask if has_signs else number

    return map_elements(element, data, name="T_low_bits")


@operator("nn.bitserial_dense")
def bitserial_dense(
    data: Tensor,
    weight: Tensor,
    units: Size | None = None,
    data_bits: int = 1,
    weight_bits: int = 1,
    pack_dtype: str = "uint32",
    out_dtype: str = "int16",
    unipolar: bool = True,
) -> Tensor:
    """Return `dense` of the lowest bits of two matrices. With `unipolar`, a weight's bits stand for 1 and -1."""
    choose("pack_dtype", pack_dtype, _WORDS)
    result = dense(_numbers(data, data_bits), _numbers(weight, weight_bits, unipolar), None, out_dtype, units)
    return result if units is None else reshape_exactly(result, [*result.shape[:-1], units])


@operator("nn.bitserial_conv2d", weight_shape=filters_shape, spell_out=partial(spell_out_windows, 2))
def bitserial_conv2d(
    data: Tensor,
    weight: Tensor,
    strides: PerAxis = (1, 1),
    padding: Padding = (0, 0),
    channels: Size | None = None,
    kernel_size: PerAxis | None = None,
    activation_bits: int = 1,
    weight_bits: int = 1,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    pack_dtype: str = "uint32",
    out_dtype: str = "int16",
    unipolar: bool = True,
) -> Tensor:
    """Return `conv2d` of the lowest bits of its operands. With `unipolar`, a weight's bits stand for 1 and -1."""
    choose("pack_dtype", pack_dtype, _WORDS)
    operands = _numbers(data, activation_bits), _numbers(weight, weight_bits, unipolar)
    return conv2d(*operands, strides, padding, 1, 1, channels, kernel_size, data_layout, kernel_layout, "", out_dtype)
