from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t


# The kernel ABI. Integers and bools widen to int64, and floats to double.
cdef union Slot:
    void* p
    int64_t i
    double f

ctypedef int32_t (*Task)(void* closure, Runtime* runtime, int64_t begin, int64_t end) noexcept nogil

cdef struct Runtime:
    int32_t (*parallel)(Runtime*, Task task, void* closure, int64_t count) noexcept nogil
    void* (*allocate)(Runtime*, int64_t size) noexcept nogil
    void (*release)(Runtime*, void* memory) noexcept nogil
    int32_t (*fail)(Runtime*, int32_t check, const int64_t* values, int32_t count) noexcept nogil
    int32_t (*callback)(Runtime*, int32_t site, Slot* slots) noexcept nogil

ctypedef int32_t (*KernelFunction)(Slot* args, Runtime* runtime) noexcept nogil

cdef enum:
    MAX_VALUES = 16

# The first failure of one launch, whichever thread met it.
cdef struct Report:
    int64_t status
    int64_t values[MAX_VALUES]
    PyObject* exception


cdef class Entry:
    cdef KernelFunction function
    cdef readonly object signature
    cdef readonly bint is_tiny
    cdef bint calls_python
    cdef tuple callbacks
    cdef object owner

    cdef int run(self, Slot* args, list arrays) except -1
    cdef int fail(self, int32_t status, Report* report) except -1


cdef int32_t launch(KernelFunction function, PyObject* entry, Slot* args, Report* report) noexcept nogil
