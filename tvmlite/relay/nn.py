"""The operators of neural networks."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.signatures import dense as dense
from tvmlite._graph.relay.signatures import publish
from tvmlite._graph.relay.sparse import sparse_add as sparse_add
from tvmlite._graph.relay.sparse import sparse_dense as sparse_dense
from tvmlite._graph.relay.sparse import sparse_transpose as sparse_transpose

conv1d = publish("nn.conv1d")
conv2d = publish("nn.conv2d")
conv3d = publish("nn.conv3d")
conv1d_transpose = publish("nn.conv1d_transpose")
conv2d_transpose = publish("nn.conv2d_transpose")
conv3d_transpose = publish("nn.conv3d_transpose")
max_pool1d = publish("nn.max_pool1d", omit=("count_include_pad", "empty_windows"))
max_pool2d = publish("nn.max_pool2d", omit=("count_include_pad", "empty_windows"))
max_pool3d = publish("nn.max_pool3d", omit=("count_include_pad", "empty_windows"))
avg_pool1d = publish("nn.avg_pool1d", omit=("empty_windows",))
avg_pool2d = publish("nn.avg_pool2d", omit=("empty_windows",))
avg_pool3d = publish("nn.avg_pool3d", omit=("empty_windows",))
global_max_pool1d = publish("nn.global_max_pool1d")
global_max_pool2d = publish("nn.global_max_pool2d")
global_max_pool3d = publish("nn.global_max_pool3d")
global_avg_pool1d = publish("nn.global_avg_pool1d")
global_avg_pool2d = publish("nn.global_avg_pool2d")
global_avg_pool3d = publish("nn.global_avg_pool3d")
adaptive_max_pool1d = publish("nn.adaptive_max_pool1d")
adaptive_max_pool2d = publish("nn.adaptive_max_pool2d")
adaptive_max_pool3d = publish("nn.adaptive_max_pool3d")
adaptive_avg_pool1d = publish("nn.adaptive_avg_pool1d")
adaptive_avg_pool2d = publish("nn.adaptive_avg_pool2d")
adaptive_avg_pool3d = publish("nn.adaptive_avg_pool3d")

relu, leaky_relu, softmax, log_softmax = map(publish, ("nn.relu", "nn.leaky_relu", "nn.softmax", "nn.log_softmax"))
prelu = publish("nn.prelu", rename={"slope": "alpha"})
bias_add, dropout, batch_flatten, pad = map(publish, ("nn.bias_add", "nn.dropout", "nn.batch_flatten", "nn.pad"))
layer_norm, instance_norm, group_norm = map(publish, ("nn.layer_norm", "nn.instance_norm", "nn.group_norm"))
batch_norm = publish("nn.batch_norm")
dilate, binarize_pack = publish("nn.dilate", omit=("name",)), publish("nn.binarize_pack", omit=("name",))
matmul, binary_dense = map(publish, ("nn.matmul", "nn.binary_dense"))
batch_matmul = publish("nn.batch_matmul", omit=("oshape",))

upsampling, upsampling3d = map(publish, ("nn.upsampling", "nn.upsampling3d"))
lrn, l2_normalize, mirror_pad, nll_loss = map(publish, ("nn.lrn", "nn.l2_normalize", "nn.mirror_pad", "nn.nll_loss"))
depth_to_space, space_to_depth = map(publish, ("nn.depth_to_space", "nn.space_to_depth"))
space_to_batch_nd, batch_to_space_nd = map(publish, ("nn.space_to_batch_nd", "nn.batch_to_space_nd"))
deformable_conv2d, correlation = publish("nn.deformable_conv2d", omit=("mask", "fades_in")), publish("nn.correlation")
bitpack, bitserial_dense, bitserial_conv2d = map(publish, ("nn.bitpack", "nn.bitserial_dense", "nn.bitserial_conv2d"))

export_all(__name__)
