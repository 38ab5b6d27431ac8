"""Resizing images, and sampling them at a grid of points."""

from collections.abc import Callable, Sequence
from functools import partial

from tvmlite._frontends.common.axes import pick, positions
from tvmlite._frontends.common.building import apply, cast, constant, is_float, is_same, rank, size, where
from tvmlite._frontends.torch.promotion import as_tensor, in_full
from tvmlite._frontends.torch.view import Converter, NodeView, Table, Unsupported
from tvmlite._graph.ir.build import shape, size_tensor
from tvmlite._graph.ir.nodes import Expr
from tvmlite._ops.base.registry import Size

# For each spatial axis, the factor that the caller gave in place of a size.
Scales = Sequence[float | None]
# Up to this sum of height and width, eager mode's "nearest" ignores the factor of an axis that stays or doubles.
_SMALL_IMAGE = 128


def _is_multiple(old: Size, new: Size, *factors: int) -> bool:
    return any(is_same(size(old * factor), new) for factor in factors)


def _follows_from_sizes(old: Size, new: Size, scale: float | None) -> bool:
    if not scale:
        return True
    numerator, denominator = float(scale).as_integer_ratio()
    return denominator <= 1024 and _is_multiple(old, size(new * denominator), numerator)


def nearest(offset: float, node: NodeView, x: Expr, scales: Scales) -> Expr:
    """Eager mode works out its positions in float32, and its rounding errors decide which element is read."""
    axes = list(zip(shape(x)[2:], node.shape[2:], scales))
    if all(_follows_from_sizes(old, new, scale) and _is_multiple(old, new, 1, 2, 4, 8) for old, new, scale in axes):
        options = {"method": "nearest_neighbor", "coordinate_transformation_mode": "asymmetric"}
        return apply(f"image.resize{len(axes)}d", x, size=node.shape[2:], **options)
    for axis, (old, new, scale) in reversed(list(enumerate(axes, start=2))):
        step: Expr = as_tensor(old, "float32") / as_tensor(new, "float32")
        if scale and not offset and len(axes) == 2:
            is_small = apply("less_equal", as_tensor(size(sum(node.shape[2:])), "int64"), _SMALL_IMAGE)
            is_whole = apply("logical_or", apply("equal", step, 1), apply("equal", step, 0.5))
            step = where(apply("logical_and", is_small, is_whole), step, 1 / scale)
        elif scale:
            step = constant(1 / scale, "float32")
        places = cast(apply("add", cast(positions(new), "float32"), offset) * step, "int64")
        x = pick(x, apply("minimum", places, as_tensor(size(old - 1), "int64")), axis)
    return x


def blended(method: str, antialias: bool, node: NodeView, x: Expr, scales: Scales, aligns_corners: bool) -> Expr:
    if not is_float(x) or (antialias and aligns_corners):
        raise Unsupported("with both antialias and align_corners" if is_float(x) else "on integers")
    old, new = shape(x)[2:], node.shape[2:]
    mode, alpha = "align_corners" if aligns_corners else "half_pixel", -0.5 if antialias else -0.75
    is_plain = aligns_corners or all(map(_follows_from_sizes, old, new, scales))
    if is_plain and not antialias:
        options = {"method": method, "coordinate_transformation_mode": mode, "cubic_alpha": alpha}
        return apply(f"image.resize{len(new)}d", in_full(x), size=new, **options)
    factors: Expr | None = None if is_plain else constant([scale or 1 for scale in scales], "float64")
    if factors is not None and method == "linear":
        # An axis whose size stays is copied, whatever its factor.
        factors = where(apply("equal", size_tensor(old), size_tensor(new)), 1, factors)
    return apply(
        "onnx.resize",
        in_full(x),
        factors,
        axes=tuple(range(2, rank(x))),
        size=new,
        method=method,
        mode=mode,
        rounding="floor",
        cubic_alpha=alpha,
        exclude_outside=antialias,
        extrapolation=0.0,
        antialias=antialias,
    )


def _overloads(name: str, resize: Callable[..., Expr]) -> dict[str, Converter]:
    """Return the rows of an operator. After the sizes and any flag come its factors: one by one, or in "vec" a list."""

    def one_by_one(node: NodeView, x: Expr, sizes: Sequence[Size], *others: float | None) -> Expr:
        scales, flags = others[2 - rank(x) :], others[: 2 - rank(x)]
        if any(scales) and not all(scales):
            raise Unsupported("with a factor for only some axes")
        return resize(node, x, scales, *flags)

    def listed(node: NodeView, x: Expr, sizes: Sequence[Size] | None, *others: Scales | None) -> Expr:
        return resize(node, x, others[-1] or [None] * (rank(x) - 2), *others[:-1])

    return {f"{name}.default": one_by_one, f"{name}.vec": listed}


def grid_sample(node: NodeView, x: Expr, grid: Expr, method: int, padding: int, aligns_corners: bool) -> Expr:
    grid, padding_mode = in_full(grid), ("zeros", "border", "reflection")[padding]
    if (method, padding_mode) == (1, "reflection"):
        # A point is mirrored before it is rounded, which decides a tie.
        distance = apply("abs", apply("subtract", apply("floor_mod", apply("subtract", grid, 1), 4), 2))
        grid = where(apply("greater", apply("abs", grid), 1), apply("subtract", distance, 1), grid)
    options = {"padding_mode": padding_mode, "align_corners": aligns_corners}
    return apply("sampling.grid", in_full(x), grid, method=("linear", "nearest", "cubic")[method], **options)


_RESIZES = {
    **{f"upsample_nearest{count}d": partial(nearest, 0.0) for count in (1, 2, 3)},
    **{f"_upsample_nearest_exact{count}d": partial(nearest, 0.5) for count in (1, 2, 3)},
    **{f"upsample_{name}": partial(blended, "linear", False) for name in ("linear1d", "bilinear2d", "trilinear3d")},
    "upsample_bicubic2d": partial(blended, "cubic", False),
    "_upsample_bilinear2d_aa": partial(blended, "linear", True),
    "_upsample_bicubic2d_aa": partial(blended, "cubic", True),
}
CONVERTERS: Table = {
    **{key: convert for name, resize in _RESIZES.items() for key, convert in _overloads(name, resize).items()},
    "grid_sampler_2d": grid_sample,
    "grid_sampler_3d": grid_sample,
}
