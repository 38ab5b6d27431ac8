"""The names that a Call node may carry, and what each may do."""

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.node import Op

# Float functions, by their number of arguments.
MATH: dict[str, int] = {
    **dict.fromkeys(("exp", "exp2", "exp10", "expm1", "log", "log2", "log10", "log1p", "sqrt", "rsqrt"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"), 1),
    **dict.fromkeys(("asinh", "acosh", "atanh", "erf", "sigmoid"), 1),
    **dict.fromkeys(("floor", "ceil", "trunc", "round", "nearbyint", "fabs"), 1),
    **dict.fromkeys(("pow", "fmod", "atan2", "hypot", "copysign", "nextafter"), 2),
    "fma": 3,
}
# These work lane by lane on vectors, as the math functions do.
LANEWISE: dict[str, int] = {
    **MATH,
    **dict.fromkeys(("shift_left", "shift_right", "bitwise_and", "bitwise_or", "bitwise_xor"), 2),
    **dict.fromkeys(("bitwise_not", "popcount", "clz", "reinterpret", "likely"), 1),
    # The sum of the products of the narrow integers in two words of 32 bits.
    **dict.fromkeys(("dot_int16_int16", "dot_int8_int8", "dot_uint8_int8", "dot_uint8_uint8"), 2),
    # The same, for two int16 and the two low bytes; and for bytes of whose products any two fit in int16.
    **dict.fromkeys(("dot_int16_int8", "dot_small_uint8_int8"), 2),
}
_OTHER_PURE = (
    *(f"vector_reduce_{name}" for name in ("add", "mul", "min", "max", "and", "or")),
    *("if_then_else", "format", "tvm_access_ptr", "tvm_stack_make_array", "call_llvm_pure_intrin"),
    # A guard whose failing iterations only compute elements that nothing reads.
    "padding_guard",
)
_OPAQUE = ("call_extern", "call_llvm_intrin", "tvm_call_packed", "prefetch", "tvm_storage_sync")

OPS: dict[str, Op] = {
    op.name: op
    for op in (
        *(Op(f"tir.{name}") for name in (*LANEWISE, *_OTHER_PURE)),
        *(Op(f"tir.{name}", has_effects=True) for name in _OPAQUE),
        # It has no effects, but it may read through a pointer.
        Op("tir.call_pure_extern", reads_memory=True),
        Op("tir.checked", may_fail=True),
    )
}


def get_op(name: str | Op) -> Op:
    """Return the Op of a name such as "tir.exp"."""
    if isinstance(name, Op):
        return name
    if name not in OPS:
        raise TVMValueError(f'unknown intrinsic {name!r}: expected a name such as "tir.exp"; for C, use call_extern')
    return OPS[name]
