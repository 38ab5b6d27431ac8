# What `_runtime/abi.py` describes, for Cython. tests/runtime/test_abi.py holds the two together.

from libc.stdint cimport int32_t, int64_t


# Integers and bools widen to int64, and floats to double.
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
    PYTHON_RAISED = -1
    NO_STACK = -5
