from libc.stdint cimport int64_t

from tvmlite._core.arith.linear cimport Sum, Term
from tvmlite._core.arith.prover cimport Prover
from tvmlite._core.ir.node cimport Kind


cdef class Divider(Prover):
    cdef Sum divide(self, Sum total, Sum divisor, int depth=*)
    cdef Sum modulo(self, Sum total, Sum divisor, int depth=*)
    cdef bint find_quotient(self, Sum total, Sum divisor, int64_t* quotient) except -1
    cdef tuple split_digit(self, Sum total, Sum radix)
    cdef tuple split_low_digit(self, Sum total, Sum divisor)
    cdef Sum extremum(self, Kind kind, Sum a, Sum b)
    cdef Sum settle(self, Sum total, int depth=*)
    cdef Sum recombine(self, Sum total, int depth)
    cdef Sum join_remainders(self, Sum total, Term low, Sum slope, list atoms, int depth)
