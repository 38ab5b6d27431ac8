"""Operators on quantized tensors, in which an integer q stands for (q - zero point) * scale."""

from tvmlite._exports import export_all
from tvmlite._graph.passes.canonicalize_qnn import requantize_config as requantize_config
from tvmlite._graph.relay.qnn import publish
from tvmlite._graph.relay.qnn import simulated_dequantize as simulated_dequantize
from tvmlite._graph.relay.qnn import simulated_quantize as simulated_quantize

quantize, dequantize, requantize = map(publish, ("quantize", "dequantize", "requantize"))
dense, batch_matmul, conv2d, conv2d_transpose = map(publish, ("dense", "batch_matmul", "conv2d", "conv2d_transpose"))
add, subtract, mul, concatenate = map(publish, ("add", "subtract", "mul", "concatenate"))
abs, erf, exp, log, sqrt, rsqrt = map(publish, ("abs", "erf", "exp", "log", "sqrt", "rsqrt"))
sigmoid, tanh, hardswish, leaky_relu = map(publish, ("sigmoid", "tanh", "hardswish", "leaky_relu"))

export_all(__name__)
