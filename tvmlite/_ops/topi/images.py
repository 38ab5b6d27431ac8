"""The functions of `topi.image` and `topi.vision` whose names or parameters differ from their operators'."""

from collections.abc import Callable, Sequence

from tvmlite._core.ir.intrinsics import named
from tvmlite._ops.base.registry import Operand, Size, get_operator
from tvmlite._ops.base.requirements import definition
from tvmlite._ops.base.scalars import scalar_of
from tvmlite._ops.image import boxes, filters, suppression
from tvmlite._ops.nn.layouts import spatial_letters
from tvmlite._ops.nn.windows import Padding, PerAxis
from tvmlite._te.tensor import Tensor

roi_pool_nchw = boxes.roi_pool
# TOPI gets the mode of `roi_align` as bytes or as a number.
_ROI_MODES: dict[object, str] = {b"avg": "avg", 0: "avg", b"max": "max", 1: "max"}


def _resize(rank: int) -> Callable[..., Tensor]:
    resize = get_operator(f"image.resize{rank}d").define

    def apply(
        data: Tensor,
        roi: Sequence[float] | None,
        size: Sequence[Size],
        layout: str = "NC" + spatial_letters(rank),
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "",
        bicubic_alpha: float = -0.5,
        bicubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: str | None = None,
    ) -> Tensor:
        modes = (method, coordinate_transformation_mode, rounding_method)
        return resize(data, size, roi, layout, *modes, bicubic_alpha, bicubic_exclude, extrapolation_value, out_dtype)

    doc = """Return `data` resampled to `size` by the method "nearest_neighbor", "linear" or "cubic", in ONNX's modes.

    Only the mode "tf_crop_and_resize" reads `roi`: the starts and then the ends, as fractions of each axis.
    """
    return named(apply, f"resize{rank}d", doc)


resize1d, resize2d, resize3d = map(_resize, (1, 2, 3))


def _dilation(layout: str, kernel_layout: str) -> Callable[..., Tensor]:
    def apply(
        input: Tensor,
        filter: Tensor,
        stride: PerAxis,
        padding: Padding,
        dilations: PerAxis,
        out_dtype: str | None = None,
    ) -> Tensor:
        return filters.dilation2d(input, filter, stride, padding, dilations, layout, kernel_layout, out_dtype)

    doc = f"Return the greatest sum of a pixel and its weight in each window, for {layout} and {kernel_layout}."
    return named(apply, f"dilation2d_{layout.lower()}", doc)


dilation2d_nchw, dilation2d_nhwc = _dilation("NCHW", "IHW"), _dilation("NHWC", "HWI")


def _roi_align(layout: str) -> Callable[..., Tensor]:
    def apply(
        data: Tensor,
        rois: Tensor,
        pooled_size: PerAxis,
        spatial_scale: float,
        mode: str | bytes | int = "avg",
        sample_ratio: int = -1,
    ) -> Tensor:
        return boxes.roi_align(
            data, rois, pooled_size, spatial_scale, sample_ratio, layout, _ROI_MODES.get(mode, str(mode))
        )

    doc = 'Return each region (image, x1, y1, x2, y2) in bins that hold the "avg" or the "max" of bilinear samples.'
    return named(apply, f"roi_align_{layout.lower()}", doc)


roi_align_nchw, roi_align_nhwc = map(_roi_align, ("NCHW", "NHWC"))


@definition("vision.get_valid_counts")
def get_valid_counts(
    data: Tensor, score_threshold: Operand = 0, id_index: int = 0, score_index: int = 1
) -> list[Tensor]:
    """Return the number of boxes with a class and a score above the threshold, those boxes, and their positions."""
    return suppression.get_valid_counts(data, scalar_of(score_threshold, "score_threshold"), id_index, score_index)
