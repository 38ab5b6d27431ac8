from libc.stdint cimport uintptr_t

from tvmlite._core.native cimport Arena, Region


cdef Arena* thread_arena() noexcept nogil
cdef object pin(Region* region, uintptr_t end)
