from libc.stdint cimport int64_t


# Runs the iterations from `begin` up to `end`, and says whether the loop should go on.
ctypedef bint (*LoopBody)(void* context, int64_t begin, int64_t end) noexcept nogil

cdef void run_parallel(LoopBody body, void* context, int64_t count) noexcept nogil
cdef int check_environment() except -1
