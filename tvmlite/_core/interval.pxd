from tvmlite._core.node cimport Node
from tvmlite._core.simplify cimport Simplifier


cdef tuple find_interval(Simplifier simplifier, Node expr, object ranges)
