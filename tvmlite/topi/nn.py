"""Layers of neural networks."""

from tvmlite._ops.nn.layers import batch_norm, layer_norm, leaky_relu, log_softmax, prelu, relu, softmax
from tvmlite._ops.tensor.padding import dilate
from tvmlite._ops.tensor.products import batch_matmul, binarize_pack, binary_dense, dense
from tvmlite._ops.tensor.reshape import batch_flatten as flatten
from tvmlite._ops.topi.signatures import (
    adaptive_pool,
    conv1d,
    conv2d,
    conv2d_nchw,
    conv2d_nhwc,
    conv2d_transpose_nchw,
    depthwise_conv2d_nchw,
    depthwise_conv2d_nhwc,
    global_pool,
    group_conv2d_nchw,
    group_conv2d_nhwc,
    pad,
    pool1d,
    pool2d,
    pool3d,
)

__all__ = [
    "adaptive_pool", "batch_matmul", "batch_norm", "binarize_pack", "binary_dense", "conv1d", "conv2d", "conv2d_nchw",
    "conv2d_nhwc", "conv2d_transpose_nchw", "dense", "depthwise_conv2d_nchw", "depthwise_conv2d_nhwc", "dilate",
    "flatten", "global_pool", "group_conv2d_nchw", "group_conv2d_nhwc", "layer_norm", "leaky_relu", "log_softmax",
    "pad", "pool1d", "pool2d", "pool3d", "prelu", "relu", "softmax",
]  # fmt: skip
