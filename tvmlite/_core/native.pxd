# Atomics, POSIX threads and the time, which Cython does not declare.

from libc.stdint cimport int64_t
from posix.signal cimport sigset_t
from posix.time cimport clock_gettime, timespec
from posix.types cimport clockid_t


cdef extern from * nogil:
    """
    #include <sched.h>

    #define tvmlite_load(place) __atomic_load_n(place, __ATOMIC_SEQ_CST)
    #define tvmlite_store(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)
    #define tvmlite_add(place, value) __atomic_add_fetch(place, value, __ATOMIC_SEQ_CST)
    #define tvmlite_replace(place, old, value) __sync_bool_compare_and_swap(place, old, value)

    #if defined(__x86_64__)
    #define tvmlite_pause() __builtin_ia32_pause()
    #elif defined(__aarch64__)
    #define tvmlite_pause() __asm__ volatile("yield")
    #else
    #define tvmlite_pause() ((void)0)
    #endif
    """
    int64_t atomic_load "tvmlite_load"(int64_t* place)
    void atomic_store "tvmlite_store"(int64_t* place, int64_t value)
    int64_t atomic_add "tvmlite_add"(int64_t* place, int64_t value)
    bint atomic_replace "tvmlite_replace"(int64_t* place, int64_t old, int64_t value)
    void cpu_pause "tvmlite_pause"()
    int sched_yield()


cdef extern from "<pthread.h>" nogil:
    ctypedef unsigned long pthread_t
    ctypedef unsigned int pthread_key_t
    ctypedef struct pthread_attr_t:
        pass
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct pthread_cond_t:
        pass

    int pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)
    int pthread_attr_init(pthread_attr_t*)
    int pthread_attr_setstacksize(pthread_attr_t*, size_t)
    int pthread_attr_destroy(pthread_attr_t*)
    int pthread_sigmask(int, const sigset_t*, sigset_t*)
    int pthread_atfork(void (*)() noexcept nogil, void (*)() noexcept nogil, void (*)() noexcept nogil)
    int pthread_mutex_init(pthread_mutex_t*, const void*)
    int pthread_mutex_lock(pthread_mutex_t*)
    int pthread_mutex_unlock(pthread_mutex_t*)
    int pthread_cond_init(pthread_cond_t*, const void*)
    int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*)
    int pthread_cond_broadcast(pthread_cond_t*)
    int pthread_key_create(pthread_key_t*, void (*)(void*) noexcept nogil)
    void* pthread_getspecific(pthread_key_t)
    int pthread_setspecific(pthread_key_t, const void*)


cdef inline int64_t nanoseconds(clockid_t clock) noexcept nogil:
    cdef timespec now
    clock_gettime(clock, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec
