"""Scratch memory for kernels: a stack of blocks for each thread, kept between calls so that its pages stay mapped."""

cimport cython
from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap

from tvmlite._core.native cimport (
    atomic_add, pthread_getspecific, pthread_key_create, pthread_key_t, pthread_setspecific,
)
from tvmlite._core.platform cimport ask_for_huge_pages


cdef enum:
    ALIGNMENT = 64
    HEADER_BYTES = ALIGNMENT
    SMALLEST_BLOCK = 1 << 20
    HUGE_PAGE = 2 << 20
    # An idle arena keeps at most this much.
    KEPT_BYTES = 128 << 20

cdef int64_t LARGEST_REQUEST = 1LL << 56
cdef pthread_key_t arena_key


cdef Arena* thread_arena() noexcept nogil:
    """Return this thread's arena, or null if there is no memory for one."""
    cdef Arena* arena = <Arena*>pthread_getspecific(arena_key)
    if arena == NULL:
        arena = <Arena*>calloc(1, sizeof(Arena))
        if arena != NULL:
            arena.current = &arena.floor
            pthread_setspecific(arena_key, arena)
    return arena


cdef void let_go(Block* block) noexcept nogil:
    if atomic_add(&block.references, -1) == 0:
        munmap(block, block.end - <char*>block)


cdef void free_above(Arena* arena, Block* kept) noexcept nogil:
    cdef Block* block
    while kept.above != NULL:
        block = kept.above
        kept.above = block.above
        arena.reserved -= block.end - <char*>block
        let_go(block)


cdef Block* map_block(int64_t size) noexcept nogil:
    size = (size + SMALLEST_BLOCK - 1) & -SMALLEST_BLOCK
    cdef char* memory = <char*>mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory == MAP_FAILED:
        return NULL
    if size >= HUGE_PAGE:
        ask_for_huge_pages(memory, size)
    cdef Block* block = <Block*>memory
    block.start, block.end, block.references = memory + HEADER_BYTES, memory + size, 1
    return block


cdef Block* add_block(Arena* arena, int64_t size) noexcept nogil:
    free_above(arena, arena.current)
    cdef int64_t needed = size + HEADER_BYTES
    # If memory allows, each block at least doubles a small arena, so there are few of them.
    cdef Block* block = map_block(max(needed, min(arena.reserved, KEPT_BYTES // 4)))
    if block == NULL:
        block = map_block(needed)
    if block != NULL:
        block.below, arena.current.above = arena.current, block
        arena.reserved += block.end - <char*>block
    return block


cdef inline char* past_pins(Block* block, char* place) noexcept nogil:
    return block.pinned_end if block.pinned_end > place else place


cdef void* allocate(Arena* arena, int64_t size) noexcept nogil:
    """Return `size` bytes aligned to 64, or null."""
    if not 0 <= size <= LARGEST_REQUEST:
        return NULL
    size = (max(size, 1) + ALIGNMENT - 1) & -ALIGNMENT
    cdef Block* block = arena.current
    cdef char* memory = past_pins(block, block.top)
    if block.end - memory < size:
        block = block.above
        if block == NULL or block.end - past_pins(block, block.start) < size:
            block = add_block(arena, size)
            if block == NULL:
                return NULL
        arena.current, memory = block, past_pins(block, block.start)
    block.top = memory + size
    return memory


cdef void release(Arena* arena, void* memory) noexcept nogil:
    """Give back `memory`, and all that was allocated after it."""
    while not arena.current.start <= <char*>memory < arena.current.end:
        arena.current = arena.current.below
    arena.current.top = <char*>memory


cdef void rewind(Arena* arena, Mark mark) noexcept nogil:
    """Give back all that was allocated since the arena's current block and its top were those of `mark`."""
    arena.current = mark.block
    arena.current.top = mark.top
    if arena.reserved > KEPT_BYTES and mark.block == &arena.floor:
        free_above(arena, &arena.floor)


@cython.final
cdef class Pin:
    """Keeps scratch memory mapped, and out of later allocations, even once its thread has ended."""

    cdef Block* block

    def __dealloc__(self):
        self.block.pins -= 1
        if self.block.pins == 0:
            self.block.pinned_end = NULL
        let_go(self.block)


cdef object pin(Block* newest, char* start, char* end):
    """Return a Pin for memory that is in use in `newest` or in a block below it, or None if it lies elsewhere."""
    cdef Block* block = newest
    while block != NULL and not (block.start <= start and end <= block.end):
        block = block.below
    if block == NULL:
        return None
    cdef Pin made = Pin.__new__(Pin)
    made.block = block
    atomic_add(&block.references, 1)
    block.pins += 1
    block.pinned_end = past_pins(block, <char*>(<uintptr_t>(end + <int>ALIGNMENT - 1) & ~<uintptr_t>(ALIGNMENT - 1)))
    return made


cdef void destroy(void* arena) noexcept nogil:
    free_above(<Arena*>arena, &(<Arena*>arena).floor)
    free(arena)


def reserved_bytes():
    """Return the memory that this thread's arena holds."""
    cdef Arena* arena = <Arena*>pthread_getspecific(arena_key)
    return 0 if arena == NULL else arena.reserved


pthread_key_create(&arena_key, destroy)
