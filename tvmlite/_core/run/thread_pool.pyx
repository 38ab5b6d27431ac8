"""How many threads run a parallel loop. All code shares one pool of them, but for a model that has its own."""

cimport cython

from tvmlite._core.native cimport (
    MAX_THREADS, thread_pool_delete, thread_pool_new, thread_pool_resize, thread_pool_size, threads_in_environment,
)

import os
from numbers import Integral

from tvmlite._core.errors import TVMValueError


cdef int check_environment() except -1:
    if threads_in_environment() < 0:
        raise TVMValueError(
            f"TVMLITE_NUM_THREADS: expected a number from 1 to {<int>MAX_THREADS}, or 0 for one thread on each CPU, "
            f"got {os.environ.get('TVMLITE_NUM_THREADS')!r}"
        )
    return 0


cdef int checked_count(str subject, count) except -1:
    if not (isinstance(count, Integral) and 1 <= count <= <int>MAX_THREADS):
        raise TVMValueError(f"{subject}: expected None or an integer from 1 to {<int>MAX_THREADS}, got {count!r}")
    return count


@cython.final
cdef class OwnThreads:
    """A pool of `count` threads, the caller included. They start with its first loop, and end with this object."""

    def __cinit__(self, count):
        cdef int size = checked_count("num_threads", count)
        self.pool = thread_pool_new()
        if self.pool == NULL:
            raise MemoryError()
        thread_pool_resize(self.pool, size)

    def __dealloc__(self):
        if self.pool != NULL:
            thread_pool_delete(self.pool)

    @property
    def count(self):
        return thread_pool_size(self.pool)


def num_threads():
    """Return the number of threads that share a parallel loop."""
    check_environment()
    return thread_pool_size(NULL)


def set_num_threads(count):
    """Run later parallel loops on `count` threads. With None, TVMLITE_NUM_THREADS or the CPU affinity decides again."""
    thread_pool_resize(NULL, 0 if count is None else checked_count("set_num_threads", count))
