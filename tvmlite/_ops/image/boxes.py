"""Operators of object detectors that pool or resample within boxes."""

from dataclasses import dataclass
from functools import reduce
from operator import add

from tvmlite._core.arith.indices import product
from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of, ceil, ceildiv, floor, select
from tvmlite._core.ir.operators import as_index, cast, const, maximum, minimum
from tvmlite._ops.base.arguments import as_int, as_sizes, require_rank, require_shape
from tvmlite._ops.base.dtypes import accumulator_dtype, require_floats, require_integers
from tvmlite._ops.base.loops import Cell, at, loop_stage
from tvmlite._ops.base.registry import operator
from tvmlite._ops.base.requirements import check, choose, require
from tvmlite._ops.base.shapes import HUGE, Index, reduce_axes, stage, unflatten_index
from tvmlite._ops.base.tags import INJECTIVE
from tvmlite._ops.image.resize import blending_dtype, weighted
from tvmlite._ops.image.sampling import interpolate
from tvmlite._ops.nn.layouts import ByAxis, NamedTensor, named_stage
from tvmlite._ops.nn.windows import PerAxis
from tvmlite._te import reducers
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


def _owner(number: PrimExpr, batch: PrimExpr) -> PrimExpr:
    """Return the number of the image that a box lies in, which must be one of the `batch`."""
    owner = as_index(cast(number, "int64"))
    return check(owner, (number >= 0) & (owner < batch), "there is no image {0}", owner)


def _per_box(data: NamedTensor, count: PrimExpr, size: PerAxis, what: str) -> ByAxis:
    """Return the extents of a result that has an image of `size` for each of `count` boxes."""
    sizes = as_sizes(size, what)
    require(len(sizes) in (1, 2), "{0} must be one number or 2, got {1}", what, sizes)
    require((data.extent("H") > 0) & (data.extent("W") > 0), "the image must not be empty")
    return {"N": count, "C": data.extent("C"), "H": sizes[0], "W": sizes[-1]}


def _aligned(
    data: NamedTensor,
    rois: Tensor,
    images: Tensor,
    size: PerAxis,
    scale: float,
    samples: int,
    half_pixel: bool,
    mode: str,
) -> Tensor:
    """Pool boxes from bilinear samples: their "avg", their "max", or the greatest of their weighted "terms"."""
    require_rank(images, 1, "the batch indices")
    (count,), space, real = images.shape, list(map(data.extent, "HW")), accumulator_dtype(data.tensor.dtype)
    require_shape(rois, [count, 4], "the boxes")
    require_floats(data.tensor)
    extents = _per_box(data, count, size, "the pooled size")
    shape = [extents[letter] for letter in data.layout]

    def samples_of(ib: IRBuilder, first: PrimExpr, last: PrimExpr, place: PrimExpr, bins: PrimExpr) -> _Samples:
        """Return the points at which the bin number `place` of a box's side is sampled."""
        begin, end = (cast(edge, real) * scale - (0.5 if half_pixel else 0) for edge in (first, last))
        width = ib.let("width", (end - begin if half_pixel else maximum(end - begin, 1)) / cast(bins, real))
        count = as_index(samples) if samples > 0 else minimum(as_index(cast(ceil(width), "int64")), HUGE)
        return _Samples(begin + cast(place, real) * width, width / cast(count, real), count)

    def write(ib: IRBuilder, inputs: list[BufferVar], outputs: list[BufferVar]) -> None:
        (pixels, corners, owners), (pooled,) = inputs, outputs

        def pixel(index: ByAxis) -> PrimExpr:
            return cast(pixels[at([index[letter] for letter in data.layout], data.tensor)], real)

        with ib.for_range(0, product(shape), kind="parallel") as flat:
            cell = dict(zip(data.layout, unflatten_index(flat, shape)))
            box = cell["N"]
            plane = {"N": ib.let("image", _owner(owners[box], data.extent("N"))), "C": cell["C"]}
            down = samples_of(ib, corners[box * 4 + 1], corners[box * 4 + 3], cell["H"], extents["H"])
            across = samples_of(ib, corners[box * 4], corners[box * 4 + 2], cell["W"], extents["W"])
            total = Cell(ib, "total", 0, real)
            # A box of any size takes no longer than the image does.
            top, bottom = (0, samples) if samples > 0 else down.near(space[0])
            left, right = (0, samples) if samples > 0 else across.near(space[1])
            with ib.for_range(top, bottom, "row") as row, ib.for_range(left, right, "column") as column:
                terms = [
                    weighted(pixel(plane | {"H": i, "W": j}), a * b)
                    for i, a in down.neighbours(row, space[0])
                    for j, b in across.neighbours(column, space[1])
                ]
                value = reduce(maximum if mode == "terms" else add, terms)
                if mode == "avg":
                    total.add(value)
                else:
                    total.set(select((row == top) & (column == left), value, maximum(total.value, value)))
            points = cast(maximum(down.count, 1), real) * cast(maximum(across.count, 1), real)
            pooled[flat] = cast(total.value / points if mode == "avg" else total.value, pooled.dtype)

    return loop_stage([data.tensor, rois, images], [(shape, data.tensor.dtype)], write, "T_roi_align")[0]


@operator("boxes.roi_align")
def align_boxes(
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
    source = NamedTensor.checked(data, "NCHW", "NCHW", "the data")
    return _aligned(source, rois, images, size, scale, samples, half_pixel, "terms" if is_max else "avg")


def _count_rois(rois: Tensor) -> PrimExpr:
    require_rank(rois, 2, "rois")
    require_floats(rois)
    require_shape(rois, [rois.shape[0], 5], "rois")
    return rois.shape[0]


@operator("vision.roi_align")
def roi_align(
    data: Tensor,
    rois: Tensor,
    pooled_size: PerAxis,
    spatial_scale: float,
    sample_ratio: int = -1,
    layout: str = "NCHW",
    mode: str = "avg",
) -> Tensor:
    """Return each region (image, x1, y1, x2, y2) in bins that hold the "avg" or the "max" of bilinear samples."""
    choose("mode", mode, ("avg", "max"))
    source, count = NamedTensor.checked(data, layout, "NCHW", "data"), _count_rois(rois)
    images = stage([count], lambda index: rois(*index, 0), "T_images")
    corners = stage([count, 4], lambda index: rois(index[0], index[1] + 1), "T_corners")
    samples = as_int(sample_ratio, "sample_ratio")
    return _aligned(source, corners, images, pooled_size, spatial_scale, samples, False, mode)


@operator("vision.roi_pool")
def roi_pool(data: Tensor, rois: Tensor, pooled_size: PerAxis, spatial_scale: float, layout: str = "NCHW") -> Tensor:
    """Return each region (image, x1, y1, x2, y2) in bins that hold the maximum of whole pixels, or 0 if of none."""
    source = NamedTensor.checked(data, layout, "NCHW", "data")
    extents = _per_box(source, _count_rois(rois), pooled_size, "pooled_size")

    def pixel_at(box: PrimExpr, field: int) -> PrimExpr:
        # Far outside any image, and yet the products below do not overflow.
        edge = cast(rois(box, field), accumulator_dtype(rois.dtype)) * spatial_scale
        return as_index(cast(intrinsics.round(edge), "int32"))

    def cover(index: ByAxis, letter: str, field: int) -> tuple[PrimExpr, PrimExpr]:
        """Return the first pixel of a bin along one axis, and how many it has."""
        first, place, bins = pixel_at(index["N"], field), index[letter], extents[letter]
        length = maximum(pixel_at(index["N"], field + 2) - first + 1, 1)
        edges = first + place * length // bins, first + ceildiv((place + 1) * length, bins)
        begin, end = (minimum(maximum(edge, 0), source.extent(letter)) for edge in edges)
        return begin, end - begin

    def element(index: ByAxis) -> PrimExpr:
        (top, height), (left, width) = cover(index, "H", 2), cover(index, "W", 1)
        y, x = reduce_axes([height, width])
        image = _owner(rois(index["N"], 0), source.extent("N"))
        start = select((height > 0) & (width > 0), reducers.least(data.dtype), const(0, data.dtype))
        return reducers.max(source.at(index | {"N": image, "H": top + y, "W": left + x}), axis=[y, x], init=start)

    return named_stage(layout, extents, element, "T_roi_pool", "pool,roi_pool").tensor


@operator("image.crop_and_resize")
def crop_and_resize(
    data: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: PerAxis,
    layout: str = "NCHW",
    method: str = "bilinear",
    extrapolation_value: float | None = 0,
    out_dtype: str | None = None,
) -> Tensor:
    """Return each box (y1, x1, y2, x2), in fractions of its image, resized by "bilinear" or "nearest_neighbor"."""
    choose("method", method, ("bilinear", "linear", "nearest_neighbor"))
    require_rank(box_indices, 1, "box_indices")
    require_integers(box_indices, "box_indices")
    source, (count,) = NamedTensor.checked(data, layout, "NCHW", "data"), box_indices.shape
    require_shape(boxes, [count, 4], "boxes")
    extents, space = _per_box(source, count, crop_size, "crop_size"), list(map(source.extent, "HW"))
    real, dtype = blending_dtype(data.dtype), out_dtype or data.dtype

    def places(axis: int, size: PrimExpr) -> Tensor:
        """Return where each box is sampled. These are TensorFlow's steps, whose rounding decides what is outside."""

        def place(index: Index) -> PrimExpr:
            start, end = (cast(boxes(index[0], field), real) for field in (axis, axis + 2))
            last = cast(space[axis] - 1, real)
            step = (end - start) * last / cast(size - 1, real)
            return select(size > 1, start * last + cast(index[1], real) * step, (start + end) / 2 * last)

        return stage([count, size], place, "T_crop_place")

    rows, columns = places(0, extents["H"]), places(1, extents["W"])

    def element(index: ByAxis) -> PrimExpr:
        plane = {"N": _owner(box_indices(index["N"]), source.extent("N")), "C": index["C"]}
        point = [rows(index["N"], index["H"]), columns(index["N"], index["W"])]
        inside = all_of(*((x >= 0) & (x <= cast(extent - 1, real)) for x, extent in zip(point, space)))
        kind = "nearest" if method == "nearest_neighbor" else "linear"
        # TensorFlow rounds a tie up.
        point = [intrinsics.round(x) for x in point] if kind == "nearest" else point
        value = interpolate(lambda y, x: cast(source.at(plane | {"H": y, "W": x}), real), space, point, kind, "border")
        return select(inside | (extrapolation_value is None), cast(value, dtype), cast(extrapolation_value or 0, dtype))

    return named_stage(layout, extents, element, "T_crop_and_resize", INJECTIVE).tensor
