"""Python as the host of the runtime: the callbacks of a kernel, and the error that a status stands for."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memcpy

from tvmlite._core.native cimport (
    MAX_MESSAGE_VALUES, NO_MEMORY, PYTHON_RAISED, Host, Kernel, Launch, LinkedKernel, Region, Runtime, Slot, ThreadPool,
    launch_kernel, prepare_launch, report_failure, scratch_holding,
)
from tvmlite._core.run.arena cimport pin, thread_arena
from tvmlite._core.run.thread_pool cimport check_environment

from tvmlite._core.array_types import STORED_AS, split_lanes
from tvmlite._core.errors import TVMError
from tvmlite._core.run.staging import aligned_empty

cnp.import_array()


cdef enum:
    # A kernel's frame holds small buffers. So does that of each parallel loop in it, and it may call C or Python.
    NEEDED_STACK_BYTES = 1 << 20
    # A pause may have to wait some milliseconds for the GIL.
    NANOSECONDS_BETWEEN_PAUSES = 200_000_000
    # Below this many operations, a kernel is over sooner than another thread could take the GIL.
    TINY_WORK = 10_000

cdef Host python = Host(thread_arena, callback, NEEDED_STACK_BYTES, NANOSECONDS_BETWEEN_PAUSES)


cdef inline Request* request_of(Launch* launch) noexcept:
    return <Request*>launch.hosts_data


cdef void prepare(Launch* launch, Request* request, ThreadPool* threads) noexcept:
    request.exception = NULL
    prepare_launch(launch, &python, request, threads)


@cython.final
cdef class Lender:
    """Knows, during one callback, whose memory the kernel is using."""

    cdef Runtime* runtime
    cdef list arrays

    def owner_of(self, uintptr_t start, uintptr_t end):
        """Return an object that keeps these addresses valid, or None if nothing can, as on the stack."""
        if self.runtime == NULL:
            return None
        for array in self.arrays or ():
            first = <uintptr_t>cnp.PyArray_DATA(array)
            if cnp.PyArray_IS_C_CONTIGUOUS(array) and first <= start and end <= first + cnp.PyArray_NBYTES(array):
                return array
        cdef Region* region = scratch_holding(self.runtime, start, end)
        return None if region == NULL else pin(region, end)


cdef int call_python(Request* request, Runtime* runtime, int32_t site, Slot* slots) except -1:
    cdef Lender lender = Lender()
    lender.runtime, lender.arrays = runtime, <list>request.arrays
    try:
        (<Entry>request.entry).callbacks[site](<uintptr_t>slots, lender)
    finally:
        lender.runtime, lender.arrays = NULL, None
    return 0


cdef int32_t report_exception(Launch* launch, error) noexcept:
    if report_failure(launch, PYTHON_RAISED, NULL, 0):
        Py_INCREF(error)
        request_of(launch).exception = <PyObject*>error
    return PYTHON_RAISED


cdef int32_t callback(Launch* launch, Runtime* runtime, int32_t site, Slot* slots) noexcept with gil:
    try:
        return call_python(request_of(launch), runtime, site, slots)
    except BaseException as error:
        return report_exception(launch, error)


cdef cnp.ndarray copy_of_argument(param, void* data, Slot* sizes):
    element, lanes = split_lanes(param.dtype)
    shape = [size if isinstance(size, int) else sizes[<size_t>size.index].i for size in param.shape]
    cdef cnp.ndarray copy = aligned_empty([*shape, lanes], STORED_AS[element])
    memcpy(cnp.PyArray_DATA(copy), data, cnp.PyArray_NBYTES(copy))
    return copy


cdef int32_t launch_on_copies(Launch* launch, void* entry) noexcept with gil:
    """Give the kernel arrays that a callback may keep views of, in place of memory that its caller uses again."""
    cdef Slot* args = launch.args
    cdef size_t index
    cdef list copies = [], outputs = []
    params = (<Entry>entry).signature.params
    try:
        for index, param in enumerate(params):
            if hasattr(param, "shape") and param.strides is None:
                copy = copy_of_argument(param, args[index].p, args + len(params))
                copies.append(copy)
                if param.writes:
                    outputs.append((<uintptr_t>args[index].p, copy))
                args[index].p = cnp.PyArray_DATA(copy)
    except BaseException as error:
        return report_exception(launch, error)
    request_of(launch).entry, request_of(launch).arrays = <PyObject*>entry, <PyObject*>copies
    with nogil:
        launch_kernel(launch)
    for address, copy in outputs:
        memcpy(<void*><uintptr_t>address, cnp.PyArray_DATA(copy), cnp.PyArray_NBYTES(copy))
    return launch.failure


cdef class Entry:
    """A kernel that is ready to run, at an `address` that stays valid while `owner` lives.

    `callbacks` has a function for each `call_packed` site, which takes the address of its slots and a Lender.
    """

    def __init__(self, uintptr_t address, signature, owner, callbacks=()):
        check_environment()
        self.function = <Kernel>address
        self.signature = signature
        self.owner = owner
        self.callbacks = tuple(callbacks)
        self.calls_python = len(self.callbacks) > 0
        # A callback on a worker thread needs the GIL, so its caller must not keep it.
        self.is_tiny = signature.work is not None and signature.work < TINY_WORK and not self.calls_python

    cdef LinkedKernel linked(self) noexcept:
        """Return the kernel as the virtual machine needs it, for as long as this object lives."""
        cdef LinkedKernel kernel = LinkedKernel(self.function, NULL, <void*>self)
        if self.calls_python:
            kernel.launch_by_host = launch_on_copies
        return kernel

    cdef int run(self, Slot* args, list arrays) except -1:
        """Run the kernel, and raise if it fails. A callback may keep views of `arrays`, which `args` point to."""
        cdef Launch launch
        cdef Request request
        cdef int32_t status
        prepare(&launch, &request, NULL)
        launch.kernel, launch.args = self.function, args
        request.entry, request.arrays = <PyObject*>self, <PyObject*>arrays
        if self.is_tiny:
            status = launch_kernel(&launch)
        else:
            with nogil:
                status = launch_kernel(&launch)
        return self.fail(&launch) if status else 0

    cdef int fail(self, Launch* launch) except -1:
        cdef PyObject* exception = request_of(launch).exception
        if exception != NULL:
            error = <object>exception
            Py_XDECREF(exception)
            raise error
        cdef int32_t status = launch.failure
        if status == NO_MEMORY:
            raise TVMError(f"{self.signature.name}: the thread's stack is too small, and no other fits in memory")
        values, checks = [launch.values[i] for i in range(<int>MAX_MESSAGE_VALUES)], self.signature.checks
        message = checks[status - 1].format(*values) if 1 <= status <= len(checks) else f"failed with status {status}"
        raise TVMError(f"{self.signature.name}: {message}")
