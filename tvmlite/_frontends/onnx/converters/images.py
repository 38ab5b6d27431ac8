"""Resampling of images, and the operators of object detectors."""

import math
from dataclasses import replace

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import move_axis, pick, reshape, scalar
from tvmlite._frontends.common.building import apply, cast, constant, numbers, rank, size, where
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, from_attributes, in_float32, is_given
from tvmlite._graph.ir.build import fields_of, shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size
from tvmlite._ops.image.resize import CROP
from tvmlite._ops.image.sampling import GRID_METHODS

_RESIZE_METHODS = {"nearest": "nearest_neighbor", "linear": "linear", "bilinear": "linear", "cubic": "cubic"}
_ASPECT_POLICIES = {"stretch": None, "not_larger": "min", "not_smaller": "max"}


def _settled(exact: Expr) -> Expr:
    """Round scaled sizes to float32, which makes 0.7 of 10 a whole 7, unless that would move a whole size."""
    return where(apply("less", exact, 2**24), cast(cast(exact, "float32"), "float64"), exact)


def _new_sizes(node: NodeView, old: list[Size], scales: Maybe, sizes: Maybe) -> tuple[list[Size], Maybe]:
    """Return the sizes after Resize, and the factors for its coordinates unless those follow from the sizes."""
    given = scales if is_given(scales) else sizes
    if given is None or shape(given) != (len(old),) or (is_given(scales) and is_given(sizes)):
        raise TVMValueError(f"it needs either scales or sizes, with one entry for each of {len(old)} axes")
    if given is sizes:
        extreme = node.choice("keep_aspect_ratio_policy", _ASPECT_POLICIES, "stretch")
        if extreme is None:
            return node.sizes(given), None
        lengths = cast(size_tensor(old), "float64")
        factors = apply("broadcast_to", apply(extreme, cast(given, "float64") / lengths), shape=(len(old),))
        return node.sizes(cast(apply("add", _settled(lengths * factors), 0.5), "int64")), factors
    known = numbers(given)
    if known is not None and not all(0 < factor < math.inf for factor in known):
        raise TVMValueError(f"the scales must be positive and finite, got {known}")
    scaled = _settled(cast(size_tensor(old), "float64") * cast(given, "float64"))
    # A call that brings a scale of 0 or NaN is refused for its negative size.
    new = node.sizes(cast(where(apply("greater", given, 0), scaled, -1), "int64"))
    if known is None:
        return new, given
    # A whole factor keeps a symbolic size symbolic.
    new = [size(n * int(factor)) if factor.is_integer() else other for n, factor, other in zip(old, known, new)]
    return new, None if all(factor.is_integer() for factor in known) else given


def resize(node: NodeView, x: Expr, roi: Maybe = None, scales: Maybe = None, sizes: Maybe = None) -> Expr:
    axes = node.axes(x)
    new, factors = _new_sizes(node, [shape(x)[axis] for axis in axes], scales, sizes)
    mode = node["coordinate_transformation_mode"]
    if factors is not None and mode != CROP and (known := numbers(factors)) is not None:
        changed = [number for number, factor in enumerate(known) if factor != 1]
        axes, new = [axes[n] for n in changed], [new[n] for n in changed]
        factors = pick(factors, constant(changed, "int64"))
    return apply(
        "onnx.resize",
        x,
        factors,
        roi if mode == CROP else None,
        axes=tuple(axes),
        size=tuple(new),
        method=node.choice("mode", _RESIZE_METHODS),
        mode="tf_half_pixel_if_scaled" if mode == "tf_half_pixel_for_nn" else mode,
        rounding=node["nearest_mode"],
        cubic_alpha=node.get("cubic_coeff_a", -0.75),
        extrapolation=node.get("extrapolation_value", 0.0),
        **node.flags("exclude_outside", "antialias"),
    )


def upsample(node: NodeView, x: Expr, scales: Expr) -> Expr:
    """Convert Upsample, and the Resize of opset 10, which ONNX Runtime rounds up where it shrinks."""
    settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "ceil_if_shrunk"}
    return resize(replace(node, attributes={**node.attributes, **settings}), x, scales=scales)


def grid_sample(node: NodeView, x: Expr, grid: Expr) -> Expr:
    options = {"padding_mode": node["padding_mode"], **node.flags("align_corners")}
    return apply("sampling.grid", x, grid, method=node.choice("mode", GRID_METHODS), **options)


def affine_grid(node: NodeView, theta: Expr, sizes: Expr) -> Expr:
    batch, _, *space = node.sizes(sizes)
    count = len(space)
    if count not in (2, 3) or rank(theta) != 3:
        raise TVMValueError(f"it needs 4 or 5 sizes, and a theta of rank 3, got {count + 2} and {rank(theta)}")
    matrices = reshape(theta, (batch, count, count + 1))
    grid = apply("image.affine_grid", matrices, target_shape=tuple(space), **node.flags("align_corners"))
    return move_axis(grid, 1, count + 1)


def roi_align(node: NodeView, x: Expr, rois: Expr, images: Expr) -> Expr:
    modes = {"half_pixel": True, "output_half_pixel": False}
    return apply(
        "boxes.roi_align",
        *(x, rois, images),
        size=(node["output_height"], node["output_width"]),
        scale=node["spatial_scale"],
        samples=node["sampling_ratio"],
        half_pixel=node.choice("coordinate_transformation_mode", modes, "output_half_pixel"),
        is_max=node.choice("mode", {"avg": False, "max": True}),
    )


def non_max_suppression(
    node: NodeView, boxes: Expr, scores: Expr, most: Maybe = None, overlap: Maybe = None, least: Maybe = None
) -> Expr:
    limits = constant(0, "int64") if most is None else most, constant(0, "float32") if overlap is None else overlap
    known, bar = numbers(limits[0]), None if least is None else scalar(least)
    options = {"centred": bool(node["center_point_box"]), "room": max(known[0], 0) if known else None}
    selected = apply("boxes.select", boxes, scores, *map(scalar, limits), bar, **options)
    return apply("boxes.list_selected", *fields_of(selected))


CONVERTERS: Table = {
    "AffineGrid": in_float32(affine_grid),
    "GridSample": grid_sample,
    "NonMaxSuppression": non_max_suppression,
    "Resize": {10: upsample, 11: resize},
    "RoiAlign": in_float32(roi_align),
    "Upsample": {7: from_attributes(upsample, "scales"), 9: upsample},
}
