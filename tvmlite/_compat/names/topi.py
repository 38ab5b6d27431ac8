"""The operator library."""

from tvmlite._compat.names.sources import Source, parts_of, taken_from

ALIASES = {
    # TVM 0.6
    "topi": "tvm.topi",
    "tvm.topi.util": "tvm.topi.utils",
    "tvm.topi.nn.util": "tvm.topi.nn.utils",
    # TVM 0.10
    **parts_of("tvm.topi", "broadcast math reduction tensor transform"),
    **parts_of("tvm.topi.nn", "bnn depthwise_conv2d elemwise pooling"),
    **parts_of("tvm.topi.generic", "injective nn"),
    **parts_of("tvm.topi.x86", "binarize_pack binary_dense injective nn"),
}

# Modules that give way to a function of their own name. Each has the names of its package.
NAMED_AFTER_A_FUNCTION = frozenset(
    parts_of("tvm.topi", "einsum searchsorted sort unique")
    | parts_of("tvm.topi.nn", "batch_matmul conv1d conv2d dense dilate pad softmax")
)

_OLD_OPERATORS = "_compat.old_operators"

ADDITIONS: dict[str, list[Source]] = {
    "tvm.topi": [taken_from(_OLD_OPERATORS, "elemwise_sum take")],
    "tvm.topi.generic": [taken_from(_OLD_OPERATORS, "default_schedule")],
    "tvm.topi.nn": [taken_from(_OLD_OPERATORS, "conv2d conv2d_transpose_nchw get_pad_tuple pool")],
    "tvm.topi.nn.utils": [taken_from(_OLD_OPERATORS, "get_pad_tuple") | taken_from("topi.utils", "get_const_int")],
    "tvm.topi.testing": ["tvmlite._compat.topi_testing"],
    "tvm.topi.utils": [
        taken_from(_OLD_OPERATORS, "get_const_float prod"),
        taken_from("_ops.base.shapes", ravel_index="flatten_index", unravel_index="unflatten_index"),
    ],
}
