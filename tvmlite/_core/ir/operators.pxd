from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport Kind, Node


cdef Node binary(Kind kind, object x, object y)  # converts, promotes and folds; kind is ADD to OR
cdef Node combine(Kind kind, Node a, Node b)  # folds; a and b have one type, up to the width of an index
cdef Node bitwise(str name, object x, object y)
cdef Node broadcast(Node value, int lanes)
cdef Node try_expr(object value)  # None if value is nothing like an expression
cpdef Node as_expr(object value)
cpdef Node as_index(object value)
cpdef Node as_data(object value)
cpdef Node as_condition(object value)
cpdef Node cast(object value, object dtype)
cpdef Node logical_not(object value)
cpdef tuple promote(object x, object y)
