"""Normalization layers."""

from collections.abc import Sequence

import onnx

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import axis_of, flat, reshape
from tvmlite._frontends.common.building import apply, cast, full, rank, size, where
from tvmlite._frontends.onnx.converters.reductions import lp_norm, reduced
from tvmlite._frontends.onnx.reading import Unsupported, element_type
from tvmlite._frontends.onnx.view import Maybe, NodeView, Table, direct, in_float32
from tvmlite._graph.ir.build import dtype, fields_of, shape
from tvmlite._graph.ir.nodes import Expr


def batch_normalization(node: NodeView, x: Expr, *parameters: Expr) -> tuple[Expr, ...]:
    scale, bias, mean, variance = (cast(parameter, dtype(x)) for parameter in parameters)

    def normalized(mean: Expr, variance: Expr) -> Expr:
        if rank(scale) > 1:
            # Up to opset 8 there may be parameters for each position, not only for each channel.
            return (x - mean) * apply("rsqrt", apply("add", variance, node["epsilon"])) * scale + bias
        return fields_of(apply("nn.batch_norm", x, scale, bias, mean, variance, axis=1, epsilon=node["epsilon"]))[0]

    def blended(old: Expr, new: Expr) -> Expr:
        return apply("multiply", old, node["momentum"]) + apply("multiply", new, 1 - node["momentum"])

    if node["training_mode"]:
        new_mean, new_variance = (apply(name, x, axis=(1,), exclude=True) for name in ("mean", "variance"))
        return normalized(new_mean, new_variance), blended(mean, new_mean), blended(variance, new_variance)
    if any(node.outputs[1:]):
        raise Unsupported("in training mode before opset 14")
    return (normalized(mean, variance),)


def _stashed(node: NodeView, x: Expr) -> Expr:
    """Return `x` in the dtype for its statistics. As in ONNX Runtime, stash_type never makes that less precise."""
    return cast(x, "float64") if node["stash_type"] == onnx.TensorProto.DOUBLE else x


def _last_axes(node: NodeView, x: Expr) -> tuple[int, ...]:
    return tuple(range(axis_of(node["axis"], rank(x)), rank(x)))


def _reciprocal_rms(node: NodeView, x: Expr, axes: Sequence[int]) -> Expr:
    return apply("divide", 1, apply("sqrt", apply("add", reduced(axes, "mean", x * x), node["epsilon"])))


def _spread(parameter: Expr, x: Expr) -> Expr:
    """Return a scale or a bias that broadcasts to `x`, and must not enlarge it."""
    return apply("broadcast_to", cast(parameter, dtype(x)), shape=shape(x))


def layer_normalization(node: NodeView, x: Expr, scale: Expr, bias: Maybe = None) -> tuple[Expr, ...]:
    axes, wide = _last_axes(node, x), _stashed(node, x)
    sizes = shape(x)[axes[0] :]
    bias = full(sizes, 0, dtype(x)) if bias is None else bias
    # The standard's function takes the mean of the squares less the square of the mean, which cancels far from zero.
    mean = reduced(axes, "mean", wide)
    centred = wide - mean
    factor = _reciprocal_rms(node, centred, axes)
    if not any(node.outputs[1:]) and shape(scale) == shape(bias) == sizes:
        return apply("nn.layer_norm", wide, scale, bias, axis=axes, epsilon=node["epsilon"]), mean, factor
    return centred * factor * _spread(scale, wide) + _spread(bias, wide), mean, factor


def layer_dtypes(node: NodeView, x: Expr, *parameters: Expr) -> list[str]:
    return [dtype(x), *(element_type(node["stash_type"]) if node.wants(index) else "float32" for index in (1, 2))]


def rms_normalization(node: NodeView, x: Expr, scale: Expr) -> tuple[Expr, Expr]:
    wide = _stashed(node, x)
    factor = _reciprocal_rms(node, wide, _last_axes(node, x))
    result = cast(wide * factor, dtype(scale))
    return result * _spread(scale, result), factor


def group_normalization(node: NodeView, x: Expr, scale: Expr, bias: Expr) -> Expr:
    options = {"num_groups": node["num_groups"], "epsilon": node["epsilon"]}
    return cast(apply("nn.group_norm", _stashed(node, x), scale, bias, **options), dtype(x))


def group_normalization_18(node: NodeView, x: Expr, *parameters: Expr) -> Expr:
    """Before opset 21, the scale and the bias have an entry for each group."""
    groups = node["num_groups"]
    if groups < 1:
        raise TVMValueError(f"num_groups must be at least 1, got {groups}")
    sizes = groups, size(shape(x)[1] // groups)
    repeated = (flat(apply("broadcast_to", reshape(vector, (groups, 1)), shape=sizes)) for vector in parameters)
    return group_normalization(node, x, *repeated)


def mean_variance_normalization(node: NodeView, x: Expr) -> Expr:
    axes = sorted(set(node.axes(x)))
    # Its epsilon is too small to hide the rounding error of a float32 mean, so flat data would come out as 1 or -1.
    wide = cast(x, "float64")
    centred = wide - reduced(axes, "mean", wide)
    deviation = apply("sqrt", reduced(axes, "mean", centred * centred))
    return cast(centred / apply("add", deviation, node.get("epsilon", 1e-9)), dtype(x))


def lp_normalization(node: NodeView, x: Expr) -> Expr:
    norm = lp_norm([axis_of(node["axis"], rank(x))], x, node.choice("p", {1: 1, 2: 2}))
    return where(apply("equal", norm, 0), 0, x / norm)


CONVERTERS: Table = {
    "BatchNormalization": in_float32(batch_normalization, lambda node, *inputs: [dtype(inputs[n]) for n in (0, 3, 4)]),
    "GroupNormalization": {18: in_float32(group_normalization_18), 21: in_float32(group_normalization)},
    "InstanceNormalization": in_float32(direct("nn.instance_norm", "epsilon")),
    "LayerNormalization": in_float32(layer_normalization, layer_dtypes),
    "LpNormalization": in_float32(lp_normalization),
    "MeanVarianceNormalization": in_float32(mean_variance_normalization),
    "RMSNormalization": in_float32(rms_normalization, lambda node, x, scale: [dtype(scale)]),
}
LIMITS = {"BatchNormalization": "Training mode from opset 14 on."}
