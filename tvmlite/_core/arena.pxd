from libc.stdint cimport int64_t


cdef struct Block:
    Block* below
    Block* above
    char* start
    char* top
    char* end

cdef struct Arena:
    Block* current
    Block floor  # Holds no memory. It spares `current` from ever being null.
    int64_t reserved

cdef struct Mark:
    Block* block
    char* top


cdef Arena* thread_arena() noexcept nogil
cdef void* allocate(Arena* arena, int64_t size) noexcept nogil
cdef void release(Arena* arena, void* memory) noexcept nogil
cdef void rewind(Arena* arena, Mark mark) noexcept nogil
