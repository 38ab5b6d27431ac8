cimport numpy as cnp
from libc.stdint cimport int64_t

cdef enum:
    HEADER_BYTES = 64  # Also the alignment.
    CLASS_COUNT = 29  # Class k holds up to 2**k bytes.

cdef struct Block:
    Block* next
    int64_t references
    int64_t size_class  # 0 if the block is too large to keep.
    int64_t capacity
    int64_t last_run

cdef struct Pool:
    Block* idle[CLASS_COUNT]
    int64_t runs


cdef class BlockPool:
    cdef Pool state

    cdef void end_run(self) noexcept


cdef Block* take(Pool* pool, int64_t size) noexcept nogil
cdef void let_go(Pool* pool, Block* block) noexcept nogil
cdef object give_away(Block** owner, const int64_t* tensor, cnp.dtype dtype, int rank)


cdef inline char* data_of(Block* block) noexcept nogil:
    return <char*>block + <int>HEADER_BYTES
