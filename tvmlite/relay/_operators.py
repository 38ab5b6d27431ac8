"""The operators that both `relay` and `relay.op` offer, under Relay's names and with its defaults."""

from tvmlite._exports import export_all
from tvmlite._graph.relay.signatures import arange as arange
from tvmlite._graph.relay.signatures import argmax as argmax
from tvmlite._graph.relay.signatures import argmin as argmin
from tvmlite._graph.relay.signatures import mean_std as mean_std
from tvmlite._graph.relay.signatures import mean_variance as mean_variance
from tvmlite._graph.relay.signatures import publish
from tvmlite._graph.relay.signatures import segment_sum as segment_sum

abs, negative, sign, copy, popcount = map(publish, ("abs", "negative", "sign", "copy", "popcount"))
exp, exp2, expm1, erf, sigmoid = map(publish, ("exp", "exp2", "expm1", "erf", "sigmoid"))
log, log2, log10, log1p, sqrt, rsqrt = map(publish, ("log", "log2", "log10", "log1p", "sqrt", "rsqrt"))
sin, cos, tan, asin, acos, atan, atan2 = map(publish, ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"))
sinh, cosh, tanh, asinh, acosh, atanh = map(publish, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
floor, ceil, trunc, round, nearbyint = map(publish, ("floor", "ceil", "trunc", "round", "nearbyint"))
isnan, isinf, isfinite = map(publish, ("isnan", "isinf", "isfinite"))
add, subtract, multiply, divide, power = map(publish, ("add", "subtract", "multiply", "divide", "power"))
floor_divide, trunc_divide = map(publish, ("floor_divide", "trunc_divide"))
mod, floor_mod, trunc_mod, maximum, minimum = map(publish, ("mod", "floor_mod", "trunc_mod", "maximum", "minimum"))
equal, not_equal, less, less_equal = map(publish, ("equal", "not_equal", "less", "less_equal"))
greater, greater_equal = map(publish, ("greater", "greater_equal"))
logical_not, logical_and, logical_or, logical_xor = (publish(f"logical_{name}") for name in ("not", "and", "or", "xor"))
bitwise_not, bitwise_and, bitwise_or, bitwise_xor = (publish(f"bitwise_{name}") for name in ("not", "and", "or", "xor"))
left_shift, right_shift = map(publish, ("left_shift", "right_shift"))
fixed_point_multiply = publish("fixed_point_multiply")
cast, cast_like, reinterpret, where = map(publish, ("cast", "cast_like", "reinterpret", "where"))
clip = publish("clip", rename={"x": "a"})

full, zeros, ones, one_hot = map(publish, ("full", "zeros", "ones", "one_hot"))
full_like, zeros_like, ones_like = map(publish, ("full_like", "zeros_like", "ones_like"))
shape_of, ndarray_size = map(publish, ("shape_of", "ndarray_size"))

sum, prod, min, max, all, any = map(publish, ("sum", "prod", "min", "max", "all", "any"))
mean, variance, std, logsumexp = map(publish, ("mean", "variance", "std", "logsumexp"))
cumsum, cumprod = map(publish, ("cumsum", "cumprod"))
collapse_sum_to, collapse_sum_like = map(publish, ("collapse_sum_to", "collapse_sum_like"))

reshape, reshape_like, squeeze, expand_dims = map(publish, ("reshape", "reshape_like", "squeeze", "expand_dims"))
# With a default of its own, the text of a call always shows the axes, as TVM's did.
transpose = publish("transpose", axes=None)
concatenate, stack, tile, repeat = map(publish, ("concatenate", "stack", "tile", "repeat"))
broadcast_to, broadcast_to_like, strided_slice = map(publish, ("broadcast_to", "broadcast_to_like", "strided_slice"))
split, slice_like, strided_set = map(publish, ("split", "slice_like", "strided_set"))
layout_transform, meshgrid, sliding_window = map(publish, ("layout_transform", "meshgrid", "sliding_window"))
reverse_reshape = publish("contrib_reverse_reshape")
flip = reverse = publish("reverse")
take, gather, gather_nd, scatter_nd = map(publish, ("take", "gather", "gather_nd", "scatter_nd"))
matmul, tensordot, einsum = publish("matmul", {"a": "a"}), publish("tensordot", {"a": "a"}), publish("einsum")
stft = publish("stft")

trilu, sequence_mask, matrix_set_diag = map(publish, ("trilu", "sequence_mask", "matrix_set_diag"))
adv_index, reverse_sequence, unravel_index = map(publish, ("adv_index", "reverse_sequence", "unravel_index"))
scatter, scatter_add, invert_permutation = map(publish, ("scatter", "scatter_add", "invert_permutation"))
sparse_to_dense, sparse_reshape = map(publish, ("sparse_to_dense", "sparse_reshape"))
sparse_fill_empty_rows = publish("sparse_fill_empty_rows")

sort, sort_by, unique, argwhere, in_top_k = map(publish, ("sort", "sort_by", "unique", "argwhere", "in_top_k"))
argsort = publish("argsort", omit=("valid_count",), dtype="int32")
topk = publish("topk", dtype="int32")
searchsorted = publish("searchsorted", rename={"out_dtype": "dtype"}, out_dtype="int32")

export_all(__name__)
