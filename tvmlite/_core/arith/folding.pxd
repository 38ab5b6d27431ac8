from tvmlite._core.arith.division cimport Divider
from tvmlite._core.arith.linear cimport Condition, Sum
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport Kind, Node


cdef class Folder(Divider):
    cdef bint expands_comparisons  # Only at the root, where it happens once, is a long sum taken apart again.

    cdef object value_of(self, Node node)
    cdef Sum widened(self, Node node)
    cdef Node node_of(self, object value)
    cdef Sum operate(self, Kind kind, Sum a, Sum b)
    cdef Sum normal_operation(self, Kind kind, Sum a, Sum b)
    cdef bint are_exact(self, Sum a, Sum b, DType dtype) except -1
    cdef Sum operate_on_data(self, Kind kind, Sum a, Sum b)
    cdef Sum as_data(self, Sum exact, Node node)
    cdef Sum operate_on_bits(self, Node node, Sum a, Sum b)
    cdef object convert(self, DType dtype, object value)
    cdef Sum choose(self, Node node, Condition condition, Sum a, Sum b)
    cdef Condition decided(self, Condition condition)
    cdef Sum comparand(self, Kind kind, Sum difference)
    cdef Condition compare(self, Kind kind, Sum a, Sum b)
    cdef Condition connect(self, Kind kind, Condition a, Condition b)
    cdef Condition negate(self, Condition condition, Node node)
    cdef Condition mark(self, Node call, Condition condition)
