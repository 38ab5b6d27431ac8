"""Learns linear facts, and proves that a sum is at least 0 by eliminating its atoms one at a time.

The search is Fourier-Motzkin elimination led by the goal. It takes the innermost variable first, since that one's
bounds are in terms of the outer ones, and it gives up after a fixed number of steps.
"""

from cpython.object cimport PyObject
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport llabs

from tvmlite._core.arith.bounds cimport Bounds, both_congruences
from tvmlite._core.arith.linear cimport (
    MAX_TERMS, Condition, Congruence, Span, Sum, Term, atoms_of, constant, plus, primitive, shifted, term_at, times,
)
from tvmlite._core.ir.constants cimport floor_div, floor_mod
from tvmlite._core.ir.node cimport (
    ADD, AND, CALL, EQ, FLOOR_DIV, FLOOR_MOD, GE, INT_IMM, MAX, MIN, NOT, OR, SELECT, SUB, VAR, Op,
)

from tvmlite._core.arith.linear import TooLarge

cdef enum:
    FUEL = 160
    MAX_SEARCH_DEPTH = 40
    MAX_LEARNING_DEPTH = 5
    MAX_PROPAGATED_TERMS = 6
    MAX_ALTERNATIVES = 4
    FACTS_AT_EACH_END = 4  # The oldest facts about an atom relate sizes; the newest are the nearest guards.


cdef inline Sum opposite(Sum fact):
    """Return the sum that is at least 0 exactly when `fact` is not."""
    return plus(constant(-1), fact, -1)


cdef inline bint precedes(Term a, Term b) noexcept:
    return a.level > b.level or (a.level == b.level and a.rank > b.rank)


cdef list nearest(list facts):
    """Return the facts that are worth a try, newest first."""
    if facts is not None and len(facts) > 2 * FACTS_AT_EACH_END:
        facts = facts[:FACTS_AT_EACH_END] + facts[-FACTS_AT_EACH_END:]
    return [] if facts is None else facts[::-1]


cdef bint is_plain(Sum total) noexcept:
    """Return whether the terms are independent leaves, so that the span of `total` is all there is to know."""
    cdef Py_ssize_t position
    cdef Term term
    for position in range(total.count):
        term = term_at(total, position)
        if term.kind != VAR or term.factors is not None or term.lower is not None:
            return False
    return True


cdef class Prover(Bounds):
    """Decides conditions under the facts in scope."""

    def __cinit__(self):
        self.facts_in_use, self.reserve = [], FULL_RESERVE

    cdef bint prove(self, Sum goal, bint strictly=False) except -1:
        """Return whether `goal` is surely at least 0, or with `strictly` at least 1."""
        cdef Span span = self.span_of(goal)
        if span.lo >= strictly or span.hi < strictly or is_plain(goal) or self.is_in_branch:
            return span.lo >= strictly
        self.fuel = min(FUEL, self.reserve)
        self.reserve -= self.fuel
        cdef bint is_proved = self.search_strictly(goal, 0) if strictly else self.search(goal, 0)
        self.reserve += max(self.fuel, 0)
        return is_proved

    cdef bint is_positive(self, Sum total) except -1:
        return total.constant > 0 if total.count == 0 else self.prove(total, True)

    cdef int sign_of(self, Sum total) except -2:
        """Return 1 if `total` is surely at least 0, else -1 if it is surely at most 0, else 0."""
        if self.prove(total):
            return 1
        return -1 if self.prove(times(total, -1)) else 0

    cdef bint search(self, Sum goal, int depth) except -1:
        cdef Span span = self.span_of(goal)
        if span.lo >= 0 or span.hi < 0 or is_plain(goal):
            return span.lo >= 0
        if self.fuel <= 0 or depth > MAX_SEARCH_DEPTH or goal.count > 2 * MAX_TERMS:
            return False
        self.fuel -= 1
        goal = primitive(goal)
        cdef Term pivot = self.next_pivot(goal, None)
        while pivot is not None:
            try:
                if self.eliminate(goal, pivot, depth + 1):
                    return True
            except TooLarge:
                self.fuel -= 10
            pivot = self.next_pivot(goal, pivot) if depth == 0 and self.fuel > 0 else None
        return False

    cdef bint search_strictly(self, Sum goal, int depth) except -1:
        """Like `search`, for a divisor. One that is a factor of a positive number is not 0."""
        cdef Sum fact, quotient
        try:
            if self.search(shifted(goal, -1), depth):
                return True
            for fact in nearest(self.next_pivot(goal, None).lower if goal.count else None):
                if self.fuel > 0 and any([term_at(fact, place).degree > 1 for place in range(fact.count)]):
                    quotient = self.quotient(fact, goal)
                    if self.span_of(self.remainder(fact, goal, quotient)).hi < 0:
                        return self.search(goal, depth + 1) or self.search(quotient, depth + 1)
        except TooLarge:
            pass
        return False

    cdef Term next_pivot(self, Sum goal, Term previous):
        cdef Term atom, best = None
        for atom in atoms_of(goal):
            self.term_span(atom, 0)
            if (previous is None or precedes(previous, atom)) and (best is None or precedes(atom, best)):
                best = atom
        return best

    cdef bint eliminate(self, Sum goal, Term pivot, int depth) except -1:
        cdef Sum slope = self.slope(goal, pivot), fact, rest
        if pivot.kind == ADD or pivot.kind == SUB:
            return self.search(self.replace(goal, pivot, slope, plus(pivot.left, pivot.right, 1)), depth)
        cdef int sign = 0
        if self.search(slope, depth):
            sign = 1
        elif self.search(times(slope, -1), depth):
            sign = -1
        cdef list options = []
        if sign:
            # One fact often settles it, so look at each before following any.
            for fact in nearest(pivot.lower if sign > 0 else pivot.upper) + self.defining_facts(pivot, sign, depth):
                rest = None if fact in self.facts_in_use else self.resolve(goal, pivot, slope, sign, fact, depth)
                if rest is not None:
                    if self.span_of(rest).lo >= 0:
                        return True
                    options.append((fact, rest))
        for fact, rest in options:
            self.facts_in_use.append(fact)
            try:
                if self.search(rest, depth):
                    return True
            finally:
                self.facts_in_use.pop()
        if pivot.kind == SELECT or (pivot.kind == MIN and sign >= 0) or (pivot.kind == MAX and sign <= 0):
            return (
                self.holds_in_branch(goal, pivot, slope, True, depth)
                and self.holds_in_branch(goal, pivot, slope, False, depth)
            )
        return False

    cdef Sum resolve(self, Sum goal, Term pivot, Sum slope, int sign, Sum fact, int depth):
        """Return a goal without `pivot` that implies `goal`, given that `fact` is at least 0, or None."""
        cdef Sum weight = self.slope(fact, pivot), ratio
        if weight.count == 0 and slope.count == 0 and weight.constant == sign:
            return plus(goal, fact, -sign * slope.constant)
        weight, slope = times(weight, sign), times(slope, sign)
        if weight.count:
            ratio = self.exact_quotient(slope, weight)
            if ratio is not None and self.search(ratio, depth):
                return plus(goal, self.multiply(ratio, fact), -1)
        if not self.search(shifted(weight, -1), depth):
            return None
        # A multiple of `weight` that is above -weight is at least 0.
        return shifted(plus(self.multiply(shifted(goal, 1), weight), self.multiply(slope, fact), -1), -1)

    cdef list defining_facts(self, Term atom, int sign, int depth):
        """Return the lower (sign 1) or upper bounds of `atom` that follow from its operator and its span."""
        cdef list facts = []
        cdef Sum excess, operand
        cdef Congruence congruence
        if atom.kind == (MAX if sign > 0 else MIN):
            facts = [times(plus(atom.alone, operand, -1), sign) for operand in (atom.left, atom.right)]
        elif atom.kind == FLOOR_DIV or atom.kind == FLOOR_MOD:
            if self.search_strictly(atom.right, depth):
                if atom.kind == FLOOR_DIV and atom.right.count and sign < 0:
                    facts = self.quotient_limits(atom)
                excess = atom.alone if atom.kind == FLOOR_MOD else self.remainder(atom.left, atom.right, atom.alone)
                if (atom.kind == FLOOR_MOD) == (sign < 0):
                    facts.append(shifted(plus(atom.right, excess, -1), -1))
                else:
                    facts.append(excess)
                if self.has_congruences and atom.kind == FLOOR_DIV and atom.right.count == 0:
                    congruence = self.congruence_of(atom.left)
                    if congruence.modulus % atom.right.constant == 0:
                        facts = [times(shifted(excess, -floor_mod(congruence.residue, atom.right.constant)), -sign)]
            if (
                (atom.kind == FLOOR_MOD or atom.right.count)
                and self.search(atom.right, depth) and self.search(atom.left, depth)
            ):
                facts.append(atom.alone if sign > 0 else plus(atom.left, atom.alone, -1))
        elif atom.kind == CALL and sign < 0 and (<Op>atom.node._payload).name == "tir.bitwise_and":
            masks = [operand for operand in (atom.left, atom.right) if self.search(operand, depth)]
            facts = [plus(mask, atom.alone, -1) for mask in masks]
        cdef Span span = self.term_span(atom, 0)
        cdef int64_t limit = span.lo if sign > 0 else -span.hi
        if limit > -INT64_MAX:
            facts.append(plus(constant(-limit), atom.alone, sign))
        return facts

    cdef list quotient_limits(self, Term atom):
        """From `x < q * d`, with d positive, conclude `x // d < q`. Elimination would lose the rounding."""
        cdef list facts = []
        for fact in nearest(self.next_pivot(atom.left, None).upper if atom.left.count else None):
            limit = self.exact_quotient(shifted(plus(fact, atom.left, 1), 1), atom.right)
            if limit is not None:
                facts.append(shifted(plus(limit, atom.alone, -1), -1))
        return facts

    cdef bint holds_in_branch(self, Sum goal, Term pivot, Sum slope, bint branch, int depth) except -1:
        goal = self.replace(goal, pivot, slope, pivot.left if branch else pivot.right)
        if pivot.condition is None:
            return self.search(goal, depth)
        cdef bint was_in_branch = self.is_in_branch
        self.push()
        try:
            self.is_in_branch = True
            self.assume_truth(pivot.condition, branch)
            return self.search(goal, depth)
        finally:
            self.is_in_branch = was_in_branch
            self.pop()

    cdef Span branch_span(self, Term term, bint branch, int depth) except *:
        cdef Sum value = term.left if branch else term.right
        if term.condition is None or value.count == 0 or self.is_in_branch:
            return self.span_of(value, depth)
        self.push()
        try:
            self.is_in_branch = True
            self.assume_truth(term.condition, branch)
            return self.span_of(value, depth)
        finally:
            self.is_in_branch = False
            self.pop()

    cdef Verdict decide(self, Condition condition) except *:
        cdef Verdict left, right, absorbing = PROVED if condition.kind == OR else REFUTED
        cdef PyObject* term
        cdef Span span
        if condition.node.tag == INT_IMM:
            return PROVED if condition.node._bits else REFUTED
        if condition.kind == NOT:
            left = self.decide(condition.left)
            if left == UNDECIDED:
                return UNDECIDED
            return PROVED if left == REFUTED else REFUTED
        if condition.kind == AND or condition.kind == OR:
            left = self.decide(condition.left)
            right = left if left == absorbing else self.decide(condition.right)
            return right if right == absorbing or right == left else UNDECIDED
        if condition.kind == GE:
            if self.prove(condition.difference):
                return PROVED
            return REFUTED if self.prove(opposite(condition.difference)) else UNDECIDED
        term = self.terms.find(condition.node)
        if term != NULL:
            span = (<Term>term).known.span
            if span.lo > 0 or span.hi <= 0:
                return PROVED if span.lo > 0 else REFUTED
        return self.decide_zero(condition.difference) if condition.kind == EQ else UNDECIDED

    cdef Verdict decide_zero(self, Sum difference) except *:
        cdef Sum negated = times(difference, -1)
        if self.congruence_of(difference).residue != 0:
            return REFUTED
        if self.prove(difference):
            if self.prove(negated):
                return PROVED
            return REFUTED if self.is_positive(difference) else UNDECIDED
        return REFUTED if self.is_positive(negated) else UNDECIDED

    cdef Verdict decide_given(self, Condition condition, Condition given, bint truth) except *:
        self.push()
        try:
            self.assume_truth(given, truth)
            return self.decide(condition)
        finally:
            self.pop()

    cdef int assume_truth(self, Condition condition, bint truth, bint pure_only=False) except -1:
        """Add the fact that `condition` is `truth`. With `pure_only`, skip its parts that a store could change."""
        cdef tuple earlier = self.alternatives
        try:
            self.learn(condition, truth, pure_only)
            for alternative in earlier:
                if self.learn_either(alternative[0], alternative[1], alternative[2]):
                    self.alternatives = tuple([other for other in self.alternatives if other is not alternative])
        except TooLarge:
            pass  # Knowing less is always safe.
        return 0

    cdef int learn(self, Condition condition, bint truth, bint pure_only) except -1:
        cdef Sum difference = condition.difference
        if condition.kind == NOT:
            return self.learn(condition.left, not truth, pure_only)
        if condition.kind == AND or condition.kind == OR:
            if truth == (condition.kind == AND):
                self.learn(condition.left, truth, pure_only)
                self.learn(condition.right, truth, pure_only)
            elif not (pure_only and condition.node.flags) and not self.learn_either(condition, truth, pure_only):
                self.alternatives = (*self.alternatives[1 - MAX_ALTERNATIVES:], (condition, truth, pure_only))
            return 0
        if condition.kind == CALL or condition.node.tag == INT_IMM or (pure_only and condition.node.flags):
            return 0
        if condition.kind == GE:
            return self.learn_nonnegative(difference if truth else opposite(difference), 0)
        self.narrow(self.atom(condition.node), Span(truth, truth), MAX_LEARNING_DEPTH)
        if condition.kind == EQ:
            for side in (difference, times(difference, -1)):
                if truth:
                    self.learn_nonnegative(side, 0)
                elif self.prove(side):
                    return self.learn_nonnegative(shifted(side, -1), 0)
        return 0

    cdef bint learn_either(self, Condition condition, bint truth, bint pure_only) except -1:
        """One operand of `condition` is `truth`. If the other is ruled out, learn which, and return True."""
        cdef Verdict ruled_out = REFUTED if truth else PROVED
        if self.decide(condition.left) == ruled_out:
            self.learn(condition.right, truth, pure_only)
        elif self.decide(condition.right) == ruled_out:
            self.learn(condition.left, truth, pure_only)
        else:
            return False
        return True

    cdef int learn_nonnegative(self, Sum fact, int depth) except -1:
        cdef Py_ssize_t position
        cdef Term term, atom
        cdef int64_t coefficient
        if fact.count == 0 or fact.count > MAX_TERMS or self.span_of(fact).lo >= 0:
            return 0
        fact = primitive(fact)
        if fact.count > 1 or term_at(fact, 0).factors is not None:
            self.has_relations = True
            for position in range(fact.count):
                term, coefficient = term_at(fact, position), fact.entries[position].coefficient
                for atom in term.factors or (term,):
                    self.touch(atom)
                    if atom.lower is None:
                        atom.lower, atom.upper = [], []
                    (atom.lower if coefficient > 0 else atom.upper).append(fact)
        self.propagate(fact, depth)
        if fact.count > 1 and depth < MAX_LEARNING_DEPTH:
            for position in range(fact.count):
                term, coefficient = term_at(fact, position), fact.entries[position].coefficient
                if term.kind == (MIN if coefficient > 0 else MAX):
                    self.learn_nonnegative(self.replace(fact, term, constant(coefficient), term.left), depth + 1)
                    self.learn_nonnegative(self.replace(fact, term, constant(coefficient), term.right), depth + 1)
                    break
        return 0

    cdef int propagate(self, Sum fact, int depth) except -1:
        """Narrow each term of `fact` to what the spans of the others allow."""
        cdef Py_ssize_t position
        cdef int64_t coefficient, room
        if fact.count > MAX_PROPAGATED_TERMS:
            return 0
        for position in range(fact.count):
            term, coefficient = term_at(fact, position), fact.entries[position].coefficient
            room = fact.constant if fact.count == 1 else self.span_of(plus(fact, term.alone, -coefficient)).hi
            if room < INT64_MAX:
                room = floor_div(room, llabs(coefficient))
                self.narrow(term, Span(-room, INT64_MAX) if coefficient > 0 else Span(-INT64_MAX, room), depth)
        return 0

    cdef int narrow(self, Term term, Span span, int depth) except -1:
        """Learn that `term` lies in `span`, and what that says of its operands and of its neighbours in facts."""
        cdef Span old = self.term_span(term, 0)
        cdef bint raises = span.lo > old.lo, lowers = span.hi < old.hi
        if not (raises or lowers):
            return 0
        self.touch(term)
        span = term.known.span = Span(max(span.lo, old.lo), min(span.hi, old.hi))
        if depth >= MAX_LEARNING_DEPTH:
            return 0
        depth += 1
        cdef int64_t divisor = term.right.constant if term.right is not None and term.right.count == 0 else 0
        cdef Term factor
        if term.factors is not None and span.lo > 0:
            if sum([self.term_span(factor, 0).lo < 0 for factor in term.factors]) <= 1:
                for factor in term.factors:
                    self.narrow(factor, Span(1, span.hi), depth)
        elif term.kind == FLOOR_DIV and divisor > 0:
            if raises:
                self.learn_nonnegative(plus(term.left, term.right, -span.lo), depth)
            if lowers:
                self.learn_nonnegative(opposite(plus(term.left, term.right, -span.hi - 1)), depth)
        elif term.kind == FLOOR_MOD and divisor > 0 and span.lo == span.hi:
            self.learn_congruence(term.left, divisor, span.lo)
        elif (term.kind == MIN and raises) or (term.kind == MAX and lowers):
            for operand in (term.left, term.right):
                self.learn_nonnegative(
                    shifted(operand, -span.lo) if term.kind == MIN else plus(constant(span.hi), operand, -1), depth
                )
        if term.lower is not None and depth <= 2:
            for fact in (term.upper[-2:] if raises else []) + (term.lower[-2:] if lowers else []):
                self.propagate(fact, depth + 1)
        return 0

    cdef int learn_congruence(self, Sum total, int64_t modulus, int64_t residue) except -1:
        if total.count != 1 or llabs(total.entries[0].coefficient) != 1:
            return 0
        cdef Term term = term_at(total, 0)
        residue = times(shifted(constant(residue), -total.constant), total.entries[0].coefficient).constant
        self.touch(term)
        self.has_congruences = True
        term.known.congruence = both_congruences(
            Congruence(modulus, floor_mod(residue, modulus) if modulus else residue), term.known.congruence
        )
        return 0
