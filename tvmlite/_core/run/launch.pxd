from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t

from tvmlite._core.run.kernel_abi cimport MAX_VALUES, KernelFunction, Slot


# The first failure of one launch, whichever thread met it.
cdef struct Report:
    int64_t status
    int64_t values[MAX_VALUES]
    PyObject* exception


cdef class Entry:
    cdef KernelFunction function
    cdef readonly object signature
    cdef bint is_tiny
    cdef bint calls_python
    cdef tuple callbacks
    cdef object owner

    cdef int run(self, Slot* args, list arrays) except -1
    cdef int fail(self, int32_t status, Report* report) except -1


cdef int32_t launch(KernelFunction function, PyObject* entry, Slot* args, Report* report) noexcept nogil
