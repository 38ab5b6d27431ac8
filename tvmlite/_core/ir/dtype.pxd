cimport cython

cdef enum Code:
    BOOLEAN, SIGNED, UNSIGNED, IEEE, BRAIN, POINTER


@cython.final
@cython.no_gc
cdef class DType:
    cdef Code code
    cdef readonly str name
    cdef readonly int bits, lanes
    cdef readonly bint is_index, is_bool, is_integer, is_signed, is_float, is_handle
    cdef readonly DType element
    cdef dict vectors

    cpdef DType with_lanes(self, int lanes)
    cpdef DType as_data(self)


cpdef DType get_dtype(object spelling)
