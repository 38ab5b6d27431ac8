from libc.stdint cimport int64_t

from tvmlite._core.arith.bounds cimport Bounds
from tvmlite._core.arith.linear cimport Condition, Span, Sum, Term

cdef enum:
    FULL_RESERVE = 20000

cdef enum Verdict:
    REFUTED, PROVED, UNDECIDED


cdef class Prover(Bounds):
    cdef int fuel  # the steps left to one proof
    cdef Py_ssize_t reserve  # the steps left to all the proofs about one expression
    cdef list facts_in_use
    cdef bint is_in_branch

    cdef bint prove(self, Sum goal, bint strictly=*) except -1
    cdef bint is_positive(self, Sum total) except -1
    cdef int sign_of(self, Sum total) except -2
    cdef bint search(self, Sum goal, int depth) except -1
    cdef bint search_strictly(self, Sum goal, int depth) except -1
    cdef Term next_pivot(self, Sum goal, Term previous)
    cdef bint eliminate(self, Sum goal, Term pivot, int depth) except -1
    cdef Sum resolve(self, Sum goal, Term pivot, Sum slope, int sign, Sum fact, int depth)
    cdef list defining_facts(self, Term atom, int sign, int depth)
    cdef list quotient_limits(self, Term atom)
    cdef bint holds_in_branch(self, Sum goal, Term pivot, Sum slope, bint branch, int depth) except -1
    cdef Verdict decide(self, Condition condition) except *
    cdef Verdict decide_zero(self, Sum difference) except *
    cdef Verdict decide_given(self, Condition condition, Condition given, bint truth) except *
    cdef int assume_truth(self, Condition condition, bint truth, bint pure_only=*) except -1
    cdef int learn(self, Condition condition, bint truth, bint pure_only) except -1
    cdef bint learn_either(self, Condition condition, bint truth, bint pure_only) except -1
    cdef int learn_nonnegative(self, Sum fact, int depth) except -1
    cdef int propagate(self, Sum fact, int depth) except -1
    cdef int narrow(self, Term term, Span span, int depth) except -1
    cdef int learn_congruence(self, Sum total, int64_t modulus, int64_t residue) except -1
