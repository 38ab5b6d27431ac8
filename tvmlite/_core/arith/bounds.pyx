"""Scopes of facts, and the constant intervals and congruences that follow from them."""

cimport cython
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.stdlib cimport llabs

from tvmlite._core.arith.linear cimport FRAGILE, Algebra, Congruence, Knowledge, Span, Sum, Term, constant, gcd, term_at
from tvmlite._core.ir.constants cimport add_overflows, floor_div, floor_mod, mul_overflows, sub_overflows
from tvmlite._core.ir.dtype cimport DType
from tvmlite._core.ir.node cimport (
    ADD, CALL, CAST, DIV, FLOOR_DIV, FLOOR_MOD, INT_IMM, MAX, MIN, MOD, MUL, SELECT, SIZE_VAR, SUB, VAR, Node, NodeMap,
    Op,
)

cdef enum:
    # The simplifier works from the leaves up, so it finds the spans of operands ready and does not descend this far.
    MAX_SPAN_DEPTH = 16
    CONGRUENCE_FUEL = 200

cdef Span EVERYTHING = Span(-INT64_MAX, INT64_MAX)
cdef Congruence ANY = Congruence(1, 0)


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class Scope:
    """What `pop` restores."""

    cdef Py_ssize_t trail_length
    cdef int64_t epoch
    cdef NodeMap memo
    cdef tuple alternatives
    cdef bint has_relations, has_congruences
    cdef uint64_t replaced


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Undo:
    """What was known of a term before a scope learned more."""

    cdef Term term
    cdef Knowledge known
    cdef list lower, upper
    cdef Py_ssize_t lower_count, upper_count
    cdef object value


cdef inline int64_t saturating_add(int64_t a, int64_t b) noexcept:
    cdef int64_t result
    if add_overflows(a, b, &result):
        return INT64_MAX if a > 0 else -INT64_MAX
    return max(result, -INT64_MAX)


cdef inline int64_t saturating_multiply(int64_t a, int64_t b) noexcept:
    cdef int64_t result
    if mul_overflows(a, b, &result):
        return INT64_MAX if (a > 0) == (b > 0) else -INT64_MAX
    return max(result, -INT64_MAX)


cdef inline Span add_spans(Span a, Span b) noexcept:
    return Span(
        -INT64_MAX if a.lo == -INT64_MAX or b.lo == -INT64_MAX else saturating_add(a.lo, b.lo),
        INT64_MAX if a.hi == INT64_MAX or b.hi == INT64_MAX else saturating_add(a.hi, b.hi),
    )


cdef inline Span scale_span(Span a, int64_t scale) noexcept:
    cdef int64_t lo = saturating_multiply(a.lo, scale), hi = saturating_multiply(a.hi, scale)
    return Span(lo, hi) if scale >= 0 else Span(hi, lo)


cdef inline Span either_span(Span a, Span b) noexcept:
    return Span(min(a.lo, b.lo), max(a.hi, b.hi))


cdef inline Span multiply_spans(Span a, Span b) noexcept:
    return either_span(scale_span(a, b.lo), scale_span(a, b.hi))


cdef Span divide_by_positive(Span a, int64_t least, int64_t greatest) noexcept:
    return Span(
        a.lo if a.lo == -INT64_MAX else floor_div(a.lo, least if a.lo < 0 else greatest),
        a.hi if a.hi == INT64_MAX else floor_div(a.hi, greatest if a.hi < 0 else least),
    )


cdef Span divide_spans(Span a, Span b) noexcept:
    cdef Span result = Span(0, 0) if b.lo <= 0 <= b.hi else Span(INT64_MAX, -INT64_MAX)
    if b.hi > 0:
        result = either_span(result, divide_by_positive(a, max(b.lo, 1), b.hi))
    if b.lo < 0:
        result = either_span(result, divide_by_positive(scale_span(a, -1), max(-b.hi, 1), -b.lo))
    return result


cdef inline int64_t below(int64_t limit) noexcept:
    """Return the greatest remainder of a divisor of at most `limit`."""
    return limit if limit == INT64_MAX else max(limit - 1, 0)


cdef Span bitwise_span(str name, Span a, Span b) noexcept:
    cdef int64_t ones = 0
    if name == "tir.bitwise_and" and (a.lo >= 0 or b.lo >= 0):
        return Span(0, min(a.hi if a.lo >= 0 else INT64_MAX, b.hi if b.lo >= 0 else INT64_MAX))
    if name == "tir.shift_right":
        return either_span(a, Span(0, 0))
    if name == "tir.shift_left":
        if a.lo < 0 or not 0 <= b.lo <= b.hi < 62 or a.hi >= INT64_MAX >> b.hi:
            return EVERYTHING
        return Span(a.lo << b.lo, a.hi << b.hi)
    while ones < max(a.hi, b.hi, -a.lo - 1, -b.lo - 1):
        ones = 2 * ones + 1
    if min(a.lo, b.lo) >= 0:
        return Span(0, ones)
    return EVERYTHING if ones == INT64_MAX else Span(-ones - 1, ones)


cdef Span type_span(DType dtype) noexcept:
    """Return the values that data of `dtype` has once it is widened, which wraps the upper half of uint64."""
    if dtype.is_index or dtype.bits == 64 or dtype.is_float:
        return EVERYTHING
    cdef int64_t greatest = ((<int64_t>1) << (dtype.bits - dtype.is_signed)) - 1
    return Span(-greatest - 1 if dtype.is_signed else 0, greatest)


cdef Span leaf_span(Node node) noexcept:
    if node.tag != CAST:
        return type_span(node._type)
    cdef Node data = node.first
    cdef str name = (<Op>data._payload).name if data.tag == CALL else ""
    if name == "tir.popcount" or name == "tir.clz":
        return Span(0, data._type.bits)
    # The normal form cannot hold a uint64 in general, but these bring one into range.
    if data._type.is_integer and not data._type.is_signed and data.count == 2 and data.second.tag == INT_IMM:
        if data.second._bits > 0 and data.tag in (MIN, MOD, FLOOR_MOD):
            return Span(0, data.second._bits - (data.tag != MIN))
        if 0 < data.second._bits < 64 and name == "tir.shift_right":
            return Span(0, INT64_MAX >> (data.second._bits - 1))
    return type_span(data._type)


cdef inline Congruence congruence(int64_t modulus, int64_t residue) noexcept:
    return Congruence(modulus, floor_mod(residue, modulus) if modulus else residue)


cdef Congruence add_congruences(Congruence a, Congruence b) noexcept:
    cdef int64_t residue
    if add_overflows(a.residue, b.residue, &residue) or residue < -INT64_MAX:
        return ANY
    return congruence(gcd(a.modulus, b.modulus), residue)


cdef Congruence multiply_congruences(Congruence a, Congruence b) noexcept:
    cdef int64_t moduli = saturating_multiply(a.modulus, b.modulus), residue = saturating_multiply(a.residue, b.residue)
    cdef int64_t one = saturating_multiply(a.modulus, b.residue), other = saturating_multiply(a.residue, b.modulus)
    if max(moduli, llabs(residue), llabs(one), llabs(other)) == INT64_MAX:
        return ANY
    return congruence(gcd(moduli, gcd(one, other)), residue)


cdef Congruence either_congruence(Congruence a, Congruence b) noexcept:
    cdef int64_t gap
    if sub_overflows(a.residue, b.residue, &gap) or gap < -INT64_MAX:
        return ANY
    return congruence(gcd(gcd(a.modulus, b.modulus), gap), a.residue)


cdef Congruence both_congruences(Congruence a, Congruence b) noexcept:
    """Return a congruence that holds where both do."""
    if a.modulus == 0 or b.modulus == 0:
        return a if a.modulus == 0 else b
    if a.modulus < b.modulus:
        a, b = b, a
    cdef int64_t step, steps = floor_div(b.modulus, gcd(a.modulus, b.modulus))
    if steps <= 1024 and a.modulus < INT64_MAX >> 11:
        for step in range(steps):
            if floor_mod(a.residue + step * a.modulus, b.modulus) == b.residue:
                return Congruence(a.modulus * steps, a.residue + step * a.modulus)
    return a


cdef inline int64_t newest_level(Sum total) noexcept:
    cdef int64_t level = 0
    cdef Py_ssize_t position
    for position in range(total.count):
        level = max(level, (<Term>total.entries[position].term).level)
    return level


cdef class Bounds(Algebra):
    """Keeps facts on the terms themselves, and a trail of changes by which a scope is left."""

    def __cinit__(self):
        self.scopes, self.trail, self.alternatives = [], [], ()
        self.epoch = self.clock = 1

    cdef int push(self) except -1:
        cdef Scope scope = Scope.__new__(Scope)
        scope.trail_length, scope.epoch, scope.memo = len(self.trail), self.epoch, self.memo
        scope.alternatives, scope.replaced = self.alternatives, self.replaced
        scope.has_relations, scope.has_congruences = self.has_relations, self.has_congruences
        self.scopes.append(scope)
        return 0

    cdef int pop(self) except -1:
        cdef Scope scope = <Scope>self.scopes.pop()
        cdef Undo undo
        cdef Term term
        while len(self.trail) > scope.trail_length:
            undo = <Undo>self.trail.pop()
            term = undo.term
            term.known, term.lower, term.upper, term.value = undo.known, undo.lower, undo.upper, undo.value
            if term.lower is not None:
                del term.lower[undo.lower_count:]
                del term.upper[undo.upper_count:]
        self.epoch, self.memo = scope.epoch, scope.memo
        self.alternatives, self.replaced = scope.alternatives, scope.replaced
        self.has_relations, self.has_congruences = scope.has_relations, scope.has_congruences
        return 0

    cdef int unwind(self, Py_ssize_t depth) except -1:
        """Leave scopes until `depth` of them are open."""
        while len(self.scopes) > depth:
            self.pop()
        return 0

    cdef int touch(self, Term term) except -1:
        """Prepare for a change to what is known of `term`."""
        cdef Undo undo
        if self.scopes:
            undo = Undo.__new__(Undo)
            undo.term, undo.known, undo.value = term, term.known, term.value
            if term.lower is not None:
                undo.lower, undo.lower_count = term.lower, len(term.lower)
                undo.upper, undo.upper_count = term.upper, len(term.upper)
            self.trail.append(undo)
        self.clock += 1
        self.epoch, self.memo = self.clock, None
        return 0

    cdef int forget(self, Term term) except -1:
        """Make `term` the newest variable, of which nothing is known."""
        self.touch(term)
        term.known = Knowledge(Span(0, INT64_MAX) if term.node.tag == SIZE_VAR else EVERYTHING, ANY, self.clock)
        term.lower = term.upper = term.value = None
        return 0

    cdef Span span_of(self, Sum total, int depth=0) except *:
        cdef Span result = Span(total.constant, total.constant), part
        cdef Py_ssize_t position
        cdef Term term
        for position in range(total.count):
            term = term_at(total, position)
            part = term.span if term.epoch == self.epoch else self.term_span(term, depth)
            result = add_spans(result, scale_span(part, total.entries[position].coefficient))
        return result

    cdef Span term_span(self, Term term, int depth) except *:
        if term.epoch == self.epoch:
            return term.span
        cdef Span span = self.derive(term, depth + 1) if depth < MAX_SPAN_DEPTH else EVERYTHING
        term.span, term.epoch = Span(max(span.lo, term.known.span.lo), min(span.hi, term.known.span.hi)), self.epoch
        term.level = term.known.level
        if term.left is not None:
            term.level = max(newest_level(term.left), newest_level(term.right))
        return term.span

    cdef Span derive(self, Term term, int depth) except *:
        """Return the span that follows from the operands of `term`."""
        cdef Span a, b
        cdef Py_ssize_t position = 0
        if term.factors is not None:
            a = Span(1, 1)
            while position < term.degree:
                b = self.term_span(<Term>term.factors[position], depth)
                position += 1
                if position < term.degree and term.factors[position] is term.factors[position - 1]:
                    b, position = multiply_spans(b, b), position + 1
                    b.lo = max(b.lo, 0)
                a = multiply_spans(a, b)
            return a
        if term.kind == VAR:
            return leaf_span(term.node)
        if term.kind == SELECT:
            return either_span(self.branch_span(term, True, depth), self.branch_span(term, False, depth))
        a, b = self.span_of(term.left, depth), self.span_of(term.right, depth)
        if term.kind == ADD or term.kind == SUB:
            return add_spans(a, b)
        if term.kind == MUL:
            return multiply_spans(a, b)
        if term.kind == FLOOR_DIV:
            return divide_spans(a, b)
        if term.kind == FLOOR_MOD:
            return Span(-below(-b.lo), min(below(b.hi), a.hi) if a.lo >= 0 else below(b.hi))
        if term.kind == DIV:
            return either_span(divide_spans(a, b), scale_span(divide_spans(scale_span(a, -1), b), -1))
        if term.kind == MOD:
            b.hi = below(max(b.hi, -b.lo))
            return Span(max(min(a.lo, 0), -b.hi), min(max(a.hi, 0), b.hi))
        if term.kind == MIN:
            return Span(min(a.lo, b.lo), min(a.hi, b.hi))
        if term.kind == MAX:
            return Span(max(a.lo, b.lo), max(a.hi, b.hi))
        return bitwise_span((<Op>term.node._payload).name, a, b)

    cdef Span branch_span(self, Term term, bint branch, int depth) except *:
        return self.span_of(term.left if branch else term.right, depth)

    cdef Sum pinned(self, Term term):
        """Return `term` as a sum, which is a constant if the facts leave it one value."""
        cdef Span span = self.term_span(term, 0)
        if span.lo == span.hi and llabs(span.lo) < INT64_MAX and not term.flags & FRAGILE:
            return constant(span.lo)
        return term.alone

    cdef bint fits(self, Sum total, DType dtype) except -1:
        """Return whether the integer type `dtype` surely holds `total`."""
        cdef Span span = self.span_of(total), limits = type_span(dtype)
        if dtype.bits == 64:
            # Half the range is kept free, since rearranging a sum may move it a little.
            limits = Span(-(INT64_MAX >> 1) if dtype.is_signed else 0, INT64_MAX >> 1)
        return limits.lo <= span.lo and span.hi <= limits.hi

    cdef Congruence congruence_of(self, Sum total) noexcept:
        self.congruence_fuel = CONGRUENCE_FUEL
        return self.sum_congruence(total)

    cdef Congruence sum_congruence(self, Sum total) noexcept:
        cdef Congruence result = Congruence(0, total.constant), scale, part
        cdef Py_ssize_t position
        for position in range(total.count):
            scale = Congruence(0, total.entries[position].coefficient)
            part = self.term_congruence(term_at(total, position))
            result = add_congruences(result, multiply_congruences(part, scale))
            if result.modulus == 1:
                break
        return result

    cdef Congruence term_congruence(self, Term term) noexcept:
        cdef Congruence result = ANY, a, b
        if self.congruence_fuel <= 0 or (term.left is None and term.factors is None):
            return term.known.congruence
        self.congruence_fuel -= 1
        if term.factors is not None:
            result = Congruence(0, 1)
            for factor in term.factors:
                result = multiply_congruences(result, self.term_congruence(<Term>factor))
            return both_congruences(result, term.known.congruence)
        a, b = self.sum_congruence(term.left), self.sum_congruence(term.right)
        if term.kind == ADD or term.kind == SUB:
            result = add_congruences(a, b)
        elif term.kind == MUL:
            result = multiply_congruences(a, b)
        elif term.kind in (MIN, MAX, SELECT):
            result = either_congruence(a, b)
        elif b.modulus == 0 and b.residue > 0:
            if term.kind == MOD or term.kind == FLOOR_MOD:
                result = congruence(gcd(a.modulus, b.residue), a.residue)
            elif a.modulus % b.residue == 0 and (term.kind == FLOOR_DIV or (term.kind == DIV and a.residue == 0)):
                result = congruence(a.modulus // b.residue, a.residue // b.residue)
        return both_congruences(result, term.known.congruence)
