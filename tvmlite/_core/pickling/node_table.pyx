"""IR as a flat table of rows, each a call of `restore`, so that it pickles at any depth.

Each node and each `Portable` is an object of the pickle, so the pickler's own memo keeps identity and sharing. The
first one that the pickler meets becomes a table of all that it leads to: the portables, empty; the nodes, children
first; and the attributes of the portables. So no row leads the pickler more than one step down.
"""

from tvmlite._core.ir cimport node as kinds
from tvmlite._core.ir.dtype cimport DType, get_dtype
from tvmlite._core.ir.node cimport Kind, Node, NodeMap, Op, kinds_of, make

import copy
import enum
import sys

from tvmlite._core.errors import TVMValueError
from tvmlite._core.ir import dtype as types
from tvmlite._core.ir.calls import get_op
from tvmlite._core.ir.node import Record
from tvmlite._core.portable import Immutable, Portable
from tvmlite._core.stored_names import find_class, restore_state, stored_name

cdef extern from *:
    int lowest_bit "__builtin_ctzll"(unsigned long long)

ROWS_VERSION = 1


cdef object class_key(object item):
    return stored_name(type(item)) or type(item)


cdef list members(object value):
    """Return the nodes and portables in a value, which may be a nest of containers."""
    cdef list found = [], stack = [value]
    cdef set seen = set()
    while stack:
        value = stack.pop()
        if isinstance(value, (Node, Portable)):
            found.append(value)
        elif isinstance(value, (tuple, list, set, frozenset, dict)) and id(value) not in seen:
            seen.add(id(value))
            stack.extend([*value, *value.values()] if isinstance(value, dict) else value)
    return found


cdef object state_of(object item):
    return item.__getstate__() if isinstance(item, (Portable, Record)) else None


cdef class Table:
    """The rows of one pickler. `restore` is the public function that passes them to `restore_row`."""

    cdef object restore
    cdef NodeMap listed  # by identity, which is all that a NodeMap reads of a key

    def __cinit__(self, restore):
        self.restore, self.listed = restore, NodeMap()

    def reduce(self, item):
        """Return the reduction of one of our objects, and NotImplemented for any other."""
        cdef Node node
        if isinstance(item, (Node, Portable)):
            if self.listed.find(<Node>item) == NULL:
                return self.list_from(item)
            if not isinstance(item, Node):
                return self.row("empty", (class_key(item),))
            node = <Node>item
            return self.row("node", (class_key(node), node._children, node._payload, node._type, node._bits))
        if isinstance(item, DType):
            return self.row("dtype", (item.name, item.is_index))
        if isinstance(item, Op):
            return self.row("op", (item.name,))
        if isinstance(item, (tuple, enum.Enum)) and stored_name(type(item)):
            return self.row("value", (class_key(item), *(item if isinstance(item, tuple) else [item.value])))
        return NotImplemented

    cdef tuple row(self, str form, tuple fields):
        return self.restore, (ROWS_VERSION, form, *fields)

    cdef tuple list_from(self, object root):
        cdef list rows = [], states = [], later = [root], stack = []
        while stack or later:
            item = stack.pop() if stack else later.pop()
            # A None on the stack says that the item below it follows all that it is built from.
            if item is None:
                item = stack.pop()
                rows.append(item)
                state = state_of(item)
                if state is not None:
                    states.append((item, state))
                    later.extend(members(state))
            elif self.listed.find(<Node>item) == NULL:
                self.listed.put(<Node>item, True)
                stack += (item, None)
                if isinstance(item, Node):
                    stack.extend(reversed(item._children))
                    if item._payload is not None:
                        stack.extend(members(item._payload))
        # The root is among the rows too. The pickler, which allows for such a cycle, then asks for it alone.
        return self.row("table", (rows, states, root))


cdef Node restore_node(object cls, tuple children, object payload, DType dtype, object bits):
    if issubclass(cls, Record):
        record = Record.__new__(cls)
        record._restore(children, payload)
        return record
    # The kind of a class comes before those of its subclasses.
    cdef Kind kind = <Kind>lowest_bit(kinds_of(cls))
    for item in children:
        if not isinstance(item, Node):
            raise TVMValueError(f"the pickle is damaged: a {cls.__name__} has a child of type {type(item).__name__}")
    return make(kind, dtype, children, sys.intern(payload) if kind == kinds.STRING_IMM else payload, bits)


def restore_row(form, tuple fields):
    """Undo `Table.reduce`."""
    if form == "table":
        *_, states, root = fields
        for item, state in states:
            if hasattr(item, "__setstate__"):
                item.__setstate__(state)
            else:
                restore_state(item, state)
        return root
    if form == "op":
        return get_op(fields[0])
    if form == "dtype":
        dtype, is_index = get_dtype(fields[0]), fields[1]
        index = types.INDEX if dtype.bits == 32 else types.INDEX64
        return index.with_lanes(dtype.lanes) if is_index else dtype
    cls = find_class(fields[0]) if isinstance(fields[0], str) else fields[0]
    if form == "node":
        return restore_node(cls, fields[1], fields[2], fields[3], fields[4])
    if form == "empty":
        return object.__new__(cls)
    return cls(*fields[1:])


def deep_copy(root, dict memo):
    """Return a copy of a portable, and of every portable that it leads to."""
    cdef list stack = [root], states = []
    while stack:
        item = stack.pop()
        if id(item) not in memo and not isinstance(item, (Node, Immutable)):
            memo[id(item)], state = object.__new__(type(item)), item.__getstate__()
            states.append((item, state))
            stack.extend(members(state))
    for item, state in states:
        memo[id(item)].__setstate__(copy.deepcopy(state, memo))
    return memo[id(root)]
