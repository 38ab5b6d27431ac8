"""The memory of the virtual machine: counted blocks that are used again, so that a warm run faults in no pages.

One thread uses a pool at a time. Sizes round up, so that a block also serves a tensor that has grown a little. When
memory is short they do not, and idle blocks go back to the system.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy
from posix.stdlib cimport posix_memalign

from tvmlite._core.platform cimport ask_for_huge_pages

from tvmlite._core.errors import TVMError

cnp.import_array()

cdef extern from * nogil:
    int leading_zeros "__builtin_clzll"(uint64_t value)

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyTypeObject*, cnp.dtype, int, cnp.npy_intp*, cnp.npy_intp*, void*, int, PyObject*)

cdef enum:
    # A block that this many runs did not need goes back to the system.
    RUNS_KEPT = 64
    # Beyond this a size rounds up by a sixteenth at most, since address space may be limited.
    LARGEST_POWER_OF_TWO = 1 << 20
    # Copying a result this small is cheaper than replacing its block.
    LARGEST_COPIED = 4096
    # A large result is new memory in each call, and huge pages spare it most of its faults.
    SMALLEST_IN_HUGE_PAGES = 8 << 20
    PAGE_BYTES = 4096


cdef class BlockPool:
    """The owner of a pool."""

    def __dealloc__(self):
        drop_idle(&self.state, self.state.runs + 1)

    cdef void end_run(self) noexcept:
        self.state.runs += 1
        if self.state.runs % RUNS_KEPT == 0:
            drop_idle(&self.state, self.state.runs - RUNS_KEPT)


cdef void drop_idle(Pool* pool, int64_t first_run_kept) noexcept nogil:
    cdef Block** link
    cdef Block* block
    for size_class in range(<int>CLASS_COUNT):
        link = &pool.idle[size_class]
        while link[0] != NULL:
            block = link[0]
            if block.last_run < first_run_kept:
                link[0] = block.next
                free(block)
            else:
                link = &block.next


cdef Block* new_block(int64_t capacity) noexcept nogil:
    cdef Block* block
    cdef size_t first_page
    if posix_memalign(<void**>&block, HEADER_BYTES, <size_t>capacity + HEADER_BYTES):
        return NULL
    if capacity >= SMALLEST_IN_HUGE_PAGES:
        first_page = (<size_t>block + PAGE_BYTES) & ~<size_t>(PAGE_BYTES - 1)
        ask_for_huge_pages(<void*>first_page, capacity - PAGE_BYTES)
    block.capacity = capacity
    return block


cdef inline Block* take_idle(Block** idle, int64_t size) noexcept nogil:
    """Unlink a block that holds `size` bytes. If all are too small, free one, which a larger one is to replace."""
    cdef Block** link = idle
    while link[0] != NULL and link[0].capacity < size:
        link = &link[0].next
    cdef Block* block = link[0]
    if block != NULL:
        link[0] = block.next
    elif idle[0] != NULL:
        too_small, idle[0] = idle[0], idle[0].next
        free(too_small)
    return block


cdef inline int64_t rounded_up(int64_t size, int size_class) noexcept nogil:
    if size_class == 0:
        return size
    cdef int64_t largest = <int64_t>1 << size_class
    cdef int64_t step = largest if largest <= LARGEST_POWER_OF_TWO else largest >> 5
    return (size + step - 1) & -step


cdef Block* take(Pool* pool, int64_t size) noexcept nogil:
    """Return a block of `size` bytes with one reference, or NULL."""
    size = max(size, <int64_t>HEADER_BYTES)
    cdef int size_class = 64 - leading_zeros(size - 1)
    if size_class >= CLASS_COUNT:
        size_class = 0
    cdef Block* block = take_idle(&pool.idle[size_class], size)
    if block == NULL:
        block = new_block(rounded_up(size, size_class))
    if block == NULL:
        drop_idle(pool, pool.runs + 1)
        block = new_block(size)
    if block != NULL:
        block.references, block.size_class, block.last_run = 1, size_class, pool.runs
    return block


cdef void let_go(Pool* pool, Block* block) noexcept nogil:
    block.references -= 1
    if block.references:
        return
    if block.size_class:
        block.next, pool.idle[block.size_class] = pool.idle[block.size_class], block
    else:
        free(block)


@cython.final
cdef class Memory:
    """The base of an array whose block has left its pool."""

    cdef Block* block

    def __dealloc__(self):
        free(self.block)


cdef object give_away(Block** owner, const int64_t* tensor, cnp.dtype dtype, int rank):
    """Return a tensor, given as its address and its extents, as an array, which takes an unshared block."""
    cdef int64_t size = dtype.itemsize
    for axis in range(rank):
        size *= tensor[1 + axis]
    cdef bint moves = owner[0] != NULL and owner[0].references == 1 and size > LARGEST_COPIED
    Py_INCREF(dtype)  # The array takes over a reference.
    try:
        array = PyArray_NewFromDescr(
            <PyTypeObject*>cnp.ndarray, dtype, rank, <cnp.npy_intp*>(tensor + 1), NULL,
            <void*>tensor[0] if moves else NULL, cnp.NPY_ARRAY_CARRAY if moves else 0, NULL,
        )
    except ValueError as error:
        shape = [tensor[1 + axis] for axis in range(rank)]
        raise TVMError(f"cannot return a tensor of shape {shape}: {error}") from None
    if not moves:
        memcpy(cnp.PyArray_DATA(array), <void*>tensor[0], size)
        return array
    cdef Memory memory = Memory.__new__(Memory)
    memory.block, owner[0] = owner[0], NULL
    cnp.set_array_base(array, memory)
    return array
