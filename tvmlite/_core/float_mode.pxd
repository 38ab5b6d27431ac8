# A thread's floating-point mode: how it rounds, and whether it takes subnormal operands and results for zero.

from libc.stdint cimport uint64_t


cdef extern from "processor.h" nogil:
    const uint64_t STANDARD_FLOAT_MODE
    uint64_t set_float_mode(uint64_t mode)  # Returns the previous one.
