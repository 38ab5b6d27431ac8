"""Layers of neural networks."""

from tvmlite._exports import export_all
from tvmlite._ops.nn.layers import batch_norm as batch_norm
from tvmlite._ops.nn.layers import layer_norm as layer_norm
from tvmlite._ops.nn.layers import leaky_relu as leaky_relu
from tvmlite._ops.nn.layers import log_softmax as log_softmax
from tvmlite._ops.nn.layers import prelu as prelu
from tvmlite._ops.nn.layers import relu as relu
from tvmlite._ops.nn.layers import softmax as softmax
from tvmlite._ops.tensor.padding import dilate as dilate
from tvmlite._ops.tensor.products import batch_matmul as batch_matmul
from tvmlite._ops.tensor.products import binarize_pack as binarize_pack
from tvmlite._ops.tensor.products import binary_dense as binary_dense
from tvmlite._ops.tensor.products import dense as dense
from tvmlite._ops.topi.signatures import adaptive_pool as adaptive_pool
from tvmlite._ops.topi.signatures import conv1d as conv1d
from tvmlite._ops.topi.signatures import conv2d as conv2d
from tvmlite._ops.topi.signatures import conv2d_nchw as conv2d_nchw
from tvmlite._ops.topi.signatures import conv2d_nhwc as conv2d_nhwc
from tvmlite._ops.topi.signatures import conv2d_transpose_nchw as conv2d_transpose_nchw
from tvmlite._ops.topi.signatures import depthwise_conv2d_nchw as depthwise_conv2d_nchw
from tvmlite._ops.topi.signatures import depthwise_conv2d_nhwc as depthwise_conv2d_nhwc
from tvmlite._ops.topi.signatures import flatten as flatten
from tvmlite._ops.topi.signatures import global_pool as global_pool
from tvmlite._ops.topi.signatures import group_conv2d_nchw as group_conv2d_nchw
from tvmlite._ops.topi.signatures import group_conv2d_nhwc as group_conv2d_nhwc
from tvmlite._ops.topi.signatures import pad as pad
from tvmlite._ops.topi.signatures import pool1d as pool1d
from tvmlite._ops.topi.signatures import pool2d as pool2d
from tvmlite._ops.topi.signatures import pool3d as pool3d

export_all(__name__)
