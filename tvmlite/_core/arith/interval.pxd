from tvmlite._core.arith.simplify cimport Simplifier
from tvmlite._core.ir.node cimport Node


cdef tuple find_interval(Simplifier simplifier, Node expr, object ranges)
