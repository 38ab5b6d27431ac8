from libc.stdint cimport int64_t, uint64_t

from tvmlite._core.arith.linear cimport Algebra, Congruence, Span, Sum, Term
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport NodeMap


cdef class Bounds(Algebra):
    cdef list scopes, trail
    cdef int64_t epoch, clock  # `epoch` names the current set of facts
    cdef NodeMap memo  # what each node simplifies to under them
    cdef tuple alternatives  # assumed disjunctions of which no case is ruled out yet
    cdef bint has_relations, has_congruences
    cdef uint64_t replaced  # a Bloom filter of the variables that have values
    cdef int congruence_fuel

    cdef int push(self) except -1
    cdef int pop(self) except -1
    cdef int unwind(self, Py_ssize_t depth) except -1
    cdef int touch(self, Term term) except -1
    cdef int forget(self, Term term) except -1
    cdef Span span_of(self, Sum total, int depth=*) except *
    cdef Span term_span(self, Term term, int depth) except *
    cdef Span derive(self, Term term, int depth) except *
    cdef Span branch_span(self, Term term, bint branch, int depth) except *
    cdef Sum pinned(self, Term term)
    cdef bint fits(self, Sum total, DType dtype) except -1
    cdef Congruence congruence_of(self, Sum total) noexcept
    cdef Congruence sum_congruence(self, Sum total) noexcept
    cdef Congruence term_congruence(self, Term term) noexcept


cdef Span type_span(DType dtype) noexcept
cdef Congruence both_congruences(Congruence a, Congruence b) noexcept
