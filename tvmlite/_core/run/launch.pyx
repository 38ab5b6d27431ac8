"""Runs compiled code: the table of services that a kernel calls, and the error that a status stands for."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memcpy

from tvmlite._core.native cimport atomic_load, atomic_replace
from tvmlite._core.run cimport arena
from tvmlite._core.run.kernel_abi cimport MAX_VALUES, NO_STACK, PYTHON_RAISED, KernelFunction, Runtime, Slot, Task
from tvmlite._core.run.thread_pool cimport check_environment, run_parallel
from tvmlite._core.stacks cimport has_room, run_on_spare_stack

from tvmlite._core.array_types import STORED_AS, split_lanes
from tvmlite._core.errors import TVMError
from tvmlite._core.run.staging import aligned_empty

cnp.import_array()


cdef enum:
    # A kernel's frame holds small buffers. So does that of each parallel loop in it, and it may call C or Python.
    NEEDED_STACK_BYTES = 1 << 20
    # Below this many operations, a kernel is over sooner than another thread could take the GIL.
    TINY_WORK = 10_000

cdef struct Launch:
    KernelFunction function
    Slot* args
    PyObject* entry
    PyObject* arrays  # A list of the arrays that `args` point to, or None.
    Report* report
    int32_t status

# What one thread sees of one launch. A kernel gets the address of `table`, which is that of the whole.
cdef struct Context:
    Runtime table
    Launch* launch
    Loop* loop  # The parallel loop that this is a chunk of, or null.
    arena.Arena* scratch  # Null until the first allocation, so that most kernels never look for it.
    arena.Mark start

cdef struct Loop:
    Task task
    void* closure
    Context* caller
    arena.Block* callers_scratch
    int64_t status


cdef inline void begin_context(Context* context, Launch* launch, Loop* loop) noexcept nogil:
    context.table = Runtime(parallel, allocate, release, fail, callback)
    context.launch, context.loop, context.scratch = launch, loop, NULL


cdef inline void end_context(Context* context) noexcept nogil:
    # Code that fails returns without releasing anything.
    if context.scratch != NULL:
        arena.rewind(context.scratch, context.start)


cdef inline arena.Block* newest_scratch(Context* context) noexcept nogil:
    return NULL if context.scratch == NULL else context.scratch.current


cdef bint run_chunk(void* data, int64_t begin, int64_t end) noexcept nogil:
    cdef Loop* loop = <Loop*>data
    cdef Context context
    if atomic_load(&loop.status):
        return False
    begin_context(&context, loop.caller.launch, loop)
    cdef int32_t status = loop.task(loop.closure, &context.table, begin, end)
    end_context(&context)
    if status:
        atomic_replace(&loop.status, 0, status)
    return status == 0


cdef int32_t parallel(Runtime* runtime, Task task, void* closure, int64_t count) noexcept nogil:
    cdef Context* context = <Context*>runtime
    cdef Loop loop = Loop(task, closure, context, newest_scratch(context), 0)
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
    cdef Report* report = (<Context*>runtime).launch.report
    cdef int i
    if atomic_replace(&report.status, 0, check):
        for i in range(MAX_VALUES):
            report.values[i] = values[i] if i < count else 0
    return check


@cython.final
cdef class Lender:
    """Knows, during one callback, whose memory the kernel is using."""

    cdef Context* context

    def owner_of(self, uintptr_t start, uintptr_t end):
        """Return an object that keeps these addresses valid, or None if nothing can, as on the stack."""
        cdef Context* context = self.context
        if context == NULL:
            return None
        for array in <object>context.launch.arrays or ():
            first = <uintptr_t>cnp.PyArray_DATA(array)
            if cnp.PyArray_IS_C_CONTIGUOUS(array) and first <= start and end <= first + cnp.PyArray_NBYTES(array):
                return array
        owner = arena.pin(newest_scratch(context), <char*>start, <char*>end)
        while owner is None and context.loop != NULL:
            owner = arena.pin(context.loop.callers_scratch, <char*>start, <char*>end)
            context = context.loop.caller
        return owner


cdef int call_python(Context* context, int32_t site, Slot* slots) except -1:
    cdef Lender lender = Lender()
    lender.context = context
    try:
        (<Entry>context.launch.entry).callbacks[site](<uintptr_t>slots, lender)
    finally:
        lender.context = NULL
    return 0


cdef int32_t report_exception(Report* report, error) noexcept:
    if atomic_replace(&report.status, 0, PYTHON_RAISED):
        Py_INCREF(error)
        report.exception = <PyObject*>error
    return PYTHON_RAISED


cdef int32_t callback(Runtime* runtime, int32_t site, Slot* slots) noexcept with gil:
    try:
        return call_python(<Context*>runtime, site, slots)
    except BaseException as error:
        return report_exception((<Context*>runtime).launch.report, error)


cdef void run_kernel(void* data) noexcept nogil:
    cdef Launch* launch = <Launch*>data
    cdef Context context
    begin_context(&context, launch, NULL)
    launch.status = launch.function(launch.args, &context.table)
    end_context(&context)


cdef inline int32_t start(Launch* launch) noexcept nogil:
    launch.report.status = 0
    if has_room(NEEDED_STACK_BYTES):
        run_kernel(launch)
    elif not run_on_spare_stack(run_kernel, launch):
        launch.report.status = launch.status = NO_STACK
    return launch.status


cdef cnp.ndarray copy_of_argument(param, void* data, Slot* sizes):
    element, lanes = split_lanes(param.dtype)
    shape = [size if isinstance(size, int) else sizes[<size_t>size.index].i for size in param.shape]
    cdef cnp.ndarray copy = aligned_empty([*shape, lanes], STORED_AS[element])
    memcpy(cnp.PyArray_DATA(copy), data, cnp.PyArray_NBYTES(copy))
    return copy


cdef int32_t start_on_copies(Launch* launch) noexcept with gil:
    """Give the kernel arrays that a callback may keep views of, in place of memory that its caller uses again."""
    cdef Slot* args = launch.args
    cdef size_t index
    cdef list copies = [], outputs = []
    params = (<Entry>launch.entry).signature.params
    try:
        for index, param in enumerate(params):
            if hasattr(param, "shape") and param.strides is None:
                copy = copy_of_argument(param, args[index].p, args + len(params))
                copies.append(copy)
                if param.writes:
                    outputs.append((<uintptr_t>args[index].p, copy))
                args[index].p = cnp.PyArray_DATA(copy)
    except BaseException as error:
        launch.report.status = 0
        return report_exception(launch.report, error)
    launch.arrays = <PyObject*>copies
    with nogil:
        start(launch)
    for address, copy in outputs:
        memcpy(<void*><uintptr_t>address, cnp.PyArray_DATA(copy), cnp.PyArray_NBYTES(copy))
    return launch.status


cdef int32_t launch(KernelFunction function, PyObject* entry, Slot* args, Report* report) noexcept nogil:
    """Run a kernel, which may change `args`. Unless the result is 0, pass it and `report` to `Entry.fail`."""
    cdef Launch request = Launch(function, args, entry, <PyObject*>None, report, 0)
    return start_on_copies(&request) if (<Entry>entry).calls_python else start(&request)


cdef class Entry:
    """A kernel that is ready to run, at an `address` that stays valid while `owner` lives.

    `callbacks` has a function for each `call_packed` site, which takes the address of its slots and a Lender.
    """

    def __init__(self, uintptr_t address, signature, owner, callbacks=()):
        check_environment()
        self.function = <KernelFunction>address
        self.signature = signature
        self.owner = owner
        self.callbacks = tuple(callbacks)
        self.calls_python = len(self.callbacks) > 0
        # A callback on a worker thread needs the GIL, so its caller must not keep it.
        self.is_tiny = signature.work is not None and signature.work < TINY_WORK and not self.calls_python

    cdef int run(self, Slot* args, list arrays) except -1:
        """Run the kernel, and raise if it fails. A callback may keep views of `arrays`, which `args` point to."""
        cdef Report report
        cdef Launch request = Launch(self.function, args, <PyObject*>self, <PyObject*>arrays, &report, 0)
        cdef int32_t status
        if self.is_tiny:
            status = start(&request)
        else:
            with nogil:
                status = start(&request)
        return self.fail(status, &report) if status else 0

    cdef int fail(self, int32_t status, Report* report) except -1:
        if report.status == PYTHON_RAISED:
            error = <object>report.exception
            Py_XDECREF(report.exception)
            raise error
        if report.status == NO_STACK:
            raise TVMError(f"{self.signature.name}: the thread's stack is too small, and no other fits in memory")
        # Threads may fail in different checks, and the values are those of the one that reported first.
        check = report.status or status
        values = [report.values[i] if report.status else 0 for i in range(MAX_VALUES)]
        checks = self.signature.checks
        message = checks[check - 1].format(*values) if 1 <= check <= len(checks) else f"failed with status {check}"
        raise TVMError(f"{self.signature.name}: {message}")
