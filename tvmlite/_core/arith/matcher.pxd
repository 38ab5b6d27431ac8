from tvmlite._core.ir.node cimport Node


cdef Node apply_rules(Node node)  # None if no rule applies
