"""The meaning of scalar expressions in z3: as unbounded integers, or as words that wrap."""

import operator

import z3

from tvmlite._core.ir.node import children_of

SHARED = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "EQ": operator.eq,
    "NE": operator.ne,
    "And": z3.And,
    "Or": z3.Or,
    "Not": z3.Not,
    "Select": z3.If,
    "tir.bitwise_and": operator.and_,
    "tir.bitwise_or": operator.or_,
    "tir.bitwise_xor": operator.xor,
    "tir.bitwise_not": operator.invert,
}


class Integers:
    """Exact arithmetic. z3's own division leaves a remainder that is never negative."""

    def variable(self, name):
        return z3.Int(name)

    def constant(self, value):
        return z3.IntVal(value)

    def less(self, a, b):
        return a < b

    def floor_quotient(self, a, b):
        return z3.If(b > 0, a / b, -a / -b)

    def truncated_quotient(self, a, b):
        return z3.If((a < 0) == (b < 0), self.floor_quotient(a, b), -self.floor_quotient(-a, b))

    def translate(self, node, values):
        """Return `node` as a z3 term. `values` gives some of the variables."""
        kind = node.op.name if type(node).__name__ == "Call" else type(node).__name__
        if kind == "IntImm":
            return z3.BoolVal(bool(node.value)) if node.type.is_bool else self.constant(node.value)
        if kind == "Var":
            return values.get(node, z3.Bool(node.name) if node.type.is_bool else self.variable(node.name))
        operands = [self.translate(operand, values) for operand in children_of(node)]
        if kind in SHARED:
            return SHARED[kind](*operands)
        a, b = operands
        if kind in ("Div", "Mod", "FloorDiv", "FloorMod"):
            quotient = (self.floor_quotient if kind.startswith("Floor") else self.truncated_quotient)(a, b)
            return z3.If(b == 0, self.constant(0), quotient if kind.endswith("Div") else a - quotient * b)
        below, above = self.less(a, b), self.less(b, a)
        orders = {"LT": below, "GT": above, "LE": z3.Not(above), "GE": z3.Not(below)}
        return orders[kind] if kind in orders else z3.If(below if kind == "Min" else above, a, b)


class Words(Integers):
    """Arithmetic that wraps."""

    def __init__(self, bits, is_signed):
        self.bits, self.is_signed = bits, is_signed

    def variable(self, name):
        return z3.BitVec(name, self.bits)

    def constant(self, value):
        return z3.BitVecVal(value, self.bits)

    def less(self, a, b):
        return a < b if self.is_signed else z3.ULT(a, b)

    def truncated_quotient(self, a, b):
        return a / b if self.is_signed else z3.UDiv(a, b)

    def floor_quotient(self, a, b):
        quotient = self.truncated_quotient(a, b)
        if not self.is_signed:
            return quotient
        return z3.If(z3.And(z3.SRem(a, b) != 0, (a < 0) != (b < 0)), quotient - 1, quotient)

    def widen(self, word, bits):
        return (z3.SignExt if self.is_signed else z3.ZeroExt)(bits - self.bits, word)


def is_valid(claim):
    """Return whether z3 proves `claim`. Its budget counts steps, so that the answer does not depend on the machine."""
    solver = z3.Solver()
    solver.set("rlimit", 30_000_000)
    return solver.check(z3.Not(claim)) == z3.unsat
