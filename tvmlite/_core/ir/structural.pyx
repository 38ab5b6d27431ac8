"""Equality and hashing of IR, up to the names of its variables.

Both walk values as trees of parts, and skip a shared part that they have seen. A `Record` says what its parts are, and
so does a `Structured` object.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.stdint cimport int64_t, uint64_t

from tvmlite._core.ir cimport node as kinds
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport Node, Op, mix, text_digest

import dataclasses
import enum
import zlib

import numpy

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir.convert import convert
from tvmlite._core.ir.difference import describe_difference
from tvmlite._core.ir.protocols import Structured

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
    bint is_shared  # equality only: either item, or one above it, may come again


cdef inline bint is_simple(PyObject* item, bint is_node) noexcept:
    """Return whether `item` is a core node whose payload needs no walk."""
    if not (is_node or isinstance(<object>item, Node)):
        return False
    cdef kinds.Kind tag = (<Node>item).tag
    return tag < kinds.OBJECT and ((<Node>item)._payload is None or tag <= kinds.SIZE_VAR or tag == kinds.CALL)


cdef inline bint is_variable(kinds.Kind tag) noexcept:
    return tag == kinds.VAR or tag == kinds.SIZE_VAR


cdef inline bint binds_first_child(kinds.Kind tag) noexcept:
    return tag in (kinds.LET, kinds.LET_STMT, kinds.FOR, kinds.ALLOCATE)


cdef inline bint may_recur(PyObject* item) noexcept:
    """Return false if only its parent holds `item`: no walk meets it twice, so none need remember it."""
    return _Py_REFCNT(item) > 1


cdef inline uint64_t type_code(PyObject* node) noexcept:
    cdef DType dtype = (<Node>node)._type
    if dtype is None:
        return 0
    # A constant has one value whether it is an index or data.
    cdef bint is_index = dtype.is_index and (<Node>node).tag != kinds.INT_IMM
    return (<uint64_t>dtype.lanes << 16 | dtype.bits << 8 | <int>dtype.code << 1 | is_index) + 1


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
        bound = [node.first] if binds_first_child(node.tag) else []
        if node.tag == kinds.REDUCE:
            bound = [axis.var for axis in node.axis]
        return f"{label} {node._type} {node._bits}", (bound, node._payload, *node._children), True
    if isinstance(item, Node):
        return label, (item._declared(), item._structure(), *item._compared()), True
    if isinstance(item, Structured):
        return label, (item._declared(), item._structure()), True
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
    cdef bint has_role = (<Node>item).tag >= kinds.OBJECT if isinstance(item, Node) else isinstance(item, Structured)
    if not has_role:
        return PLAIN
    if item._is_variable:
        return VARIABLE
    return DATAFLOW if item._is_dataflow else PLAIN


cdef struct Entry:
    PyObject* key
    uint64_t value  # a hash, or the address of a partner


cdef struct Table:
    # It holds no references: whatever a walk meets outlives the walk.
    Entry* entries
    size_t mask, used


cdef inline Entry* probe(Table* table, PyObject* key) noexcept:
    """Return the entry of `key`, or the empty one where it belongs."""
    cdef size_t slot = mix(0, <size_t>key) >> 32 & table.mask
    while table.entries[slot].key != NULL and table.entries[slot].key != key:
        slot = (slot + 1) & table.mask
    return table.entries + slot


cdef int grow(Table* table) except -1:
    cdef size_t slot
    cdef Table old = table[0]
    cdef size_t mask = 8 * old.mask + 7 if old.mask < 4096 else 2 * old.mask + 1
    cdef Entry* entries = <Entry*>PyMem_Calloc(mask + 1, sizeof(Entry))
    if entries == NULL:
        raise MemoryError()
    table.entries, table.mask = entries, mask
    for slot in range(old.mask + 1 if old.entries != NULL else 0):
        if old.entries[slot].key != NULL:
            probe(table, old.entries[slot].key)[0] = old.entries[slot]
    PyMem_Free(old.entries)
    return 0


cdef inline int occupy(Table* table, Entry* empty, PyObject* key, uint64_t value) except -1:
    empty.key, empty.value = key, value
    table.used += 1
    return grow(table) if 2 * table.used > table.mask else 0


cdef class PartWalk:
    """A walk with a stack of its own, and tables of what it has met."""

    cdef Frame* frames
    cdef Py_ssize_t depth, capacity
    cdef Table forward, backward
    cdef list alive
    cdef bint maps_free_variables

    def __cinit__(self, bint maps_free_variables):
        self.alive, self.maps_free_variables = [], maps_free_variables
        self.forward.mask = self.backward.mask = 3
        grow(&self.forward)
        grow(&self.backward)

    def __dealloc__(self):
        PyMem_Free(self.frames)
        PyMem_Free(self.forward.entries)
        PyMem_Free(self.backward.entries)

    @cython.final
    cdef inline Frame* push(self, PyObject* item, Py_ssize_t count, bint binding, bint declares) except NULL:
        cdef Frame* frame
        if self.depth == self.capacity:
            frame = <Frame*>PyMem_Realloc(self.frames, (2 * self.capacity + 32) * sizeof(Frame))
            if frame == NULL:
                raise MemoryError()
            self.frames, self.capacity = frame, 2 * self.capacity + 32
        frame = self.frames + self.depth
        self.depth += 1
        frame.item, frame.parts, frame.other_parts, frame.next, frame.count = item, NULL, NULL, 0, count
        frame.role, frame.binding, frame.declares = PLAIN, binding, declares
        return frame

    cdef PyObject* keep(self, tuple parts) except NULL:
        self.alive.append(parts)
        return <PyObject*>parts


cdef inline PyObject* part(PyObject* item, PyObject* parts, Py_ssize_t position) noexcept:
    if parts != NULL:
        return PyTuple_GET_ITEM(<object>parts, position)
    if position > 1:
        return PyTuple_GET_ITEM((<Node>item).many, position)
    return <PyObject*>(<Node>item).second if position else <PyObject*>(<Node>item).first


cdef inline bint binds_next(Frame* frame) noexcept:
    return frame.binding or (frame.declares and frame.next == 0)


@cython.final
cdef class Hash(PartWalk):
    cdef uint64_t numbered

    cdef uint64_t run(self, object root) except? 0:
        cdef Frame* frame
        cdef PyObject* item = <PyObject*>root
        cdef uint64_t result = 0
        cdef bint binding = self.maps_free_variables, is_child = False
        while True:
            if self.enter(item, is_child, binding, &result):
                while self.depth:
                    frame = self.frames + self.depth - 1
                    frame.hash = mix(frame.hash, result)
                    frame.next += 1
                    if frame.next < frame.count:
                        break
                    self.finish(frame.item, frame.role, frame.hash, &result)
                    self.depth -= 1
                if not self.depth:
                    return result
            frame = self.frames + self.depth - 1
            item, is_child, binding = part(frame.item, frame.parts, frame.next), frame.parts == NULL, binds_next(frame)

    cdef inline int finish(self, PyObject* item, Role role, uint64_t digest, uint64_t* result) except -1:
        if role != PLAIN:
            self.numbered += 1
            digest = mix(digest, self.numbered)
        result[0] = digest
        return occupy(&self.forward, probe(&self.forward, item), item, digest) if may_recur(item) else 0

    cdef inline bint enter(self, PyObject* item, bint is_child, bint binding, uint64_t* result) except -1:
        """Give the hash of `item` and return true, or push a frame for it."""
        cdef Entry* known
        if may_recur(item):
            known = probe(&self.forward, item)
            if known.key != NULL:
                result[0] = known.value
                return True
        if not is_simple(item, is_child):
            return self.enter_object(<object>item, binding, result)
        cdef kinds.Kind tag = (<Node>item).tag
        cdef uint64_t digest = mix(type_code(item) << 8 | <int>tag, (<Node>item)._bits)
        if tag == kinds.CALL:
            digest = mix(digest, (<Op>(<Node>item)._payload).digest)
        elif tag == kinds.STRING_IMM or (is_variable(tag) and not binding):
            # A free variable equals only itself, so its name may tell it from others.
            digest = mix(digest, (<Node>item).digest)
        if (<Node>item).count:
            self.push(item, (<Node>item).count, binding, binds_first_child(tag)).hash = digest
            return False
        if is_variable(tag):
            self.finish(item, VARIABLE, digest, result)
        else:
            result[0] = digest
        return True

    cdef bint enter_object(self, object item, bint binding, uint64_t* result) except -1:
        label, parts, declares = take_apart(item)
        cdef uint64_t digest = text_digest(label)
        cdef Role role = role_of(item)
        cdef Frame* frame
        if role == VARIABLE and not binding:
            digest = mix(digest, text_digest(getattr(item, "name_hint", None) or getattr(item, "name", "")))
        if parts:
            frame = self.push(<PyObject*>item, len(parts), binding, declares)
            frame.parts, frame.role, frame.hash = self.keep(parts), role, digest
            return False
        result[0] = mix(digest, zlib.crc32(bytes_of(item))) if parts is None and is_array(item) else digest
        return True


@cython.final
cdef class Equality(PartWalk):
    cdef set further_pairs  # of addresses, for an item that matches several
    cdef tuple difference

    cdef bint run(self, object lhs, object rhs) except -1:
        cdef Frame* frame
        cdef PyObject* a = <PyObject*>lhs
        cdef PyObject* b = <PyObject*>rhs
        cdef bint binding = self.maps_free_variables, are_children = False, is_shared = False
        self.further_pairs = set()
        while self.enter(a, b, are_children, binding, is_shared):
            while self.depth and self.frames[self.depth - 1].next == self.frames[self.depth - 1].count:
                self.depth -= 1
            if not self.depth:
                return True
            frame = self.frames + self.depth - 1
            a, b = part(frame.item, frame.parts, frame.next), part(frame.other, frame.other_parts, frame.next)
            are_children, binding = frame.parts == NULL, binds_next(frame)
            is_shared = frame.is_shared or may_recur(a) or may_recur(b)
            frame.next += 1
        self.difference = <object>a, <object>b
        return False

    cdef inline bint pair_off(self, PyObject* a, PyObject* b) except -1:
        """Make `a` and `b` each other's only match, if neither has one."""
        cdef Entry* there = probe(&self.forward, a)
        cdef Entry* back = probe(&self.backward, b)
        if there.key != NULL or back.key != NULL:
            return False
        occupy(&self.forward, there, a, <size_t>b)
        occupy(&self.backward, back, b, <size_t>a)
        return True

    cdef bint is_repeat(self, PyObject* a, PyObject* b) except -1:
        cdef Entry* entry = probe(&self.forward, a)
        if entry.key == NULL:
            occupy(&self.forward, entry, a, <size_t>b)
            return False
        count = len(self.further_pairs)
        self.further_pairs.add((<size_t>a, <size_t>b))
        return len(self.further_pairs) == count

    cdef inline bint enter(self, PyObject* a, PyObject* b, bint are_children, bint binding, bint is_shared) except -1:
        """Compare `a` and `b` but for their parts, and push a frame for those. `is_shared`: one may come again."""
        if is_shared and probe(&self.forward, a).value == <size_t>b:
            return True
        if not is_simple(a, are_children) or not is_simple(b, are_children):
            return self.enter_objects(<object>a, <object>b, binding)
        cdef kinds.Kind tag = (<Node>a).tag
        cdef Py_ssize_t count = (<Node>a).count
        cdef Frame* frame
        if tag != (<Node>b).tag or count != (<Node>b).count or (<Node>a)._bits != (<Node>b)._bits:
            return False
        if (<Node>a)._type is not (<Node>b)._type and type_code(a) != type_code(b):
            return False
        if is_variable(tag):
            return (binding or a == b) and (not is_shared or self.pair_off(a, b))
        if (<Node>a)._payload is not (<Node>b)._payload:
            return False
        if count and not ((may_recur(a) or may_recur(b)) and self.is_repeat(a, b)):
            frame = self.push(a, count, binding, binds_first_child(tag))
            frame.other, frame.is_shared = b, is_shared
        return True

    cdef bint enter_objects(self, object a, object b, bint binding) except -1:
        if (isinstance(a, Node) or isinstance(b, Node)) and type(a) is not type(b):
            return False
        (label, parts, declares), (other_label, other_parts, _) = take_apart(a), take_apart(b)
        if label != other_label or (parts is None) != (other_parts is None):
            return False
        if parts is None:
            return a is b or bool(numpy.array_equal(bytes_of(a), bytes_of(b)) if is_array(a) else a == b)
        if len(parts) != len(other_parts):
            return False
        cdef Role role = role_of(a)
        may_match = role == DATAFLOW or binding or a is b
        if role != PLAIN and not (may_match and self.pair_off(<PyObject*>a, <PyObject*>b)):
            return False
        cdef Frame* frame
        if parts and not (role == PLAIN and self.is_repeat(<PyObject*>a, <PyObject*>b)):
            frame = self.push(<PyObject*>a, len(parts), binding, declares)
            frame.other, frame.is_shared = <PyObject*>b, True
            frame.parts, frame.other_parts = self.keep(parts), self.keep(other_parts)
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
