"""The operator library."""

from tvmlite._compat.names.sources import Source, parts_of, taken_from

ALIASES = {
    # TVM 0.6
    "topi": "tvm.topi",
    "tvm.topi.util": "tvm.topi.utils",
    "tvm.topi.nn.util": "tvm.topi.nn.utils",
    # TVM 0.10
    **parts_of("tvm.topi", "broadcast math reduction scan tensor transform"),
    **parts_of("tvm.topi.image", "dilation2d resize"),
    **parts_of("tvm.topi.nn", "bitserial_conv2d bitserial_util bnn correlation deformable_conv2d depthwise_conv2d"),
    **parts_of("tvm.topi.nn", "conv1d_transpose conv2d_transpose conv3d conv3d_transpose"),
    **parts_of("tvm.topi.nn", "elemwise local_response_norm loss mapping pooling sparse"),
    **parts_of("tvm.topi.vision", "nms rcnn"),
    **parts_of("tvm.topi.generic", "image injective nn vision"),
    **parts_of("tvm.topi.x86", "binarize_pack binary_dense conv2d conv3d dense depthwise_conv2d injective nn pooling"),
}

# Modules that give way to a function of their own name. Each has the names of its package.
NAMED_AFTER_A_FUNCTION = frozenset(
    parts_of("tvm.topi", "argwhere einsum scatter scatter_add searchsorted sort stft unique")
    | parts_of("tvm.topi.image", "grid_sample")
    | parts_of("tvm.topi.nn", "batch_matmul batch_norm bitserial_dense conv1d conv2d dense dilate flatten lstm pad")
    | parts_of("tvm.topi.nn", "batch_to_space_nd depth_to_space softmax space_to_batch_nd space_to_depth upsampling")
)

_OLD_OPERATORS = "_compat.old_operators"
_BLOCKED = taken_from(_OLD_OPERATORS, "conv2d_NCHWc depthwise_conv2d_NCHWc")
_PADDING = taken_from(
    _OLD_OPERATORS,
    "get_pad_tuple get_pad_tuple_generic",
    get_pad_tuple1d="get_pad_tuple",
    get_pad_tuple3d="get_pad_tuple",
)

ADDITIONS: dict[str, list[Source]] = {
    "tvm.relay.nn": [
        taken_from("_compat.old_layouts", "avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool2d max_pool3d"),
        taken_from("_compat.old_layouts", "contrib_conv2d_nchwc"),
        taken_from("relay.nn", fast_softmax="softmax"),
    ],
    "tvm.topi": [taken_from(_OLD_OPERATORS, "take")],
    "tvm.topi.generic": [taken_from(_OLD_OPERATORS, "default_schedule")],
    "tvm.topi.nn": [
        taken_from(_OLD_OPERATORS, "conv2d conv2d_transpose_nchw pool pool1d pool2d pool3d") | _BLOCKED | _PADDING,
        taken_from("topi.nn", fast_softmax="softmax"),
    ],
    "tvm.topi.nn.utils": [_PADDING | taken_from("topi.utils", "get_const_int")],
    "tvm.topi.testing": ["tvmlite._compat.topi_testing", "tvmlite._compat.topi_references"],
    "tvm.topi.utils": [
        taken_from(_OLD_OPERATORS, "get_const_float prod"),
        taken_from("_ops.base.shapes", ravel_index="flatten_index", unravel_index="unflatten_index"),
    ],
    # TVM had its own definition of each for x86, with the same arguments.
    "tvm.topi.x86": [
        taken_from("topi.nn", "batch_matmul bitserial_dense", dense_nopack="dense", dense_pack="dense"),
        taken_from("topi.nn", "bitserial_conv2d_nchw bitserial_conv2d_nhwc conv2d_nhwc conv3d_ncdhw conv3d_ndhwc"),
        taken_from("topi.nn", "conv2d_transpose_nchw conv3d_transpose_ncdhw depthwise_conv2d_nchw group_conv2d_nchw"),
        taken_from("topi", "concatenate") | taken_from("topi.vision", "roi_align_nchw") | _BLOCKED,
    ],
}
