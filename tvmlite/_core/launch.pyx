"""Runs compiled code: the table of services that a kernel calls, and the error that a status stands for."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int32_t, int64_t, uintptr_t

from tvmlite._core cimport arena
from tvmlite._core.native cimport atomic_load, atomic_replace
from tvmlite._core.thread_pool cimport check_environment, run_parallel

from tvmlite._core.errors import TVMError


cdef enum:
    PYTHON_RAISED = -1
    # Below this many operations, a kernel is over sooner than another thread could take the GIL.
    TINY_WORK = 10_000

# What one thread sees of one launch. A kernel gets the address of `table`, which is that of the whole.
cdef struct Context:
    Runtime table
    PyObject* entry
    Report* report
    arena.Arena* scratch  # Null until the first allocation, so that most kernels never look for it.
    arena.Mark start

cdef struct Loop:
    Task task
    void* closure
    PyObject* entry
    Report* report
    int64_t status


cdef inline void begin_context(Context* context, PyObject* entry, Report* report) noexcept nogil:
    context.table = Runtime(parallel, allocate, release, fail, callback)
    context.entry, context.report, context.scratch = entry, report, NULL


cdef inline void end_context(Context* context) noexcept nogil:
    # Code that fails returns without releasing anything.
    if context.scratch != NULL:
        arena.rewind(context.scratch, context.start)


cdef bint run_chunk(void* data, int64_t begin, int64_t end) noexcept nogil:
    cdef Loop* loop = <Loop*>data
    cdef Context context
    if atomic_load(&loop.status):
        return False
    begin_context(&context, loop.entry, loop.report)
    cdef int32_t status = loop.task(loop.closure, &context.table, begin, end)
    end_context(&context)
    if status:
        atomic_replace(&loop.status, 0, status)
    return status == 0


cdef int32_t parallel(Runtime* runtime, Task task, void* closure, int64_t count) noexcept nogil:
    cdef Context* context = <Context*>runtime
    cdef Loop loop = Loop(task, closure, context.entry, context.report, 0)
    run_parallel(run_chunk, &loop, count)
    return <int32_t>loop.status


cdef void* allocate(Runtime* runtime, int64_t size) noexcept nogil:
    cdef Context* context = <Context*>runtime
    if context.scratch == NULL:
        context.scratch = arena.thread_arena()
        if context.scratch == NULL:
            return NULL
        context.start = arena.Mark(context.scratch.current, context.scratch.current.top)
    return arena.allocate(context.scratch, size)


cdef void release(Runtime* runtime, void* memory) noexcept nogil:
    arena.release((<Context*>runtime).scratch, memory)


cdef int32_t fail(Runtime* runtime, int32_t check, const int64_t* values, int32_t count) noexcept nogil:
    cdef Report* report = (<Context*>runtime).report
    cdef int i
    if atomic_replace(&report.status, 0, check):
        for i in range(MAX_VALUES):
            report.values[i] = values[i] if i < count else 0
    return check


cdef int32_t callback(Runtime* runtime, int32_t site, Slot* slots) noexcept with gil:
    cdef Context* context = <Context*>runtime
    try:
        (<Entry>context.entry).callbacks[site](<uintptr_t>slots)
    except BaseException as error:
        if atomic_replace(&context.report.status, 0, PYTHON_RAISED):
            Py_INCREF(error)
            context.report.exception = <PyObject*>error
        return PYTHON_RAISED
    return 0


cdef int32_t launch(KernelFunction function, PyObject* entry, Slot* args, Report* report) noexcept nogil:
    """Run a kernel. Unless the result is 0, pass it and `report` to `Entry.fail`."""
    cdef Context context
    report.status = 0
    begin_context(&context, entry, report)
    cdef int32_t status = function(args, &context.table)
    end_context(&context)
    return status


cdef class Entry:
    """A kernel that is ready to run, at an `address` that stays valid while `owner` lives.

    `callbacks` has a function for each `call_packed` site, which takes the address of the site's slots.
    """

    def __init__(self, uintptr_t address, signature, owner, callbacks=()):
        check_environment()
        self.function = <KernelFunction>address
        self.signature = signature
        self.owner = owner
        self.callbacks = tuple(callbacks)
        # A callback on a worker thread needs the GIL, so its caller must not keep it.
        self.is_tiny = signature.work is not None and signature.work < TINY_WORK and not self.callbacks

    cdef int run(self, Slot* args) except -1:
        cdef Report report
        cdef int32_t status
        if self.is_tiny:
            status = launch(self.function, <PyObject*>self, args, &report)
        else:
            with nogil:
                status = launch(self.function, <PyObject*>self, args, &report)
        return self.fail(status, &report) if status else 0

    cdef int fail(self, int32_t status, Report* report) except -1:
        if report.status == PYTHON_RAISED:
            error = <object>report.exception
            Py_XDECREF(report.exception)
            raise error
        # Threads may fail in different checks, and the values are those of the one that reported first.
        check = report.status or status
        values = [report.values[i] if report.status else 0 for i in range(MAX_VALUES)]
        checks = self.signature.checks
        message = checks[check - 1].format(*values) if 1 <= check <= len(checks) else f"failed with status {check}"
        raise TVMError(f"{self.signature.name}: {message}")
