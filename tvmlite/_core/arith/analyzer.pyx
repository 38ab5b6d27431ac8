"""The Analyzer: the face of the simplifier and the prover, for users and for lowering."""

from libc.stdint cimport INT64_MAX, int64_t

from tvmlite._core.arith.bounds cimport type_span
from tvmlite._core.arith.interval cimport find_interval
from tvmlite._core.arith.linear cimport FRAGILE, Condition, Congruence, Span, Sum, Term, constant, spell
from tvmlite._core.arith.ramps cimport any_lane, is_all
from tvmlite._core.arith.simplify cimport Simplifier
from tvmlite._core.ir.node cimport (
    ADD, AND, EQ, HAS_EFFECTS, INT_IMM, MAY_FAIL, NOT, OR, SIZE_VAR, SUB, VAR, Node, NodeMap, make2,
)
from tvmlite._core.ir.operators cimport as_condition, as_expr, as_index, binary

import operator

from tvmlite._core.arith.linear import TooLarge
from tvmlite._core.errors import TVMTypeError, TVMValueError
from tvmlite._core.ir import dtype as types
from tvmlite._core.ir.expr import Call, as_value_of
from tvmlite._core.ir.iteration import Range
from tvmlite._core.ir.operators import const
from tvmlite._core.ir.walk import rewrite, uses


cdef int64_t limited(object value, str role) except? -1:
    try:
        return max(-INT64_MAX, min(operator.index(value), INT64_MAX))
    except TypeError:
        raise TVMTypeError(f"{role} must be an integer, got {type(value).__name__}") from None


cdef tuple sealed(object cls, tuple arguments):
    # Most programs pickle nothing, and need not load the pickler.
    from tvmlite._core.pickling.pickles import seal_reduction

    return seal_reduction((cls, arguments))


cdef class ConstIntBound:
    """The integers from `min_value` to `max_value`, both included. NEG_INF and POS_INF stand for no bound."""

    cdef readonly int64_t min_value, max_value
    POS_INF = INT64_MAX
    NEG_INF = -INT64_MAX

    def __init__(self, min_value, max_value):
        self.min_value, self.max_value = limited(min_value, "min_value"), limited(max_value, "max_value")

    def __repr__(self):
        return f"ConstIntBound[{self.min_value}, {self.max_value}]"

    def __reduce__(self):
        return sealed(ConstIntBound, (self.min_value, self.max_value))


cdef class ModularSet:
    """The integers `coeff * x + base`, for every integer x."""

    cdef readonly int64_t coeff, base

    def __init__(self, coeff, base):
        self.coeff, self.base = abs(limited(coeff, "coeff")), limited(base, "base")

    def __repr__(self):
        return f"ModularSet(coeff={self.coeff}, base={self.base})"

    def __reduce__(self):
        return sealed(ModularSet, (self.coeff, self.base))


cdef class ConstraintScope:
    """A context manager within which an analyzer assumes a condition."""

    cdef Analyzer analyzer
    cdef Node condition
    cdef list depths

    def __enter__(self):
        self.depths.append(len(self.analyzer.scopes))
        self.analyzer.push()
        self.analyzer.assume(self.condition)

    def __exit__(self, *error):
        self.analyzer.unwind(self.depths.pop())


def _checked_value(Node call):
    return call.many[2] if call._payload.name == "tir.checked" else None


cdef Node unchecked(Node expr):
    """Return the value that `expr` has if no check in it fails."""
    return rewrite(expr, Call, _checked_value) if expr.flags & MAY_FAIL else expr


cdef Node as_variable(object var, str method):
    cdef Node node = as_expr(var)
    if node.tag != VAR and node.tag != SIZE_VAR:
        raise TVMTypeError(f"{method} needs a variable, got {type(node).__name__}")
    return node


cdef Node as_integer(object value, str method):
    cdef Node expr = as_expr(value)
    if not (expr._type.is_integer or expr._type.is_bool):
        raise TVMTypeError(f"{method} needs an integer, got {expr._type.name}")
    return expr


cdef class Analyzer(Simplifier):
    """Simplifies expressions and proves conditions, given what it has been told of their variables.

    An analyzer keeps every node that it has seen, and serves one thread at a time.
    """

    def bind(self, var, expr):
        """Let `var` range over a `Range`, or stand for an expression. This replaces what was known of it."""
        cdef Node variable = as_variable(var, "bind"), value
        if isinstance(expr, Range):
            return self.bind_range(as_integer(variable, "bind to a range"), expr.min, expr.extent)
        value = as_value_of(variable, const(expr, variable._type) if isinstance(expr, (int, float)) else expr)
        if value.flags & FRAGILE or uses(value, variable):
            raise TVMValueError(f"bind needs a value without effects or checks, and free of {variable._payload!r}")
        self.bind_value(variable, self.evaluate(value))

    def update(self, var, info, override=False):
        """Tell the analyzer a `ConstIntBound` or a `ModularSet` of `var`. Changing one needs `override`."""
        cdef Node variable = as_integer(as_variable(var, "update"), "update")
        cdef Term term = self.atom(variable if variable._type.is_index else as_index(variable))
        cdef ConstIntBound bound
        cdef Span span = term.known.span
        cdef Congruence congruence = term.known.congruence
        if isinstance(info, ConstIntBound):
            bound = info
            is_known = span.lo > (0 if variable.tag == SIZE_VAR else -INT64_MAX) or span.hi < INT64_MAX
            old, new = ConstIntBound(span.lo, span.hi), info
            span = Span(bound.min_value, bound.max_value)
        elif isinstance(info, ModularSet):
            is_known = congruence.modulus != 1
            old = ModularSet(congruence.modulus, congruence.residue)
            new = ModularSet(info.coeff, info.base % info.coeff if info.coeff else info.base)
            congruence = Congruence(new.coeff, new.base)
        else:
            raise TVMTypeError(f"update needs a ConstIntBound or a ModularSet, got {type(info).__name__}")
        if is_known and not override and repr(old) != repr(new):
            raise TVMValueError(f"{variable._payload!r} has {old} already, got {new}; pass override=True to change it")
        self.touch(term)
        term.known.span, term.known.congruence = span, congruence
        self.has_congruences |= congruence.modulus != 1

    def constraint_scope(self, constraint):
        """Return a context manager within which `constraint` is taken to hold."""
        cdef ConstraintScope scope = ConstraintScope.__new__(ConstraintScope)
        scope.analyzer, scope.condition, scope.depths = self, as_condition(constraint), []
        return scope

    def simplify(self, expr, steps=2):
        """Return a simpler expression with the same value.

        One step does all the work, unless the value of a bound variable mentions one that was bound after it.
        """
        cdef Node result = self.simplified(as_expr(expr))
        if self.replaced:
            for _ in range(1, steps):
                if result.variables & self.replaced:
                    # The memo takes every result to be final.
                    self.memo = None
                    result = self.simplified(result)
        return result

    def rewrite_simplify(self, expr):
        """Return `simplify(expr)`: the rules and the normal form work as one."""
        return self.simplify(expr)

    def canonical_simplify(self, expr):
        """Return `simplify(expr)`: the rules and the normal form work as one."""
        return self.simplify(expr)

    def can_prove(self, expr):
        """Return whether the condition surely holds, in every lane. False means only that no proof was found."""
        cdef Node condition = as_expr(expr)
        if condition.tag == INT_IMM:
            return condition._bits != 0
        cdef Py_ssize_t depth = len(self.scopes)
        try:
            return is_all(self.simplify(self.scalar_view(as_condition(condition))), True)
        finally:
            self.unwind(depth)

    def can_prove_equal(self, lhs, rhs):
        """Return whether two expressions surely have one value."""
        cdef Node a = as_expr(lhs), b = as_expr(rhs)
        if a._type.is_handle or b._type.is_handle or (a._type.is_float and a._type is b._type):
            return self.simplified(a) is self.simplified(b) and not a.flags & HAS_EFFECTS
        return (a is b and not a.flags & HAS_EFFECTS) or self.can_prove(binary(EQ, a, b))

    def const_int_bound(self, expr):
        """Return a `ConstIntBound` that holds every value of the integer `expr`."""
        cdef Node node = as_integer(expr, "const_int_bound")
        cdef Py_ssize_t depth = len(self.scopes)
        cdef Span span
        try:
            span = self.span_of(self.sum_of(node))
        finally:
            self.unwind(depth)
        if span.lo < 0 and not node._type.is_signed:
            span = Span(0, type_span(node._type).hi)
        return ConstIntBound(span.lo, span.hi)

    def modular_set(self, expr):
        """Return a `ModularSet` that holds every value of the integer `expr`."""
        cdef Node node = as_integer(expr, "modular_set")
        cdef Py_ssize_t depth = len(self.scopes)
        cdef Sum total
        cdef Congruence congruence = Congruence(1, 0)
        try:
            total = self.sum_of(node)
            if self.are_exact(total, total, node._type.element):
                congruence = self.congruence_of(total)
        finally:
            self.unwind(depth)
        return ModularSet(congruence.modulus, congruence.residue)

    cdef Node scalar_view(self, Node expr):
        """Return `expr` without its checks. Of a vector, return any lane, in a new scope that bounds its number."""
        expr = unchecked(expr)
        if expr._type.lanes == 1:
            return expr
        lane = make2(VAR, types.INDEX, None, None, "lane", 0)
        self.push()
        self.bind_range(lane, 0, expr._type.lanes)
        return any_lane(self.simplified(expr), lane)

    cdef Sum sum_of(self, Node expr):
        expr = self.scalar_view(expr)
        value = self.evaluate(self.simplify(expr) if expr.variables & self.replaced else expr)
        return value if type(value) is Sum else self.widened(self.node_of(value))

    def open_scope(self):
        """Open a scope for facts."""
        self.push()

    def close_scope(self):
        """Forget what was learned since the matching `open_scope`."""
        self.pop()

    def assume(self, condition):
        """Take `condition` to hold for the rest of the scope. A load in it must keep its value for that long."""
        cdef Node node = unchecked(as_condition(condition))
        cdef bint truth
        cdef NodeMap seen = None
        if node.flags & HAS_EFFECTS or node._type.lanes > 1:
            return
        cdef list pending = [(node, True)]
        # However many parts it has, each is simplified under those before it.
        while pending:
            node, truth = pending.pop()
            if node.tag == NOT:
                pending.append((node.first, not truth))
            elif node.tag == (AND if truth else OR):
                seen = NodeMap() if seen is None else seen
                if seen.find(node) == NULL:
                    seen.put(node, None)
                    pending += [(node.second, truth), (node.first, truth)]
            else:
                self.assume_truth(<Condition?>self.evaluate(node), truth)

    def bind_range(self, Node var not None, first, extent):
        """Let `var` run over `extent` integers from `first`, for the rest of the scope."""
        cdef Sum start = self.sum_of(as_index(first)), count = self.sum_of(as_index(extent))
        cdef Sum last = self.operate(SUB, self.operate(ADD, start, count), constant(1))
        self.forget(self.declared(var))
        if not var._type.is_index:
            self.forget(self.atom(as_index(var)))
        self.bind_between(var, None if start.flags & HAS_EFFECTS else start, None if last.flags & HAS_EFFECTS else last)

    def interval_of(self, expr, ranges):
        """Return pure inclusive bounds of `expr`, or None, while each variable of `ranges` takes its (lo, hi)."""
        cdef Node index = unchecked(as_index(expr))
        if index._type.lanes > 1:
            lane = make2(VAR, types.INDEX, None, None, "lane", 0)
            index, ranges = any_lane(index, lane), {**ranges, lane: (0, index._type.lanes - 1)}
        return find_interval(self, index, ranges)

    def as_linear(self, expr, Node var not None):
        """Return (coefficient, rest), both free of `var`, such that `expr` is `coefficient * var + rest`, or None."""
        value = self.evaluate(as_index(expr))
        if type(value) is not Sum:
            return None
        cdef Term term = self.atom(var)
        cdef Sum slope = self.slope(value, term)
        try:
            parts = spell(slope), self.node_of(self.replace(value, term, slope, constant(0)))
        except TooLarge:
            return None
        return None if uses(parts[0], var) or uses(parts[1], var) else parts
