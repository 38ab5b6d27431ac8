"""Resizing images by factors, which may be known only at run time."""

from collections.abc import Sequence
from fractions import Fraction

from tvmlite._core.arith.indices import constant
from tvmlite._core.ir import intrinsics
from tvmlite._core.ir.expr import PrimExpr
from tvmlite._core.ir.intrinsics import all_of
from tvmlite._core.ir.operators import as_index, cast
from tvmlite._ops.base.dynamic_forms import not_huge, size_vector
from tvmlite._ops.base.registry import Size, operator
from tvmlite._ops.base.requirements import choose, require
from tvmlite._ops.base.scalars import scalar_of
from tvmlite._ops.base.shapes import HUGE, simplify
from tvmlite._ops.image.resize import resize_axes
from tvmlite._ops.nn.layouts import axes_of, permute_layout, spatial_letters
from tvmlite._te.tensor import Tensor

# TVM's older names for the methods of `resize_axes`.
_METHODS = {
    "nearest_neighbor": "nearest_neighbor",
    **dict.fromkeys(["linear", "bilinear", "trilinear"], "linear"),
    **dict.fromkeys(["cubic", "bicubic", "tricubic"], "cubic"),
}


def _scaled(extent: PrimExpr, scale: float) -> PrimExpr:
    """Return `extent` times `scale`, rounded. As a fraction, the factor keeps a symbolic size in integers."""
    is_fit = 0 < scale * (constant(extent) or 1) < HUGE
    require(is_fit, "a scale must be positive and give a size that an array can have, got {0}", scale)
    factor = Fraction(scale).limit_denominator(2**20)
    return simplify((extent * factor.numerator + factor.denominator // 2) // factor.denominator)


def _static_sizes(data: Tensor, layout: str, scales: Sequence[float]) -> list[PrimExpr]:
    axes = axes_of(spatial_letters(len(scales)), layout, data, "data")
    return [_scaled(data.shape[axis], float(scale)) for axis, scale in zip(axes, scales)]


def _dynamic_sizes(data: Tensor, layout: str, scales: Sequence[Tensor]) -> Tensor:
    axes = axes_of(spatial_letters(len(scales)), layout, data, "data")
    factors = [cast(scalar_of(scale, "a scale"), "float64") for scale in scales]
    exact = [cast(data.shape[axis], "float64") * factor for axis, factor in zip(axes, factors)]
    sizes = [as_index(cast(intrinsics.round(size), "int64")) for size in exact]
    return size_vector(sizes, (all_of(*(x > 0 for x in factors)), "the scales must be positive"), not_huge(sizes))


def _resized(data: Tensor, sizes: Sequence[Size], layout: str, method: str, mode: str) -> Tensor:
    choose("method", method, _METHODS)
    axes = axes_of(spatial_letters(len(sizes)), layout, data, "data")
    return resize_axes(data, dict(zip(axes, map(as_index, sizes))), _METHODS[method], mode)


def _mode(align_corners: bool) -> str:
    return "align_corners" if align_corners else "asymmetric"


@operator("nn.upsampling", permute=permute_layout, scalars=("scale_h", "scale_w"))
def upsampling(
    data: Tensor,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Tensor:
    """Return an image resized by two factors, with the method "nearest_neighbor", "bilinear" or "bicubic"."""
    return _resized(data, _static_sizes(data, layout, [scale_h, scale_w]), layout, method, _mode(align_corners))


@operator("nn.upsampling3d", permute=permute_layout, scalars=("scale_d", "scale_h", "scale_w"))
def upsampling3d(
    data: Tensor,
    scale_d: float = 1,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Tensor:
    """Return a volume resized by three factors, with the method "nearest_neighbor" or "trilinear"."""
    sizes = _static_sizes(data, layout, [scale_d, scale_h, scale_w])
    return _resized(data, sizes, layout, method, coordinate_transformation_mode)


def _sizes_2d(data: Tensor, scale_h: Tensor, scale_w: Tensor, layout: str = "NCHW", **options: object) -> Tensor:
    return _dynamic_sizes(data, layout, [scale_h, scale_w])


@operator("dyn.nn.upsampling", sizes=_sizes_2d, static_form="nn.upsampling")
def dyn_upsampling(
    data: Tensor,
    scale_h: Tensor,
    scale_w: Tensor,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
    *,
    sizes: Sequence[Size],
) -> Tensor:
    """Return `nn.upsampling` for factors that are tensors."""
    return _resized(data, sizes, layout, method, _mode(align_corners))


def _sizes_3d(
    data: Tensor, scale_d: Tensor, scale_h: Tensor, scale_w: Tensor, layout: str = "NCDHW", **options: object
) -> Tensor:
    return _dynamic_sizes(data, layout, [scale_d, scale_h, scale_w])


@operator("dyn.nn.upsampling3d", sizes=_sizes_3d, static_form="nn.upsampling3d")
def dyn_upsampling3d(
    data: Tensor,
    scale_d: Tensor,
    scale_h: Tensor,
    scale_w: Tensor,
    layout: str = "NCDHW",
    method: str = "nearest_neighbor",
    coordinate_transformation_mode: str = "half_pixel",
    *,
    sizes: Sequence[Size],
) -> Tensor:
    """Return `nn.upsampling3d` for factors that are tensors."""
    return _resized(data, sizes, layout, method, coordinate_transformation_mode)
