"""Python's one copy of the runtime in `c/`. Other extensions reach it through `native.pxd`."""

cdef extern from "vm.c" nogil:
    c_bool has_room(size_t size)
    c_bool call_on_spare_stack(Work work, void* data)

    Arena* arena_new()
    void arena_delete(Arena* arena)
    int64_t arena_reserved(Arena* arena)
    void region_pin(Region* region, uintptr_t end)
    void region_unpin(Region* region)

    int64_t threads_in_environment()
    ThreadPool* thread_pool_new()
    void thread_pool_delete(ThreadPool* pool)
    int64_t thread_pool_size(ThreadPool* pool)
    void thread_pool_resize(ThreadPool* pool, int64_t size)

    int32_t launch_kernel(Launch* launch)
    c_bool report_failure(Launch* launch, int32_t status, const int64_t* values, int32_t count)
    Region* scratch_holding(Runtime* runtime, uintptr_t start, uintptr_t end)

    void depot_put(Depot* depot, Block* block)
    void depot_close(Depot* depot)
    BlockPool* block_pool_new(Depot* depot)
    void block_pool_delete(BlockPool* pool)

    Slot* vm_begin(Run* run, int64_t routine, int64_t result_registers)
    Outcome vm_continue(Run* run)
    void vm_explain(const Run* run, char* text, size_t size)
    Slot* vm_results(Run* run)
    Block* vm_take_result(Run* run, Slot* result, int64_t size)
    void vm_end(Run* run)
