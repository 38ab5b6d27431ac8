from tvmlite._core.native cimport ThreadPool


cdef class OwnThreads:
    cdef ThreadPool* pool


cdef int check_environment() except -1
