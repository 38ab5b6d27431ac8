"""Converters of products, convolutions and batch normalisation."""

from collections.abc import Sequence

import numpy as np

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import move_axis, reshape, reverse
from tvmlite._frontends.common.building import cast, constant, rank, size
from tvmlite._frontends.stablehlo.shapes import pad
from tvmlite._frontends.stablehlo.view import Attributes, OpView, Table
from tvmlite._graph.ir.build import call, dtype, shape
from tvmlite._graph.ir.nodes import Constant, Expr, TupleGetItem
from tvmlite._ops.base.registry import Size
from tvmlite._ops.nn.layouts import spatial_letters

MAX_SPATIAL_AXES = 3


def _summing_dtype(op: OpView) -> str:
    return "int64" if op.dtype == "bool" else op.dtype


def _contract(op: OpView, a: Expr, b: Expr, numbers: Attributes) -> Expr:
    labels = [[f"{side}{axis}" for axis in range(rank(x))] for side, x in (("lhs", a), ("rhs", b))]
    shared = {}
    for role in ("batching", "contracting"):
        ours = numbers.axes(f"lhs_{role}_dimensions", rank(a))
        theirs = numbers.axes(f"rhs_{role}_dimensions", rank(b))
        if len(ours) != len(theirs):
            raise TVMValueError(f"the {role} dimensions must come in pairs, got {ours} and {theirs}")
        shared[role] = [f"{role}{number}" for number in range(len(ours))]
        for own, axes in zip(labels, (ours, theirs)):
            for axis, label in zip(axes, shared[role]):
                if own[axis] in shared["batching"]:
                    raise TVMValueError(f"axis {axis} is both a batching and a contracting dimension")
                own[axis] = label
    left, right = labels
    is_layer = rank(a) > 0 and rank(b) == 2 and shared == {"batching": [], "contracting": left[-1:]}
    if is_layer and op.dtype != "bool":
        # As a layer of the library, it gets its weights packed once.
        return call("nn.matmul", a, b, out_dtype=op.dtype, transpose_b=right[1] == left[-1])
    output = [*shared["batching"], *(label for label in left + right if label.startswith(("lhs", "rhs")))]
    product = call("products.contract", a, b, left=left, right=right, output=output, dtype=_summing_dtype(op))
    return cast(product, op.dtype)


def _dot(op: OpView, a: Expr, b: Expr) -> Expr:
    numbers = {"lhs_contracting_dimensions": [rank(a) - 1], "rhs_contracting_dimensions": [0]}
    return _contract(op, a, b, Attributes(numbers))


def _layout(numbers: Attributes, operand: str, roles: dict[str, str], count: int) -> str:
    """Return a layout such as NHWC. `roles` names the attributes of the letters that are not spatial."""
    spatial = numbers.axes(f"{operand}_spatial_dimensions", count, count - 2)
    letters = {numbers.axis(f"{operand}_{role}_dimension", count, 0): letter for letter, role in roles.items()}
    letters |= dict(zip(spatial, spatial_letters(count - 2)))
    if len(letters) < count:
        raise TVMValueError(f"the dimension numbers of the {operand} name one axis twice")
    return "".join(letters[axis] for axis in range(count))


def _batch_groups_as_features(x: Expr, layout: str, groups: int) -> Expr:
    """Return `x` with each of the `groups` parts of its batch as a group of its channels."""
    batch, channel, sizes = layout.index("N"), layout.index("C"), list(shape(x))
    sizes[batch] = size(sizes[batch] // groups)
    parts = reshape(x, [*sizes[:batch], groups, *sizes[batch:]])
    sizes[channel] = size(sizes[channel] * groups)
    return reshape(move_axis(parts, batch, channel), sizes)


def _spread_out(x: Expr, layout: str, padding: Sequence[Size], dilation: Sequence[int]) -> Expr:
    letters = spatial_letters(len(dilation))
    widths = [dict(zip(letters, values)) for values in (padding[::2], padding[1::2], [gap - 1 for gap in dilation])]
    zero = cast(constant(0), dtype(x))
    return pad(x, zero, *([by_letter.get(letter, 0) for letter in layout] for by_letter in widths))


def _convolve(op: OpView, x: Expr, weight: Expr, widths: Expr | None) -> Expr:
    count, numbers = rank(x) - 2, op.group("dimension_numbers")
    if not 1 <= count <= MAX_SPATIAL_AXES or rank(weight) != rank(x):
        raise TVMValueError(f"both operands must have one rank, with 1 to {MAX_SPATIAL_AXES} spatial axes")
    layout, result = (_layout(numbers, name, {"N": "batch", "C": "feature"}, rank(x)) for name in ("input", "output"))
    kernel = _layout(numbers, "kernel", {"I": "input_feature", "O": "output_feature"}, rank(x))
    padding: Sequence[Size] = op.integers("padding", 2 * count, 0) if widths is None else op.sizes(widths, 2 * count)
    dilation, batch_groups = op.integers("lhs_dilation", count, 1), op.integer("batch_group_count", 1)
    if batch_groups < 1:
        raise TVMValueError(f"batch_group_count must be positive, got {batch_groups}")
    if 0 in op.result.shape and None not in op.result.shape:
        # The library refuses a window that is larger than its input.
        return call("zeros", shape=op.static_shape, dtype=op.dtype)
    if batch_groups > 1:
        x = _batch_groups_as_features(x, layout, batch_groups)
    flips = zip(spatial_letters(count), op.integers("window_reversal", count, 0))
    is_finite = isinstance(weight, Constant) and np.isfinite(weight.array).all()
    weight = reverse(weight, [kernel.index(letter) for letter, is_flipped in flips if is_flipped])
    strides, tap_gaps = (op.integers(name, count, 1) for name in ("window_strides", "rhs_dilation"))
    groups = op.integer("feature_group_count", 1) * batch_groups
    # XLA multiplies ordinary padding with the weights. Its general loops, for an input that is dilated or cut, do not.
    skips_gaps = set(dilation) != {1} or any(isinstance(width, int) and width < 0 for width in padding)
    spread, widths_left = x, padding
    if skips_gaps or not all(isinstance(width, int) for width in padding):
        spread, widths_left = _spread_out(x, layout, padding, dilation), [0] * len(padding)
    product = call(
        f"nn.conv{count}d",
        spread,
        weight,
        strides=strides,
        padding=[*widths_left[::2], *widths_left[1::2]],
        dilation=tap_gaps,
        groups=groups,
        data_layout=layout,
        kernel_layout=kernel,
        out_layout="" if result == layout else result,
        out_dtype=_summing_dtype(op),
    )
    if skips_gaps and not is_finite and "float" in op.dtype:
        layouts, windows = [result, layout, kernel], list(zip(strides, tap_gaps, padding[::2], dilation))
        product = call("windows.skip_gaps", product, x, weight, layouts=layouts, windows=windows, groups=groups)
    return cast(product, op.dtype)


def _batch_norm(op: OpView, x: Expr, scale: Expr, offset: Expr, mean: Expr, variance: Expr) -> Expr:
    options = {"axis": op.axis("feature_index", rank(x)), "epsilon": op.get("epsilon", float, "a float")}
    return TupleGetItem(call("nn.batch_norm", x, scale, offset, mean, variance, **options), 0)


CONVERTERS: Table = {
    "batch_norm_inference": _batch_norm,
    "convolution": lambda op, x, weight: _convolve(op, x, weight, None),
    "dot": _dot,
    "dot_general": lambda op, a, b: _contract(op, a, b, op.group("dot_dimension_numbers", {})),
    "dynamic_conv": _convolve,
    "einsum": lambda op, a, b: call("einsum", [cast(x, op.dtype) for x in (a, b)], equation=op.text("einsum_config")),
}
