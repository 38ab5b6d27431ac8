"""Each scalar operator on values that are already simple.

The value of an integer is a Sum and that of a bool is a Condition; anything else is just its node. Integer data keeps
its node too. Its Sum is the number that it widens to, which is a single atom wherever the data might have wrapped.
"""

from libc.stdint cimport INT64_MIN, int64_t
from libc.stdlib cimport llabs

from tvmlite._core.arith.division cimport Divider
from tvmlite._core.arith.linear cimport (
    FRAGILE, WIDENED, Condition, Sum, Term, constant, content, expanded, plus, primitive, same_sum, shifted,
    signed_part, sole_term, spell, times, with_data,
)
from tvmlite._core.arith.prover cimport PROVED, REFUTED, UNDECIDED, Verdict
from tvmlite._core.ir.constants cimport int_imm
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport (
    ADD, AND, CALL, CAST, DIV, EQ, FLOOR_DIV, FLOOR_MOD, GE, GT, HAS_EFFECTS, INT_IMM, LE, LT, MAX, MIN, MOD, MUL, NE,
    NOT, SELECT, SUB, VAR, Kind, Node, Op, make, make2,
)
from tvmlite._core.ir.operators cimport cast, combine, logical_not

from tvmlite._core.arith.linear import TooLarge
from tvmlite._core.ir import dtype as types
from tvmlite._core.ir.expr import IntImm

cdef enum:
    MAX_CONDITION_SIZE = 32  # A larger condition is opaque, so that a long chain of them takes linear time.

cdef DType BOOL = types.BOOL, INDEX = types.INDEX, INDEX64 = types.INDEX64, UINT64 = types.UINT64


cdef inline Condition new_condition(Kind kind, Node node):
    cdef Condition condition = Condition.__new__(Condition)
    condition.kind, condition.node, condition.size = kind, node, 1
    return condition


cdef Condition TRUE = new_condition(VAR, IntImm(BOOL, True)), FALSE = new_condition(VAR, IntImm(BOOL, False))


cdef inline Condition opaque_condition(Node node):
    return new_condition(CALL if node.flags & FRAGILE else VAR, node)


cdef inline DType index_for(DType dtype):
    return INDEX64 if dtype.bits == 64 else INDEX


cdef bint is_local(Sum value) except -1:
    """Return whether the facts in scope may have been needed to see through the data `value`."""
    cdef Term term = sole_term(value)
    return not (value.data is None or value.data.tag == INT_IMM or (term is not None and term.node.first is value.data))


cdef Node spell_comparison(Kind kind, Sum difference):
    """Return `0 <= difference` as a comparison LT or LE, or `0 == difference` as EQ or NE, with no negative term."""
    cdef Sum left = signed_part(difference, -1), right = signed_part(difference, 1)
    cdef int64_t offset = shifted(difference, kind == LT).constant
    if left.count == 0 and kind in (EQ, NE):
        left, right, offset = right, left, -offset
    cdef Node a = spell(left if left.count else constant(-offset))
    cdef Node b = spell(shifted(right, offset) if left.count else right)
    # A constant takes the width of the other side.
    if a.tag == INT_IMM:
        a = int_imm(b._type, a._bits)
    if b.tag == INT_IMM:
        b = int_imm(a._type, b._bits)
    return make2(kind, BOOL, a, b, None, 0)


cdef class Folder(Divider):
    """Applies operators to values."""

    cdef object value_of(self, Node node):
        """Return the value of a node whose operands tell nothing."""
        cdef DType dtype = node._type
        if dtype.lanes > 1 or not (dtype.is_integer or dtype.is_bool):
            return node
        if dtype.is_bool and node.tag == INT_IMM:
            return TRUE if node._bits else FALSE
        if dtype.is_bool:
            return self.decided(opaque_condition(node))
        if not dtype.is_index:
            return self.as_data(self.widened(node), node)
        return constant(node._bits) if node.tag == INT_IMM and node._bits != INT64_MIN else self.pinned(self.atom(node))

    cdef Sum widened(self, Node node):
        if node.tag == INT_IMM:
            return constant(node._bits) if node._bits != INT64_MIN else self.atom(int_imm(INDEX64, INT64_MIN)).alone
        return self.pinned(self.atom(make2(CAST, index_for(node._type), node, None, None, 0)))

    cdef Node node_of(self, object value):
        if type(value) is Sum:
            return spell(self.settle(<Sum>value)) if (<Sum>value).data is None else (<Sum>value).data
        return (<Condition>value).node if type(value) is Condition else <Node>value

    cdef Sum operate(self, Kind kind, Sum a, Sum b):
        """Apply an arithmetic operator to indices."""
        cdef int flags = a.flags | b.flags
        # A check may be moved about in a sum, as long as it has nothing to cancel against.
        if not flags & FRAGILE or (
            not flags & HAS_EFFECTS and not a.flags & b.flags & FRAGILE
            and (kind <= SUB or (kind == MUL and b.count == 0 and b.constant != 0))
        ):
            try:
                return self.shortened(self.normal_operation(kind, a, b))
            except TooLarge:
                pass
        return self.operation(kind, a, b).alone

    cdef Sum normal_operation(self, Kind kind, Sum a, Sum b):
        if kind == ADD or kind == SUB:
            return plus(a, b, 1 if kind == ADD else -1)
        if kind == MUL and (a.count == 0 or b.count == 0):
            return self.multiply(a, b)
        a, b = self.settle(a), self.settle(b)
        if kind == MUL:
            return self.multiply(a, b)
        if kind == MIN or kind == MAX:
            return self.extremum(kind, a, b)
        if (kind == DIV or kind == MOD) and not (self.prove(a) and self.prove(b)):
            if b.count == 0 and b.constant > 0 and self.exact_quotient(a, b) is not None:
                return self.quotient(a, b) if kind == DIV else constant(0)
            if a.count == 0 and b.count == 0:
                return self.value_of(combine(kind, spell(a), spell(b)))
            return self.pinned(self.operation(kind, a, b))
        return self.divide(a, b) if kind == DIV or kind == FLOOR_DIV else self.modulo(a, b)

    cdef bint are_exact(self, Sum a, Sum b, DType dtype) except -1:
        """Return whether two values of `dtype` equal what they widen to."""
        return dtype is not UINT64 or (self.span_of(a).lo >= 0 and self.span_of(b).lo >= 0)

    cdef Sum operate_on_data(self, Kind kind, Sum a, Sum b):
        if a.data.tag == INT_IMM and kind in (ADD, MUL, MIN, MAX):
            a, b = b, a
        cdef Node node = combine(kind, a.data, b.data)
        if node is a.data or node is b.data:
            return a if node is a.data else b
        if node.tag == INT_IMM or not self.are_exact(a, b, node._type):
            return self.value_of(node)
        cdef Sum exact = self.settle(self.operate(kind, a, b))
        cdef bint may_wrap = kind <= MUL or ((kind == DIV or kind == FLOOR_DIV) and self.span_of(b).lo < 0)
        if may_wrap and not self.fits(exact, node._type):
            return self.value_of(node)
        if not node.flags & FRAGILE:
            if same_sum(exact, a) or same_sum(exact, b):
                return a if same_sum(exact, a) else b
            # The division is gone. A sum of data would be computed in 64 bits, though.
            if DIV <= kind <= FLOOR_MOD and exact.weight == 0:
                if not exact.flags & WIDENED:
                    node = cast(spell(exact), node._type)
                elif spell(exact).tag == CAST:
                    node = cast(spell(exact).first, node._type)
        return self.as_data(exact, node)

    cdef Sum as_data(self, Sum exact, Node node):
        """Return the value of the data `node`, which widens to `exact`."""
        if exact.count == 0 and not node.flags & FRAGILE:
            node = int_imm(node._type, exact.constant)
        return with_data(exact, node)

    cdef Sum operate_on_bits(self, Node node, Sum a, Sum b):
        """Return the value of the shift or bitwise call `node` on `a` and `b`."""
        cdef DType dtype = node._type
        cdef str name = (<Op>node._payload).name
        cdef bint is_shift = name.startswith("tir.shift"), is_left = name == "tir.shift_left"
        cdef Sum exact
        if not self.are_exact(a, b, dtype):
            return self.value_of(node)
        if a.count == 0 and not is_shift:
            a, b = b, a
        cdef int64_t number = b.constant if b.count == 0 else -1
        if is_shift and 0 <= number < (62 if dtype.is_index else min(dtype.bits, 62)):
            exact = self.operate(MUL if is_left else FLOOR_DIV, a, constant((<int64_t>1) << number))
        elif name == "tir.bitwise_and" and 0 <= number < (<int64_t>1) << 62 and number & (number + 1) == 0:
            exact = self.operate(FLOOR_MOD, a, constant(number + 1))
        elif is_shift and not dtype.is_index and not 0 <= self.span_of(b).lo <= self.span_of(b).hi < dtype.bits:
            return self.value_of(node)
        else:
            call = node if dtype.is_index else make2(CALL, index_for(dtype), spell(a), spell(b), node._payload, 0)
            exact = self.pinned(self.compound(call, CALL, a, b))
        if is_left and not self.fits(exact, INDEX64 if dtype.is_index else dtype) and (
            not dtype.is_index or exact.flags & WIDENED
        ):
            return self.value_of(node)
        return exact if dtype.is_index else self.as_data(exact, node)

    cdef object convert(self, DType dtype, object value):
        cdef Node source = self.node_of(value), node
        if source._type is dtype:
            return value
        # A round trip through an integer type that is at least as wide changes nothing.
        if (
            source.tag == CAST and source.first._type is dtype and dtype.is_integer and source._type.is_integer
            and not dtype.is_index and (source._type.is_index or source._type.bits >= dtype.bits)
        ):
            node = source.first
        else:
            node = cast(source, dtype)
        if not dtype.is_integer or dtype.lanes > 1 or not (source._type.is_integer or source._type.is_bool):
            return self.value_of(node)
        cdef Sum exact = self.settle(value) if type(value) is Sum else self.widened(source)
        if dtype.is_index:
            return times(exact, 1)
        return self.as_data(exact, node) if dtype.bits == 64 or self.fits(exact, dtype) else self.value_of(node)

    cdef Sum choose(self, Node node, Condition condition, Sum a, Sum b):
        """Return the value of `node`, an integer Select or if_then_else."""
        cdef Node index = node
        a, b = self.settle(a), self.settle(b)
        if not node._type.is_index:
            index = make(node.tag, index_for(node._type), (condition.node, spell(a), spell(b)), node._payload, 0)
        cdef Term term = self.compound(index, SELECT, a, b)
        if term.kind == SELECT and not condition.is_local and not node.flags & HAS_EFFECTS:
            term.condition = condition
        return self.pinned(term) if node._type.is_index else self.as_data(self.pinned(term), node)

    cdef Condition decided(self, Condition condition):
        cdef Verdict verdict = UNDECIDED if condition.node.flags & FRAGILE else self.decide(condition)
        if verdict == UNDECIDED:
            return condition
        return TRUE if verdict == PROVED else FALSE

    cdef Sum comparand(self, Kind kind, Sum difference):
        """Return the simplest sum that is at least 0 (for LT and LE) or 0 (for EQ) when `0 kind difference` holds."""
        if self.expands_comparisons:
            difference = expanded(difference)
        difference = self.settle(difference)
        if kind == EQ:
            return difference if difference.constant % max(content(difference), 1) else primitive(difference)
        difference = primitive(shifted(difference, -1) if kind == LT else difference)
        cdef int64_t stride = 1
        cdef Py_ssize_t position
        for position in range(difference.count):
            stride = max(stride, llabs(difference.entries[position].coefficient))
        # With j below 4, i*4 + j < 16 is i < 4.
        cdef tuple digits = self.split_digit(difference, constant(stride)) if stride > 1 else None
        return difference if digits is None else digits[0]

    cdef Condition compare(self, Kind kind, Sum a, Sum b):
        cdef Condition condition
        cdef Node node
        if kind == NE:
            condition = self.compare(EQ, a, b)
            node = condition.node
            return self.negate(condition, make2(NE, BOOL, node.first, node.second, None, 0) if node.count else None)
        if kind == GT or kind == GE:
            kind, a, b = LT if kind == GT else LE, b, a
        elif kind == EQ and a.count == 0:
            a, b = b, a
        if not (a.flags | b.flags) & FRAGILE and (a.data is None or self.are_exact(a, b, a.data._type)):
            try:
                condition = new_condition(EQ if kind == EQ else GE, None)
                condition.difference = self.comparand(kind, plus(b, a, -1))
                condition.is_local = is_local(a) or is_local(b)
                # Moving a term of data to the other side could overflow.
                if a.data is None and not (a.flags | b.flags) & WIDENED and condition.difference.count:
                    condition.node = spell_comparison(kind, condition.difference)
                else:
                    condition.node = combine(kind, self.node_of(a), self.node_of(b))
                return self.decided(condition)
            except TooLarge:
                pass
        return self.value_of(combine(kind, self.node_of(a), self.node_of(b)))

    cdef Condition connect(self, Kind kind, Condition a, Condition b):
        """Apply AND or OR."""
        cdef Node node = combine(kind, a.node, b.node)
        cdef bint neutral = kind == AND
        cdef Verdict verdict
        if node is a.node or node is b.node:
            return a if node is a.node else b
        if a.size + b.size >= MAX_CONDITION_SIZE:
            return self.value_of(node)
        if not node.flags & FRAGILE:
            for first, second in ((a, b), (b, a)):
                verdict = self.decide_given(second, first, neutral)
                if verdict == (PROVED if neutral else REFUTED):
                    return first
                if verdict != UNDECIDED:
                    return FALSE if neutral else TRUE
        cdef Condition result = new_condition(CALL if node.flags & HAS_EFFECTS else kind, node)
        result.left, result.right, result.size, result.is_local = a, b, a.size + b.size + 1, a.is_local or b.is_local
        return result

    cdef Condition negate(self, Condition condition, Node node):
        """Return the opposite of `condition`. `node` spells it, if it is not None."""
        if node is None:
            node = logical_not(condition.node)
        if node.tag == INT_IMM or condition.size >= MAX_CONDITION_SIZE:
            return self.value_of(node)
        if condition.kind == NOT and condition.node.tag == NOT:
            return condition.left
        cdef Condition result = new_condition(NOT, node)
        result.left, result.size, result.is_local = condition, condition.size + 1, condition.is_local
        return result

    cdef Condition mark(self, Node call, Condition condition):
        """Return the value of `call`, a likely or a padding_guard of `condition`."""
        if condition.node.tag == INT_IMM:
            return condition
        if (<Op>call._payload).name != "tir.likely":
            return new_condition(CALL, call)
        cdef Condition result = new_condition(AND, call)
        result.left, result.right, result.is_local = condition, TRUE, condition.is_local
        result.size = condition.size + 1
        return result if result.size < MAX_CONDITION_SIZE else opaque_condition(call)
