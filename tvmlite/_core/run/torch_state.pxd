from cpython.object cimport PyObject


cdef bint is_negated(source, PyObject** last_plain) except -1
cdef int report_write(output) except -1
