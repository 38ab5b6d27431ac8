"""Scratch memory for kernels: a stack of blocks for each thread, kept between calls so that its pages stay mapped."""

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from posix.mman cimport MADV_HUGEPAGE, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE
from posix.mman cimport madvise, mmap, munmap

from tvmlite._core.native cimport pthread_getspecific, pthread_key_create, pthread_key_t, pthread_setspecific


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


cdef void free_above(Arena* arena, Block* kept) noexcept nogil:
    cdef Block* block
    while kept.above != NULL:
        block = kept.above
        kept.above = block.above
        arena.reserved -= block.end - <char*>block
        munmap(block, block.end - <char*>block)


cdef Block* add_block(Arena* arena, int64_t size) noexcept nogil:
    free_above(arena, arena.current)
    # Each block at least doubles a small arena, so there are few of them.
    size = max(size + HEADER_BYTES, min(arena.reserved, KEPT_BYTES // 4))
    size = (size + SMALLEST_BLOCK - 1) & -SMALLEST_BLOCK
    cdef char* memory = <char*>mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if memory == MAP_FAILED:
        return NULL
    if size >= HUGE_PAGE:
        madvise(memory, size, MADV_HUGEPAGE)
    cdef Block* block = <Block*>memory
    block[0] = Block(below=arena.current, above=NULL, start=memory + HEADER_BYTES, top=NULL, end=memory + size)
    arena.current.above = block
    arena.reserved += size
    return block


cdef void* allocate(Arena* arena, int64_t size) noexcept nogil:
    """Return `size` bytes aligned to 64, or null."""
    if not 0 <= size <= LARGEST_REQUEST:
        return NULL
    size = (max(size, 1) + ALIGNMENT - 1) & -ALIGNMENT
    cdef Block* block = arena.current
    if block.end - block.top < size:
        block = block.above
        if block == NULL or block.end - block.start < size:
            block = add_block(arena, size)
            if block == NULL:
                return NULL
        block.top = block.start
        arena.current = block
    block.top += size
    return block.top - size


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


cdef void destroy(void* arena) noexcept nogil:
    free_above(<Arena*>arena, &(<Arena*>arena).floor)
    free(arena)


def reserved_bytes():
    """Return the memory that this thread's arena holds."""
    cdef Arena* arena = <Arena*>pthread_getspecific(arena_key)
    return 0 if arena == NULL else arena.reserved


pthread_key_create(&arena_key, destroy)
