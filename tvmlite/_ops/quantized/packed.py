"""The int8 layers on a dot-product instruction, with weights that are packed for it.

The data is first copied, with its padding, in the instruction's operand type. One vector then holds the sums of
consecutive output channels for one pixel, and each instruction adds a group of products to each of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tvmlite._core.arith.indices import constant, product
from tvmlite._core.ir.expr import Broadcast, PrimExpr, Ramp, Shuffle
from tvmlite._core.ir.intrinsics import reinterpret
from tvmlite._core.ir.operators import as_index, cast, const
from tvmlite._core.run.staging import aligned
from tvmlite._ops.base.arguments import as_int
from tvmlite._ops.base.loops import loop_stage, share_of
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.shapes import flatten_index, unflatten_index
from tvmlite._ops.nn.windows import window_attributes
from tvmlite._ops.quantized.fixed_point import convert
from tvmlite._ops.quantized.layers import NhwcWindows, Pair, requantized
from tvmlite._targets.dot_products import DotProduct
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor

# Enough independent sums to hide the instruction's latency, and few enough for 16 registers.
_PIXELS_PER_TILE = (8, 7, 6, 5)
_COPY_LANES = 64
# An instruction costs about a quarter of one of the simple steps that size a thread's task.
_INSTRUCTIONS_PER_STEP = 4


@dataclass(frozen=True)
class Packing:
    """How a layer of `channels` outputs and a window of `size` maps onto `instruction`.

    A row of the window is one or more runs of consecutive elements. In a depthwise layer each lane has a channel of
    its own, so a run is a single element.
    """

    instruction: DotProduct
    channels: int
    size: tuple[int, int]
    runs_per_row: int
    run_length: int
    is_depthwise: bool

    @property
    def offset(self) -> int:
        """What makes int8 data fit the instruction's first operand."""
        return 128 if self.instruction.operands[0] == "uint8" else 0

    @property
    def weight_shape(self) -> tuple[int, ...]:
        """Blocks of channels, rows, runs, groups of a run, lanes, and the elements of a group."""
        lanes, group = self.instruction.lanes, self.instruction.group
        return -(-self.channels // lanes), self.size[0], self.runs_per_row, -(-self.run_length // group), lanes, group

    def pack(self, weight: np.ndarray) -> np.ndarray:
        """Lay out an OHWI weight. Zeros fill the last block and the last group of each run."""
        blocks, rows, runs, groups, lanes, group = self.weight_shape
        padded = np.zeros((blocks * lanes, rows, runs, groups * group), self.instruction.operands[1])
        padded[: self.channels, ..., : self.run_length] = weight.reshape(self.channels, rows, runs, self.run_length)
        return aligned(np.moveaxis(padded.reshape(blocks, lanes, rows, runs, groups, group), 1, 4))


def _span(start: Size, lanes: int) -> PrimExpr:
    return as_index(start) if lanes == 1 else Ramp(as_index(start), 1, lanes)


def _in_pieces(ib: IRBuilder, count: int, width: int, emit: Callable[[PrimExpr, int], None]) -> None:
    """Call `emit(start, length)` in a loop over the whole pieces of `count` items, and then for the rest."""
    whole, rest = divmod(count, width)
    if whole:
        with ib.for_range(0, whole, name="piece") as piece:
            emit(piece * width, width)
    if rest:
        with ib.new_scope():
            emit(as_index(whole * width), rest)


class _Kernel:
    def __init__(self, windows: NhwcWindows, packing: Packing, zero_points: Pair, limits: Pair) -> None:
        self.packing, self.instruction, self.limits = packing, packing.instruction, limits
        self.input_zero_point, self.output_zero_point = zero_points
        self.windows, self.shape = windows.axes, windows.shape(packing.channels)
        self.batch, *sizes = windows.data.shape
        self.height, self.width, self.depth = (as_int(size, "a size of the data") for size in sizes)
        widths = window_attributes(self.windows)["padding"]
        self.top, self.left, bottom, right = (as_int(width, "the padding") for width in widths)
        self.rows, self.columns = self.top + self.height + bottom, self.left + self.width + right
        self.padded_shape: list[Size] = [self.batch, self.rows, self.columns, self.depth]

    def write(self, ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        self.ib = ib
        (data, self.weight, *self.per_channel), (self.output,) = inputs, outputs
        self.padded = self._padded_copy(data)
        pixels, lanes = product(self.shape[:3]), self.instruction.lanes
        count = constant(pixels) or 0
        tile = count if 0 < count <= _PIXELS_PER_TILE[0] else min(_PIXELS_PER_TILE, key=lambda size: count % size)
        work = tile * int(np.prod(self.packing.weight_shape[:4])) // _INSTRUCTIONS_PER_STEP
        with share_of(ib, pixels // tile, work) as (begin, end), ib.for_range(begin, end, name="tile") as number:
            _in_pieces(ib, self.packing.channels, lanes, partial(self._tile, [number * tile + n for n in range(tile)]))
        with ib.for_range(pixels // tile * tile, pixels, name="pixel") as pixel:
            _in_pieces(ib, self.packing.channels, lanes, partial(self._tile, [pixel]))

    def _padded_copy(self, data: BufferVar) -> BufferVar:
        ib, dtype, offset = self.ib, self.instruction.operands[0], self.packing.offset
        size, top, left = product(self.padded_shape), self.top, self.left * self.depth
        pitch, length = self.columns * self.depth, self.width * self.depth
        # The last vector that is read may reach past the last row.
        padded = ib.allocate(dtype, (size + self.instruction.lanes,), name="padded")

        def fill(first: PrimExpr, count: int) -> None:
            def emit(start: PrimExpr, lanes: int) -> None:
                padded[_span(first + start, lanes)] = self.input_zero_point + offset

            _in_pieces(ib, count, _COPY_LANES, emit)

        def copy(source: PrimExpr, target: PrimExpr, start: PrimExpr, lanes: int) -> None:
            values = convert(data[_span(source + start, lanes)], dtype)
            padded[_span(target + start, lanes)] = values + const(offset, dtype)

        with ib.for_range(0, self.batch, name="n") as n, ib.for_range(0, self.rows, name="row") as row:
            first = (n * self.rows + row) * pitch
            with ib.if_scope((row >= top) & (row < top + self.height)):
                fill(first, left)
                _in_pieces(ib, length, _COPY_LANES, partial(copy, (n * self.height + row - top) * length, first + left))
                fill(first + left + length, pitch - left - length)
            with ib.else_scope():
                fill(first, pitch)
        fill(size, self.instruction.lanes)
        return padded

    def _operand(self, position: PrimExpr, channel: PrimExpr) -> PrimExpr:
        """Return the words of data for one instruction: the same group in every lane, or each lane's own element."""
        lanes, group = self.instruction.lanes, self.instruction.group
        if self.packing.is_depthwise:
            return convert(self.padded[_span(position + channel, lanes)], "int32")
        return Broadcast(reinterpret("int32", self.padded[_span(position, group)]), lanes)

    def _tile(self, pixels: Sequence[PrimExpr], channel: PrimExpr, count: int) -> None:
        """Compute `count` channels from `channel` on, for each of `pixels`."""
        ib, (rows, columns), shape = self.ib, self.windows, self.packing.weight_shape
        lanes, group = shape[4:]
        sums = [ib.allocate(f"int32x{lanes}", (1,), name="sum", scope="local") for _ in pixels]
        for total in sums:
            total[0] = cast(0, total.dtype)
        places = [unflatten_index(pixel, self.shape[:3]) for pixel in pixels]
        corners = [flatten_index([n, rows.tap(y, 0), columns.tap(x, 0), 0], self.padded_shape) for n, y, x in places]
        with (
            ib.for_range(0, shape[1], name="row") as row,
            ib.for_range(0, shape[2], name="run") as run,
            ib.for_range(0, shape[3], name="step") as step,
        ):
            weights = self.weight[_span(flatten_index([channel // lanes, row, run, step, 0, 0], shape), lanes * group)]
            words = reinterpret(f"int32x{lanes}", weights)
            tap = flatten_index([0, rows.tap(0, row), columns.tap(0, run), step * group], self.padded_shape)
            for total, corner in zip(sums, corners):
                total[0] += self.instruction.on_words(self._operand(corner + tap, channel), words)
        bias, multiplier, shift = (ib.let("factor", operand[_span(channel, count)]) for operand in self.per_channel)
        for total, pixel in zip(sums, pixels):
            value = total[0] if count == lanes else Shuffle([total[0]], list(range(count)))
            result = requantized(value + bias, multiplier, shift, self.output_zero_point, self.limits)
            self.output[_span(pixel * self.packing.channels + channel, count)] = convert(result, "int8")


@operator("qnn.packed_conv2d")
def packed_conv2d(
    data: Tensor, weight: Tensor, bias: Tensor, multiplier: Tensor, shift: Tensor, packing: Packing,
    input_zero_point: int, output_zero_point: int, limits: Pair,
    strides: Pair = (1, 1), padding: Pair = (0, 0, 0, 0), dilation: Pair = (1, 1),
) -> Tensor:  # fmt: skip
    """Convolve NHWC data with a weight from `packing.pack`. The bias cancels the zero point and `packing.offset`."""
    windows = NhwcWindows(data, packing.size, strides, padding, dilation)
    kernel = _Kernel(windows, packing, (input_zero_point, output_zero_point), limits)
    operands = [data, weight, bias, multiplier, shift]
    return loop_stage(operands, [(kernel.shape, "int8")], kernel.write, "packed_conv2d")[0]
