"""The scratch memory of each Python thread, and the pins that let a callback keep a view of it."""

cimport cython
from libc.stdint cimport uintptr_t

from tvmlite._core.native cimport Arena, Region, arena_delete, arena_new, arena_reserved, region_pin, region_unpin


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned int pthread_key_t
    int pthread_key_create(pthread_key_t*, void (*)(void*) noexcept nogil)
    void* pthread_getspecific(pthread_key_t)
    int pthread_setspecific(pthread_key_t, const void*)

cdef pthread_key_t arena_key


cdef Arena* thread_arena() noexcept nogil:
    """Return this thread's arena, or null if there is no memory for one."""
    cdef Arena* arena = <Arena*>pthread_getspecific(arena_key)
    if arena == NULL:
        arena = arena_new()
        pthread_setspecific(arena_key, arena)
    return arena


@cython.final
cdef class Pin:
    """Keeps scratch memory mapped, and out of later allocations, even once its thread has ended."""

    cdef Region* region

    def __dealloc__(self):
        region_unpin(self.region)


cdef object pin(Region* region, uintptr_t end):
    cdef Pin made = Pin.__new__(Pin)
    made.region = region
    region_pin(region, end)
    return made


cdef void destroy(void* arena) noexcept nogil:
    arena_delete(<Arena*>arena)


def reserved_bytes():
    """Return the memory that this thread's arena holds."""
    cdef Arena* arena = <Arena*>pthread_getspecific(arena_key)
    return 0 if arena == NULL else arena_reserved(arena)


pthread_key_create(&arena_key, destroy)
