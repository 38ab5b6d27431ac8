# cython: cdivision=True
"""The one pool of threads that runs every parallel loop.

Each thread owns an equal share of the iterations, the same in every loop, so that data stays in its cache. It works
through its share in shrinking chunks and then helps with the others. The caller takes part and waits only for threads
that have joined, so a sleeping or descheduled worker delays nothing. The pool serves one loop at a time: a nested loop,
or a second caller's, runs on its own thread. Workers compute in the floating-point mode of the loop's caller.
"""

from libc.signal cimport SIGBUS, SIGSEGV
from libc.stdint cimport int64_t, intptr_t, uint64_t
from libc.stdlib cimport getenv, strtol
from posix.signal cimport sigdelset, sigfillset, sigset_t
from posix.time cimport CLOCK_MONOTONIC

from tvmlite._core.float_mode cimport float_mode, set_float_mode
from tvmlite._core.native cimport (
    atomic_add, atomic_load, atomic_replace, atomic_store, cpu_pause, nanoseconds, pthread_atfork,
    pthread_attr_destroy, pthread_attr_init, pthread_attr_setstacksize, pthread_attr_t, pthread_cond_broadcast,
    pthread_cond_init, pthread_cond_t, pthread_cond_wait, pthread_create, pthread_join, pthread_mutex_init,
    pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock, pthread_sigmask, pthread_t, sched_yield,
)
from tvmlite._core.platform cimport allowed_cpus

import os
from numbers import Integral

from tvmlite._core.errors import TVMValueError


cdef extern from "<signal.h>":
    enum: SIG_SETMASK

cdef enum:
    MAX_THREADS = 1024
    STACK_BYTES = 16 << 20
    # Data that different threads write lies this far apart. CPUs fetch cache lines in pairs.
    APART = 128
    # A waiting thread spins, then offers its core to others, then sleeps. The loops of a model follow each other
    # within these times, and a wake-up costs tens of microseconds.
    SPIN_NANOSECONDS = 20_000
    YIELD_NANOSECONDS = 500_000

# A number whose change threads can wait for.
cdef struct Counter:
    int64_t value
    int64_t sleepers
    pthread_mutex_t mutex
    pthread_cond_t changed
    char padding[APART]

cdef struct Share:
    int64_t next
    int64_t end
    char padding[APART]

cdef struct Pool:
    int64_t busy
    int64_t requested  # By set_num_threads, or 0.
    int64_t default_size  # 0 until the first use.
    int64_t size  # What the workers were started for.
    pthread_t workers[MAX_THREADS]  # Thread 0 is the caller.
    int64_t threads  # Below `size` if the system refused some.
    bint stopping
    LoopBody body
    void* context
    uint64_t float_mode
    int64_t grain
    Counter turn  # Odd while a loop is open for workers to join.
    Counter joined
    Share shares[MAX_THREADS]

cdef Pool pool


cdef void clear(Counter* counter) noexcept nogil:
    counter.value = counter.sleepers = 0
    pthread_mutex_init(&counter.mutex, NULL)
    pthread_cond_init(&counter.changed, NULL)


cdef inline void wake(Counter* counter) noexcept nogil:
    if atomic_load(&counter.sleepers):
        pthread_mutex_lock(&counter.mutex)
        pthread_cond_broadcast(&counter.changed)
        pthread_mutex_unlock(&counter.mutex)


cdef int64_t wait_for_change(Counter* counter, int64_t seen) noexcept nogil:
    cdef int64_t value, start = 0, waited = 0
    cdef int _spin
    while waited < YIELD_NANOSECONDS:
        for _spin in range(32):
            value = atomic_load(&counter.value)
            if value != seen:
                return value
            cpu_pause()
        if waited > SPIN_NANOSECONDS:
            sched_yield()
        start = start or nanoseconds(CLOCK_MONOTONIC)
        waited = nanoseconds(CLOCK_MONOTONIC) - start
    pthread_mutex_lock(&counter.mutex)
    atomic_add(&counter.sleepers, 1)
    while atomic_load(&counter.value) == seen:
        pthread_cond_wait(&counter.changed, &counter.mutex)
    atomic_add(&counter.sleepers, -1)
    pthread_mutex_unlock(&counter.mutex)
    return atomic_load(&counter.value)


cdef void take_part(int64_t thread) noexcept nogil:
    cdef int64_t step, begin, end, grain = pool.grain
    cdef Share* share
    for step in range(pool.threads):
        share = &pool.shares[(thread + step) % pool.threads]
        begin = atomic_load(&share.next)
        while begin < share.end:
            # Large chunks first keep the overhead low, and small ones last let the threads finish together.
            end = begin + min(max((share.end - begin) // 3 & -grain, grain), share.end - begin)
            if atomic_replace(&share.next, begin, end) and not pool.body(pool.context, begin, end):
                return
            begin = atomic_load(&share.next)


cdef void* work(void* thread) noexcept nogil:
    cdef int64_t turn = 0
    while True:
        turn = wait_for_change(&pool.turn, turn)
        if pool.stopping:
            return NULL
        if turn & 1:
            atomic_add(&pool.joined.value, 1)
            # If the loop closed meanwhile, its caller may be gone.
            if atomic_load(&pool.turn.value) == turn:
                set_float_mode(pool.float_mode)
                take_part(<intptr_t>thread)
            if atomic_add(&pool.joined.value, -1) == 0:
                wake(&pool.joined)


cdef void stop_workers() noexcept nogil:
    cdef int64_t thread
    pool.stopping = True
    atomic_add(&pool.turn.value, 2)
    wake(&pool.turn)
    for thread in range(1, pool.threads):
        pthread_join(pool.workers[thread], NULL)
    pool.stopping = False
    pool.threads = 1


cdef void start_workers(int64_t size) noexcept nogil:
    cdef pthread_attr_t attributes
    cdef sigset_t blocked, before
    pthread_attr_init(&attributes)
    pthread_attr_setstacksize(&attributes, STACK_BYTES)
    # Signals sent to the process must reach a Python thread. Memory faults stay visible to faulthandler.
    sigfillset(&blocked)
    sigdelset(&blocked, SIGSEGV)
    sigdelset(&blocked, SIGBUS)
    pthread_sigmask(SIG_SETMASK, &blocked, &before)
    while pool.threads < size:
        if pthread_create(&pool.workers[pool.threads], &attributes, work, <void*><intptr_t>pool.threads):
            break
        pool.threads += 1
    pthread_sigmask(SIG_SETMASK, &before, NULL)
    pthread_attr_destroy(&attributes)
    pool.size = size


cdef void forget_workers() noexcept nogil:
    """Start afresh, as the child of a fork must: it inherits the pool's memory and none of its threads."""
    pool.busy = pool.default_size = 0
    pool.size = pool.threads = 1
    pool.stopping = False
    clear(&pool.turn)
    clear(&pool.joined)


cdef int64_t size_in_environment() noexcept nogil:
    """Return TVMLITE_NUM_THREADS: 0 if it is not set, and -1 if it is no valid count."""
    cdef char* text = getenv("TVMLITE_NUM_THREADS")
    cdef char* rest
    if text == NULL:
        return 0
    cdef int64_t size = strtol(text, &rest, 10)
    return size if rest[0] == 0 and 0 <= size <= MAX_THREADS else -1


cdef int check_environment() except -1:
    if size_in_environment() < 0:
        raise TVMValueError(
            f"TVMLITE_NUM_THREADS: expected a number from 1 to {MAX_THREADS}, or 0 for one thread on each CPU, "
            f"got {os.environ.get('TVMLITE_NUM_THREADS')!r}"
        )
    return 0


cdef int64_t default_size() noexcept nogil:
    cdef int64_t size = size_in_environment()
    return size if size > 0 else min(allowed_cpus(), <int64_t>MAX_THREADS)


cdef inline int64_t wanted_size() noexcept nogil:
    if pool.default_size == 0:
        pool.default_size = default_size()
    return pool.requested or pool.default_size


cdef void deal_shares(int64_t count) noexcept nogil:
    cdef int64_t thread, begin = 0, even = count // pool.threads, extra = count % pool.threads
    for thread in range(pool.threads):
        pool.shares[thread].next = begin
        begin += even + (thread < extra)
        pool.shares[thread].end = begin
    # A power of two, so that chunks of a long loop hold whole vectors.
    cdef int64_t grain = 1
    while grain <= even // 64:
        grain *= 2
    pool.grain = grain


cdef void run_parallel(LoopBody body, void* context, int64_t count) noexcept nogil:
    if count <= 0:
        return
    cdef int64_t size = wanted_size()
    if count == 1 or size == 1 or atomic_load(&pool.busy) or not atomic_replace(&pool.busy, 0, 1):
        body(context, 0, count)
        return
    if size != pool.size:
        stop_workers()
        start_workers(size)
    deal_shares(count)
    pool.body, pool.context, pool.float_mode = body, context, float_mode()
    atomic_add(&pool.turn.value, 1)
    wake(&pool.turn)
    take_part(0)
    atomic_add(&pool.turn.value, 1)
    cdef int64_t joined = atomic_load(&pool.joined.value)
    while joined:
        joined = wait_for_change(&pool.joined, joined)
    atomic_store(&pool.busy, 0)


def num_threads():
    """Return the number of threads that share a parallel loop."""
    check_environment()
    return pool.requested or pool.default_size or default_size()


def set_num_threads(count):
    """Run later parallel loops on `count` threads. With None, TVMLITE_NUM_THREADS or the CPU affinity decides again."""
    if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_THREADS):
        raise TVMValueError(f"set_num_threads: expected None or an integer from 1 to {MAX_THREADS}, got {count!r}")
    pool.requested = count or 0
    pool.default_size = 0


forget_workers()
pthread_atfork(NULL, NULL, forget_workers)
