from libc.stdint cimport int64_t
from libc.string cimport memcpy

from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport INT_IMM, Kind, Node


cdef Node int_imm(DType dtype, int64_t value)  # wraps to a data type; widens the name of an index type
cdef Node float_imm(DType dtype, double value)  # rounds
cdef Node bool_imm(bint value)
cdef object python_value(Node constant)
cdef Node fold_binary(Kind kind, Node a, Node b)  # on two constants of one type; None if an index would overflow
cdef Node fold_bitwise(str name, Node a, Node b)  # likewise, for "tir.shift_left" and its kin
cdef Node fold_cast(Node constant, DType dtype)


cdef inline double float_value(Node constant) noexcept:
    cdef double value
    memcpy(&value, &constant._bits, 8)
    return value


cdef inline bint is_int(Node node, int64_t value) noexcept:
    return node.tag == INT_IMM and node._bits == value


# These follow the semantics of generated code: nothing traps, and a zero divisor gives 0.
cdef inline int64_t floor_div(int64_t a, int64_t b) noexcept nogil:
    if b == 0 or b == -1:
        return a * b
    return a // b


cdef inline int64_t floor_mod(int64_t a, int64_t b) noexcept nogil:
    if b == 0 or b == -1:
        return 0
    return a % b


cdef extern from *:
    bint add_overflows "__builtin_add_overflow"(int64_t, int64_t, int64_t*) noexcept nogil
    bint sub_overflows "__builtin_sub_overflow"(int64_t, int64_t, int64_t*) noexcept nogil
    bint mul_overflows "__builtin_mul_overflow"(int64_t, int64_t, int64_t*) noexcept nogil
