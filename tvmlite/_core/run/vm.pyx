"""Calls the virtual machine on NumPy arrays. A whole run happens without the GIL."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_REFCNT
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy

from tvmlite._core.native cimport (
    CHECK_FAILED, FINISHED, KERNEL_FAILED, PAUSED, Block, BlockPool, Cache, Code, Depot, LinkedKernel, Outcome, Run,
    Slot, block_pool_delete, block_pool_new, depot_close, depot_put, vm_begin, vm_continue, vm_end, vm_explain,
    vm_results, vm_take_result,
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
        APPEND "OP_APPEND"
        INSERT "OP_INSERT"

    cpdef enum:
        ZERO_REGISTER, ADDRESS_REGISTER, FIRST_ARGUMENT

include "results.pxi"


@cython.final
cdef class PoolOwner:
    cdef BlockPool* pool

    def __cinit__(self, DepotOwner owner not None):
        self.pool = block_pool_new(&owner.depot)
        if self.pool == NULL:
            raise MemoryError()

    def __dealloc__(self):
        if self.pool != NULL:
            block_pool_delete(self.pool)


@cython.final
@cython.no_gc_clear
cdef class LinkedCode:
    """Code with its kernels and constants. Any number of threads can run it at once.

    `functions` gives the start and the register count of each function. `messages` are the templates of the checks.
    `culprits` names the model's node for the failures of kernels, by the address of the instruction and the status.
    """

    cdef Code code
    cdef const int64_t[::1] words, functions, addresses
    cdef tuple entries, constants, messages
    cdef dict culprits
    cdef list idle_pools
    cdef DepotOwner depot

    def __init__(self, code, functions, entries, constants, messages, culprits=()):
        self.entries, self.constants, self.messages = tuple(entries), tuple(constants), tuple(messages)
        self.words, self.functions = code, numpy.array(functions, "int64").ravel()
        self.addresses = numpy.array([*(<size_t>cnp.PyArray_DATA(array) for array in self.constants), 0], "int64")
        self.culprits = {(address, status): node for address, status, node in culprits}
        self.idle_pools, self.depot = [], DepotOwner()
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
        # Results that outlive the model keep the depot, which is to hold nothing more.
        if self.depot is not None:
            depot_close(&self.depot.depot)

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
            node = self.culprits.get((run.pc, run.launch.failure))
            try:
                (<Entry>self.entries[run.culprit]).fail(&run.launch)
            except TVMError as error:
                if node is not None:
                    error.args = (f"{node}: {error}",)
                raise
        if outcome == CHECK_FAILED:
            raise TVMValueError(self.messages[run.culprit].format(run.launch.values[0], run.launch.values[1]))
        vm_explain(run, text, sizeof(text))
        raise TVMError(text.decode())


@cython.final
cdef class Invoker:
    """Calls one function. `inputs` and `outputs` give the NumPy dtype and the rank of each of its tensors.

    `caches` gives, for each cache that may grow in place, the positions of its input and its output, and its axis.
    """

    cdef LinkedCode linked
    cdef int64_t function, result_count
    cdef tuple inputs, outputs, caches
    # The axis of each cache by its input's position, and its number by its output's.
    cdef dict cache_axes, cache_numbers

    def __init__(self, LinkedCode linked not None, int64_t function, inputs, outputs, caches=()):
        self.linked, self.function, self.inputs, self.outputs = linked, function, tuple(inputs), tuple(outputs)
        self.result_count = sum([1 + rank for _, rank in self.outputs])
        self.caches = tuple(map(tuple, caches))
        self.cache_axes = {position: axis for position, _, axis in self.caches}
        self.cache_numbers = {cache[1]: number for number, cache in enumerate(self.caches)}

    cpdef bint takes(self, Py_ssize_t position, value) except -1:
        """Return whether `value` can be an input as it is: a contiguous array of the right type, or a cache."""
        dtype, rank = <tuple>self.inputs[position]
        if not cnp.PyArray_CheckExact(value) or cnp.PyArray_NDIM(value) != <int>rank:
            return False
        if not cnp.PyArray_EquivTypes((<cnp.ndarray>value).descr, dtype):
            return False
        if cnp.PyArray_ISCARRAY_RO(value):
            return True
        return position in self.cache_axes and version_of(value, self.cache_axes[position]) is not None

    def run(self, tuple arrays not None, cnp.ndarray timings=None, OwnThreads threads=None):
        """Return the list of outputs, or None unless it `takes` all the `arrays`.

        `timings` is an int64 array with a row for each kernel and one for copies, to add calls and nanoseconds to.
        """
        if len(arrays) != len(self.inputs):
            return None
        for position in range(len(arrays)):
            if not self.takes(position, arrays[position]):
                return None
        cdef LinkedCode linked = self.linked
        cdef PoolOwner owner = linked.idle_pools.pop() if linked.idle_pools else PoolOwner(linked.depot)
        cdef list growths = [Growth.__new__(Growth) for _ in self.caches]
        cdef Request request
        cdef Run run
        run.code, run.memory, run.caches = &linked.code, owner.pool, NULL
        run.timings = NULL if timings is None else <int64_t*>cnp.PyArray_DATA(timings)
        prepare(&run.launch, &request, NULL if threads is None else threads.pool)
        try:
            self.start(&run, arrays, growths)
            linked.finish(&run)
            return self.collect(&run, growths)
        finally:
            for growth in growths:
                (<Growth>growth).end()
            free(run.caches)
            vm_end(&run)
            linked.idle_pools.append(owner)

    cdef int start(self, Run* run, tuple arrays, list growths) except -1:
        cdef Slot* tensor = vm_begin(run, self.function, self.result_count)
        if growths:
            run.caches = <Cache*>calloc(len(growths), sizeof(Cache))
        if tensor == NULL or (growths and run.caches == NULL):
            raise MemoryError()
        cdef Py_ssize_t number
        for number, (position, _, axis) in enumerate(self.caches):
            (<Growth>growths[number]).begin(run.caches + number, arrays[position], axis)
        cdef cnp.ndarray array
        for array in arrays:
            tensor.p = cnp.PyArray_DATA(array)
            memcpy(tensor + 1, cnp.PyArray_DIMS(array), cnp.PyArray_NDIM(array) * sizeof(Slot))
            tensor += 1 + cnp.PyArray_NDIM(array)
        return 0

    cdef list collect(self, Run* run, list growths):
        cdef Slot* tensor = vm_results(run)
        cdef int rank
        cdef list arrays = []
        for dtype, rank in self.outputs:
            number = self.cache_numbers.get(len(arrays))
            if number is None:
                arrays.append(take_result(run, tensor, dtype, rank, self.linked.depot))
            else:
                arrays.append((<Growth>growths[number]).result(run, tensor, dtype, rank, self.linked.depot))
            tensor += 1 + rank
        return arrays
