"""Scalar constants, and arithmetic on them that agrees bit for bit with generated code.

Floats are computed in the standard mode: an expression outlives whatever rounding or flushing its maker had set.
"""

cimport cython
from libc.math cimport INFINITY, copysign, fabs, fmod, frexp, isfinite, isnan, ldexp, nearbyint
from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from tvmlite._core.float_mode cimport STANDARD_FLOAT_MODE, set_float_mode
from tvmlite._core.ir.dtype cimport BRAIN, UNSIGNED, DType
from tvmlite._core.ir.node cimport (
    ADD, AND, DIV, EQ, FLOAT_IMM, FLOOR_DIV, FLOOR_MOD, GE, GT, INT_IMM, LE, LT, MAX, MIN, MOD, MUL, NE, OR, SUB, Kind,
    Node, make2, wider_type,
)

from tvmlite._core.ir import dtype as types

cdef DType BOOL = types.BOOL, INDEX64 = types.INDEX64


cdef Node int_imm(DType dtype, int64_t value):
    cdef int spare = 64 - dtype.bits
    if dtype.is_index:
        if value != <int32_t>value:
            dtype = INDEX64
    elif dtype.is_signed:
        value = <int64_t>(<uint64_t>value << spare) >> spare
    else:
        value = <int64_t>(<uint64_t>value << spare >> spare)
    return make2(INT_IMM, dtype, None, None, None, value)


cdef Node bool_imm(bint value):
    return make2(INT_IMM, BOOL, None, None, None, 1 if value else 0)


cdef double round_to_16_bits(double value, int precision, int least_exponent, double greatest) noexcept:
    cdef int exponent
    if not isfinite(value):
        return value
    frexp(value, &exponent)
    exponent = max(exponent, least_exponent) - precision
    value = ldexp(nearbyint(ldexp(value, -exponent)), exponent)
    return value if fabs(value) <= greatest else copysign(INFINITY, value)


cdef Node float_imm(DType dtype, double value):
    cdef uint64_t callers_mode = set_float_mode(STANDARD_FLOAT_MODE)
    try:
        return rounded_imm(dtype, value)
    finally:
        set_float_mode(callers_mode)


cdef Node rounded_imm(DType dtype, double value):
    cdef int64_t bits
    if dtype.bits == 32:
        value = <float>value
    elif dtype.code == BRAIN:
        value = round_to_16_bits(value, 8, -125, ldexp(255, 120))
    elif dtype.bits == 16:
        value = round_to_16_bits(value, 11, -13, 65504)
    if isnan(value):
        bits = 0x7FF8000000000000
    else:
        memcpy(&bits, &value, 8)
    return make2(FLOAT_IMM, dtype, None, None, None, bits)


cdef object python_value(Node constant):
    if constant.tag == FLOAT_IMM:
        return float_value(constant)
    if constant._type.code == UNSIGNED:
        return <uint64_t>constant._bits
    return constant._bits


cdef Node fold_binary(Kind kind, Node a, Node b):
    if a._type.is_float:
        return fold_floats(kind, a, b)
    cdef DType dtype = wider_type(a, b)
    if EQ <= kind <= GE:
        return bool_imm(compare(kind, python_value(a), python_value(b)))
    if not dtype.is_signed:
        return int_imm(dtype, <int64_t>unsigned_result(kind, a._bits, b._bits))
    cdef int64_t result
    if signed_overflows(kind, a._bits, b._bits, &result) and dtype.is_index:
        return None
    return int_imm(dtype, result)


cdef Node fold_floats(Kind kind, Node a, Node b):
    cdef DType dtype = wider_type(a, b)
    cdef uint64_t callers_mode = set_float_mode(STANDARD_FLOAT_MODE)
    try:
        if EQ <= kind <= GE:
            return bool_imm(compare(kind, python_value(a), python_value(b)))
        return rounded_imm(dtype, float_result(kind, float_value(a), float_value(b)))
    finally:
        set_float_mode(callers_mode)


cdef bint compare(Kind kind, object x, object y) except -1:
    if kind == EQ or kind == NE:
        return (x == y) == (kind == EQ)
    if kind == LT or kind == LE:
        return x < y if kind == LT else x <= y
    return x > y if kind == GT else x >= y


@cython.cdivision(True)
cdef double float_result(Kind kind, double x, double y) noexcept:
    if kind == MIN or kind == MAX:
        if isnan(x) or isnan(y):
            return x + y
        return x if x == y or (x < y) == (kind == MIN) else y
    if kind == MOD:
        return fmod(x, y)
    if kind == ADD or kind == SUB:
        return x + y if kind == ADD else x - y
    return x * y if kind == MUL else x / y


@cython.cdivision(True)
cdef uint64_t unsigned_result(Kind kind, uint64_t x, uint64_t y) noexcept:
    if kind == DIV or kind == FLOOR_DIV:
        return x // y if y else 0
    if kind == MOD or kind == FLOOR_MOD:
        return x % y if y else 0
    if kind == MIN or kind == AND:
        return min(x, y)
    if kind == MAX or kind == OR:
        return max(x, y)
    if kind == MUL:
        return x * y
    return x + y if kind == ADD else x - y


@cython.cdivision(True)
cdef bint signed_overflows(Kind kind, int64_t x, int64_t y, int64_t* result) noexcept:
    if kind == ADD:
        return add_overflows(x, y, result)
    if kind == SUB:
        return sub_overflows(x, y, result)
    if kind == MUL:
        return mul_overflows(x, y, result)
    if kind == MIN or kind == MAX:
        result[0] = min(x, y) if kind == MIN else max(x, y)
    elif kind == FLOOR_DIV or (kind == DIV and (y == 0 or y == -1)):
        result[0] = floor_div(x, y)
        return x == INT64_MIN and y == -1
    elif kind == FLOOR_MOD or y == 0 or y == -1:
        result[0] = floor_mod(x, y)
    else:
        result[0] = x // y if kind == DIV else x % y
    return False


cdef Node fold_bitwise(str name, Node a, Node b):
    cdef DType dtype = wider_type(a, b)
    cdef int64_t x = a._bits, y = b._bits
    cdef bint oversized = <uint64_t>y >= <uint64_t>(64 if dtype.is_index else dtype.bits)
    if name == "tir.shift_left":
        return int_imm(dtype, 0 if oversized else <int64_t>(<uint64_t>x << y))
    if name == "tir.shift_right":
        if dtype.is_signed:
            return int_imm(dtype, x >> (63 if oversized else y))
        return int_imm(dtype, 0 if oversized else <int64_t>(<uint64_t>x >> y))
    if name == "tir.bitwise_and":
        return int_imm(dtype, x & y)
    return int_imm(dtype, x | y if name == "tir.bitwise_or" else x ^ y)


cdef Node integer_as_float32(Node constant, DType dtype):
    # A 64-bit integer would round twice on its way through a double.
    cdef uint64_t callers_mode = set_float_mode(STANDARD_FLOAT_MODE)
    try:
        if constant._type.is_signed:
            return rounded_imm(dtype, <float>constant._bits)
        return rounded_imm(dtype, <float><uint64_t>constant._bits)
    finally:
        set_float_mode(callers_mode)


cdef Node fold_cast(Node constant, DType dtype):
    value = python_value(constant)
    if dtype.is_bool:
        return bool_imm(value != 0)
    if dtype.is_float:
        if constant.tag == INT_IMM and dtype.bits == 32:
            return integer_as_float32(constant, dtype)
        return float_imm(dtype, value)
    if constant.tag == INT_IMM:
        return int_imm(dtype, constant._bits)
    value = 0 if value != value else int(max(dtype.min_value, min(value, dtype.max_value)))
    return int_imm(dtype, <int64_t><uint64_t>(value % 2**64))
