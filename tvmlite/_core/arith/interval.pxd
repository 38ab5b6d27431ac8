from tvmlite._core.ir.node cimport Node
from tvmlite._core.arith.simplify cimport Simplifier


cdef tuple find_interval(Simplifier simplifier, Node expr, object ranges)
