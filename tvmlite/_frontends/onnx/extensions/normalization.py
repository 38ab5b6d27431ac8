"""Layer normalizations, alone and with what comes before them."""

from tvmlite._frontends.onnx.converters import normalization
from tvmlite._frontends.onnx.extension import Extension, Extensions

_LAYER = {"axis": -1, "epsilon": 1e-5, "stash_type": 1}

EXTENSIONS: Extensions = {
    # ONNX Runtime has these two in the standard's domain, and the first in opsets before the standard took it up.
    "LayerNormalization": Extension(normalization.CONVERTERS["LayerNormalization"], "x scale bias?", **_LAYER),
    "SimplifiedLayerNormalization": Extension(normalization.CONVERTERS["RMSNormalization"], "x scale", **_LAYER),
}
