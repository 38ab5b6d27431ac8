cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from tvmlite._core.ir.dtype cimport DType

# A node's children, in order, follow each kind. There must be at most 64 kinds: `Node.kinds` has a bit for each.
cdef enum Kind:
    INT_IMM  # `bits` is the value
    FLOAT_IMM  # `bits` is the value as a double
    STRING_IMM  # `payload` is the text
    VAR, SIZE_VAR  # `payload` is the name
    ADD, SUB, MUL, DIV, MOD, FLOOR_DIV, FLOOR_MOD, MIN, MAX, EQ, NE, LT, LE, GT, GE, AND, OR  # a, b
    NOT, CAST, BROADCAST  # value
    RAMP  # base, stride
    SELECT  # condition, true_value, false_value
    SHUFFLE  # *vectors; `payload` is the lane numbers
    LET  # var, value, body
    CALL  # *args; `payload` is the Op
    PRODUCER_LOAD  # *indices; `payload` is the Tensor
    BUFFER_LOAD  # buffer, *indices, and the predicate if `bits` is 1
    REDUCE  # combiner, condition, *source, *axis, *init; `bits` is value_index, `payload` counts sources and axes
    BUFFER_STORE  # buffer, value, *indices, and the predicate if `bits` is 1
    LET_STMT  # var, value, body
    FOR  # loop_var, min, extent, body; `bits` is the ForKind, `payload` the annotations
    WHILE  # condition, body
    IF_THEN_ELSE  # condition, then_case, and else_case if there is one
    EVALUATE  # value
    SEQ_STMT  # *seq
    ASSERT_STMT  # condition, message, body
    ATTR_STMT  # value, body, and the node if it is one; `payload` is attr_key and the node otherwise
    ALLOCATE  # buffer_var, condition, body, *extents; `payload` is the dtype's name and the scope
    OBJECT  # a Python subclass of Record, such as a buffer or a graph node
    NAMED_OBJECT  # a Record that is a variable: it stands for itself, whatever its fields are
    KIND_COUNT

cdef enum Flag:
    READS_MEMORY = 1
    MAY_FAIL = 2
    HAS_EFFECTS = 4


@cython.no_gc
cdef class Node:
    cdef Kind tag
    cdef int flags  # of the whole subtree
    cdef Py_ssize_t count  # of children
    cdef Node first, second
    cdef tuple many  # all the children, if there are more than two
    cdef readonly DType _type  # None unless this is an expression
    cdef readonly object _payload
    cdef readonly int64_t _bits
    cdef uint64_t kinds  # a bit for each kind in the subtree
    cdef uint64_t variables  # a Bloom filter of the variables in the subtree
    cdef uint64_t digest  # a hash of structure and names, the same in every process
    cdef uint64_t key  # the place in the intern table, 0 if not interned. It comes from addresses: never show it.
    cdef PyObject* chain


@cython.final
@cython.no_gc
cdef class Op:
    cdef readonly str name
    cdef int flags
    cdef uint64_t digest


@cython.final
cdef class NodeMap:
    cdef PyObject** slots
    cdef size_t mask, used

    cdef PyObject* find(self, Node node) noexcept  # borrowed; NULL if absent
    cdef int put(self, Node node, object value) except -1


cdef int register_class(object cls, Kind kind) except -1
cdef int register_abstract_class(object cls) except -1
cdef uint64_t kinds_of(object classes) except? 0
cdef uint64_t text_digest(str text) except? 0

# These neither check, fold nor promote. Children that do not exist are None.
cdef Node make2(Kind kind, DType dtype, Node first, Node second, object payload, int64_t bits)
cdef Node make(Kind kind, DType dtype, tuple children, object payload, int64_t bits)
cpdef tuple children_of(Node node)
cpdef Node with_children(Node node, tuple children)


cdef inline Node child(Node node, Py_ssize_t position):
    if position < 2:
        return node.first if position == 0 else node.second
    return <Node>node.many[position]


cdef inline DType wider_type(Node a, Node b):
    """Return the type of a result on two operands of one type, up to the width of an index."""
    return a._type if a._type.bits >= b._type.bits else b._type


cdef inline uint64_t mix(uint64_t seed, uint64_t value) noexcept nogil:
    seed = (seed ^ value) * <uint64_t>0x9E3779B97F4A7C15
    return seed ^ (seed >> 29)


cdef inline uint64_t kind_bit(Kind kind) noexcept nogil:
    return (<uint64_t>1) << <int>kind
