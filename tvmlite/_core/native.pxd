# The runtime in `c/`, whose files describe all of this.

from libc.stdint cimport int32_t, int64_t, uintptr_t


cdef extern from "runtime.h" nogil:
    ctypedef bint c_bool "bool"

    enum:
        MAX_MESSAGE_VALUES, MAX_THREADS, PYTHON_RAISED, NO_MEMORY

    ctypedef union Slot:
        void* p
        int64_t i
        double f

    ctypedef struct Runtime
    ctypedef struct Arena
    ctypedef struct Region
    ctypedef struct Block
    ctypedef struct BlockPool
    ctypedef struct ThreadPool
    ctypedef void (*Work)(void* data) noexcept nogil
    ctypedef int32_t (*Kernel)(Slot* args, Runtime* runtime) noexcept nogil

    ctypedef struct Launch:
        Kernel kernel
        Slot* args
        void* hosts_data
        int32_t failure
        int64_t values[MAX_MESSAGE_VALUES]

    ctypedef struct Host:
        Arena* (*find_arena)() noexcept nogil
        int32_t (*callback)(Launch*, Runtime*, int32_t site, Slot* slots) noexcept nogil
        size_t stack_bytes
        int64_t pause_nanoseconds

    void prepare_launch(Launch* launch, const Host* host, void* hosts_data, ThreadPool* threads)

    ctypedef struct LinkedKernel:
        Kernel function
        int32_t (*launch_by_host)(Launch*, void*) noexcept nogil
        void* hosts_entry

    ctypedef struct Code:
        const int64_t* words
        const int64_t* routines
        const void** constants
        const LinkedKernel* kernels
        int64_t kernel_count
        int64_t most_slots

    ctypedef struct Depot:
        pass

    ctypedef struct Cache:
        int64_t capacity, length
        c_bool may_extend, wants_room

    ctypedef enum Outcome:
        FINISHED, PAUSED, KERNEL_FAILED, CHECK_FAILED

    ctypedef struct Run:
        const Code* code
        BlockPool* memory
        int64_t* timings
        Cache* caches
        Launch launch
        int64_t culprit, pc


cdef c_bool has_room(size_t size) noexcept nogil
cdef c_bool call_on_spare_stack(Work work, void* data) noexcept nogil

cdef Arena* arena_new() noexcept nogil
cdef void arena_delete(Arena* arena) noexcept nogil
cdef int64_t arena_reserved(Arena* arena) noexcept nogil
cdef void region_pin(Region* region, uintptr_t end) noexcept nogil
cdef void region_unpin(Region* region) noexcept nogil

cdef int64_t threads_in_environment() noexcept nogil
cdef ThreadPool* thread_pool_new() noexcept nogil
cdef void thread_pool_delete(ThreadPool* pool) noexcept nogil
cdef int64_t thread_pool_size(ThreadPool* pool) noexcept nogil
cdef void thread_pool_resize(ThreadPool* pool, int64_t size) noexcept nogil

cdef int32_t launch_kernel(Launch* launch) noexcept nogil
cdef c_bool report_failure(Launch* launch, int32_t status, const int64_t* values, int32_t count) noexcept nogil
cdef Region* scratch_holding(Runtime* runtime, uintptr_t start, uintptr_t end) noexcept nogil

cdef void depot_put(Depot* depot, Block* block) noexcept nogil
cdef void depot_close(Depot* depot) noexcept nogil
cdef BlockPool* block_pool_new(Depot* depot) noexcept nogil
cdef void block_pool_delete(BlockPool* pool) noexcept nogil

cdef Slot* vm_begin(Run* run, int64_t routine, int64_t result_registers) noexcept nogil
cdef Outcome vm_continue(Run* run) noexcept nogil
cdef void vm_explain(const Run* run, char* text, size_t size) noexcept nogil
cdef Slot* vm_results(Run* run) noexcept nogil
cdef Block* vm_take_result(Run* run, Slot* result, int64_t size) noexcept nogil
cdef void vm_end(Run* run) noexcept nogil
