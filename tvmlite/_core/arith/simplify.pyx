"""The walk that simplifies an expression: from the leaves up, each branch under its condition."""

from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from tvmlite._core.arith.folding cimport Folder
from tvmlite._core.arith.linear cimport (
    FRAGILE, Condition, Span, Sum, Term, accumulate, blank, constant, expanded, multiply_add, plus, sole_term, term_at,
)
from tvmlite._core.arith.matcher cimport apply_rules
from tvmlite._core.arith.prover cimport FULL_RESERVE
from tvmlite._core.arith.ramps cimport fold_vector, is_all
from tvmlite._core.ir.constants cimport fold_bitwise, int_imm
from tvmlite._core.ir.node cimport (
    ADD, AND, BROADCAST, BUFFER_LOAD, CALL, CAST, DIV, EQ, FLOAT_IMM, FLOOR_DIV, FLOOR_MOD, GE, HAS_EFFECTS, INT_IMM,
    LET, MAX, MIN, MOD, MUL, NOT, OR, READS_MEMORY, SELECT, SIZE_VAR, SUB, VAR, Kind, Node, NodeMap, child, kind_bit,
    make, make2, with_children,
)
from tvmlite._core.ir.operators cimport combine

from tvmlite._core.arith.linear import TooLarge
from tvmlite._core.ir.calls import OPS
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.walk import collect, post_order, substitute

cdef enum:
    MAX_NESTING = 6  # of rules applied to the results of rules
    FREE_VISITS = 20000
    VISITS_PER_NODE = 12
    MAX_PLAIN_STEPS = 200

# What is left to do for a node on the walk's stack.
cdef enum Step:
    VISIT, FINISH, TRUE_BRANCH, FALSE_BRANCH, LEAVE_SCOPE, BIND, ADOPT

cdef uint64_t PLAIN_KINDS = (
    kind_bit(INT_IMM) | kind_bit(VAR) | kind_bit(SIZE_VAR)
    | kind_bit(ADD) | kind_bit(SUB) | kind_bit(MUL) | kind_bit(FLOOR_DIV) | kind_bit(FLOOR_MOD)
)
cdef object IF_THEN_ELSE = OPS["tir.if_then_else"], CHECKED = OPS["tir.checked"]
cdef object LIKELY = OPS["tir.likely"], PADDING_GUARD = OPS["tir.padding_guard"]
cdef frozenset BIT_OPS = frozenset(
    [OPS[f"tir.{name}"] for name in ("shift_left", "shift_right", "bitwise_and", "bitwise_or", "bitwise_xor")]
)


class TooManyVisits(Exception):
    """Nodes that many branches share are being simplified once for each."""


cdef inline bint is_choice(Node node) noexcept:
    return node.tag == SELECT or node._payload is IF_THEN_ELSE


cdef inline bint is_linear(Node node) noexcept:
    return node.tag == ADD or node.tag == SUB or (node.tag == MUL and node.second.tag == INT_IMM)


cdef inline int schedule(list tasks, Node node, Step step) except -1:
    tasks.append(node)
    tasks.append(<int>step)
    return 0


cdef class Simplifier(Folder):
    """Simplifies expressions under the facts in scope."""

    cdef Node simplified(self, Node expr):
        value = self.evaluate(expr)
        cdef Node result = self.node_of(value)
        return int_imm(expr._type, result._bits) if result.tag == INT_IMM and result._type.is_index else result

    cdef object evaluate(self, Node expr):
        """Return the value of `expr`: a Sum, a Condition or a Node."""
        value = self.walk_from_root(expr)
        return self.settle(expanded(value)) if type(value) is Sum and (<Sum>value).data is None else value

    cdef object walk_from_root(self, Node expr):
        cdef Py_ssize_t depth = len(self.scopes)
        self.root, self.visits_left, self.reserve, self.nesting = expr, FREE_VISITS, FULL_RESERVE, 0
        self.is_measured = self.is_flat = self.is_large = False
        cdef Sum plain = self.try_plain_index(expr)
        if plain is not None:
            return plain
        try:
            return self.walk(expr)
        except TooManyVisits:
            # Without scopes, every node is visited once.
            self.unwind(depth)
            self.is_flat, self.nesting = True, 0
            return self.walk(expr)
        finally:
            self.unwind(depth)

    cdef int charge(self) except -1:
        """The visits have run out. The first time, grant more in proportion to the size of the root."""
        if self.is_measured and not self.is_flat:
            raise TooManyVisits
        self.visits_left = INT64_MAX if self.is_flat else VISITS_PER_NODE * len(post_order(self.root))
        self.is_measured = True
        return 0

    cdef object walk(self, Node root):
        cdef list tasks = [root, <int>VISIT], values = []
        cdef Node node, var
        cdef Step step
        cdef PyObject* known
        cdef Py_ssize_t position
        while tasks:
            step, node = <Step><int>tasks.pop(), <Node>tasks.pop()
            if step == VISIT:
                if node.count == 0 or node._type is None:
                    values.append(self.leaf(node))
                    continue
                known = NULL if self.memo is None else self.memo.find(node)
                if known != NULL:
                    values.append(<object>known)
                    continue
                self.visits_left -= 1
                self.reserve += 1
                if self.visits_left < 0:
                    self.charge()
                value = self.try_plain_index(node)
                if value is not None:
                    self.remember(node, value)
                    values.append(value)
                elif is_choice(node) or node.tag == LET:
                    schedule(tasks, node, BIND if node.tag == LET else TRUE_BRANCH)
                    schedule(tasks, node.second if node.tag == LET else node.first, VISIT)
                else:
                    schedule(tasks, node, FINISH)
                    for position in range(node.count - 1, -1, -1):
                        schedule(tasks, child(node, position), VISIT)
            elif step == FINISH:
                operands = values[len(values) - node.count:]
                del values[len(values) - node.count:]
                value = self.finish(node, operands)
                self.remember(node, value)
                values.append(value)
            elif step == ADOPT:
                self.remember(node, values[-1])
            elif step == LEAVE_SCOPE:
                if type(values[-1]) is Sum:
                    values[-1] = self.settle(values[-1])
                self.pop()
            elif step == BIND:
                self.push()
                var = node.first if self.is_flat else self.declare_let(node.first, values[-1])
                if var is None:
                    values.pop()
                else:
                    values.insert(len(values) - 1, var)
                schedule(tasks, node, ADOPT if var is None else FINISH)
                schedule(tasks, node, LEAVE_SCOPE)
                schedule(tasks, child(node, 2), VISIT)
            else:
                condition = values[-1 if step == TRUE_BRANCH else -2]
                if step == TRUE_BRANCH:
                    position = live_branch(node, self.node_of(condition))
                    if position:
                        values.pop()
                        schedule(tasks, node, ADOPT)
                        schedule(tasks, child(node, position), VISIT)
                        continue
                self.enter_branch(node, condition, step == TRUE_BRANCH)
                schedule(tasks, node, FALSE_BRANCH if step == TRUE_BRANCH else FINISH)
                schedule(tasks, node, LEAVE_SCOPE)
                schedule(tasks, child(node, 1 if step == TRUE_BRANCH else 2), VISIT)
        return values[0]

    cdef Sum try_plain_index(self, Node node):
        """Return the value of a small index made of + - * // and %, as nearly all are, or None.

        This shortcut recurses, and adds up in place. Once it meets a large index it is not tried again.
        """
        if node.kinds & ~PLAIN_KINDS or self.is_large or not node._type.is_index or node._type.lanes > 1:
            return None
        self.steps_left = MAX_PLAIN_STEPS
        try:
            return self.plain_index(node)
        except TooLarge:
            self.is_large = True
            return None

    cdef Sum plain_index(self, Node node):
        cdef Sum total
        cdef PyObject* known
        if node.count == 0:
            return constant(node._bits) if node.tag == INT_IMM and node._bits >= 0 else <Sum>self.leaf(node)
        self.steps_left -= 1
        if self.steps_left < 0:
            raise TooLarge
        if not is_linear(node):
            # A division takes proofs, and the statements of a tile repeat it.
            known = NULL if self.memo is None else self.memo.find(node)
            if known != NULL:
                return <Sum?>known
            total = self.operate(node.tag, self.plain_index(node.first), self.plain_index(node.second))
            self.remember(node, total)
            return total
        total = blank()
        self.gather(total, node, 1)
        return total

    cdef int gather(self, Sum total, Node node, int64_t scale) except -1:
        """Add `node * scale` to `total`."""
        while is_linear(node):
            self.steps_left -= 1
            if self.steps_left < 0:
                raise TooLarge
            if node.tag == MUL:
                scale = multiply_add(0, scale, node.second._bits)
                node = node.first
            else:
                # From left to right, since terms are ranked as they are met.
                self.gather(total, node.first, scale)
                node, scale = node.second, scale if node.tag == ADD else -scale
        if node.tag == INT_IMM:
            total.constant = multiply_add(total.constant, node._bits, scale)
            return 0
        return accumulate(total, self.plain_index(node), scale)

    cdef object leaf(self, Node node):
        cdef PyObject* term
        if not node.variables & self.replaced:
            return node if node._type is None else self.value_of(node)
        if node._type is None:
            return self.updated_record(node)
        term = self.terms.find(node)
        return self.value_of(node) if term == NULL or (<Term>term).value is None else (<Term>term).value

    cdef int remember(self, Node node, object value) except -1:
        if self.memo is None:
            self.memo = NodeMap.__new__(NodeMap)
        return self.memo.put(node, value)

    cdef int enter_branch(self, Node node, object condition, bint truth) except -1:
        cdef Node branch = child(node, 1 if truth else 2)
        self.push()
        if self.is_flat or type(condition) is not Condition or branch.tag <= FLOAT_IMM:
            return 0
        # A Select evaluates both sides, so a load must stay in range even where the condition fails.
        if node.tag == SELECT and branch.flags:
            return 0
        return self.assume_truth(condition, truth, node.flags & HAS_EFFECTS)

    cdef object finish(self, Node node, list operands):
        self.expands_comparisons = node is self.root
        value = self.rewritten(self.fold(node, operands))
        # The result of a rule holds simplified nodes. This saves a second walk below them.
        if type(value) is not Sum or (<Sum>value).data is not None:
            self.remember(self.node_of(value), value)
        return value

    cdef object fold(self, Node node, list operands):
        cdef Kind kind = node.tag
        cdef bint on_sums = node.count == 2 and type(operands[0]) is Sum and type(operands[1]) is Sum
        cdef Node result
        if on_sums and ADD <= kind <= MAX:
            if node._type.is_index:
                return self.operate(kind, operands[0], operands[1])
            return self.operate_on_data(kind, operands[0], operands[1])
        if on_sums and EQ <= kind <= GE:
            return self.compare(kind, operands[0], operands[1])
        if kind == CAST:
            return self.convert(node._type, operands[0])
        if is_choice(node):
            return self.finish_choice(node, operands)
        if type(operands[0]) is Condition:
            if kind == AND or kind == OR:
                return self.connect(kind, operands[0], operands[1])
            if kind == NOT:
                return self.negate(operands[0], None)
            if node._payload is LIKELY or node._payload is PADDING_GUARD:
                return self.mark(self.rebuilt(node, operands), operands[0])
        result = self.rebuilt(node, operands)
        if ADD <= kind <= OR:
            return self.value_of(combine(kind, result.first, result.second))
        if kind == CALL and on_sums and node._payload in BIT_OPS:
            if result.first.tag == INT_IMM and result.second.tag == INT_IMM:
                return self.value_of(fold_bitwise(node._payload.name, result.first, result.second))
            return self.operate_on_bits(result, operands[0], operands[1])
        if node._payload is CHECKED and is_all(result.first, True) and not result.second.flags & HAS_EFFECTS:
            return operands[2]
        if (node._payload is LIKELY or node._payload is PADDING_GUARD) and result.first.tag == BROADCAST:
            if result.first.first.tag == INT_IMM:
                return result.first
        if kind == BUFFER_LOAD and node._bits and is_all(child(result, result.count - 1), True):
            result = make(BUFFER_LOAD, node._type, result._children[:-1], None, 0)
        return self.value_of(result)

    cdef object finish_choice(self, Node node, list operands):
        cdef Node result = self.rebuilt(node, operands)
        if result.second is child(result, 2) and not (result.first.flags & FRAGILE or result.flags & HAS_EFFECTS):
            # What a branch learned of its value may not hold outside it.
            return operands[1] if node._type.is_index else self.value_of(result.second)
        if type(operands[1]) is Sum:
            return self.choose(result, operands[0], operands[1], operands[2])
        return self.value_of(result)

    cdef Node rebuilt(self, Node node, list operands):
        return with_children(node, tuple([self.node_of(operand) for operand in operands]))

    cdef object rewritten(self, object value):
        """Return `value` after the first rule that applies to it."""
        cdef Node node
        cdef Sum total
        cdef Kind kind
        if type(value) is Sum and (<Sum>value).data is None:
            # Most indices are never spelled, and the rules have nothing for polynomials and floor divisions.
            total = <Sum>value
            kind = term_at(total, total.count - 1).kind if 0 < total.count <= 2 and total.constant == 0 else VAR
            if kind not in (DIV, MOD, MIN, MAX, SELECT, CALL):
                return value
        node = self.node_of(value)
        if self.nesting >= MAX_NESTING or node.count == 0:
            return value
        self.nesting += 1
        if node._type.lanes > 1:
            node = fold_vector(node, self._holds)
        else:
            node = None if node.flags & FRAGILE else apply_rules(node)
        if node is not None:
            value = self.walk(node)
        self.nesting -= 1
        return value

    def _holds(self, Node condition):
        """Return whether `condition` simplifies to true, in the middle of a walk."""
        return is_all(self.node_of(self.walk(condition)), True)

    cdef Node updated_record(self, Node record):
        """Return a buffer or an axis with the variables that have values replaced, as one object for all its uses."""
        cdef PyObject* found
        cdef Node var, result
        cdef dict values = {}
        for var in collect(record, Var):
            found = self.terms.find(var)
            if found != NULL and (<Term>found).value is not None:
                values[var] = self.node_of((<Term>found).value)
        if not values:
            return record
        if self.records is None:
            self.records = NodeMap()
        key = [id(part) for item in values.items() for part in item]
        previous = self.records.get(record)
        if previous is not None and previous[0] == key:
            return previous[1]
        result = substitute(record, values)
        self.records.put(record, (key, result, values))
        return result

    cdef int bind_value(self, Node var, object value) except -1:
        cdef Term term = self.atom(var)
        self.forget(term)
        term.value = value
        self.replaced |= var.variables
        return 0

    cdef Node declare(self, Node var):
        """Start the scope of `var`. Return it, or a new variable if it would hide one that facts or values mention."""
        cdef Term term = self.declared(var)
        if term.known.level and not var._type.is_handle:
            fresh = make2(var.tag, var._type, None, None, var._payload, 0)
            self.forget(self.declared(fresh))
            self.bind_value(var, self.value_of(fresh))
            return fresh
        self.forget(term)
        return var

    cdef Node declare_let(self, Node var, object value):
        """Start the scope of a let. Return the variable to bind, or None if `value` stands in for it."""
        cdef Node node = self.node_of(value)
        if not node.flags and (var._type.is_index or node.count == 0) and not var._type.is_handle:
            self.bind_value(var, self.settle(value) if type(value) is Sum else value)
            return None
        cdef Sum first = self.stable_bound(value, -1) if type(value) is Sum else None
        cdef Sum last = self.stable_bound(value, 1) if type(value) is Sum else None
        var = self.declare(var)
        self.bind_between(var, first, last)
        return var

    cdef int bind_between(self, Node var, Sum first, Sum last) except -1:
        """Learn that `first <= var <= last`. Either may be None."""
        if first is None and last is None:
            return 0
        cdef Sum value = self.atom(var).alone if var._type.is_index else self.widened(var)
        cdef Term term = sole_term(value)
        if term is not None and first is not None and last is not None and first.count + last.count == 0:
            return self.narrow(term, Span(first.constant, last.constant), 0)
        try:
            if first is not None:
                self.learn_nonnegative(plus(value, first, -1), 0)
            if last is not None:
                self.learn_nonnegative(plus(last, value, -1), 0)
        except TooLarge:
            pass  # Knowing less is always safe.
        return 0

    cdef Sum stable_bound(self, Sum total, int sign):
        """Return an upper (sign 1) or lower bound of `total` that no store can change, or None."""
        if not total.flags & (FRAGILE | READS_MEMORY):
            return total
        cdef Span span = self.span_of(total)
        if sign > 0:
            return constant(span.hi) if span.hi < INT64_MAX else None
        return constant(span.lo) if span.lo > -INT64_MAX else None


cdef Py_ssize_t live_branch(Node node, Node condition) noexcept:
    """Return the position of the only branch of a choice that matters, or 0."""
    if not is_all(condition, True) and not is_all(condition, False):
        return 0
    cdef Py_ssize_t position = 1 if is_all(condition, True) else 2
    return 0 if node.tag == SELECT and child(node, 3 - position).flags & FRAGILE else position
