"""Spare stacks, for work that might overflow that of its thread, which can be as small as 32 KB.

The work stays on its thread, and so keeps the GIL, the locks and the thread-local state that it had.
"""

from libc.stdint cimport UINTPTR_MAX, uintptr_t
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_NONE, PROT_READ, PROT_WRITE, mmap, mprotect, munmap

from tvmlite._core.native cimport pthread_getspecific, pthread_key_create, pthread_key_t, pthread_setspecific
from tvmlite._core.platform cimport MAP_STACK, lowest_stack_address


cdef extern from "<ucontext.h>" nogil:
    ctypedef struct stack_t:
        void* ss_sp
        size_t ss_size
    ctypedef struct ucontext_t:
        ucontext_t* uc_link
        stack_t uc_stack

    int getcontext(ucontext_t*)
    void makecontext(ucontext_t*, void (*)() noexcept nogil, int)
    int swapcontext(ucontext_t*, const ucontext_t*)

cdef extern from * nogil:
    """
    static __thread uintptr_t tvmlite_stack_limit;
    """
    # The lowest address of the stack that this thread is on, or 0 before anything has asked.
    uintptr_t stack_limit "tvmlite_stack_limit"
    void* frame_address "__builtin_frame_address"(int level)

cdef enum:
    GUARD_BYTES = 1 << 20
    STACK_BYTES = 8 << 20
    MAPPED_BYTES = GUARD_BYTES + STACK_BYTES + (1 << 16)

# It lies right above its stack.
cdef struct Spare:
    ucontext_t caller
    ucontext_t callee
    Work work
    void* data

# Each thread keeps one stack between uses.
cdef pthread_key_t idle_key


cdef bint has_room(size_t size) noexcept nogil:
    """Tell whether `size` bytes of stack are left. A stack of unknown extent, such as a coroutine's, is trusted."""
    global stack_limit
    if stack_limit == 0:
        stack_limit = lowest_stack_address() or UINTPTR_MAX >> 1
    return <uintptr_t>frame_address(0) - stack_limit >= size


cdef Spare* map_spare() noexcept nogil:
    cdef void* memory = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0)
    if memory == MAP_FAILED:
        return NULL
    mprotect(memory, GUARD_BYTES, PROT_NONE)
    return <Spare*>(<char*>memory + <int>GUARD_BYTES + <int>STACK_BYTES)


cdef void unmap_spare(void* spare) noexcept nogil:
    munmap(<char*>spare - <int>STACK_BYTES - <int>GUARD_BYTES, MAPPED_BYTES)


cdef void start_work() noexcept nogil:
    cdef Spare* spare = <Spare*>(stack_limit + <uintptr_t>STACK_BYTES)
    spare.work(spare.data)


cdef bint run_on_spare_stack(Work work, void* data) noexcept nogil:
    """Call `work(data)`, or return False if there is no memory for a stack."""
    global stack_limit
    cdef Spare* spare = <Spare*>pthread_getspecific(idle_key)
    if spare == NULL:
        spare = map_spare()
        if spare == NULL:
            return False
    pthread_setspecific(idle_key, NULL)
    cdef uintptr_t outer_limit = stack_limit
    stack_limit = <uintptr_t>spare - <uintptr_t>STACK_BYTES
    spare.work, spare.data = work, data
    getcontext(&spare.callee)
    spare.callee.uc_link = &spare.caller
    spare.callee.uc_stack.ss_sp, spare.callee.uc_stack.ss_size = <void*>stack_limit, STACK_BYTES
    makecontext(&spare.callee, start_work, 0)
    swapcontext(&spare.caller, &spare.callee)
    stack_limit = outer_limit
    if pthread_getspecific(idle_key) == NULL:
        pthread_setspecific(idle_key, spare)
    else:
        unmap_spare(spare)
    return True


pthread_key_create(&idle_key, unmap_spare)
