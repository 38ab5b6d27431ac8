from libc.stdint cimport int64_t, uint64_t

from tvmlite._core.native cimport Slot


cdef enum ScalarKind:
    SIGNED
    UNSIGNED
    REAL
    HANDLE

cdef struct ScalarType:
    ScalarKind kind
    int64_t lowest
    uint64_t highest


cdef ScalarType scalar_type(str dtype) except *
cdef int read_scalar(value, ScalarType* expected, str dtype, Slot* slot) except -1
