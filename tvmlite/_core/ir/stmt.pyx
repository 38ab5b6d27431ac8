"""The statement classes."""

from tvmlite._core.ir cimport node as kinds
from tvmlite._core.ir.dtype cimport DType, get_dtype
from tvmlite._core.ir.node cimport Kind, Node, child, make, make2, register_abstract_class, register_class
from tvmlite._core.ir.operators cimport as_condition, as_expr, as_index

from enum import IntEnum

from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.hooks import hook
from tvmlite._core.ir.expr import BufferLoad, IntImm, PrimExpr, Var, as_value_of, check_access
from tvmlite._core.ir.node import Child, Children, PayloadItem
from tvmlite._core.ir.operators import implicit_cast


class ForKind(IntEnum):
    """How a loop runs."""

    SERIAL = 0
    PARALLEL = 1
    VECTORIZED = 2
    UNROLLED = 3
    THREAD_BINDING = 4

    def __reduce_ex__(self, protocol):
        return hook("pickle_value")(self)


cdef tuple FOR_KINDS = tuple(ForKind)
# The annotation that holds the tag of a loop's GPU thread.
cdef str THREAD = "tir.thread_tag"


cdef class Stmt(Node):
    """A statement."""


cpdef Node as_stmt(object value):
    """Return a statement as it is, and an expression as a statement that evaluates it."""
    if isinstance(value, Stmt):
        return <Node>value
    if not isinstance(value, (PrimExpr, int)):
        raise TVMTypeError(f"expected a statement, got {type(value).__name__}")
    return Evaluate(value)


cdef Node scalar_condition(object condition):
    cdef Node test = as_condition(condition)
    if test._type.lanes > 1:
        raise TVMTypeError(f"a statement's condition must be a scalar, got {test._type.name}")
    return test


cdef class BufferStore(Stmt):
    """A write to a buffer. A lane whose predicate is false writes nothing."""

    buffer = Child(0)
    value = Child(1)
    buffer_var, index = BufferLoad.buffer_var, BufferLoad.index

    @staticmethod
    def _create(buffer, value, indices, predicate=None, span=None):
        cdef DType dtype
        cdef Node stored = as_expr(value)
        dtype, subscript = check_access(buffer, indices, predicate)
        if stored._type.is_index and dtype.is_integer:
            stored = implicit_cast(stored, dtype)
        if stored._type is not dtype:
            raise TVMTypeError(f"buffer {buffer.name!r} takes {dtype.name} here, got {stored._type.name}")
        return make(kinds.BUFFER_STORE, None, (buffer, stored, *subscript), None, predicate is not None)

    @property
    def indices(self):
        return list(self._children[2:self.count - self._bits])

    @property
    def predicate(self):
        return child(self, self.count - 1) if self._bits else None


cdef class LetStmt(Stmt):
    """`body`, with `var` standing for the value that `value` has on entry."""

    var = Child(0)
    value = Child(1)
    body = Child(2)

    @staticmethod
    def _create(var, value, body, span=None):
        return make(kinds.LET_STMT, None, (var, as_value_of(var, value), as_stmt(body)), None, 0)


cdef class For(Stmt):
    """A loop from `min`, of `extent` iterations. Both are evaluated once."""

    loop_var = Child(0)
    min = Child(1)
    extent = Child(2)
    body = Child(3)

    @staticmethod
    def _create(loop_var, min_val, extent, kind, body, thread_binding=None, annotations=None, span=None):
        if not isinstance(loop_var, Var) or not (<Node>loop_var)._type.is_index:
            raise TVMTypeError(f"a loop variable must be an int32 or int64 Var, got {loop_var!r}")
        if kind not in FOR_KINDS:
            raise TVMValueError(f"a loop is serial, parallel, vectorized, unrolled or a GPU's thread; got kind {kind}")
        if kind == ForKind.THREAD_BINDING and getattr(thread_binding, "thread_tag", ""):
            annotations = {**(annotations or {}), THREAD: thread_binding.thread_tag}
        elif kind == ForKind.THREAD_BINDING or thread_binding is not None:
            raise TVMValueError(
                f"a loop on a GPU has the kind THREAD_BINDING and a thread_axis; got kind {kind} and {thread_binding!r}"
            )
        children = (loop_var, as_index(min_val), as_index(extent), as_stmt(body))
        return make(kinds.FOR, None, children, tuple(annotations.items()) if annotations else None, kind)

    @property
    def kind(self):
        return FOR_KINDS[self._bits]

    @property
    def annotations(self):
        return {key: value for key, value in self._payload or () if key != THREAD}

    @property
    def thread_binding(self):
        """The GPU thread that each iteration is, or None."""
        tag = dict(self._payload or ()).get(THREAD)
        if tag is None:
            return None
        axis = hook("IterVar")
        return axis(None, self.first, axis.ThreadIndex, tag)

    @property
    def for_type(self):
        """`kind`, as TVM 0.6 called it."""
        return self.kind


cdef class While(Stmt):
    """A loop that tests `condition` before each iteration."""

    condition = Child(0)
    body = Child(1)

    @staticmethod
    def _create(condition, body, span=None):
        return make2(kinds.WHILE, None, scalar_condition(condition), as_stmt(body), None, 0)


cdef class IfThenElse(Stmt):
    """A branch. `else_case` may be None."""

    condition = Child(0)
    then_case = Child(1)
    else_case = Child(2)

    @staticmethod
    def _create(condition, then_case, else_case=None, span=None):
        branches = (as_stmt(then_case),) if else_case is None else (as_stmt(then_case), as_stmt(else_case))
        return make(kinds.IF_THEN_ELSE, None, (scalar_condition(condition), *branches), None, 0)


cdef class Evaluate(Stmt):
    """An expression evaluated for its effects. `Evaluate(0)` does nothing."""

    value = Child(0)

    @staticmethod
    def _create(value, span=None):
        return make2(kinds.EVALUATE, None, as_expr(value), None, None, 0)


cdef class SeqStmt(Stmt):
    """Statements in order."""

    seq = Children(0)

    @staticmethod
    def _create(seq, span=None):
        return make(kinds.SEQ_STMT, None, tuple([as_stmt(item) for item in seq]), None, 0)

    def __getitem__(self, position):
        return self._children[position]

    def __len__(self):
        return self.count


cdef class AssertStmt(Stmt):
    """A check that stops the kernel with `message` unless `condition` holds."""

    condition = Child(0)
    message = Child(1)
    body = Child(2)

    @staticmethod
    def _create(condition, message, body, span=None):
        return make(kinds.ASSERT_STMT, None, (scalar_condition(condition), as_expr(message), as_stmt(body)), None, 0)


cdef class AttrStmt(Stmt):
    """A note about `body`, such as a pragma."""

    attr_key = PayloadItem(0)
    value = Child(0)
    body = Child(1)

    @staticmethod
    def _create(node, attr_key, value, body, span=None):
        children = (as_expr(value), as_stmt(body))
        if isinstance(node, Node):
            return make(kinds.ATTR_STMT, None, (*children, node), (str(attr_key), None), 0)
        return make(kinds.ATTR_STMT, None, children, (str(attr_key), node), 0)

    @property
    def node(self):
        return child(self, 2) if self.count > 2 else self._payload[1]


cdef class Allocate(Stmt):
    """Storage that lives while `body` runs. Its first contents are unspecified."""

    buffer_var = Child(0)
    dtype = PayloadItem(0)
    scope = PayloadItem(1)
    condition = Child(1)
    body = Child(2)
    extents = Children(3)

    @staticmethod
    def _create(buffer_var, dtype, extents, condition, body, annotations=None, span=None, *, scope="global"):
        if not isinstance(buffer_var, Var) or not (<Node>buffer_var)._type.is_handle:
            raise TVMTypeError(f'Allocate needs a Var of dtype "handle", got {buffer_var!r}')
        children = (buffer_var, scalar_condition(condition), as_stmt(body), *[as_index(size) for size in extents])
        return make(kinds.ALLOCATE, None, children, (get_dtype(dtype).name, str(scope)), 0)


register_abstract_class(Stmt)
# In the order of the Kind enumeration.
for position, node_class in enumerate(
    (BufferStore, LetStmt, For, While, IfThenElse, Evaluate, SeqStmt, AssertStmt, AttrStmt, Allocate),
    kinds.BUFFER_STORE,
):
    register_class(node_class, <Kind><int>position)

NOTHING = Evaluate(0)


def is_nothing(Node stmt not None):
    """Return whether `stmt` is a statement that plainly does nothing."""
    return stmt.tag == kinds.EVALUATE and isinstance(stmt.first, IntImm)


def sequence(statements):
    """Return one statement that runs `statements` in order, without nested sequences or empty statements."""
    flat = []
    for item in statements:
        item = as_stmt(item)
        if isinstance(item, SeqStmt):
            flat.extend(item._children)
        elif not is_nothing(item):
            flat.append(item)
    if len(flat) > 1:
        return make(kinds.SEQ_STMT, None, tuple(flat), None, 0)
    return flat[0] if flat else NOTHING
