from tvmlite._core.ir.node cimport Node


cdef Node fold_vector(Node node, object holds)
cdef Node any_lane(Node vector, Node lane)
cdef bint is_all(Node condition, bint truth) noexcept
