"""Simplifies statements, each expression under the loops and the conditions around it."""

cimport cython

from tvmlite._core.arith.linear cimport FRAGILE, Condition, Sum, constant, times
from tvmlite._core.arith.ramps cimport is_all
from tvmlite._core.arith.simplify cimport Simplifier
from tvmlite._core.ir.constants cimport is_int
from tvmlite._core.ir.node cimport (
    ADD, ALLOCATE, ASSERT_STMT, ATTR_STMT, BUFFER_STORE, EVALUATE, FOR, IF_THEN_ELSE, LET_STMT, SEQ_STMT, SUB, WHILE,
    Node, child, make, with_children,
)

from tvmlite._core import trampoline
from tvmlite._core.ir.buffer import Buffer
from tvmlite._core.ir.stmt import NOTHING


cdef Node as_one(list statements):
    if len(statements) > 1:
        return make(SEQ_STMT, None, tuple(statements), None, 0)
    return statements[0] if statements else NOTHING


cdef bint are_droppable(tuple nodes) except -1:
    return not any([(<Node>node).flags & FRAGILE for node in nodes])


@cython.final
cdef class StatementSimplifier:
    """Each visit appends what a statement becomes to `output`, so that sequences come out flat at no cost."""

    cdef Simplifier simplifier

    cdef object visit(self, Node stmt, list output):
        """Return the steps that simplify `stmt`."""
        if stmt.tag == FOR:
            return self.loop(stmt, output)
        if stmt.tag == LET_STMT:
            return self.binding(stmt.first, self.simplifier.evaluate(stmt.second), child(stmt, 2), output)
        if stmt.tag == IF_THEN_ELSE:
            return self.branch(stmt, output)
        if stmt.tag == ASSERT_STMT or stmt.tag == WHILE:
            return self.guarded(stmt, output)
        if stmt.tag == ALLOCATE or stmt.tag == ATTR_STMT:
            return self.wrapper(stmt, output)
        return self.sequence(stmt._children if stmt.tag == SEQ_STMT else (stmt,), output)

    cdef Node operand(self, Node node):
        return self.simplifier.leaf(node) if node._type is None else self.simplifier.simplified(node)

    cdef int simple(self, Node stmt, list output) except -1:
        cdef tuple operands = tuple([self.operand(item) for item in stmt._children])
        cdef bint is_idle = stmt.tag == EVALUATE or (stmt._bits and is_all(operands[-1], False))
        if is_idle and are_droppable(operands):
            return 0
        if stmt._bits and is_all(operands[-1], True):
            output.append(make(BUFFER_STORE, None, operands[:-1], None, 0))
        else:
            output.append(with_children(stmt, operands))
        return 0

    def sequence(self, tuple statements, list output):
        cdef Node stmt
        for stmt in statements:
            if stmt.tag == BUFFER_STORE or stmt.tag == EVALUATE:
                self.simple(stmt, output)
            else:
                yield self.visit(stmt, output)

    def binding(self, Node var, value, Node body, list output):
        cdef Node node = self.simplifier.node_of(value)
        cdef list inner = []
        self.simplifier.push()
        var = self.simplifier.declare_let(var, value)
        yield self.visit(body, output if var is None else inner)
        self.simplifier.pop()
        if inner or node.flags & FRAGILE:
            output.append(make(LET_STMT, None, (var, node, as_one(inner)), None, 0))

    def loop(self, Node stmt, list output):
        cdef Simplifier simplifier = self.simplifier
        cdef Sum first = simplifier.evaluate(stmt.second), extent = simplifier.evaluate(child(stmt, 2))
        cdef tuple limits = (simplifier.node_of(first), simplifier.node_of(extent))
        cdef list inner = []
        if is_int(limits[1], 1) and stmt.thread_binding is None:
            yield self.binding(stmt.first, first, child(stmt, 3), output)
            return
        if are_droppable(limits) and simplifier.prove(times(extent, -1)):
            return
        cdef Sum last = simplifier.operate(SUB, simplifier.operate(ADD, first, extent), constant(1))
        first, last = simplifier.stable_bound(first, -1), simplifier.stable_bound(last, 1)
        simplifier.push()
        var = simplifier.declare(stmt.first)
        simplifier.bind_between(var, first, last)
        yield self.visit(child(stmt, 3), inner)
        simplifier.pop()
        if inner or not are_droppable(limits):
            output.append(with_children(stmt, (var, *limits, as_one(inner))))

    def under(self, Condition condition, bint truth, Node body, list output):
        self.simplifier.push()
        self.simplifier.assume_truth(condition, truth, True)
        yield self.visit(body, output)
        self.simplifier.pop()

    def branch(self, Node stmt, list output):
        cdef Condition condition = self.simplifier.evaluate(stmt.first)
        cdef list then_case = [], else_case = []
        cdef bint is_true = is_int(condition.node, 1), is_false = is_int(condition.node, 0)
        if not is_false:
            yield self.under(condition, True, stmt.second, output if is_true else then_case)
        if not is_true and stmt.count > 2:
            yield self.under(condition, False, child(stmt, 2), output if is_false else else_case)
        if else_case:
            output.append(with_children(stmt, (condition.node, as_one(then_case), as_one(else_case))))
        elif then_case or condition.node.flags & FRAGILE:
            output.append(with_children(stmt, (condition.node, as_one(then_case))))

    def guarded(self, Node stmt, list output):
        """An assertion, or a while loop."""
        cdef Condition condition = self.simplifier.evaluate(stmt.first)
        cdef Node body = child(stmt, stmt.count - 1)
        cdef list inner = []
        if is_int(condition.node, stmt.tag == ASSERT_STMT):
            if stmt.tag == ASSERT_STMT:
                yield self.visit(body, output)
            return
        message = [self.operand(stmt.second)] if stmt.tag == ASSERT_STMT else []
        yield self.under(condition, True, body, inner)
        output.append(with_children(stmt, (condition.node, *message, as_one(inner))))

    def wrapper(self, Node stmt, list output):
        """An allocation, or an attribute."""
        cdef Py_ssize_t position = 2 if stmt.tag == ALLOCATE else 1
        cdef Node item
        cdef list inner = [], parts = list(stmt._children)
        for place, item in enumerate(parts):
            # An attribute's node only names something, unless it is a buffer.
            if place != position and (stmt.tag == ALLOCATE or place == 0 or isinstance(item, Buffer)):
                parts[place] = self.operand(item)
        yield self.visit(parts[position], inner)
        parts[position] = as_one(inner)
        if inner or stmt.tag == ATTR_STMT or not are_droppable(tuple(parts)):
            output.append(with_children(stmt, tuple(parts)))


def simplify_stmt(Node stmt not None, Simplifier analyzer not None):
    """Return `stmt` with its expressions simplified, and without what cannot run or does nothing.

    A loop of extent 1 becomes a binding, unless it is a GPU's thread, and a binding of a pure index is inlined. Of the
    conditions around a statement, only those that no store can change are assumed.
    """
    cdef StatementSimplifier visitor = StatementSimplifier.__new__(StatementSimplifier)
    cdef Py_ssize_t depth = len(analyzer.scopes)
    cdef list output = []
    visitor.simplifier = analyzer
    try:
        trampoline.run(visitor.visit(stmt, output))
    finally:
        analyzer.unwind(depth)
    return as_one(output)
