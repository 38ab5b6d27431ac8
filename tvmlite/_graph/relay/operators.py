"""The operators of `relay`, under Relay's names and with its defaults."""

from typing import Any

from tvmlite._graph.ir.nodes import Expr
from tvmlite._graph.relay.signatures import publish

__all__ = [
    "abs", "acos", "acosh", "add", "all", "any", "arange", "argmax", "argmin", "argsort", "argwhere", "asin", "asinh",
    "atan", "atan2", "atanh", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "broadcast_to",
    "broadcast_to_like", "cast", "cast_like", "ceil", "clip", "concatenate", "copy", "cos", "cosh", "cumprod", "cumsum",
    "divide", "einsum", "equal", "erf", "exp", "exp2", "expand_dims", "expm1", "flip", "floor", "floor_divide",
    "floor_mod", "full", "full_like", "gather", "gather_nd", "greater", "greater_equal", "in_top_k", "isfinite",
    "isinf", "isnan", "left_shift", "less", "less_equal", "log", "log10", "log1p", "log2", "logical_and", "logical_not",
    "logical_or", "logical_xor", "matmul", "max", "maximum", "mean", "min", "minimum", "mod", "multiply",
    "ndarray_size", "nearbyint", "negative", "not_equal", "one_hot", "ones", "ones_like", "popcount", "power", "prod",
    "reinterpret", "repeat", "reshape", "reshape_like", "reverse", "right_shift", "round", "rsqrt", "scatter_nd",
    "searchsorted", "shape_of", "sigmoid", "sign", "sin", "sinh", "sort", "sort_by", "split", "sqrt", "squeeze",
    "stack", "strided_slice", "subtract", "sum", "take", "tan", "tanh", "tensordot", "tile", "topk", "transpose",
    "trunc", "trunc_divide", "trunc_mod", "unique", "variance", "where", "zeros", "zeros_like",
]  # fmt: skip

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
cast, cast_like, reinterpret, where = map(publish, ("cast", "cast_like", "reinterpret", "where"))
clip = publish("clip", rename={"x": "a"})

full, zeros, ones, one_hot = map(publish, ("full", "zeros", "ones", "one_hot"))
full_like, zeros_like, ones_like = map(publish, ("full_like", "zeros_like", "ones_like"))
shape_of, ndarray_size = map(publish, ("shape_of", "ndarray_size"))
_arange = publish("arange")

sum, prod, min, max, all, any = map(publish, ("sum", "prod", "min", "max", "all", "any"))
mean, variance, cumsum, cumprod = map(publish, ("mean", "variance", "cumsum", "cumprod"))
_argmax, _argmin = map(publish, ("argmax", "argmin"))

reshape, reshape_like, squeeze, expand_dims = map(publish, ("reshape", "reshape_like", "squeeze", "expand_dims"))
transpose, concatenate, stack, tile, repeat = map(publish, ("transpose", "concatenate", "stack", "tile", "repeat"))
broadcast_to, broadcast_to_like, strided_slice = map(publish, ("broadcast_to", "broadcast_to_like", "strided_slice"))
flip = reverse = publish("reverse")
take, gather, gather_nd, scatter_nd = map(publish, ("take", "gather", "gather_nd", "scatter_nd"))
matmul, tensordot, einsum = publish("matmul", {"a": "a"}), publish("tensordot", {"a": "a"}), publish("einsum")


split = publish("split")
sort, argwhere, in_top_k = map(publish, ("sort", "argwhere", "in_top_k"))
sort_by = publish("sort_by")
argsort = publish("argsort", omit=("valid_count",), dtype="int32")
topk = publish("topk", dtype="int32")
searchsorted = publish("searchsorted", rename={"out_dtype": "dtype"}, out_dtype="int32")
unique = publish("unique")


def arange(start: Any, stop: Any = None, step: Any = None, dtype: str = "float32", span: None = None) -> Expr:
    """Return evenly spaced values from `start` up to `stop`, which is left out. One bound is the stop."""
    bounds = (0, start) if stop is None else (start, stop)
    return _arange(*bounds, 1 if step is None else step, dtype)


def argmax(
    data: Expr, axis: Any = None, keepdims: bool = False, exclude: bool = False, select_last_index: bool = False
) -> Expr:
    """Return the positions of the greatest elements, as int32."""
    return _argmax(data, axis, keepdims, exclude=exclude, select_last_index=select_last_index)


def argmin(
    data: Expr, axis: Any = None, keepdims: bool = False, exclude: bool = False, select_last_index: bool = False
) -> Expr:
    """Return the positions of the least elements, as int32."""
    return _argmin(data, axis, keepdims, exclude=exclude, select_last_index=select_last_index)
