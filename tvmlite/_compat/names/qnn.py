"""Quantized operators."""

from tvmlite._compat.names.sources import Source, parts_of, taken_from

ALIASES = parts_of("tvm.relay.qnn.op", "qnn")

_SIMULATED = taken_from(
    "_ops.quantized.simulated", "SQNN_CODE_TO_DTYPE SQNN_DTYPE_TO_CODE simulated_dequantize simulated_quantize"
)

ADDITIONS: dict[str, list[Source]] = {
    "tvm.topi.nn": [_SIMULATED],
    "tvm.topi.nn.qnn": [_SIMULATED],
}
