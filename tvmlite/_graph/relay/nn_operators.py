"""The operators of `relay.nn` and `relay.image`, under Relay's names and with its defaults."""

from collections.abc import Callable, Iterator
from typing import Any

from tvmlite._graph.ir.nodes import Expr
from tvmlite._graph.relay.signatures import publish

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "adaptive_max_pool3d", "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_flatten", "batch_matmul", "batch_norm",
    "bias_add", "binarize_pack", "binary_dense", "conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d",
    "conv3d_transpose", "dense", "dilate", "dropout", "global_avg_pool1d", "global_avg_pool2d", "global_avg_pool3d",
    "global_max_pool1d", "global_max_pool2d", "global_max_pool3d", "group_norm", "instance_norm", "layer_norm",
    "leaky_relu", "log_softmax", "matmul", "max_pool1d", "max_pool2d", "max_pool3d", "pad", "prelu", "relu", "softmax",
]  # fmt: skip


def _in_each_rank(template: str, **options: Any) -> Iterator[Callable[..., Any]]:
    return (publish(template.format(rank), **options) for rank in (1, 2, 3))


conv1d, conv2d, conv3d = _in_each_rank("nn.conv{}d")
conv1d_transpose, conv2d_transpose, conv3d_transpose = _in_each_rank("nn.conv{}d_transpose")
max_pool1d, max_pool2d, max_pool3d = _in_each_rank("nn.max_pool{}d", omit=("count_include_pad",))
avg_pool1d, avg_pool2d, avg_pool3d = _in_each_rank("nn.avg_pool{}d")
global_max_pool1d, global_max_pool2d, global_max_pool3d = _in_each_rank("nn.global_max_pool{}d")
global_avg_pool1d, global_avg_pool2d, global_avg_pool3d = _in_each_rank("nn.global_avg_pool{}d")
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = _in_each_rank("nn.adaptive_max_pool{}d")
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _in_each_rank("nn.adaptive_avg_pool{}d")
resize1d, resize2d, resize3d = _in_each_rank("image.resize{}d")

relu, leaky_relu, softmax, log_softmax = map(publish, ("nn.relu", "nn.leaky_relu", "nn.softmax", "nn.log_softmax"))
prelu = publish("nn.prelu", rename={"slope": "alpha"})
bias_add, dropout, batch_flatten, pad = map(publish, ("nn.bias_add", "nn.dropout", "nn.batch_flatten", "nn.pad"))
layer_norm, instance_norm, group_norm = map(publish, ("nn.layer_norm", "nn.instance_norm", "nn.group_norm"))
batch_norm = publish("nn.batch_norm")
dilate, binarize_pack = publish("nn.dilate", omit=("name",)), publish("nn.binarize_pack", omit=("name",))
matmul, binary_dense = map(publish, ("nn.matmul", "nn.binary_dense"))
batch_matmul = publish("nn.batch_matmul", omit=("oshape",))
_dense = publish("nn.dense")


def dense(data: Expr, weight: Expr, units: int | None = None, out_dtype: str = "", span: None = None) -> Expr:
    """Return `data` times the transpose of `weight`, which has the shape (units, inputs)."""
    return _dense(data, weight, units=units, out_dtype=out_dtype or None)
