"""Layer normalizations, alone and with the sums that come before them."""

from tvmlite._core.errors import TVMValueError
from tvmlite._frontends.common.axes import pick, positions, reshape
from tvmlite._frontends.common.building import apply, cast, full
from tvmlite._frontends.onnx.converters.normalization import layer_dtypes, layer_normalization, rms_normalization
from tvmlite._frontends.onnx.extension import Extension, Extensions
from tvmlite._frontends.onnx.extensions.fused import with_bias
from tvmlite._frontends.onnx.view import Maybe, NodeView, in_float32
from tvmlite._graph.ir.build import dtype, shape
from tvmlite._graph.ir.nodes import Expr


def _on_last_axis(node: NodeView, outputs: int) -> NodeView:
    """Return the view of a plain normalization, which gives the first `outputs` of `node`."""
    return NodeView({"axis": -1, "epsilon": node["epsilon"]}, node.outputs[:outputs])


def _sum(x: Expr, skip: Expr, bias: Maybe) -> Expr:
    # The reshape costs nothing, and refuses a skip that would enlarge the input.
    return reshape(with_bias(x, bias) + skip, shape(x))


def skip_layer(
    node: NodeView, x: Expr, skip: Expr, scale: Expr, shift: Maybe = None, bias: Maybe = None
) -> tuple[Expr, ...]:
    total = _sum(x, skip, bias)
    return *layer_normalization(_on_last_axis(node, 3), total, scale, shift), total


def skip_simplified(node: NodeView, x: Expr, skip: Expr, scale: Expr, bias: Maybe = None) -> tuple[Expr, ...]:
    total = _sum(x, skip, bias)
    result, factor = rms_normalization(_on_last_axis(node, 1), total, scale)
    return result, full(shape(factor), 0, dtype(factor)), factor, total


def _skip_dtypes(node: NodeView, x: Expr, *others: Expr) -> list[str]:
    return [dtype(x), "float32", "float32", dtype(x)]


def embed_layer(
    node: NodeView,
    ids: Expr,
    segment_ids: Maybe,
    words: Expr,
    places: Expr,
    segments: Maybe,
    scale: Expr,
    shift: Expr,
    mask: Maybe = None,
    place_ids: Maybe = None,
) -> tuple[Expr, ...]:
    batch, length = shape(ids)
    total: Expr = pick(words, ids) + pick(places, positions(length) if place_ids is None else place_ids)
    if segment_ids is not None and segments is not None:
        total = total + pick(segments, segment_ids)
    elif segment_ids is not segments:
        raise TVMValueError("it needs both the segments' ids and their embedding, or neither")
    total = reshape(total, (batch, length, shape(words)[1]))
    is_token = full((batch, 0), 0, "bool") if mask is None else apply("equal", reshape(mask, (batch, length)), 1)
    lengths = apply("sum", cast(is_token, "int32"), axis=(1,))
    return layer_normalization(_on_last_axis(node, 1), total, scale, shift)[0], lengths, total


_LAYER = {"axis": -1, "epsilon": 1e-5, "stash_type": 1}

EXTENSIONS: Extensions = {
    # ONNX Runtime has these two in the standard's domain, and the first in opsets before the standard took it up.
    "LayerNormalization": Extension(in_float32(layer_normalization, layer_dtypes), "x scale bias?", **_LAYER),
    "SimplifiedLayerNormalization": Extension(
        in_float32(rms_normalization, lambda node, x, scale: [dtype(scale), "float32"]), "x scale", **_LAYER
    ),
    "com.microsoft.EmbedLayerNormalization": Extension(
        in_float32(embed_layer, lambda node, *inputs: [dtype(inputs[2]), "int32", dtype(inputs[2])]),
        "ids segment_ids? words places segments? scale shift mask? place_ids?",
        epsilon=1e-12,
        mask_index_type=int,
    ),
    "com.microsoft.SkipLayerNormalization": Extension(
        in_float32(skip_layer, _skip_dtypes), "x skip scale shift? bias?", epsilon=1e-12
    ),
    "com.microsoft.SkipSimplifiedLayerNormalization": Extension(
        in_float32(skip_simplified, _skip_dtypes), "x skip scale bias?", epsilon=1e-12
    ),
}
