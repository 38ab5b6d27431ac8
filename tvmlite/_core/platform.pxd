# All that the core assumes of Linux beyond POSIX. `_runtime/platform.py` does the same for Python.

from libc.stdint cimport int64_t, uintptr_t
from posix.types cimport clockid_t


cdef extern from * nogil:
    """
    #include <pthread.h>
    #include <sched.h>
    #include <sys/mman.h>
    #include <time.h>
    #include <unistd.h>

    #define tvmlite_ask_for_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)

    static inline int64_t tvmlite_allowed_cpus(void) {
        cpu_set_t cpus;
        return sched_getaffinity(getpid(), sizeof cpus, &cpus) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&cpus);
    }

    static inline uintptr_t tvmlite_lowest_stack_address(void) {
        pthread_attr_t attributes;
        void *lowest;
        size_t size;
        if (pthread_getattr_np(pthread_self(), &attributes)) return 0;
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
        return (uintptr_t)lowest;
    }
    """
    const int MAP_STACK
    const clockid_t COARSE_CLOCK "CLOCK_MONOTONIC_COARSE"  # It takes a few nanoseconds to read.

    void ask_for_huge_pages "tvmlite_ask_for_huge_pages"(void* start, size_t size)
    int64_t allowed_cpus "tvmlite_allowed_cpus"()
    uintptr_t lowest_stack_address "tvmlite_lowest_stack_address"()  # Of this thread, or 0 if it is unknown.
