cimport cython

from tvmlite._core.ir.dtype cimport DType


@cython.final
cdef class Region:
    cdef readonly object kind
    cdef readonly Py_ssize_t depth
    cdef readonly str label
    cdef readonly list lines
    cdef readonly bint is_open
    cdef public str block  # The label of its last block so far.
    cdef public bint has_check
    cdef public dict writes  # The storage that a loop writes; None if that may be any.
    cdef readonly list initial  # Of each value that a loop carries.


@cython.final
cdef class Value:
    cdef readonly DType type
    cdef readonly str name, typed
    cdef readonly Region region
    cdef readonly object constant


cdef Value new_value(DType dtype, str name, Region region)
cpdef str spell(DType dtype)
cpdef str mangle(DType dtype)
cpdef DType machine_type(DType dtype)
cpdef Value constant(DType dtype, object number)
