from libc.stdint cimport int64_t


cdef struct Block:
    Block* below
    Block* above
    char* start
    char* top
    char* end
    int64_t references  # The arena's, and one for each pin.
    # The GIL guards changes to these two.
    int64_t pins
    char* pinned_end  # Nothing below it is handed out again.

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
cdef object pin(Block* newest, char* start, char* end)
