"""Symbolic bounds of an index while some of its variables run over their ranges."""

cimport cython
from libc.stdint cimport INT64_MAX

from tvmlite._core.arith.linear cimport Span, Sum, Term, atoms_of, constant, plus, same_sum, shifted, spell
from tvmlite._core.arith.simplify cimport Simplifier
from tvmlite._core.ir.node cimport ADD, CALL, FLOOR_DIV, FLOOR_MOD, MAX, MIN, SELECT, SUB, Kind, Node, NodeMap
from tvmlite._core.ir.operators cimport as_index

from tvmlite._core.arith.linear import TooLarge
from tvmlite._core.ir.expr import Var
from tvmlite._core.ir.walk import collect

cdef enum:
    MAX_DEPTH = 40  # Below this, only the constant bounds of an atom are used.
    CASE_SPLITS = 32


@cython.final
cdef class Relaxation:
    """Replaces the moving atoms of a sum by their bounds. A `sign` of 1 asks for the upper bound; None is no bound."""

    cdef Simplifier simplifier
    cdef dict limits  # by variable: its lower and upper bound
    cdef NodeMap moving  # whether a node reads memory or mentions one of those variables
    cdef dict bounds  # by atom and sign
    cdef int case_splits

    cdef int bind(self, Node expr, object ranges) except -1:
        """Bind the given variables that `expr` reaches, each after those that its range mentions."""
        cdef list pending = collect(expr, Var)
        cdef dict seen = {}
        while pending:
            var = pending[-1]
            if var in self.limits or var not in ranges:
                pending.pop()
            elif var not in seen:
                seen[var] = [None if end is None else as_index(end) for end in ranges[var]]
                ends = [end for end in seen[var] if end is not None]
                pending.extend([other for other in collect(ends, Var) if other not in seen])
            else:
                self.limits[var] = [None if end is None else self.simplifier.evaluate(end) for end in seen[var]]
                first, last = self.limits[var]
                self.simplifier.forget(self.simplifier.declared(var))
                self.simplifier.bind_between(
                    var,
                    None if first is None else self.simplifier.stable_bound(first, -1),
                    None if last is None else self.simplifier.stable_bound(last, 1),
                )
        return 0

    cdef bint moves(self, Node root) except -1:
        cdef Node node
        cdef list pending = [root]
        while pending:
            node = <Node>pending[-1]
            if self.moving.find(node) == NULL:
                if node.flags or node.count == 0:
                    self.moving.put(node, node.flags != 0 or (node.variables != 0 and node in self.limits))
                else:
                    unknown = [item for item in node._children if self.moving.find(item) == NULL]
                    if unknown:
                        pending += unknown
                        continue
                    self.moving.put(node, any([<object>self.moving.find(item) for item in node._children]))
            pending.pop()
        return <object>self.moving.find(root)

    cdef list moving_atoms(self, Sum total):
        return [atom for atom in atoms_of(total) if self.moves((<Term>atom).node)]

    cdef Sum bound(self, Sum total, int sign, int depth):
        cdef Term pivot, atom
        cdef Sum slope, value
        cdef int direction
        cdef list atoms = self.moving_atoms(total)
        # Only ranges that mention each other in a circle could take longer.
        for _ in range(8 * (len(atoms) + len(self.limits))):
            if not atoms:
                break
            # A variable's bounds may cancel against outer variables, so those go last.
            pivot = atoms[0]
            for atom in atoms:
                if (atom.node.count > 0, atom.known.level) > (pivot.node.count > 0, pivot.known.level):
                    pivot = atom
            slope = self.simplifier.slope(total, pivot)
            direction = self.simplifier.sign_of(slope)
            if direction == 0:
                return self.by_cases(
                    total, pivot, slope, self.atom_bound(pivot, -1, depth), self.atom_bound(pivot, 1, depth),
                    MAX if sign > 0 else MIN, sign, depth,
                )
            if (pivot.kind == MIN or pivot.kind == MAX) and len(atoms) > 1 and self.case_splits > 0:
                kind = MIN if (pivot.kind == MIN) == (direction > 0) else MAX
                return self.by_cases(total, pivot, slope, pivot.left, pivot.right, kind, sign, depth)
            value = self.atom_bound(pivot, sign * direction, depth)
            if value is None:
                return None
            total = self.simplifier.replace(total, pivot, slope, value)
            atoms = self.moving_atoms(total)
        return None if atoms else self.simplifier.settle(total)

    cdef Sum by_cases(self, Sum total, Term pivot, Sum slope, Sum a, Sum b, Kind kind, int sign, int depth):
        """Bound the minimum or maximum of `total` with `a` and with `b` in place of `pivot`."""
        self.case_splits -= 1
        if a is None or b is None or self.case_splits < -CASE_SPLITS:
            return None
        a, b = self.simplifier.replace(total, pivot, slope, a), self.simplifier.replace(total, pivot, slope, b)
        return self.extremum(kind, a, b, sign, depth)

    cdef Sum extremum(self, Kind kind, Sum a, Sum b, int sign, int depth):
        a, b = self.bound(a, sign, depth + 1), self.bound(b, sign, depth + 1)
        if a is not None and b is not None:
            return self.simplifier.extremum(kind, a, b)
        # One operand bounds a minimum from above, and a maximum from below.
        if (kind == MIN) == (sign > 0):
            return b if a is None else a
        return None

    cdef Sum atom_bound(self, Term atom, int sign, int depth):
        if (atom, sign) in self.bounds:
            return self.bounds[atom, sign]
        cdef Sum result = self.symbolic_bound(atom, sign, depth + 1) if depth < MAX_DEPTH else None
        cdef Span span = self.simplifier.term_span(atom, 0)
        limit = span.hi if sign > 0 else -span.lo
        if limit < INT64_MAX and (result is None or (result.count == 0 and limit < result.constant * sign)):
            result = constant(limit * sign)
        self.bounds[atom, sign] = result
        return result

    cdef Sum symbolic_bound(self, Term atom, int sign, int depth):
        cdef Simplifier simplifier = self.simplifier
        cdef Sum left = atom.left, right = atom.right, first, last
        cdef int direction
        if atom.node.count == 0:
            return self.limits[atom.node][sign > 0] if atom.node in self.limits else None
        if atom.kind == ADD or atom.kind == SUB:
            return self.bound(plus(left, right, 1), sign, depth)
        if atom.kind == MIN or atom.kind == MAX:
            return self.extremum(atom.kind, left, right, sign, depth)
        if atom.kind == SELECT:
            return self.extremum(MAX if sign > 0 else MIN, left, right, sign, depth)
        if atom.kind == CALL and sign > 0 and atom.node._payload.name == "tir.bitwise_and":
            for first in (right, left):
                if simplifier.prove(first):
                    return self.bound(first, 1, depth)
        if atom.kind != FLOOR_DIV and atom.kind != FLOOR_MOD:
            return None
        direction = simplifier.sign_of(right)
        cdef bint is_fixed = direction != 0 and not self.moving_atoms(right)
        if atom.kind == FLOOR_DIV:
            if not is_fixed:
                return self.bound(left, 1, depth) if sign > 0 and direction > 0 and simplifier.prove(left) else None
            first = self.bound(left, sign * direction, depth)
            return None if first is None else simplifier.divide(first, right)
        if is_fixed:
            first, last = self.bound(left, -1, depth), self.bound(left, 1, depth)
            if first is not None and last is not None:
                if same_sum(simplifier.divide(first, right), simplifier.divide(last, right)):
                    return simplifier.modulo(last if sign > 0 else first, right)
        if direction != sign:
            return constant(0) if direction else None
        return self.extremum(MAX if sign > 0 else MIN, shifted(right, -sign), constant(0), sign, depth)


cdef tuple find_interval(Simplifier simplifier, Node expr, object ranges):
    """Return the least and the greatest value of the index `expr` as expressions, or None where there is none."""
    cdef Relaxation relaxation = Relaxation.__new__(Relaxation)
    cdef Sum total, end
    cdef list ends = []
    relaxation.simplifier, relaxation.moving = simplifier, NodeMap()
    relaxation.limits, relaxation.bounds = {}, {}
    simplifier.push()
    try:
        relaxation.bind(expr, ranges)
        total = simplifier.settle(simplifier.walk_from_root(expr))
        for sign in (-1, 1):
            relaxation.case_splits = CASE_SPLITS
            try:
                end = relaxation.bound(total, sign, 0)
            except TooLarge:
                end = None
            ends.append(None if end is None else spell(end))
    finally:
        simplifier.pop()
    return tuple(ends)
