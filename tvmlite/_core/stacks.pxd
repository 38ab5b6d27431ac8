ctypedef void (*Work)(void* data) noexcept nogil

cdef bint has_room(size_t size) noexcept nogil
cdef bint run_on_spare_stack(Work work, void* data) noexcept nogil
