cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from tvmlite._core.ir.node cimport Kind, Node, NodeMap

cdef enum:
    MAX_TERMS = 48  # A longer sum becomes one atom, so that the work per node is bounded.
    INLINE_TERMS = 6
    FRAGILE = 6  # MAY_FAIL | HAS_EFFECTS: what must be neither dropped nor merged
    WIDENED = 8  # beside a node's flags: holds data, which may lie at the very limits of 64 bits

cdef struct Entry:
    PyObject* term  # borrowed from the Algebra
    int64_t coefficient

cdef struct Span:
    int64_t lo, hi  # inclusive; a `lo` of -INT64_MAX and a `hi` of INT64_MAX say nothing

cdef struct Congruence:
    int64_t modulus, residue  # a modulus of 0 means exactly the residue

cdef struct Knowledge:
    Span span
    Congruence congruence
    int64_t level  # greater for a variable that was bound later


@cython.final
@cython.no_gc
cdef class Sum:
    cdef Entry* entries  # by rising rank; no coefficient is 0
    cdef Entry few[INLINE_TERMS]  # where `entries` points if that is enough
    cdef Py_ssize_t count
    cdef int64_t constant
    cdef int flags
    cdef int64_t weight  # the number of divisions and remainders
    cdef Node node  # the sum as an index, once it has been spelled
    cdef Node data  # the data expression that has this value, if it is one
    cdef Sum settled  # a shorter sum that is equal under the facts of `epoch`
    cdef int64_t epoch


@cython.final
@cython.no_gc
cdef class Condition:
    # GE and EQ compare `difference` with 0. AND, OR and NOT have operands. VAR is opaque, and CALL is never assumed.
    cdef Kind kind
    cdef Node node
    cdef Sum difference
    cdef Condition left, right
    cdef int size
    cdef bint is_local  # `difference` relies on the facts of one scope to rule out wrapping


@cython.final
@cython.no_gc
cdef class Term:
    cdef Node node
    cdef Kind kind  # VAR for a leaf, SUB for a sum that was too long, else the operator on `left` and `right`
    cdef int64_t rank, weight
    cdef int flags, degree
    cdef bint is_size  # a variable that no loop or let introduced; it stands last in a product
    cdef tuple factors  # the atoms of a product; None for an atom
    cdef Sum alone, left, right
    cdef Condition condition  # of a SELECT
    # What the current scope knows.
    cdef Knowledge known
    cdef list lower, upper  # sums that are at least 0, and bound this atom from below and from above
    cdef object value  # what replaces this variable
    # What follows from that under the facts of `epoch`.
    cdef Span span
    cdef int64_t level, epoch


cdef class Algebra:
    cdef NodeMap terms

    cdef Term atom(self, Node node)
    cdef Term declared(self, Node var)
    cdef Term compound(self, Node node, Kind kind, Sum left, Sum right)
    cdef Term operation(self, Kind kind, Sum left, Sum right)
    cdef Term product(self, list factors)
    cdef Sum multiply(self, Sum a, Sum b)
    cdef Sum cofactor(self, Term term, Term divisor, int64_t coefficient)
    cdef Sum slope(self, Sum total, Term atom)
    cdef Sum replace(self, Sum total, Term atom, Sum slope, Sum value)
    cdef Sum quotient(self, Sum total, Sum divisor)
    cdef Sum remainder(self, Sum total, Sum divisor, Sum quotient)
    cdef Sum exact_quotient(self, Sum total, Sum divisor)
    cdef Sum shortened(self, Sum total)


cdef Sum constant(int64_t value)
cdef Sum blank()
cdef int accumulate(Sum total, Sum part, int64_t scale) except -1
cdef int64_t multiply_add(int64_t a, int64_t b, int64_t scale) except? -1
cdef Sum plus(Sum a, Sum b, int64_t scale)  # a + b * scale
cdef Sum times(Sum total, int64_t scale)
cdef Sum shifted(Sum total, int64_t offset)
cdef Sum primitive(Sum total)
cdef Sum signed_part(Sum total, int sign)
cdef Sum expanded(Sum total)
cdef Sum with_data(Sum total, Node data)
cdef bint same_sum(Sum a, Sum b) noexcept
cdef int64_t content(Sum total) noexcept
cdef list atoms_of(Sum total)
cdef Node spell(Sum total)


cdef inline Term term_at(Sum total, Py_ssize_t position):
    return <Term>total.entries[position].term


cdef inline Term sole_term(Sum total):
    """Return the term if the sum is just that, and None otherwise."""
    if total.count == 1 and total.constant == 0 and total.entries[0].coefficient == 1:
        return term_at(total, 0)
    return None


@cython.cdivision(True)
cdef inline int64_t gcd(int64_t a, int64_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return -a if a < 0 else a
