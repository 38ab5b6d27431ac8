"""TVM's operator library: functions from tensors to tensors, on constant and symbolic shapes."""

# First, so that no helper of that file hides an operator.
from tvmlite._ops.tensor.elementwise import *  # isort: skip
from tvmlite._exports import export_only
from tvmlite._ops.quantized.scheme import fixed_point_multiply
from tvmlite._ops.selection.coordinates import unravel_index
from tvmlite._ops.selection.lookups import reverse_sequence
from tvmlite._ops.selection.masks import matrix_set_diag, sequence_mask, trilu
from tvmlite._ops.selection.scatters import invert_permutation, scatter, scatter_add, sparse_to_dense
from tvmlite._ops.sorting.search import searchsorted, unique
from tvmlite._ops.sorting.sort import argsort, sort, sort_by
from tvmlite._ops.sorting.topk import in_top_k
from tvmlite._ops.tensor.create import arange, full_like, one_hot
from tvmlite._ops.tensor.cumulative import cumprod, cumsum
from tvmlite._ops.tensor.indexing import gather, gather_nd, scatter_nd, take
from tvmlite._ops.tensor.joining import concatenate, split, stack
from tvmlite._ops.tensor.layouts import layout_transform
from tvmlite._ops.tensor.products import matmul, tensordot
from tvmlite._ops.tensor.reduce import all, any, argmax, argmin, max, min, prod, sum
from tvmlite._ops.tensor.reshape import expand_dims, squeeze
from tvmlite._ops.tensor.sizes import ndarray_size
from tvmlite._ops.tensor.slicing import strided_set
from tvmlite._ops.tensor.transform import broadcast_to, meshgrid, repeat, sliding_window, tile, transpose
from tvmlite._ops.topi.signatures import einsum, flip, fmod, full, reshape, shape, topk
from tvmlite._ops.topi.tensors import (
    adv_index,
    argwhere,
    elemwise_sum,
    expand_like,
    fast_erf,
    fast_exp,
    fast_tanh,
    scanop,
    stft,
    strided_slice,
)
from tvmlite.topi import generic, image, nn, tag, utils, vision, x86

__all__ = [
    "abs", "acos", "acosh", "add", "adv_index", "all", "any", "arange", "argmax", "argmin", "argsort", "argwhere",
    "asin", "asinh", "atan", "atanh", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "broadcast_to", "cast",
    "ceil", "clip", "concatenate", "cos", "cosh", "cumprod", "cumsum", "divide", "einsum", "elemwise_sum", "equal",
    "erf", "exp", "expand_dims", "expand_like", "fast_erf", "fast_exp", "fast_tanh", "fixed_point_multiply", "flip",
    "floor", "floor_divide", "floor_mod", "fmod", "full", "full_like", "gather", "gather_nd", "generic", "greater",
    "greater_equal", "identity", "image", "in_top_k", "invert_permutation", "isfinite", "isinf", "isnan",
    "layout_transform", "left_shift", "less", "less_equal", "log", "log10", "log2", "logical_and", "logical_not",
    "logical_or", "logical_xor", "matmul", "matrix_set_diag", "max", "maximum", "meshgrid", "min", "minimum", "mod",
    "multiply", "ndarray_size", "nearbyint", "negative", "nn", "not_equal", "one_hot", "popcount", "power", "prod",
    "reinterpret", "repeat", "reshape", "reverse_sequence", "right_shift", "round", "rsqrt", "scanop", "scatter",
    "scatter_add", "scatter_nd", "searchsorted", "sequence_mask", "shape", "sigmoid", "sign", "sin", "sinh",
    "sliding_window", "sort", "sort_by", "sparse_to_dense", "split", "sqrt", "squeeze", "stack", "stft", "strided_set",
    "strided_slice", "subtract", "sum", "tag", "take", "tan", "tanh", "tensordot", "tile", "topk", "transpose", "trilu",
    "trunc", "trunc_divide", "trunc_mod", "unique", "unravel_index", "utils", "vision", "where", "x86",
]  # fmt: skip
export_only(__name__)
