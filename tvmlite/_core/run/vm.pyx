"""Calls the virtual machine on NumPy arrays. A whole run happens without the GIL and builds no Python object."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from tvmlite._core.native cimport (
    CHECK_FAILED, FINISHED, KERNEL_FAILED, PAUSED, Block, BlockPool, Code, LinkedKernel, Outcome, Run, Slot,
    block_pool_delete, block_pool_new, vm_begin, vm_continue, vm_end, vm_explain, vm_results, vm_take_result,
)
from tvmlite._core.run.launch cimport Entry, Request, prepare
from tvmlite._core.run.thread_pool cimport OwnThreads

import numpy

from tvmlite._core.errors import TVMError, TVMValueError

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyTypeObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, PyObject*)

cdef extern from "runtime.h":
    cpdef enum Opcode:
        ALLOCATE "OP_ALLOCATE"
        FREE "OP_FREE"
        MOVE "OP_MOVE"
        KERNEL "OP_KERNEL"
        CHECK "OP_CHECK"
        BRANCH "OP_BRANCH"
        JUMP "OP_JUMP"
        CALL "OP_CALL"
        TAIL_CALL "OP_TAIL_CALL"
        RETURN "OP_RETURN"
        COPY "OP_COPY"
        REUSE "OP_REUSE"
        REMEMBER "OP_REMEMBER"
        RECALL "OP_RECALL"
        FORGET "OP_FORGET"

    cpdef enum:
        ZERO_REGISTER, ADDRESS_REGISTER, FIRST_ARGUMENT


@cython.final
cdef class PoolOwner:
    cdef BlockPool* pool

    def __cinit__(self):
        self.pool = block_pool_new()
        if self.pool == NULL:
            raise MemoryError()

    def __dealloc__(self):
        if self.pool != NULL:
            block_pool_delete(self.pool)


@cython.final
cdef class Memory:
    """The base of an array whose block has left its pool."""

    cdef Block* block

    def __dealloc__(self):
        free(self.block)


cdef object new_array(const Slot* tensor, cnp.dtype dtype, int rank, void* data):
    """Return an array with the extents of `tensor`. Without `data` it gets memory of its own."""
    cdef int flags = 0 if data == NULL else cnp.NPY_ARRAY_CARRAY
    Py_INCREF(dtype)  # The array takes over a reference.
    try:
        return PyArray_NewFromDescr(
            <PyTypeObject*>cnp.ndarray, dtype, rank, <cnp.npy_intp*>(tensor + 1), NULL, data, flags, NULL
        )
    except ValueError as error:
        shape = [tensor[1 + axis].i for axis in range(rank)]
        raise TVMError(f"cannot return a tensor of shape {shape}: {error}") from None


cdef object take_result(Run* run, const Slot* tensor, cnp.dtype dtype, int rank):
    """Return a result as an array that shares memory with nothing else."""
    cdef int64_t size = dtype.itemsize
    for axis in range(rank):
        size *= tensor[1 + axis].i
    cdef Block* block = vm_take_result(run, tensor, size)
    if block == NULL:
        array = new_array(tensor, dtype, rank, NULL)
        memcpy(cnp.PyArray_DATA(array), tensor.p, size)
        return array
    cdef Memory memory = Memory.__new__(Memory)
    memory.block = block
    array = new_array(tensor, dtype, rank, tensor.p)
    cnp.set_array_base(array, memory)
    return array


@cython.final
cdef class LinkedCode:
    """Code with its kernels and constants. Any number of threads can run it at once.

    `functions` gives the start and the register count of each function. `messages` are the templates of the checks.
    """

    cdef Code code
    cdef const int64_t[::1] words, functions, addresses
    cdef tuple entries, constants, messages
    cdef list idle_pools

    def __init__(self, code, functions, entries, constants, messages):
        self.entries, self.constants, self.messages = tuple(entries), tuple(constants), tuple(messages)
        self.words, self.functions = code, numpy.array(functions, "int64").ravel()
        self.addresses = numpy.array([*(<size_t>cnp.PyArray_DATA(array) for array in self.constants), 0], "int64")
        self.idle_pools = []
        most_slots = max([len(e.signature.params) + len(e.signature.symbols) for e in self.entries], default=0)
        cdef LinkedKernel* kernels = <LinkedKernel*>calloc(len(self.entries) + 1, sizeof(LinkedKernel))
        if kernels == NULL:
            raise MemoryError()
        self.code = Code(
            &self.words[0], &self.functions[0], <const void**>&self.addresses[0], kernels, len(self.entries), most_slots
        )
        for position, entry in enumerate(self.entries):
            kernels[<size_t>position] = (<Entry?>entry).linked()

    def __dealloc__(self):
        free(<void*>self.code.kernels)

    cdef int finish(self, Run* run) except -1:
        cdef Outcome outcome = PAUSED
        cdef char text[1024]
        while outcome == PAUSED:
            with nogil:
                outcome = vm_continue(run)
            if outcome == PAUSED:
                PyErr_CheckSignals()
        if outcome == FINISHED:
            return 0
        if outcome == KERNEL_FAILED:
            (<Entry>self.entries[run.culprit]).fail(&run.launch)
        if outcome == CHECK_FAILED:
            raise TVMValueError(self.messages[run.culprit].format(run.launch.values[0], run.launch.values[1]))
        vm_explain(run, text, sizeof(text))
        raise TVMError(text.decode())


@cython.final
cdef class Invoker:
    """Calls one function. `inputs` and `outputs` give the NumPy dtype and the rank of each of its tensors."""

    cdef LinkedCode linked
    cdef int64_t function, result_count
    cdef tuple inputs, outputs

    def __init__(self, LinkedCode linked not None, int64_t function, inputs, outputs):
        self.linked, self.function, self.inputs, self.outputs = linked, function, tuple(inputs), tuple(outputs)
        self.result_count = sum([1 + rank for _, rank in self.outputs])

    cdef bint accepts(self, tuple arrays) except -1:
        if len(arrays) != len(self.inputs):
            return False
        for position in range(len(arrays)):
            array, (dtype, rank) = arrays[position], <tuple>self.inputs[position]
            if not (cnp.PyArray_CheckExact(array) and cnp.PyArray_ISCARRAY_RO(array)):
                return False
            if cnp.PyArray_NDIM(array) != <int>rank or not cnp.PyArray_EquivTypes((<cnp.ndarray>array).descr, dtype):
                return False
        return True

    def run(self, tuple arrays not None, cnp.ndarray timings=None, OwnThreads threads=None):
        """Return the list of outputs, or None unless `arrays` are contiguous NumPy arrays of the right types.

        `timings` is an int64 array with a row for each kernel and one for copies, to add calls and nanoseconds to.
        """
        if not self.accepts(arrays):
            return None
        cdef LinkedCode linked = self.linked
        cdef PoolOwner owner = linked.idle_pools.pop() if linked.idle_pools else PoolOwner()
        cdef Request request
        cdef Run run
        run.code, run.memory = &linked.code, owner.pool
        run.timings = NULL if timings is None else <int64_t*>cnp.PyArray_DATA(timings)
        prepare(&run.launch, &request, NULL if threads is None else threads.pool)
        try:
            self.start(&run, arrays)
            linked.finish(&run)
            return self.collect(&run)
        finally:
            vm_end(&run)
            linked.idle_pools.append(owner)

    cdef int start(self, Run* run, tuple arrays) except -1:
        cdef Slot* tensor = vm_begin(run, self.function, self.result_count)
        if tensor == NULL:
            raise MemoryError()
        cdef cnp.ndarray array
        for array in arrays:
            tensor.p = cnp.PyArray_DATA(array)
            memcpy(tensor + 1, cnp.PyArray_DIMS(array), cnp.PyArray_NDIM(array) * sizeof(Slot))
            tensor += 1 + cnp.PyArray_NDIM(array)
        return 0

    cdef list collect(self, Run* run):
        cdef Slot* tensor = vm_results(run)
        cdef int rank
        cdef list arrays = []
        for dtype, rank in self.outputs:
            arrays.append(take_result(run, tensor, dtype, rank))
            tensor += 1 + rank
        return arrays
