"""Operators of object detectors: pooling within boxes, and dropping boxes that overlap better ones."""

from dataclasses import dataclass
from functools import reduce

from tvmlite._core.arith.indices import product
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import ceil, floor, select
from tvmlite._core.ir.operators import as_index, cast, maximum, minimum
from tvmlite._ops.base.arguments import require_rank, require_shape
from tvmlite._ops.base.loops import Cell, loop_stage
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import check, require
from tvmlite._ops.base.shapes import HUGE, flatten_index, unflatten_index
from tvmlite._ops.image.resize import weighted
from tvmlite._te.ir_builder import BufferVar, IRBuilder
from tvmlite._te.tensor import Tensor


@dataclass(frozen=True)
class _Samples:
    """`count` points along one axis, in the middles of steps from `start` on."""

    start: PrimExpr
    step: PrimExpr
    count: PrimExpr

    def near(self, extent: PrimExpr) -> tuple[PrimExpr, PrimExpr]:
        """Return a range of points that holds all near the image. Several must lie half a pixel apart or more."""
        before = cast(minimum(floor((-1 - self.start) / self.step) - 1, cast(self.count - 1, self.step.dtype)), "int64")
        first = maximum(as_index(before), 0)
        return first, minimum(self.count, first + 2 * extent + 8)

    def neighbours(self, number: PrimExpr, extent: PrimExpr) -> list[tuple[PrimExpr, PrimExpr]]:
        """Return the two positions around a point, each with its weight. Both weigh nothing far outside the image."""
        real = self.step.dtype
        x = self.start + (cast(number, real) + 0.5) * self.step
        inside = minimum(maximum(x, 0), cast(extent - 1, real))
        low = minimum(as_index(cast(inside, "int64")), extent - 1)
        share, is_near = inside - cast(low, real), cast((x >= -1) & (x <= cast(extent, real)), real)
        return [(low, (1 - share) * is_near), (minimum(low + 1, extent - 1), share * is_near)]


@operator("boxes.roi_align")
def roi_align(
    data: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    size: tuple[int, int],
    scale: float,
    samples: int,
    half_pixel: bool,
    is_max: bool,
) -> Tensor:
    """Return each box (x1, y1, x2, y2) of the given images, pooled from bilinear samples into `size` bins."""
    require_rank(data, 4, "the data")
    require_rank(images, 1, "the batch indices")
    (batch, channels, *space), (count,), real = data.shape, images.shape, data.dtype
    require_shape(rois, [count, 4], "the boxes")
    require((space[0] > 0) & (space[1] > 0), "the image must not be empty")
    shape = [count, channels, *map(as_index, size)]

    def samples_of(ib: IRBuilder, first: PrimExpr, last: PrimExpr, place: PrimExpr, bins: int) -> _Samples:
        """Return the points at which the bin number `place` of a box's side is sampled."""
        begin, end = (edge * scale - (0.5 if half_pixel else 0) for edge in (first, last))
        width = ib.let("width", (end - begin if half_pixel else maximum(end - begin, 1)) / bins)
        count = as_index(samples) if samples > 0 else minimum(as_index(cast(ceil(width), "int64")), HUGE)
        return _Samples(begin + cast(place, real) * width, width / cast(count, real), count)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (pixels, corners, owners), (pooled,) = inputs, outputs
        with ib.for_range(0, product(shape), kind="parallel") as flat:
            box, channel, *cell = unflatten_index(flat, shape)
            owner = as_index(owners[box])
            image = ib.let("image", check(owner, (owner >= 0) & (owner < batch), "there is no image {0}", owner))
            down = samples_of(ib, corners[box * 4 + 1], corners[box * 4 + 3], cell[0], size[0])
            across = samples_of(ib, corners[box * 4], corners[box * 4 + 2], cell[1], size[1])
            total = Cell(ib, "total", 0, real)
            # A box of any size takes no longer than the image does.
            top, bottom = (0, samples) if samples > 0 else down.near(space[0])
            left, right = (0, samples) if samples > 0 else across.near(space[1])
            with ib.for_range(top, bottom, "row") as row, ib.for_range(left, right, "column") as column:
                terms = [
                    weighted(pixels[flatten_index([image, channel, i, j], data.shape)], a * b)
                    for i, a in down.neighbours(row, space[0])
                    for j, b in across.neighbours(column, space[1])
                ]
                if is_max:
                    best = reduce(maximum, terms)
                    total.set(select((row == top) & (column == left), best, maximum(total.value, best)))
                else:
                    total.add(sum(terms))
            points = cast(maximum(down.count, 1), real) * cast(maximum(across.count, 1), real)
            pooled[flat] = total.value if is_max else total.value / points

    return loop_stage([data, rois, images], [(shape, real)], write, "T_roi_align")[0]


def _span(boxes: BufferVar, box: PrimExpr, axis: int, centred: bool) -> tuple[PrimExpr, PrimExpr]:
    a, b = boxes[box * 4 + axis], boxes[box * 4 + axis + 2]
    return (a - b / 2, a + b / 2) if centred else (minimum(a, b), maximum(a, b))


def _overlaps(boxes: BufferVar, first: PrimExpr, second: PrimExpr, centred: bool, threshold: PrimExpr) -> PrimExpr:
    """Return whether the intersection of two boxes is more than the share `threshold` of their union."""
    these, those = ([_span(boxes, box, axis, centred) for axis in (0, 1)] for box in (first, second))
    height, width = (maximum(minimum(a[1], b[1]) - maximum(a[0], b[0]), 0) for a, b in zip(these, those))
    areas = [(rows[1] - rows[0]) * (columns[1] - columns[0]) for rows, columns in (these, those)]
    return (height * width > 0) & (height * width / (sum(areas) - height * width) > threshold)


@operator("boxes.suppress")
def suppress_boxes(
    boxes: Tensor, order: Tensor, eligible: Tensor, most: Tensor, threshold: Tensor, centred: bool
) -> Tensor:
    """Return which entries of `order` are kept: up to `most` eligible ones that overlap no kept one before them.

    `boxes` has the shape (batch, boxes, 4). `order` ranks them for each class, in the shape (batch, classes, boxes).
    """
    require_rank(order, 3, "the scores")
    batch, classes, count = order.shape
    require_shape(boxes, [batch, count, 4], "the boxes")

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (corners, ranked, allowed, limit, overlap), (kept,) = inputs, outputs
        with ib.for_range(0, batch * classes, "row", kind="parallel") as row:
            chosen, found = ib.allocate("int64", (count,), "chosen"), Cell(ib, "found", 0)
            with ib.for_range(0, count, "rank") as rank:
                box = ib.let("box", row // classes * count + as_index(ranked[row * count + rank]))
                keep = Cell(ib, "keep", allowed[row * count + rank] & (found.value < limit[0]), "bool")
                other = Cell(ib, "other", 0)
                with ib.while_loop(keep.value & (other.value < found.value)):
                    keep.set(~_overlaps(corners, box, as_index(chosen[other.value]), centred, overlap[0]))
                    other.add(1)
                kept[row * count + rank] = keep.value
                with ib.if_scope(keep.value):
                    chosen[found.value] = cast(box, "int64")
                    found.add(1)

    return loop_stage([boxes, order, eligible, most, threshold], [(order.shape, "bool")], write, "T_suppress")[0]
