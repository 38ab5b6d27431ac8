"""Equality and hashing of IR, up to the names of its variables.

Both walk values as trees of parts, and skip a shared part that they have seen. A class that is not the core's own
may say what its parts are:

    _structure()    what matters besides the class and the children; for a record, the default is its payload,
                    unless it is a variable
    _declared()     the variables that it binds, which match by place
    _is_variable    true if it stands for itself, and so matches by identity unless it is bound
    _is_dataflow    true if one such object used twice differs from two equal ones
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t, uint64_t

from tvmlite._core cimport node as kinds
from tvmlite._core.dtype cimport DType
from tvmlite._core.node cimport Node, NodeMap, Op, mix, text_digest

import dataclasses
import enum
import zlib

import numpy

from tvmlite._core.buffer import Buffer
from tvmlite._core.convert import convert
from tvmlite._core.difference import describe_difference
from tvmlite._core.errors import TVMValueError
from tvmlite._core.function import PrimFunc
from tvmlite._core.iteration import CommReducer, IterVar

cdef enum Role:
    PLAIN, VARIABLE, DATAFLOW

cdef struct Frame:
    # Borrowed from the roots, or from the walk's `alive`. Without `parts`, the parts are the node's children.
    PyObject* item
    PyObject* parts
    PyObject* other  # equality only
    PyObject* other_parts
    Py_ssize_t next, count
    uint64_t hash
    Role role
    bint binding  # variables that are new here are bound
    bint declares  # so are those of the first part


cdef inline bint is_simple(object item) noexcept:
    """Return whether `item` is a core node whose payload needs no walk."""
    if not isinstance(item, Node):
        return False
    cdef Node node = <Node>item
    return node.tag < kinds.OBJECT and (node._payload is None or node.tag <= kinds.SIZE_VAR or node.tag == kinds.CALL)


cdef inline bint is_variable(Node node) noexcept:
    return node.tag == kinds.VAR or node.tag == kinds.SIZE_VAR


cdef inline bint binds_first_child(Node node) noexcept:
    return node.tag in (kinds.LET, kinds.LET_STMT, kinds.FOR, kinds.ALLOCATE)


cdef inline bint may_recur(PyObject* item) noexcept:
    """Return false if only its parent holds `item`: no walk meets it twice, so none need remember it."""
    return _Py_REFCNT(item) > 1


cdef inline uint64_t type_code(Node node) noexcept:
    cdef DType dtype = node._type
    if dtype is None:
        return 0
    # A constant has one value whether it is an index or data.
    cdef bint is_index = dtype.is_index and node.tag != kinds.INT_IMM
    return (<uint64_t>dtype.lanes << 16 | dtype.bits << 8 | <int>dtype.code << 1 | is_index) + 1


cdef object declared_by(object item):
    if isinstance(item, Buffer):
        return item._children
    if isinstance(item, PrimFunc):
        return item._arguments
    if isinstance(item, IterVar):
        return [item.var]
    if isinstance(item, CommReducer):
        return item.lhs + item.rhs
    return item._declared() if hasattr(item, "_declared") else ()


cdef object fields_of(object item):
    if hasattr(item, "_structure"):
        return item._structure()
    # Names are left out.
    if item._is_variable:
        return None
    if isinstance(item, Buffer):
        return item._payload[1:]
    return dict(item._payload) if isinstance(item, PrimFunc) else item._payload


cdef tuple take_apart(object item):
    """Return a label that equal items share, the parts (None for an opaque item), and whether the first declares."""
    cdef Node node
    if isinstance(item, (numpy.number, numpy.bool_)):
        item = item.item()
    if item is None or isinstance(item, (int, float, str, bytes, DType, Op, enum.Enum)):
        return repr(item), (), False
    if isinstance(item, (list, tuple)):
        return "list", tuple(item), False
    if isinstance(item, dict):
        is_named = all([isinstance(key, str) for key in item])
        return "dict", tuple([(key, item[key]) for key in (sorted(item) if is_named else item)]), False
    label = type(item).__name__
    if isinstance(item, Node) and (<Node>item).tag < kinds.OBJECT:
        node = <Node>item
        bound = [node.first] if binds_first_child(node) else []
        if node.tag == kinds.REDUCE:
            bound = [axis.var for axis in node.axis]
        return f"{label} {node._type} {node._bits}", (bound, node._payload, *node._children), True
    if isinstance(item, Node) or hasattr(item, "_structure"):
        return label, (declared_by(item), fields_of(item), *getattr(item, "_children", ())), True
    if dataclasses.is_dataclass(item):
        return label, tuple([getattr(item, field.name) for field in dataclasses.fields(item) if field.compare]), False
    if is_array(item):
        return f"{item.dtype}{tuple(item.shape)}", None, False
    return label, None, False


cdef bint is_array(object item) except -1:
    return hasattr(item, "__array__") and not isinstance(item, type)


cdef object bytes_of(object array):
    return numpy.ascontiguousarray(array).reshape(-1).view(numpy.uint8)


cdef Role role_of(object item) except *:
    if getattr(item, "_is_variable", False):
        return VARIABLE
    return DATAFLOW if getattr(item, "_is_dataflow", False) else PLAIN


cdef class Walk:
    cdef Frame* frames
    cdef Py_ssize_t depth, capacity
    cdef list alive
    cdef bint maps_free_variables

    def __cinit__(self, bint maps_free_variables):
        self.alive, self.maps_free_variables = [], maps_free_variables

    def __dealloc__(self):
        PyMem_Free(self.frames)

    @cython.final
    cdef inline Frame* push(self, object item, tuple parts, Role role, bint binding, bint declares) except NULL:
        cdef Frame* frame
        if self.depth == self.capacity:
            frame = <Frame*>PyMem_Realloc(self.frames, (2 * self.capacity + 32) * sizeof(Frame))
            if frame == NULL:
                raise MemoryError()
            self.frames, self.capacity = frame, 2 * self.capacity + 32
        frame = self.frames + self.depth
        self.depth += 1
        frame.item, frame.next, frame.role, frame.binding, frame.declares = <PyObject*>item, 0, role, binding, declares
        if parts is None:
            frame.parts, frame.count = NULL, (<Node>item).count
        else:
            self.alive.append(parts)
            frame.parts, frame.count = <PyObject*>parts, len(parts)
        return frame


cdef inline PyObject* part(PyObject* item, PyObject* parts, Py_ssize_t position) noexcept:
    if parts != NULL:
        return PyTuple_GET_ITEM(<object>parts, position)
    if position > 1:
        return PyTuple_GET_ITEM((<Node>item).many, position)
    return <PyObject*>(<Node>item).second if position else <PyObject*>(<Node>item).first


cdef inline bint binds_next(Frame* frame) noexcept:
    return frame.binding or (frame.declares and frame.next == 0)


# A NodeMap never looks inside a key, so the two walks below key theirs by any object.

@cython.final
cdef class Hash(Walk):
    cdef NodeMap known
    cdef uint64_t numbered

    cdef uint64_t run(self, object root) except? 0:
        cdef Frame* frame
        cdef uint64_t result = 0
        self.known = NodeMap()
        self.enter(<PyObject*>root, self.maps_free_variables, &result)
        while self.depth:
            frame = self.frames + self.depth - 1
            if frame.next < frame.count:
                if not self.enter(part(frame.item, frame.parts, frame.next), binds_next(frame), &result):
                    continue
            else:
                result = self.finish(frame.item, frame.role, frame.hash)
                self.depth -= 1
                if not self.depth:
                    break
                frame -= 1
            frame.hash = mix(frame.hash, result)
            frame.next += 1
        return result

    cdef inline uint64_t finish(self, PyObject* item, Role role, uint64_t digest) except? 0:
        if role != PLAIN:
            self.numbered += 1
            digest = mix(digest, self.numbered)
        if may_recur(item):
            self.known.put(<Node>item, digest)
        return digest

    cdef inline bint enter(self, PyObject* item, bint binding, uint64_t* result) except -1:
        """Give the hash of `item` and return true, or push a frame for it."""
        cdef Node node
        cdef uint64_t digest
        cdef PyObject* known = self.known.find(<Node>item) if may_recur(item) else NULL
        if known != NULL:
            result[0] = <object>known
            return True
        if not is_simple(<object>item):
            return self.enter_object(<object>item, binding, result)
        node = <Node>item
        digest = mix(type_code(node) << 8 | <int>node.tag, node._bits)
        if node.tag == kinds.CALL:
            digest = mix(digest, (<Op>node._payload).digest)
        elif node.tag == kinds.STRING_IMM or (is_variable(node) and not binding):
            # A free variable equals only itself, so its name may tell it from others.
            digest = mix(digest, node.digest)
        if node.count:
            self.push(node, None, PLAIN, binding, binds_first_child(node)).hash = digest
            return False
        result[0] = self.finish(item, VARIABLE, digest) if is_variable(node) else digest
        return True

    cdef bint enter_object(self, object item, bint binding, uint64_t* result) except -1:
        label, parts, declares = take_apart(item)
        cdef uint64_t digest = text_digest(label)
        cdef Role role = role_of(item)
        if role == VARIABLE and not binding:
            digest = mix(digest, text_digest(getattr(item, "name_hint", None) or getattr(item, "name", "")))
        if parts:
            self.push(item, parts, role, binding, declares).hash = digest
            return False
        result[0] = mix(digest, zlib.crc32(bytes_of(item))) if parts is None and is_array(item) else digest
        return True


@cython.final
cdef class Equality(Walk):
    cdef NodeMap forward, backward
    cdef set further_pairs  # by id, for an item that matches several
    cdef tuple difference

    cdef bint run(self, object lhs, object rhs) except -1:
        cdef Frame* frame
        cdef PyObject* a = <PyObject*>lhs
        cdef PyObject* b = <PyObject*>rhs
        cdef bint binding = self.maps_free_variables, is_shared = False
        self.forward, self.backward, self.further_pairs = NodeMap(), NodeMap(), set()
        while self.enter(<object>a, <object>b, binding, is_shared):
            while self.depth and self.frames[self.depth - 1].next == self.frames[self.depth - 1].count:
                self.depth -= 1
            if not self.depth:
                return True
            frame = self.frames + self.depth - 1
            a, b = part(frame.item, frame.parts, frame.next), part(frame.other, frame.other_parts, frame.next)
            binding, is_shared = binds_next(frame), may_recur(a)
            frame.next += 1
        self.difference = <object>a, <object>b
        return False

    cdef inline bint pair_off(self, object a, object b) except -1:
        """Make `a` and `b` each other's only match, if neither has one."""
        if self.forward.find(<Node>a) != NULL or self.backward.find(<Node>b) != NULL:
            return False
        self.forward.put(<Node>a, b)
        self.backward.put(<Node>b, a)
        return True

    cdef inline bint is_repeat(self, object a, object b) except -1:
        if self.forward.find(<Node>a) == NULL:
            self.forward.put(<Node>a, b)
            return False
        self.alive.append(b)
        pair, count = (id(a), id(b)), len(self.further_pairs)
        self.further_pairs.add(pair)
        return len(self.further_pairs) == count

    cdef inline bint enter(self, object a, object b, bint binding, bint is_shared) except -1:
        """Compare `a` and `b` but for their parts, and push a frame for those."""
        if is_shared and self.forward.find(<Node>a) == <PyObject*>b:
            return True
        if not is_simple(a) or not is_simple(b):
            return self.enter_objects(a, b, binding)
        cdef Node x = <Node>a, y = <Node>b
        cdef Frame* frame
        if x.tag != y.tag or x._bits != y._bits or x.count != y.count or type_code(x) != type_code(y):
            return False
        if is_variable(x):
            return (binding or x is y) and self.pair_off(x, y)
        if x._payload is not y._payload:
            return False
        if x.count and not (is_shared and self.is_repeat(x, y)):
            frame = self.push(x, None, PLAIN, binding, binds_first_child(x))
            frame.other, frame.other_parts = <PyObject*>y, NULL
        return True

    cdef bint enter_objects(self, object a, object b, bint binding) except -1:
        if is_simple(a) or is_simple(b) or (isinstance(a, Node) and type(a) is not type(b)):
            return False
        (label, parts, declares), (other_label, other_parts, _) = take_apart(a), take_apart(b)
        if label != other_label or (parts is None) != (other_parts is None):
            return False
        if parts is None:
            return a is b or bool(numpy.array_equal(bytes_of(a), bytes_of(b)) if is_array(a) else a == b)
        if len(parts) != len(other_parts):
            return False
        cdef Role role = role_of(a)
        if role != PLAIN and not ((role == DATAFLOW or binding or a is b) and self.pair_off(a, b)):
            return False
        cdef Frame* frame
        if parts and not (role == PLAIN and self.is_repeat(a, b)):
            frame = self.push(a, parts, role, binding, declares)
            self.alive.append(other_parts)
            frame.other, frame.other_parts = <PyObject*>b, <PyObject*>other_parts
        return True

    cdef list trail(self):
        """Return the pairs from the roots down to the difference."""
        pairs = [(<object>self.frames[n].item, <object>self.frames[n].other) for n in range(self.depth)]
        return [*pairs, self.difference]


cdef inline object as_root(object value):
    return value if isinstance(value, Node) else convert(value)


def structural_hash(node, bint map_free_vars=False):
    """Return a hash that structurally equal values share. It is the same in every process."""
    return <int64_t>Hash(map_free_vars).run(as_root(node))


def structural_equal(lhs, rhs, bint map_free_vars=False):
    """Return whether two pieces of IR are the same but for the names of their variables.

    Bound variables match by place. Free ones match by identity, or by place too with `map_free_vars`.
    Floats must be identical, so NaN equals NaN and 0.0 differs from -0.0.
    """
    return lhs is rhs or Equality(map_free_vars).run(as_root(lhs), as_root(rhs))


def assert_structural_equal(lhs, rhs, bint map_free_vars=False):
    """Raise a ValueError that shows the first difference, unless `structural_equal` holds."""
    cdef Equality walk = Equality(map_free_vars)
    lhs, rhs = as_root(lhs), as_root(rhs)
    if not walk.run(lhs, rhs):
        raise TVMValueError(describe_difference(walk.trail()))
