from cpython.object cimport PyObject

from tvmlite._core.native cimport Kernel, Launch, LinkedKernel, Slot, ThreadPool


# What Python adds to a Launch.
cdef struct Request:
    PyObject* entry
    PyObject* arrays  # A list of the arrays that the arguments point to, or None.
    PyObject* exception  # Owned, if a callback raised it.


cdef class Entry:
    cdef Kernel function
    cdef readonly object signature
    cdef bint is_tiny
    cdef bint calls_python
    cdef tuple callbacks
    cdef object owner

    cdef LinkedKernel linked(self) noexcept
    cdef int run(self, Slot* args, list arrays) except -1
    cdef int fail(self, Launch* launch) except -1


cdef void prepare(Launch* launch, Request* request, ThreadPool* threads) noexcept
